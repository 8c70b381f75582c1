//! Rules can hold clients' credentials, which a viewer's token must not reveal.

use std::{collections::HashSet, mem::take, slice};

use penstock_engine::key::hash_of;
use penstock_protocol::{
    Fingerprint,
    rules::{KeyPart, Match, Problem, Rule, RuleFile, ValuePattern},
};

use super::Edition;

/// Anyone can send a header or a parameter, so knowing its value may be all that an exemption takes.
/// A claim is signed, and is taken to be secret only as a key, or with one of these in its name.
const TELLTALES: [&str; 8] = ["auth", "cookie", "key", "pass", "secret", "session", "sig", "token"];

const HIDDEN: &str = "(hidden from viewers: ";

/// Turns each override's secret key into its fingerprint, and each secret value in a condition
/// into a tag that tells only whether two values are equal. A claim that is secret in one of the files
/// is hidden in all, so that they can be compared. Keys show only if they also do in `current`.
pub fn hide_secrets(files: &mut [RuleFile], current: &Edition, secret: Fingerprint) {
    let hides_keys = |rule: &Rule| !(rule.show_keys && current.shows_keys(&rule.name));
    let rules = files.iter().flat_map(|file| &file.rules);
    let keys: HashSet<_> =
        rules.filter(|rule| hides_keys(rule)).flat_map(|rule| rule.key.clone()).collect();
    for RuleFile { settings, rules } in files {
        let seal = |parts: &[KeyPart], values: &[String]| {
            hash_of(parts, settings, values).map(|(hash, _)| hash.seal(secret)).unwrap_or_default()
        };
        for rule in rules {
            let has_secret_key = hides_keys(rule) && rule.key.iter().any(may_be_secret);
            for one in rule.overrides.iter_mut().filter(|one| has_secret_key && !one.key.is_empty())
            {
                one.fingerprint = Some(seal(&rule.key, &take(&mut one.key)));
            }
            let overrides = rule.overrides.iter_mut().filter_map(|one| one.when.as_deref_mut());
            for condition in overrides.chain(&mut rule.unless).chain([&mut rule.when]) {
                for (part, patterns) in named_values(condition) {
                    let name = part.to_string().to_lowercase();
                    if !matches!(part, KeyPart::Jwt(_))
                        || keys.contains(&part)
                        || TELLTALES.iter().any(|word| name.contains(word))
                    {
                        let tag = |text: &str| seal(slice::from_ref(&part), &[text.to_owned()]);
                        patterns.iter_mut().for_each(|pattern| hide(pattern, tag));
                    }
                }
            }
        }
    }
}

/// Finds a rule that was copied from a viewer's form of the file. Saved, it would never match.
pub fn find_hidden(file: &RuleFile) -> Option<Problem> {
    let has_tag = |condition: &Match| {
        let values = [&condition.headers, &condition.query, &condition.jwt];
        let mut patterns = values.into_iter().flat_map(|values| values.values().flatten());
        patterns
            .any(|pattern| matches!(pattern, ValuePattern::Exact(text) if text.starts_with(HIDDEN)))
    };
    let position = file.rules.iter().position(|rule| {
        let overrides = rule.overrides.iter().filter_map(|one| one.when.as_deref());
        overrides.chain(&rule.unless).chain([&rule.when]).any(has_tag)
    })?;
    let message = "has a value that was hidden from a viewer; export the rules as an editor";
    Some(Problem::new(format!("rules[{position}]"), message))
}

/// Says where a problem in a text is, but withholds a message that could quote a secret.
pub fn discreet(problem: &Problem) -> Problem {
    if problem.line.is_some() && may_quote_secret(&problem.path) {
        let message = "not valid; run `penstock check` on the file for the reason".to_owned();
        return Problem { message, ..problem.clone() };
    }
    problem.clone()
}

/// Whether a problem is about a field that can hold a secret.
pub fn may_quote_secret(problem: &str) -> bool {
    ["overrides", "headers", "query", "jwt"].iter().any(|field| problem.contains(field))
}

fn may_be_secret(part: &KeyPart) -> bool {
    use KeyPart::{Cookie, Header, Jwt, Path, Query};
    matches!(part, Header(_) | Query(_) | Cookie(_) | Jwt(_) | Path)
}

fn named_values(condition: &mut Match) -> impl Iterator<Item = (KeyPart, &mut Vec<ValuePattern>)> {
    type Part = fn(String) -> KeyPart;
    let sources: [(Part, _); 3] = [
        (KeyPart::Header, &mut condition.headers),
        (KeyPart::Query, &mut condition.query),
        (KeyPart::Jwt, &mut condition.jwt),
    ];
    sources.into_iter().flat_map(|(part, values)| {
        values.iter_mut().map(move |(name, patterns)| (part(name.clone()), patterns))
    })
}

fn hide(pattern: &mut ValuePattern, tag: impl Fn(&str) -> Fingerprint) {
    if let ValuePattern::Exact(text) | ValuePattern::Regex(text) = pattern {
        *pattern = ValuePattern::Exact(format!("{HIDDEN}{:.8})", tag(text).to_string()));
    }
}
