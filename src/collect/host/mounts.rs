//! A process's mount table, which anyone may read.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Default, PartialEq)]
pub struct Mounts(Vec<Mount>);

#[derive(PartialEq)]
struct Mount {
    device: String,
    /// The folder of the device that appears at `point`.
    root: PathBuf,
    point: PathBuf,
}

impl Mounts {
    /// `folder` is the process's, in `/proc`.
    pub fn of(folder: &Path) -> Self {
        Self::parse(&fs::read_to_string(folder.join("mountinfo")).unwrap_or_default())
    }

    pub fn parse(table: &str) -> Self {
        let mount = |line: &str| {
            let mut fields = line.split(' ').skip(2).map(|field| field.replace(r"\040", " "));
            let (device, root, point) = (fields.next()?, fields.next()?, fields.next()?);
            Some(Mount { device, root: root.into(), point: point.into() })
        };
        Self(table.lines().filter_map(mount).collect())
    }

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
