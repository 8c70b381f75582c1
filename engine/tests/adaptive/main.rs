//! Adaptive rules against a simulated upstream, on virtual time.

mod circuit;
mod overload;
mod restraint;
mod signals;
mod worker;
mod world;
