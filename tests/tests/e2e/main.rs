//! Every end-to-end test, in one program so that it is linked once.

mod adaptive;
mod api;
mod cli;
mod configs;
mod containers;
mod dashboard;
mod demo;
mod faults;
mod fleet;
mod gateways;
mod harness;
mod install;
mod manual;
mod monitoring;
mod references;
mod rules;
