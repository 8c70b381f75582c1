//! Paths, reduced to one spelling so that another spelling is no way around a rule.

use std::borrow::Cow;

use percent_encoding::percent_decode;

/// Stands for an escaped slash in a reading that keeps it inside its segment.
const INNER_SLASH: u8 = 0;

#[derive(Clone, Debug, Default)]
pub struct Path {
    target: Vec<u8>,
    /// Where the query or fragment begins.
    end: usize,
    /// None where the path is in its normal form already.
    normal: Option<Vec<u8>>,
    /// Upstreams disagree on whether `%2F` and `\` separate segments. Where the path has either,
    /// this is the reading in which they do not.
    unsplit: Option<Vec<u8>>,
    is_plain: bool,
}

impl Path {
    pub fn new(target: Vec<u8>) -> Self {
        let end = target.iter().position(|byte| matches!(byte, b'?' | b'#'));
        let mut path = Self { end: end.unwrap_or(target.len()), target, ..Self::default() };
        let raw = path.as_sent();
        let is_plain = is_plain(raw);
        if !is_plain || raw.iter().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) {
            let (normal, unsplit) = (normalise(raw, b'/'), normalise(raw, INNER_SLASH));
            path.unsplit = (unsplit != normal).then_some(unsplit);
            path.normal = Some(normal);
        }
        path.is_plain = is_plain;
        path
    }

    /// Decoded, in lower case, and without parameters, dot segments or spare slashes.
    pub fn normal(&self) -> &[u8] {
        self.normal.as_deref().unwrap_or(self.as_sent())
    }

    /// Every path that an upstream may take this one for.
    pub fn readings(&self) -> impl Iterator<Item = &[u8]> {
        std::iter::once(self.normal()).chain(self.unsplit.as_deref())
    }

    /// Without the query.
    pub fn as_sent(&self) -> &[u8] {
        self.target.get(..self.end).unwrap_or_default()
    }

    /// Whether the path as sent differs from its normal form in case at most.
    pub fn is_plain(&self) -> bool {
        self.is_plain
    }

    pub fn query(&self) -> &[u8] {
        let query = self.target.get(self.end..).and_then(|rest| rest.strip_prefix(b"?"));
        query.and_then(|query| query.split(|byte| *byte == b'#').next()).unwrap_or_default()
    }

    pub fn segments(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
        path.split(|byte| *byte == b'/').filter(|segment| !segment.is_empty())
    }
}

fn is_plain(raw: &[u8]) -> bool {
    let Some(rest) = raw.strip_prefix(b"/") else { return false };
    rest.is_empty()
        || (!rest.iter().any(|byte| matches!(byte, b'%' | b';' | b'\\'))
            && rest
                .split(|byte| *byte == b'/')
                .all(|segment| !matches!(segment, b"" | b"." | b"..")))
}

/// `escaped_slash` is what `%2F` and `\` become.
fn normalise(raw: &[u8], escaped_slash: u8) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(raw.len() + 1);
    for segment in Path::segments(raw) {
        // Parameters go before decoding, or an escaped `/..` inside one would move the path.
        decoded.push(b'/');
        decoded.extend(
            percent_decode(without_parameters(segment))
                .map(|byte| if matches!(byte, b'/' | b'\\') { escaped_slash } else { byte }),
        );
    }
    let mut normal = Vec::with_capacity(decoded.len());
    for segment in Path::segments(&decoded).map(without_parameters) {
        match segment {
            b"" | b"." => {}
            b".." => normal.truncate(normal.iter().rposition(|byte| *byte == b'/').unwrap_or(0)),
            _ => {
                normal.push(b'/');
                normal.extend_from_slice(&lower_case(segment));
            }
        }
    }
    if normal.is_empty() {
        normal.push(b'/');
    }
    normal
}

fn without_parameters(segment: &[u8]) -> &[u8] {
    segment.split(|byte| *byte == b';').next().unwrap_or(segment)
}

fn lower_case(segment: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(segment) {
        Ok(text) if !text.is_ascii() => text.to_lowercase().into_bytes().into(),
        _ if segment.iter().any(u8::is_ascii_uppercase) => segment.to_ascii_lowercase().into(),
        _ => segment.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(target: &str) -> Vec<String> {
        let path = Path::new(target.into());
        path.readings().map(|reading| String::from_utf8_lossy(reading).into_owned()).collect()
    }

    #[test]
    fn spellings_of_one_path_agree() {
        for target in [
            "/login",
            "/login?a=1",
            "/login#top",
            "/api/../login",
            "/../../login",
            "/%6cogin",
            "/LOGIN",
            "//login//",
            "/./login/.",
            "/login;jsessionid=1",
            "/login;a=%2f..%2fother",
            "/api/%2e%2e/login",
            "/api/..;x/login",
        ] {
            assert_eq!(readings(target), ["/login"], "{target}");
        }
        assert_eq!(readings("/CAF%C3%89"), ["/café"]);
        assert_eq!(readings(""), ["/"]);
    }

    #[test]
    fn an_escaped_slash_is_read_both_ways() {
        assert_eq!(readings("/api/a%2F..%2F..%2Fx"), ["/x", "/api/a\0..\0..\0x"]);
        assert_eq!(readings("/a\\b"), ["/a/b", "/a\0b"]);
    }

    #[test]
    fn the_query_ends_at_a_fragment() {
        assert_eq!(Path::new(b"/a?b=1#c".into()).query(), b"b=1");
        assert_eq!(Path::new(b"/a#c?b=1".into()).query(), b"");
    }
}
