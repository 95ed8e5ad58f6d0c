//! Reading and writing the files that the operator names.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};

use super::terminal;

/// What this run has read, and so must not write over.
static INPUTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Reads a file, or standard input for `-`.
pub fn read(path: &Path, largest_mib: u64) -> Result<String> {
    let text = String::from_utf8(read_bytes(path, largest_mib)?);
    text.with_context(|| format!("cannot read {}: it is not UTF-8 text", path.display()))
}

pub fn read_bytes(path: &Path, largest_mib: u64) -> Result<Vec<u8>> {
    note_input(if path == "-" { "/dev/stdin".as_ref() } else { path });
    peek(path, largest_mib)
}

/// Reads a file that may turn out to be no input.
pub fn peek(path: &Path, largest_mib: u64) -> Result<Vec<u8>> {
    let read = || {
        let source: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        let largest = largest_mib << 20;
        // A pipe has no size until it has been read.
        let fits = path.metadata().map_or(0, |file| file.len()) <= largest
            && source.take(largest + 1).read_to_end(&mut bytes)? as u64 <= largest;
        ensure!(fits, "it is larger than {largest_mib} MiB");
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn note_input(path: &Path) {
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner).push(path.to_owned());
}

pub fn ensure_no_input(path: &Path) -> Result<()> {
    let inputs = INPUTS.lock().unwrap_or_else(PoisonError::into_inner);
    let is_input = inputs.iter().any(|input| is_same(path, input)) && path.is_file();
    ensure!(!is_input, "cannot write {}: it is one of this command's inputs", path.display());
    Ok(())
}

pub fn is_same(path: &Path, other: &Path) -> bool {
    // A file that is yet to be written has no name of its own to resolve, but its folder has.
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

/// One name for a file however it was spelt, so that fingerprints and annotations hold: from the
/// working folder, unless the two have only `/` in common.
pub fn name(path: &Path) -> PathBuf {
    let whole = || match path.file_name() {
        // A link keeps its own name, and a pipe has no other.
        Some(name) if path.is_file() || path.is_dir() => {
            Some(Path::new(".").join(path.parent()?).canonicalize().ok()?.join(name))
        }
        Some(_) => None,
        None => path.canonicalize().ok(),
    };
    let (Some(whole), Ok(here)) = (whole(), std::env::current_dir()) else { return path.into() };
    let mut above = here.ancestors().filter(|folder| folder.parent().is_some()).enumerate();
    let near = above.find_map(|(steps, folder)| {
        let up = std::iter::repeat_n("..".as_ref(), steps);
        Some(up.chain(whole.strip_prefix(folder).ok()?).collect::<PathBuf>())
    });
    near.map(|near| if near == *"" { ".".into() } else { near }).unwrap_or(whole)
}

/// Whether [`write`] would take the place of something, and not start a file or add to a stream.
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

/// The path, and where each link leads in turn. The last one need not exist.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    const MOST_LINKS: usize = 64;
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS)
}

/// Replaces a file in one step, so that Ctrl-C or a full disk leaves the earlier one whole.
/// As with a shell's `>`, a symbolic link is followed, and the owner and mode stay.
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
            // Such as links in a circle, or a link that the kernel refuses to follow.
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
        let draft = tempfile::Builder::new()
            .prefix(".nclu-")
            .make_in(folder, |draft| File::create_new(draft))?;
        let mut keeps_owner = true;
        if let Some(earlier) = earlier {
            keeps_owner = fchown(&draft, Some(earlier.uid()), Some(earlier.gid())).is_ok();
            draft.as_file().set_permissions(earlier.permissions())?;
        }
        let mut out = BufWriter::new(draft.as_file());
        content(&mut out)?;
        out.into_inner()?.sync_all()?;
        // Only root can give a file away. Others keep its owner by writing into it, if they may.
        if !keeps_owner && let Ok(mut file) = File::create(&path) {
            return io::copy(&mut draft.reopen()?, &mut file).and_then(|_| file.sync_all());
        }
        draft.persist(&path).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_earlier_file_whole_and_no_draft() {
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
