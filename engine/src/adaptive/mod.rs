//! Adaptive limits: a rule finds the rate or concurrency that keeps its upstream healthy.
//!
//! Each worker's [`Monitor`] counts and times the rule's requests in its own memory. On a tick it
//! merges them into the proxy's one governor, in shared data, and reads back the limit in force.
//! The governor keeps the time wheel, asks a controller for the next limit, and applies the
//! safeguards and the circuit.

mod controller;
mod governor;
mod histogram;
mod monitor;
pub mod orca;
mod pending;
mod reason;
mod response;
mod signal;
mod steering;
mod tuning;
mod usage;
mod wheel;

pub(crate) use self::signal::Signal;
pub use self::{monitor::Monitor, response::Response, tuning::Tuning};
use crate::time::Micros;

fn micros(seconds: f64) -> Micros {
    (seconds * 1e6) as Micros
}

fn seconds(micros: Micros) -> f64 {
    micros as f64 / 1e6
}
