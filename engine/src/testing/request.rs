//! Describing a request, and reading what became of it.

use penstock_protocol::explain::{Header, Probe};

use crate::{reply::Refusal, time::Micros, worker::Note};

pub fn get(path: &str) -> Probe {
    Probe { path: path.to_owned(), ..Probe::default() }
}

pub trait Describe {
    #[must_use]
    fn with(self, name: &str, value: &str) -> Self;
    #[must_use]
    fn at_ip(self, ip: &str) -> Self;
}

impl Describe for Probe {
    fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push(Header { name: name.to_owned(), value: value.to_owned() });
        self
    }

    fn at_ip(self, ip: &str) -> Self {
        Self { ip: Some(ip.parse().unwrap()), ..self }
    }
}

/// Times are since the world's start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Paused,
    Passed { at: Micros, note: Option<Note> },
    Refused { at: Micros, refusal: Refusal },
}

impl Fate {
    pub fn passed(&self) -> bool {
        matches!(self, Self::Passed { .. })
    }

    #[track_caller]
    pub fn refusal(&self) -> &Refusal {
        let Self::Refused { refusal, .. } = self else { panic!("not refused: {self:?}") };
        refusal
    }

    /// A header of the refusal.
    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        self.refusal().headers.values(name).next().map(|value| str::from_utf8(value).unwrap())
    }

    #[track_caller]
    pub fn retry_after(&self) -> Option<u64> {
        self.header("retry-after").map(|seconds| seconds.parse().unwrap())
    }
}
