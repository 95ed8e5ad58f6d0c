//! What a template's queries return, and how far the task that renders it has come.

mod call;
mod funnel;
mod progress;
mod rendered;
mod renderer;
mod shortcut;
mod token;
mod whereabouts;

pub use call::Call;
pub use funnel::{Entry, Funnel, Step};
pub use progress::Stall;
pub use rendered::Contradiction;
pub use renderer::{Renderer, Site, standalone};
pub use token::TokenSource;
pub use whereabouts::Whereabouts;
