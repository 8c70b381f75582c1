//! Time is a count of microseconds on a clock that never steps: Envoy's monotonic clock in the
//! filter, the store's clock in the quota service.

pub type Micros = u64;

pub const MILLISECOND: Micros = 1_000;
pub const SECOND: Micros = 1_000_000;

/// Waits and lifetimes stop at ten years, so that any instant stays exact in Lua's doubles.
pub const LONGEST: Micros = 3_650 * 86_400 * SECOND;
