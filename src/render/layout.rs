//! How much of a report is shown.

use std::time::Duration;

/// How many lines of one kind are shown before the rest is counted.
pub const MAX_SHOWN: usize = 4;

pub struct Layout {
    pub width: usize,
    /// Whether notes are shown, or only counted.
    pub notes: bool,
    /// Whether long lists are shown in full.
    pub full: bool,
    pub elapsed: Duration,
}

impl Layout {
    /// Keeps a list of up to `limit` lines. A longer list is cut to half of `limit`, plus a count.
    pub fn truncate(&self, mut lines: Vec<String>, limit: usize, prefix: &str) -> Vec<String> {
        if !self.full && lines.len() > limit {
            let more = lines.split_off(limit / 2).len();
            lines.push(format!("{prefix}and {more} more (--full)"));
        }
        lines
    }
}
