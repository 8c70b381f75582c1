//! The rule file. Unknown fields are errors, and defaults are left out when it is written, so an
//! older filter refuses only a feature that is in use.

mod adaptive;
mod key;
mod limit;
mod matching;
mod rule;

pub use adaptive::*;
pub use key::*;
pub use limit::*;
pub use matching::*;
pub use rule::*;
