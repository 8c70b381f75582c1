//! The rule file. Unknown fields are errors, and defaults are left out when it is written, so an
//! older filter refuses only a feature that is in use.
//!
//! Any serde format reads back what these types write. Text from people goes through the engine's
//! reader, which also takes a bare value for a list, any spelling of a choice, and numbers as text.

mod adaptive;
mod choices;
mod cost;
mod diff;
mod key;
mod limit;
mod matching;
mod percent;
mod problem;
mod read;
mod rule;
#[cfg(feature = "schema")]
pub mod schema;
mod span;
mod text;

pub use adaptive::*;
pub use choices::*;
pub use cost::Cost;
pub use diff::*;
pub use key::*;
pub use limit::*;
pub use matching::*;
pub use percent::Percent;
pub use problem::*;
pub use read::parse_network;
pub use rule::*;
pub use span::Span;
pub use text::{BadValue, closest, is_invisible, parse_count, quoted};
