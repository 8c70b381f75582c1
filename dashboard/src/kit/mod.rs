//! The parts that screens are made of.
//!
//! Each `view!` is a type of its own, with its own copy of the code that builds and updates it.
//! So markup lives here, once, behind plain functions that return [`AnyView`], and screens compose
//! those. That keeps the download small and the build quick.

mod button;
mod data;
mod icon;
mod input;
mod layout;
mod reactive;

pub use button::*;
pub use data::*;
pub use icon::*;
pub use input::*;
pub use layout::*;
pub use leptos::prelude::AnyView;
pub use reactive::*;
