//! Plain text: lists, near names, masking and places in files. No I/O.

pub mod location;
pub mod near;
pub mod prose;
pub mod secret;
