//! The owners and modes of files on this host, and its users. No file's content is kept.

use serde::{Deserialize, Serialize};

use crate::snapshot::Answer;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PathInfo {
    /// From `/` down to the path, with links resolved, as far as the entries exist and are visible.
    pub entries: Vec<PathEntry>,
    /// `None` if nclu may not look.
    pub exists: Option<bool>,
    /// For a file that nclu may read.
    pub format: Option<FileFormat>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PathEntry {
    pub path: String,
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    pub is_dir: bool,
}

/// What the kernel makes of a file's first bytes when it runs the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileFormat {
    /// `cpu` is named as in the node attribute `cpu.arch`.
    Binary {
        cpu: String,
    },
    Script {
        interpreter: String,
        has_crlf: bool,
    },
    Other,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gids: Vec<u32>,
}

impl PathEntry {
    pub const READ: u32 = 4;
    pub const WRITE: u32 = 2;
    /// To run a file, or to enter a directory.
    pub const EXECUTE: u32 = 1;

    pub fn allows(&self, user: &User, access: u32) -> bool {
        let shift = match () {
            _ if user.uid == 0 => return true,
            _ if user.uid == self.uid => 6,
            _ if user.gids.contains(&self.gid) => 3,
            _ => 0,
        };
        (self.mode >> shift) & access == access
    }

    /// The owner and the mode, for a sentence.
    pub fn describe(&self) -> String {
        format!("owner {}:{} and mode {:04o}", self.uid, self.gid, self.mode)
    }
}

impl PathInfo {
    /// The entry of the path itself.
    pub fn entry(&self) -> Option<&PathEntry> {
        self.entries.last().filter(|_| self.exists == Some(true))
    }

    /// The first directory on the way that the user may not enter.
    pub fn closed_to(&self, user: &User) -> Option<&PathEntry> {
        self.entries.iter().find(|entry| entry.is_dir && !entry.allows(user, PathEntry::EXECUTE))
    }
}

impl Answer for PathInfo {}
impl Answer for User {}
