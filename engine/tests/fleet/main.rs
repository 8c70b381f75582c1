//! Fleet rules on the real worker, with many proxies on virtual time.

mod failures;
mod promise;
mod rules;
mod traffic;
