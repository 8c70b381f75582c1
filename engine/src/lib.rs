//! Every decision that Penstock makes. There is no IO here and no clock: time, seeds and Envoy's
//! shared data come through traits.

// A panic traps the worker's VM, and Envoy then fails every request on it.
#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::unreachable,
        clippy::indexing_slicing,
        clippy::string_slice
    )
)]

pub mod adaptive;
pub mod algorithm;
pub mod explain;
pub mod key;
pub mod matcher;
pub mod policy;
pub mod reply;
pub mod request;
pub mod rules;
pub mod shared;
pub mod table;
#[cfg(feature = "testing")]
pub mod testing;
pub mod time;
pub mod worker;

mod varint;

/// For keys that a client cannot choose, or that are secretly hashed first.
type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
