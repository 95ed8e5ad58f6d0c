//! Text helpers: lists, similar names, masking and locations in files. No I/O.

pub mod config_text;
pub mod host;
pub mod location;
pub mod near;
pub mod prose;
pub mod secret;
