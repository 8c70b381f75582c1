//! Every end-to-end test, in one program so that it is linked once.

mod adaptive;
mod cli;
mod dashboard;
mod fleet;
mod harness;
mod monitoring;
mod rules;
