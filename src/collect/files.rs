//! Reads the owner and mode of a path on this host, and looks up users.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::Path;

use itertools::Itertools;

use super::local;
use crate::parse::error::Part;
use crate::snapshot::host::files::{FileFormat, PathEntry, PathInfo, User};
use crate::snapshot::{Outcome, Request};

/// The kernel reads no more of a `#!` line.
const HEADER_BYTES: u64 = 256;

pub fn read(request: &Request) -> Outcome {
    let name = &request.arguments[0];
    if request.endpoint.path.starts_with("path") {
        return local(request, Ok(path_info(Path::new(name))));
    }
    let [users, groups] = ["/etc/passwd", "/etc/group"].map(fs::read_to_string);
    let found = user(name, &users.unwrap_or_default(), &groups.unwrap_or_default());
    found.map_or(Outcome::Absent, |user| local(request, Ok(user)))
}

fn path_info(path: &Path) -> PathInfo {
    let exists = match fs::metadata(path) {
        Ok(_) => Some(true),
        Err(error) => (error.kind() != ErrorKind::PermissionDenied).then_some(false),
    };
    let deepest = path.ancestors().find_map(|path| fs::canonicalize(path).ok()).unwrap_or_default();
    let mut entries = deepest.ancestors().filter_map(entry).collect_vec();
    entries.reverse();
    PathInfo { entries, exists, format: header(path).map(|header| format(&header)) }
}

#[cfg(unix)]
fn entry(path: &Path) -> Option<PathEntry> {
    use std::os::unix::fs::MetadataExt;
    let it = fs::metadata(path).ok()?;
    let (path, mode) = (path.to_string_lossy().into_owned(), it.mode() & 0o7777);
    Some(PathEntry { path, uid: it.uid(), gid: it.gid(), mode, is_dir: it.is_dir() })
}

#[cfg(not(unix))]
fn entry(_: &Path) -> Option<PathEntry> {
    None
}

fn header(path: &Path) -> Option<Vec<u8>> {
    // Opening a named pipe or a device could block, and the files of /proc have no length.
    fs::metadata(path).ok().filter(|it| it.is_file() && it.len() > 0)?;
    let mut header = Vec::new();
    File::open(path).ok()?.take(HEADER_BYTES).read_to_end(&mut header).ok()?;
    Some(header)
}

fn format(header: &[u8]) -> FileFormat {
    if let Some(rest) = header.strip_prefix(b"#!") {
        let line =
            String::from_utf8_lossy(rest.split(|byte| *byte == b'\n').next().unwrap_or(rest));
        let interpreter = Part::Path.reduce(line.split_whitespace().next().unwrap_or_default());
        return FileFormat::Script { interpreter, has_crlf: line.ends_with('\r') };
    }
    let Some(&[low, high]) = header.get(18..20).filter(|_| header.starts_with(b"\x7fELF")) else {
        return FileFormat::Other;
    };
    let is_big_endian = header[5] == 2;
    let cpu = match u16::from_le_bytes(if is_big_endian { [high, low] } else { [low, high] }) {
        3 => "386".into(),
        21 => "ppc64le".into(),
        22 => "s390x".into(),
        40 => "arm".into(),
        62 => "amd64".into(),
        183 => "arm64".into(),
        243 => "riscv64".into(),
        other => format!("ELF machine {other}"),
    };
    FileFormat::Binary { cpu }
}

fn user(name_or_id: &str, users: &str, groups: &str) -> Option<User> {
    let rows = |text| str::lines(text).filter_map(|line| line.split(':').next_array::<4>());
    let [name, _, uid, gid] = rows(users).find(|row| [row[0], row[2]].contains(&name_or_id))?;
    let further = rows(groups).filter(|row| row[3].split(',').contains(&name)).map(|row| row[2]);
    let gids = [gid].into_iter().chain(further).filter_map(|gid| gid.parse().ok()).collect();
    Some(User { name: name.to_owned(), uid: uid.parse().ok()?, gids })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_missing_path_has_the_entries_that_exist() {
        let folder = tempfile::tempdir().unwrap();
        let info = path_info(&folder.path().join("a/b"));
        let last = info.entries.last().unwrap();
        assert_eq!((info.exists, info.entries[0].path.as_str()), (Some(false), "/"));
        assert_eq!(Path::new(&last.path), folder.path().canonicalize().unwrap());
    }

    #[test]
    fn only_the_interpreter_of_a_script_is_kept() {
        let script = FileFormat::Script { interpreter: "/bin/sh".into(), has_crlf: true };
        assert_eq!(format(b"#!/bin/sh -e hunter2\r\nPASSWORD=hunter2"), script);
        assert_eq!(format(b"PASSWORD=hunter2 and more text"), FileFormat::Other);
        let arm = [&b"\x7fELF\x02\x01"[..], &[0; 12], &[183, 0]].concat();
        assert_eq!(format(&arm), FileFormat::Binary { cpu: "arm64".into() });
    }

    #[test]
    fn a_user_has_its_own_group_and_those_that_list_it() {
        let (users, groups) = ("app:x:7:8::/:/bin/sh\n", "docker:x:9:ann,app\nother:x:10:apple\n");
        assert_eq!(user("7", users, groups).unwrap().gids, [8, 9]);
        assert!(user("8", users, groups).is_none());
    }
}
