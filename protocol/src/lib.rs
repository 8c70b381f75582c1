//! Plain data shared by the parts of Penstock: the rule file and every message.

pub mod api;
pub mod config;
pub mod document;
pub mod explain;
pub mod quota;
pub mod rules;
pub mod sync;

mod fingerprint;

pub use fingerprint::Fingerprint;

/// Lets serde leave out a field that holds its default.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
