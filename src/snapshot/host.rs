//! The machine that nclu runs on: its agents, their files and its addresses.

use super::Answer;

kept! {
    pub struct Host {}
}

impl Answer for Host {}
