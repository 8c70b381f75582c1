//! Variable-length integers, for records whose every byte counts.

pub fn put(out: &mut impl Extend<u8>, value: u64) {
    let mut buffer = [0; 10];
    if let Ok(bytes) = postcard::to_slice(&value, &mut buffer) {
        out.extend(bytes.iter().copied());
    }
}

pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}
