//! The machine that nclu runs on: its agents, their files and its addresses.

use super::Answer;

kept! {
    pub struct Host {}
}

impl Answer for Host {}

impl Host {
    /// How many configuration files were read.
    pub fn file_count(&self) -> usize {
        0
    }
}
