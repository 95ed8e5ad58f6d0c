//! The queries that a consul-template template makes.
