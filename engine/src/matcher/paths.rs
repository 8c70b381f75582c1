//! Path patterns: `*` stands for one segment, `**` for any number of them.

use super::Texts;
use crate::request::Path;

#[derive(Debug)]
pub struct Paths {
    /// The patterns without wildcards, normalised.
    literals: Texts,
    /// The patterns with wildcards, normalised.
    globs: Texts,
    /// The patterns that were written in another form than their normal one.
    as_written: Texts,
}

impl Paths {
    pub fn new(patterns: &[String]) -> Self {
        let (mut literals, mut globs, mut as_written) = (Vec::new(), Vec::new(), Vec::new());
        for pattern in patterns {
            let path = Path::new(pattern.as_str().into());
            let normal = path.normal();
            if normal != pattern.as_bytes() {
                as_written.push(pattern.as_str().into());
            }
            if normal.contains(&b'*') { &mut globs } else { &mut literals }.push(normal.to_vec());
        }
        let [literals, globs, as_written] = [literals, globs, as_written].map(Texts::new);
        Self { literals, globs, as_written }
    }

    /// Normalised.
    pub fn patterns(&self) -> impl Iterator<Item = &[u8]> {
        self.literals.iter().chain(self.globs.iter())
    }

    pub fn match_loosely(&self, path: &Path) -> bool {
        path.readings().any(|reading| self.match_normal(reading))
    }

    /// Whether the path was sent just as a pattern has it, normalised or as written.
    pub fn match_exactly(&self, path: &Path) -> bool {
        let sent = path.as_sent();
        let as_written =
            |pattern: &[u8]| pattern == sent || (path.is_plain() && glob(pattern, sent));
        (path.is_plain() && self.match_normal(sent)) || self.as_written.iter().any(as_written)
    }

    fn match_normal(&self, path: &[u8]) -> bool {
        self.literals.contains(path) || self.globs.iter().any(|pattern| glob(pattern, path))
    }
}

/// Backtracks only to the latest `**`, so the time is at most the product of the two lengths.
fn glob(pattern: &[u8], path: &[u8]) -> bool {
    let (mut wanted, mut sent) = (Path::segments(pattern), Path::segments(path));
    let mut retry = None;
    loop {
        let want = wanted.next();
        if matches!(want, Some(b"**")) {
            if wanted.clone().next().is_none() {
                return true;
            }
            retry = Some((wanted.clone(), sent.clone()));
            continue;
        }
        match (want, sent.next()) {
            (None, None) => return true,
            (Some(want), Some(segment)) if want == b"*" || want == segment => {}
            _ => {
                let Some((after_stars, rest)) = &mut retry else { return false };
                if rest.next().is_none() {
                    return false;
                }
                (wanted, sent) = (after_stars.clone(), rest.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matcher::Fit;

    #[test]
    fn wildcards_and_spellings() {
        for (pattern, sent, expected) in [
            ("/users/*/posts", "/users/7/posts", Fit::Exact),
            ("/users/*/posts", "/users/posts", Fit::None),
            ("/users/*/posts", "/users/a/b/posts", Fit::None),
            ("/users/*/posts", "/users/a%2Fb/posts", Fit::Loose),
            ("/api/**", "/api", Fit::Exact),
            ("/api/**", "/api/A/b", Fit::Exact),
            ("/api/**", "/apis", Fit::None),
            ("/api/**", "/API/a", Fit::Loose),
            ("/api/**", "/api/../admin", Fit::None),
            ("/api/**", "/admin/../api/a", Fit::Loose),
            ("/**", "/", Fit::Exact),
            ("/**/a/**/b", "/a/a/x/b/b", Fit::Exact),
            ("/**/a/**/b", "/a/b/x", Fit::None),
            ("/health", "/health?full=1", Fit::Exact),
            ("/health", "/health/", Fit::Loose),
            ("/health/", "/health/", Fit::Exact),
            ("/grpc.health.v1.Health/*", "/grpc.health.v1.Health/Check", Fit::Exact),
            ("/grpc.health.v1.Health/*", "/GRPC.health.v1.Health/Check", Fit::Loose),
        ] {
            let (paths, path) = (Paths::new(&[pattern.to_owned()]), Path::new(sent.into()));
            let fit = match (paths.match_loosely(&path), paths.match_exactly(&path)) {
                (false, _) => Fit::None,
                (true, false) => Fit::Loose,
                (true, true) => Fit::Exact,
            };
            assert_eq!(fit, expected, "{pattern} against {sent}");
        }
    }
}
