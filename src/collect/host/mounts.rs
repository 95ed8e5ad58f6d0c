//! A process's mount table, which anyone may read.

use std::path::{Path, PathBuf};

#[derive(Default, PartialEq)]
pub struct Mounts(pub Vec<Mount>);

#[derive(PartialEq)]
pub struct Mount {
    pub device: String,
    /// The directory of the device that is mounted at `point`.
    pub root: PathBuf,
    pub point: PathBuf,
}

impl Mounts {
    /// Whether a path leads to the same place of the same device in both tables.
    pub fn agree(&self, other: &Self, path: &Path) -> bool {
        self.source(path) == other.source(path)
    }

    fn source(&self, path: &Path) -> Option<(&str, PathBuf)> {
        let above = self.0.iter().filter(|mount| path.starts_with(&mount.point));
        let mount = above.max_by_key(|mount| mount.point.as_os_str().len())?;
        Some((&mount.device, mount.root.join(path.strip_prefix(&mount.point).ok()?)))
    }
}
