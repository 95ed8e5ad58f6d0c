//! The file system as one process sees it, which for a container is not nclu's.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use crate::syntax::agent::LARGEST_FILE;

pub struct Root {
    /// Where its `/` is to be found. `None` is nclu's own.
    container: Option<PathBuf>,
    /// Only its owner and root may know this.
    working_folder: Option<PathBuf>,
}

impl Root {
    pub fn own() -> Self {
        Self { container: None, working_folder: std::env::current_dir().ok() }
    }

    /// `folder` is the process's, in `/proc`.
    pub fn of_process(folder: &Path) -> Self {
        // Anyone may read this. Comparing namespaces would take systemd's sandbox for a container.
        let mounted_at_root = |folder: &Path| {
            let mounts = fs::read_to_string(folder.join("mountinfo")).ok()?;
            let mut mounts = mounts
                .lines()
                .rev()
                .map(|line| line.split(' ').skip(2).take(3).collect::<Vec<_>>());
            mounts.find(|mount| mount.last() == Some(&"/")).map(|mount| mount.join(" "))
        };
        let apart = mounted_at_root(folder) != mounted_at_root(Path::new("/proc/self"));
        Self {
            container: apart.then(|| folder.join("root")),
            working_folder: fs::read_link(folder.join("cwd")).ok(),
        }
    }

    pub fn is_container(&self) -> bool {
        self.container.is_some()
    }

    /// Stays relative if the working folder is unknown.
    pub fn absolute(&self, path: &str) -> String {
        let whole = self.working_folder.clone().unwrap_or_default().join(path);
        whole.components().collect::<PathBuf>().to_string_lossy().into_owned()
    }

    /// Where nclu finds what the process finds at this path, after every link.
    pub fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        let path = PathBuf::from(self.absolute(path));
        match &self.container {
            _ if path.is_relative() => Err(ErrorKind::PermissionDenied.into()),
            None => fs::canonicalize(path),
            Some(root) => resolve_under(root, &path),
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

    #[test]
    fn a_link_in_a_container_stays_in_it() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("etc")).unwrap();
        fs::write(folder.path().join("etc/passwd"), "inside").unwrap();
        symlink("/etc/../../etc/passwd", folder.path().join("a.hcl")).unwrap();
        symlink("b.hcl", folder.path().join("b.hcl")).unwrap();
        let root =
            Root { container: Some(folder.path().into()), working_folder: Some("/etc".into()) };
        assert_eq!(root.read("../a.hcl").unwrap(), b"inside");
        assert!(root.read("/b.hcl").is_err() && !root.lacks("/b.hcl") && root.lacks("/c.hcl"));
    }
}
