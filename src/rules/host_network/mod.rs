//! Host networks.

pub mod missing;
pub mod unmatched;

use super::Family;

pub const FAMILY: Family = Family {
    name: "host-network",
    title: "Host networks",
    rules: &[missing::RULE, unmatched::RULE],
    prefetch: |_| (),
};
