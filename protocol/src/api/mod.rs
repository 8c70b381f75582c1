//! The public API, which is all that the dashboard and the command line use.
//!
//! Paths are under [`BASE`]. A caller sends `Authorization: Bearer TOKEN`, or the session cookie
//! with [`CSRF_HEADER`]. Every error is a [`Failure`]. Fields that end in `_ms` are milliseconds;
//! points in time count from 1970 on the server's clock.
//!
//! `docs/api.md` lists the routes, and `docs/openapi.json` what each takes and gives.

mod access;
mod failure;
mod history;
mod keys;
mod proxies;
mod series;
mod take;

pub use access::*;
pub use failure::*;
pub use history::*;
pub use keys::*;
pub use proxies::*;
pub use series::*;
pub use take::*;

pub const BASE: &str = "/api/v1";

/// With any value. Other sites cannot make a browser send it, so the cookie counts only beside it.
pub const CSRF_HEADER: &str = "x-penstock-session";
