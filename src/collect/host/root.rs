//! The file system as one process sees it, which in another mount namespace is not nclu's.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use super::mounts::Mounts;
use crate::syntax::agent::LARGEST_FILE;

pub struct Root {
    /// `None` if its mounts are nclu's own.
    apart: Option<Apart>,
    /// Only its owner and root may know this.
    working_folder: Option<PathBuf>,
}

struct Apart {
    /// Where its `/` is to be found, by its owner and root.
    root: PathBuf,
    theirs: Mounts,
    ours: Mounts,
}

impl Root {
    pub fn own() -> Self {
        Self { apart: None, working_folder: std::env::current_dir().ok() }
    }

    /// `folder` is the process's, in `/proc`.
    pub fn of_process(folder: &Path) -> Self {
        let (theirs, ours) = (Mounts::of(folder), Mounts::of(Path::new("/proc/self")));
        Self {
            apart: (theirs != ours).then(|| Apart { root: folder.join("root"), theirs, ours }),
            working_folder: fs::read_link(folder.join("cwd")).ok(),
        }
    }

    /// systemd's sandbox has mounts of its own too, but the host's `/`.
    pub fn is_container(&self) -> bool {
        self.apart.as_ref().is_some_and(|apart| !apart.shares(Path::new("/")))
    }

    /// Stays relative if the working folder is unknown.
    pub fn absolute(&self, path: &str) -> String {
        let whole = self.working_folder.clone().unwrap_or_default().join(path);
        whole.components().collect::<PathBuf>().to_string_lossy().into_owned()
    }

    /// Where nclu finds what the process finds at this path, after every link.
    pub fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        let path = PathBuf::from(self.absolute(path));
        match &self.apart {
            _ if path.is_relative() => Err(ErrorKind::PermissionDenied.into()),
            None => fs::canonicalize(path),
            Some(apart) => apart.resolve(&path),
        }
    }

    pub fn lacks(&self, path: &str) -> bool {
        self.resolve(path).is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    pub fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let path = self.resolve(path)?;
        let metadata = fs::metadata(&path)?;
        // Opening a pipe would wait for ever.
        if !metadata.is_file() {
            return Err(io::Error::other("it is no regular file"));
        }
        if metadata.len() > LARGEST_FILE as u64 {
            return Err(io::Error::other(format!("it is larger than {} MiB", LARGEST_FILE >> 20)));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(LARGEST_FILE as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl Apart {
    fn shares(&self, path: &Path) -> bool {
        self.theirs.agree(&self.ours, path)
    }

    /// What both see alike is read in nclu's own view, which needs no rights over the process.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        match fs::canonicalize(path) {
            Ok(own) if self.shares(path) && self.shares(&own) => Ok(own),
            _ => resolve_under(&self.root, path),
        }
    }
}

/// The kernel would follow an absolute link out of the container, to this host's file of that name.
fn resolve_under(root: &Path, path: &Path) -> io::Result<PathBuf> {
    const MOST_STEPS: usize = 500;
    let steps = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut ahead, mut inside) = (steps(path), PathBuf::new());
    for _ in 0..MOST_STEPS {
        let Some(step) = ahead.pop() else { return Ok(root.join(inside)) };
        match Path::new(&step).components().next() {
            Some(Component::RootDir) => inside.clear(),
            Some(Component::ParentDir) => _ = inside.pop(),
            Some(Component::Normal(name)) => {
                let next = root.join(&inside).join(name);
                match fs::symlink_metadata(&next)?.is_symlink() {
                    true => ahead.extend(steps(&fs::read_link(next)?)),
                    false => inside.push(name),
                }
            }
            _ => {}
        }
    }
    Err(io::Error::other("its links lead in a circle"))
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const HOST: &str = "1 0 8:1 / / rw";

    fn with_mounts(root: &Path, table: &str) -> Root {
        let (theirs, ours) = (Mounts::parse(table), Mounts::parse(HOST));
        let apart = Some(Apart { root: root.into(), theirs, ours });
        Root { apart, working_folder: Some("/etc".into()) }
    }

    #[test]
    fn only_what_a_process_has_mounted_for_itself_is_read_in_its_view() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("etc")).unwrap();
        fs::write(folder.path().join("etc/passwd"), "inside").unwrap();
        let private = with_mounts(folder.path(), &format!("{HOST}\n2 1 0:9 / /etc rw"));
        assert!(!private.is_container() && private.read("passwd").unwrap() == b"inside");
        let sandbox = with_mounts(folder.path(), &format!("{HOST}\n2 1 8:1 /etc /etc ro"));
        assert_eq!(sandbox.read("passwd").unwrap(), fs::read("/etc/passwd").unwrap());
    }

    #[test]
    fn a_link_in_a_container_stays_in_it() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("etc")).unwrap();
        fs::write(folder.path().join("etc/passwd"), "inside").unwrap();
        symlink("/etc/../../etc/passwd", folder.path().join("a.hcl")).unwrap();
        symlink("b.hcl", folder.path().join("b.hcl")).unwrap();
        let root = with_mounts(folder.path(), "2 1 0:9 / / rw");
        assert_eq!(root.read("../a.hcl").unwrap(), b"inside");
        assert!(root.read("/b.hcl").is_err() && !root.lacks("/b.hcl") && root.lacks("/c.hcl"));
    }
}
