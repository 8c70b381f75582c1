//! The public API, which is all that the dashboard and the command line use.
//!
//! Paths are under [`BASE`]. A caller sends `Authorization: Bearer TOKEN`, or the session cookie
//! with [`CSRF_HEADER`]. Every error is a [`Failure`]. Fields that end in `_ms` are milliseconds;
//! points in time count from 1970 on the server's clock.
//!
//! | Route | Role | Takes | Gives |
//! |---|---|---|---|
//! | `POST /session` | none | [`SignIn`] | [`Session`], and the cookie |
//! | `GET /session` | viewer | | [`Session`]; `null` to a browser that is signed out |
//! | `DELETE /session` | none | | 204 |
//! | `GET /rules` | viewer | `If-None-Match`; `Accept: application/yaml` | the rule file; `ETag` |
//! | `PUT /rules` | editor | a rule file as YAML or JSON; [`EditQuery`]; `If-Match` | [`Saved`] |
//! | `GET /rules/{name}` | viewer | | the rule; `ETag` |
//! | `PUT /rules/{name}` | editor | a rule (another `name` renames it); as above | [`Saved`] |
//! | `PATCH /rules/{name}` | editor | a JSON merge patch; [`EditQuery`] | [`Saved`] |
//! | `DELETE /rules/{name}` | editor | [`EditQuery`] | [`Saved`] |
//! | `POST /rules/{name}/take` | proxy | [`Spend`] | [`Spent`] |
//! | `GET /history` | viewer | [`PageQuery`] | [`HistoryEntry`] list, newest first |
//! | `GET /history/{number}` | viewer | | [`HistoryDetail`] |
//! | `POST /history/{number}/rollback` | editor | [`EditQuery`]; `If-Match` | [`Saved`] |
//! | `GET /audit` | viewer | [`PageQuery`] | [`AuditEntry`] list, newest first |
//! | `POST /explain` | viewer | `explain::Probe` | `explain::Explanation` |
//! | `GET /series` | viewer | [`RangeQuery`] | [`Series`] of `Counts` |
//! | `GET /activity` | viewer | [`RangeQuery`] | [`Activity`] |
//! | `GET /keys` | viewer | [`KeysQuery`] | [`TopKeys`] |
//! | `POST /keys/lookup` | viewer | [`KeyRef`] | [`KeyState`] |
//! | `POST /keys/reset` | editor | [`KeyRef`] | [`Key`] |
//! | `POST /keys/ban` | editor | [`NewBan`] | [`Ban`] |
//! | `POST /keys/unban` | editor | [`KeyRef`] | [`Key`] |
//! | `GET /bans` | viewer | | [`Ban`] list, newest first |
//! | `GET /proxies` | viewer | | [`Proxy`] list |
//! | `GET /adaptive` | viewer | [`RangeQuery`] (`rule`, `group`) | [`AdaptiveState`] list |
//! | `GET /adaptive/series` | viewer | [`RangeQuery`] with `rule` | [`Series`] of [`AdaptivePoint`] |
//! | `PUT /loads/{source}` | agent or editor | [`PushedLoad`] | 204 |
//! | `GET /loads` | viewer | | a map from source to `sync::Load` |
//! | `GET /tokens` | admin | | [`Token`] list |
//! | `POST /tokens` | admin | [`NewToken`] | [`IssuedToken`] |
//! | `DELETE /tokens/{name}` | admin | | 204 |
//! | `GET /backup` | admin | | an SQLite file |
//! | `GET /openapi.json`, `/rules.schema.json` | none | | OpenAPI; the rule file's JSON Schema |
//!
//! Outside [`BASE`]: `/healthz`, `/readyz`, `/filter.wasm` and `/filter.wasm.sha256` are open, and
//! `/metrics` takes a viewer's token. The sign-in link is `/#token=TOKEN`.
//!
//! # Editing
//!
//! Every `ETag` is [`Revision::etag`](crate::sync::Revision::etag) of the whole file. A `PUT` that
//! would replace something needs `If-Match` (428 without it; `*` overwrites on purpose). It is
//! optional elsewhere. On `/rules` it fails with 412 if anything has changed since that revision,
//! and on `/rules/{name}` only if that rule has. Bad rules get 422, and any edit of rules that come
//! from a watched file gets 409.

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
