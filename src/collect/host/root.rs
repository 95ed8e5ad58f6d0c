//! The file system as one process sees it. In another mount namespace, that differs from nclu's
//! view.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use super::mounts::Mounts;
use crate::parse::agent::LARGEST_FILE;

pub struct Root {
    /// `None` if the process has the same mounts as nclu.
    namespace: Option<MountNamespace>,
    /// Only root and the owner of the process can read this.
    working_dir: Option<PathBuf>,
}

struct MountNamespace {
    /// The path to the process's `/`. Only root and the owner of the process can open it.
    root: PathBuf,
    theirs: Mounts,
    ours: Mounts,
}

impl Root {
    pub fn own() -> Self {
        Self { namespace: None, working_dir: std::env::current_dir().ok() }
    }

    /// `root` leads to the process's `/`. `theirs` are its mounts, and `ours` are nclu's.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "no process is found"))]
    pub fn of_process(
        root: PathBuf,
        theirs: Mounts,
        ours: Mounts,
        working_dir: Option<PathBuf>,
    ) -> Self {
        let namespace = (theirs != ours).then_some(MountNamespace { root, theirs, ours });
        Self { namespace, working_dir }
    }

    /// A systemd sandbox also has its own mounts, but it shares the host's `/`.
    pub fn is_container(&self) -> bool {
        self.namespace.as_ref().is_some_and(|namespace| !namespace.shares(Path::new("/")))
    }

    /// The path stays relative if the working directory is unknown.
    pub fn absolute(&self, path: &str) -> String {
        let whole = self.working_dir.clone().unwrap_or_default().join(path);
        whole.components().collect::<PathBuf>().to_string_lossy().into_owned()
    }

    /// The path by which nclu reaches the file that the process sees at `path`, with links
    /// resolved.
    pub fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        let path = PathBuf::from(self.absolute(path));
        match &self.namespace {
            _ if path.is_relative() => Err(ErrorKind::PermissionDenied.into()),
            None => fs::canonicalize(path),
            Some(namespace) => namespace.resolve(&path),
        }
    }

    pub fn is_missing(&self, path: &str) -> bool {
        self.resolve(path).is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    pub fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let path = self.resolve(path)?;
        let metadata = fs::metadata(&path)?;
        // Opening a named pipe would block forever.
        if !metadata.is_file() {
            return Err(io::Error::other("the path is not a regular file"));
        }
        if metadata.len() > LARGEST_FILE as u64 {
            return Err(io::Error::other(format!(
                "the file is larger than {} MiB",
                LARGEST_FILE >> 20
            )));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(LARGEST_FILE as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl MountNamespace {
    fn shares(&self, path: &Path) -> bool {
        self.theirs.agree(&self.ours, path)
    }

    /// A shared path is read through nclu's own mounts, which needs no permissions on the process.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        match fs::canonicalize(path) {
            Ok(own) if self.shares(path) && self.shares(&own) => Ok(own),
            _ => resolve_under(&self.root, path),
        }
    }
}

/// Resolves links inside `root`. The kernel would follow an absolute link to the host's file.
fn resolve_under(root: &Path, path: &Path) -> io::Result<PathBuf> {
    const MAX_STEPS: usize = 500;
    let steps = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut ahead, mut inside) = (steps(path), PathBuf::new());
    for _ in 0..MAX_STEPS {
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
    Err(io::Error::other("the symbolic links form a loop"))
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::super::mounts::Mount;
    use super::*;

    const HOST: (&str, &str) = ("8:1", "/");

    /// Each mount is a device and a directory, which is mounted at the same path.
    fn with_mounts(root: &Path, theirs: &[(&str, &str)]) -> Root {
        let mount = |&(device, folder): &(&str, &str)| Mount {
            device: device.into(),
            root: folder.into(),
            point: folder.into(),
        };
        let (theirs, ours) = (theirs.iter().map(mount).collect(), vec![mount(&HOST)]);
        Root::of_process(root.into(), Mounts(theirs), Mounts(ours), Some("/etc".into()))
    }

    #[test]
    fn only_what_a_process_has_mounted_for_itself_is_read_in_its_view() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("etc")).unwrap();
        fs::write(folder.path().join("etc/passwd"), "inside").unwrap();
        let private = with_mounts(folder.path(), &[HOST, ("0:9", "/etc")]);
        assert!(!private.is_container() && private.read("passwd").unwrap() == b"inside");
        let sandbox = with_mounts(folder.path(), &[HOST, ("8:1", "/etc")]);
        assert_eq!(sandbox.read("passwd").unwrap(), fs::read("/etc/passwd").unwrap());
    }

    #[test]
    fn a_link_in_a_container_stays_in_it() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("etc")).unwrap();
        fs::write(folder.path().join("etc/passwd"), "inside").unwrap();
        symlink("/etc/../../etc/passwd", folder.path().join("a.hcl")).unwrap();
        symlink("b.hcl", folder.path().join("b.hcl")).unwrap();
        let root = with_mounts(folder.path(), &[("0:9", "/")]);
        assert_eq!(root.read("../a.hcl").unwrap(), b"inside");
        assert!(
            root.read("/b.hcl").is_err() && !root.is_missing("/b.hcl") && root.is_missing("/c.hcl")
        );
    }
}
