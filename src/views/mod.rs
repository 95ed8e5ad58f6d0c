//! What the topic commands show: tables that explain a topic even when nothing is wrong. No I/O.

pub mod address;
pub mod changes;
pub mod config;
pub mod connect;
pub mod csi;
pub mod template;
pub mod upgrade;
pub mod what_if;
pub mod why;
