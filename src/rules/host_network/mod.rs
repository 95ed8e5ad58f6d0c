//! Host networks.

use super::Family;

rules! {
    missing,
    unmatched,
}

pub const FAMILY: Family =
    Family { name: "host-network", title: "Host networks", rules: RULES, foresee: |_| () };
