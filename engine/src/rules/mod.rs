//! The rule language: reading, checking, writing, comparing and describing rule files.

mod check;
mod describe;
mod diff;
mod parse;
mod write;

pub use check::{check, check_name, whole_value_regex};
pub use describe::{describe, describe_fully, describe_limit, describe_match};
pub use diff::{diff, restarts_counts};
pub use parse::{parse, parse_config, parse_either, parse_rule, parse_rule_or_name, read};
pub use penstock_protocol::{
    document::MAX_FILE_BYTES,
    rules::{Diff, Problem, Problems},
};
pub use write::to_yaml;

pub const MAX_RULES: usize = 10_000;
/// In all the rules of a file.
pub const MAX_OVERRIDES: usize = 200_000;
/// The most problems reported for one file.
pub const MAX_PROBLEMS: usize = 50;
