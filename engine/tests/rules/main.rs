//! The rule language, through its public functions.

mod bounds;
mod docs;
mod edits;
mod problems;
mod properties;
mod reading;
mod requests;
mod values;

use penstock_engine::{
    rules::{Problem, parse, parse_rule},
    testing::seeded,
};
use penstock_protocol::rules::Rule;

/// A file that uses nearly every field.
const FULL: &str = include_str!("full.yaml");

/// The rule named `r` with these fields, written as inside `{}`.
#[track_caller]
fn rule(fields: &str) -> Rule {
    parse_rule(&format!("{{name: r, {fields}}}")).unwrap()
}

#[track_caller]
fn only_problem(file: &str) -> Problem {
    let problems = parse(file).expect_err("the file is refused").0;
    assert_eq!(problems.len(), 1, "{problems:#?}");
    problems.into_iter().next().unwrap()
}
