//! Reading and writing the files that the operator names.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::terminal;

/// Reads a file, or standard input for `-`.
pub fn read(path: &Path, largest_mib: u64) -> Result<String> {
    let text = String::from_utf8(read_bytes(path, largest_mib)?);
    text.with_context(|| format!("cannot read {}: it is not UTF-8 text", path.display()))
}

pub fn read_bytes(path: &Path, largest_mib: u64) -> Result<Vec<u8>> {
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

/// Replaces a file in one step, so that Ctrl-C or a full disk leaves the earlier one whole.
pub fn write(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let write = || -> io::Result<()> {
        if path == "-" {
            return terminal::stream(io::stdout(), content);
        }
        // Renaming over a link or a device, such as /dev/stdout, would replace the thing itself.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let earlier = path.metadata().ok();
        if earlier.as_ref().is_some_and(|earlier| !earlier.is_file()) {
            return content(&mut File::create(path)?);
        }
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
        let draft = tempfile::Builder::new()
            .prefix(".nclu-")
            .make_in(folder, |draft| File::create_new(draft))?;
        earlier
            .iter()
            .try_for_each(|earlier| draft.as_file().set_permissions(earlier.permissions()))?;
        let mut out = BufWriter::new(draft.as_file());
        content(&mut out)?;
        out.into_inner()?.sync_all()?;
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
