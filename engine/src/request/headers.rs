//! Header lists in the layout of the proxy-wasm ABI, read in place.

/// A count, the length of each name and value, then the names and values, each followed by a NUL.
/// All numbers are 32 bits, little-endian. Neither names nor values need be UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Headers(Vec<u8>);

impl Headers {
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub fn from_pairs(pairs: &[(&[u8], &[u8])]) -> Self {
        let texts = || pairs.iter().flat_map(|(name, value)| [*name, *value]);
        let mut bytes = Vec::with_capacity(4 + texts().map(|text| text.len() + 5).sum::<usize>());
        bytes.extend((pairs.len() as u32).to_le_bytes());
        for text in texts() {
            bytes.extend((text.len() as u32).to_le_bytes());
        }
        for text in texts() {
            bytes.extend_from_slice(text);
            bytes.push(0);
        }
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let (lengths, mut texts) = self.split().unwrap_or_default();
        lengths.as_chunks().0.iter().map_while(move |&[a, b, c, d, e, f, g, h]| {
            let mut next = |length: [u8; 4]| {
                let (text, rest) = texts.split_at_checked(u32::from_le_bytes(length) as usize)?;
                texts = rest.get(1..)?;
                Some(text)
            };
            Some((next([a, b, c, d])?, next([e, f, g, h])?))
        })
    }

    pub fn values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.iter().filter(move |(own, _)| *own == name.as_bytes()).map(|(_, value)| value)
    }

    fn split(&self) -> Option<(&[u8], &[u8])> {
        let (count, rest) = self.0.split_first_chunk()?;
        rest.split_at_checked((u32::from_le_bytes(*count) as usize).checked_mul(8)?)
    }
}
