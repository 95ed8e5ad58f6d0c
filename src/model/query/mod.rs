//! What a template's queries return, and whether the task has rendered its templates.

mod call;
mod progress;
mod rendered;
mod renderer;
mod service_location;
mod shortcut;
mod token;
mod trace;

pub use call::Call;
pub use progress::Stall;
pub use rendered::MissingFromFile;
pub use renderer::{Renderer, TaskTemplate, standalone};
pub use service_location::ServiceLocation;
pub use token::TokenSource;
pub use trace::{Entry, QueryTrace, Step};
