//! Reading and writing the files that the operator names.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};

use super::terminal;

/// The files that this run has read, and so must not overwrite.
static INPUTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Reads a file, or standard input for `-`.
pub fn read(path: &Path, max_mib: u64) -> Result<String> {
    let text = String::from_utf8(read_bytes(path, max_mib)?);
    text.with_context(|| format!("cannot read {}: the file is not UTF-8 text", path.display()))
}

pub fn read_bytes(path: &Path, max_mib: u64) -> Result<Vec<u8>> {
    record_input(if path == "-" { "/dev/stdin".as_ref() } else { path });
    peek(path, max_mib)
}

/// Reads a file without recording it as an input.
pub fn peek(path: &Path, max_mib: u64) -> Result<Vec<u8>> {
    let read = || {
        let source: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        let largest = max_mib << 20;
        // A pipe has no size until it has been read.
        let fits = path.metadata().map_or(0, |file| file.len()) <= largest
            && source.take(largest + 1).read_to_end(&mut bytes)? as u64 <= largest;
        ensure!(fits, "the file is larger than {max_mib} MiB");
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The first bytes of a file, without recording the file as an input.
pub fn head(path: &Path, length: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(length).read_to_end(&mut bytes));
    read.map(|_| bytes).with_context(|| format!("cannot read {}", path.display()))
}

pub fn record_input(path: &Path) {
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner).push(path.to_owned());
}

pub fn ensure_not_input(path: &Path) -> Result<()> {
    let inputs = INPUTS.lock().unwrap_or_else(PoisonError::into_inner);
    let is_input = inputs.iter().any(|input| is_same(path, input)) && path.is_file();
    ensure!(!is_input, "cannot write {}: the file is an input of this command", path.display());
    Ok(())
}

pub fn is_same(path: &Path, other: &Path) -> bool {
    // A file that does not exist yet cannot be canonicalized, but its directory can.
    let resolve = |path: &Path| {
        let end = Path::new(".").join(links(path).last()?);
        end.canonicalize()
            .ok()
            .or_else(|| Some(end.parent()?.canonicalize().ok()?.join(end.file_name()?)))
    };
    path == other || resolve(path).is_some_and(|path| resolve(other) == Some(path))
}

pub fn is_stdout(path: &Path) -> bool {
    path == "-" || is_same(path, "/dev/stdout".as_ref())
}

/// The same name for a file however the path was written, so that fingerprints and annotations are
/// stable. The name is relative to the working directory, unless the two share only `/`.
pub fn name(path: &Path) -> PathBuf {
    let absolute = || match path.file_name() {
        // A symbolic link keeps its own name. A pipe has no canonical name.
        Some(name) if path.is_file() || path.is_dir() => {
            Some(Path::new(".").join(path.parent()?).canonicalize().ok()?.join(name))
        }
        Some(_) => None,
        None => path.canonicalize().ok(),
    };
    let (Some(absolute), Ok(here)) = (absolute(), std::env::current_dir()) else {
        return path.into();
    };
    let mut above = here.ancestors().filter(|folder| folder.parent().is_some()).enumerate();
    let near = above.find_map(|(steps, folder)| {
        let up = std::iter::repeat_n("..".as_ref(), steps);
        Some(up.chain(absolute.strip_prefix(folder).ok()?).collect::<PathBuf>())
    });
    near.map(|near| if near == *"" { ".".into() } else { near }).unwrap_or(absolute)
}

/// Whether [`write`] would replace existing content, and not create a file or append to a stream.
pub fn would_replace(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
        && !is_stdout(path)
        && !is_stderr(path)
        && !links(path).any(|step| is_descriptor(&step))
}

fn is_stderr(path: &Path) -> bool {
    is_same(path, "/dev/stderr".as_ref())
}

fn is_descriptor(path: &Path) -> bool {
    let is_in_fd = path.parent().is_some_and(|folder| folder.ends_with("fd"));
    is_in_fd && (path.starts_with("/dev") || path.starts_with("/proc"))
}

/// The path, followed by the target of each symbolic link. The last target need not exist.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    const MAX_LINKS: usize = 64;
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS)
}

/// Replaces a file atomically, so that Ctrl-C or a full disk leaves the earlier file intact. As
/// with a shell's `>`, a symbolic link is followed, and the owner and mode are kept.
pub fn write(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let write = || -> io::Result<()> {
        if is_stdout(path) {
            return terminal::stream(io::stdout(), content);
        }
        if is_stderr(path) {
            return terminal::stream(io::stderr(), content);
        }
        let earlier = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            // For example a symbolic link loop, or a link that the kernel refuses to follow.
            other => Some(other?),
        };
        // Renaming would replace a device itself, or the log behind a descriptor.
        if links(path).any(|step| is_descriptor(&step))
            || earlier.as_ref().is_some_and(|earlier| !earlier.is_file())
        {
            return content(&mut File::options().append(true).open(path)?);
        }
        let path = links(path).last().unwrap_or_default();
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
        let temporary = tempfile::Builder::new()
            .prefix(".nclu-")
            .make_in(folder, |temporary| File::create_new(temporary))?;
        let mut keeps_owner = true;
        if let Some(earlier) = earlier {
            keeps_owner = fchown(&temporary, Some(earlier.uid()), Some(earlier.gid())).is_ok();
            temporary.as_file().set_permissions(earlier.permissions())?;
        }
        let mut out = BufWriter::new(temporary.as_file());
        content(&mut out)?;
        out.into_inner()?.sync_all()?;
        // Only root can change a file's owner. Other users keep the owner by writing in place.
        if !keeps_owner && let Ok(mut file) = File::create(&path) {
            return io::copy(&mut temporary.reopen()?, &mut file).and_then(|_| file.sync_all());
        }
        temporary.persist(&path).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_keeps_the_earlier_file_and_leaves_no_temporary_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("report");
        write(&path, |out| out.write_all(b"earlier")).unwrap();
        let full = write(&path, |out| {
            out.write_all(&[0; 100_000]).and(Err(io::ErrorKind::StorageFull.into()))
        });
        assert!(full.is_err());
        assert_eq!(read(&path, 1).unwrap(), "earlier");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
