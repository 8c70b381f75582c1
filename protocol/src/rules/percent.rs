use std::{fmt, str::FromStr};

use super::{
    BadValue,
    text::{read_as_text, refuse, write_as_text},
};

/// A share from 0 to 100. Written `85%`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Percent(pub f64);

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

impl FromStr for Percent {
    type Err = BadValue;

    /// The sign is required, because `0.5` could be half of one percent or half of everything.
    fn from_str(text: &str) -> Result<Self, BadValue> {
        match text.trim().strip_suffix('%').map(|number| number.trim_end().parse()) {
            Some(Ok(share)) if (0.0..=100.0).contains(&share) => Ok(Self(share)),
            _ => refuse!(text, "is not a percentage: write `0%` to `100%`, with the sign"),
        }
    }
}

write_as_text!(Percent);
read_as_text!(Percent, "a percentage, such as `85%`");
