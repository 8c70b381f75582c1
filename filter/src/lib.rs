//! The proxy-wasm adapter. It feeds Envoy's events to [`penstock_engine::worker::Worker`] and
//! carries out its effects. It decides nothing.

#![cfg(target_arch = "wasm32")]
// A panic traps the worker's VM, and Envoy then fails every request on it.
#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::unreachable,
    clippy::indexing_slicing,
    clippy::string_slice
)]

mod abi;
mod host;
mod root;
mod stream;

use proxy_wasm::traits::RootContext;

proxy_wasm::main! {{
    proxy_wasm::set_root_context(|id| -> Box<dyn RootContext> { Box::new(root::Root::new(id)) });
}}
