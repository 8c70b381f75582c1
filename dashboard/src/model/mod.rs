//! What the dashboard works out, apart from how it is drawn. Nothing here needs a browser.

pub mod draft;
pub mod form;
pub mod format;
pub mod plot;
pub mod probe;
pub mod route;
pub mod traffic;
pub mod trouble;
pub mod tuner;
