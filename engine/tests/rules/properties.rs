//! What is written reads back the same, and no input makes the reader panic.

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use penstock_engine::rules::{describe, describe_fully, diff, parse, read, to_yaml};
use penstock_protocol::rules::{
    CalendarPeriod, KeyPart, Limit, Percent, Period, Response, Rule, RuleFile, Span, StatusRange,
    ValuePattern,
};
use proptest::{
    prelude::*,
    sample::{Index, select},
};

use crate::{FULL, seeded};

/// Text that means something to YAML, JSON or the rule language.
const TRICKY: &[&str] = &[
    "",
    " ",
    "\n",
    "\r",
    "\t",
    "*",
    "&a ",
    "*a",
    "<<",
    "!",
    "#",
    " #",
    ": ",
    ":",
    "- ",
    "-",
    "?",
    ",",
    "[",
    "]",
    "{",
    "}",
    "\"",
    "'",
    "\\",
    "|",
    ">",
    "%",
    "@",
    "`",
    "~",
    "null",
    "no",
    "---",
    "0",
    "007",
    "1.10",
    "1e3",
    "/",
    "x",
    "é",
    "\0",
    "\u{7f}",
    "\u{85}",
    "\u{a0}",
    "\u{2028}",
    "\u{feff}",
    "\u{fffe}",
    "😀",
    "99999999999999999999",
];

fn tricky_text() -> impl Strategy<Value = String> {
    prop::collection::vec(select(TRICKY), 0..4).prop_map(|parts| parts.concat())
}

fn span() -> impl Strategy<Value = Span> {
    let units = select(&[1, 1_000, 1_000_000, 60_000_000, 3_600_000_000, 86_400_000_000_u64][..]);
    (prop_oneof![0..32_u64, any::<u64>()], units)
        .prop_map(|(amount, unit)| Span::from_micros(amount.saturating_mul(unit)))
}

fn limit() -> impl Strategy<Value = Limit> {
    let calendar = select(&[CalendarPeriod::Day, CalendarPeriod::Week, CalendarPeriod::Month][..]);
    let period = prop_oneof![span().prop_map(Period::Every), calendar.prop_map(Period::Calendar)];
    prop_oneof![
        4 => (any::<u64>(), period).prop_map(|(count, period)| Limit::Rate { count, period }),
        1 => any::<u64>().prop_map(Limit::Count),
    ]
}

fn assert_reads_back<T: FromStr + Display + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn values_read_back(limit in limit(), span in span(), first in 100..600_u16, more in 0..120_u16) {
        let status = StatusRange { first, last: (first + more).min(599) };
        prop_assert_eq!(limit.to_string().parse(), Ok(limit));
        prop_assert_eq!(span.to_string().parse(), Ok(span));
        prop_assert_eq!(status.to_string().parse(), Ok(status));
    }

    #[test]
    fn a_typed_value_is_refused_or_means_what_is_written_back(
        text in "([0-9]{1,3}|9{20}|[.,_/ :%é-]|[kMmsdhex]| per |rps|month|header){1,5}",
    ) {
        assert_reads_back::<Limit>(&text);
        assert_reads_back::<Span>(&text);
        assert_reads_back::<Percent>(&text);
        assert_reads_back::<StatusRange>(&text);
        assert_reads_back::<KeyPart>(&text);
    }

    #[test]
    fn any_text_reads_back(limit in limit(), name in tricky_text(), text in tricky_text(), times in 1..40_usize) {
        let mut rule = Rule::new(name.clone(), limit);
        rule.description = text.repeat(times);
        rule.groups = vec![text.clone(), name.clone()];
        let patterns = vec![ValuePattern::Exact(text.clone()), ValuePattern::Regex(text.clone())];
        rule.when.query.insert(name, patterns);
        rule.response = Some(Response { body: Some(text), ..Response::default() });
        let file = RuleFile { rules: vec![rule], ..RuleFile::default() };
        for written in [to_yaml(&file), serde_json::to_string(&file).unwrap()] {
            prop_assert_eq!(read(&written), Ok(file.clone()), "{}", written);
        }
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_line(
        as_json: bool,
        edits in prop::collection::vec((any::<Index>(), 0..6_usize, tricky_text()), 1..3),
    ) {
        let clean = parse(FULL).unwrap();
        let source = if as_json { serde_json::to_string(&clean).unwrap() } else { FULL.to_owned() };
        let mut text: Vec<char> = source.chars().collect();
        for (place, cut, insert) in edits {
            let start = place.index(text.len());
            text.splice(start..(start + cut).min(text.len()), insert.chars());
        }
        match parse(&String::from_iter(text)) {
            Ok(file) => {
                prop_assert_eq!(diff(&clean, &file).is_empty(), clean == file);
                for rule in &file.rules {
                    prop_assert!(!describe(rule).is_empty() && !describe_fully(rule, Some(3)).is_empty());
                }
                prop_assert_eq!(parse(&to_yaml(&file)), Ok(file));
            }
            Err(problems) => prop_assert!(problems.0.iter().all(|problem| problem.line.is_some())),
        }
    }
}
