//! Job files.

use super::Family;

rules! {}

pub const FAMILY: Family = Family { name: "job-file", title: "Job files", rules: RULES, foresee: |_| () };
