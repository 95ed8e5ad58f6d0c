//! What Nomad and Consul would do with what was seen. No I/O.

pub mod config;
