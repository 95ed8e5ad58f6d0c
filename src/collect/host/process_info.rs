//! What the operating system reports about a process.

use super::root::Root;
use crate::snapshot::Time;

pub struct ProcessInfo {
    pub pid: u32,
    /// The program and its arguments.
    pub command: Vec<String>,
    pub started: Option<Time>,
    pub is_paused: bool,
    /// The paths of its control groups.
    pub cgroups: Vec<String>,
    pub root: Root,
}
