//! A write that is cut off leaves the earlier snapshot, report or baseline whole.

use std::fs;

use crate::run::{Ran, nclu_after};

const WRITES: [&[&str]; 3] = [
    &["snapshot", "--demo"],
    &["doctor", "--demo", "--format=json", "--output"],
    &["doctor", "--demo", "--write-baseline"],
];

/// How each run ended, and how many files it left. No file may grow at all.
fn cut_off(shell: &str) -> [(Ran, usize); 3] {
    WRITES.map(|arguments| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("earlier");
        fs::write(&path, "earlier").unwrap();
        let shell = format!("exec >/dev/null 2>&1; ulimit -c 0; ulimit -f 0; {shell}");
        let ran = nclu_after(&shell, arguments).args(&[path.to_str().unwrap()]).run();
        assert_eq!(fs::read_to_string(&path).unwrap(), "earlier");
        (ran, folder.path().read_dir().unwrap().count())
    })
}

#[test]
fn a_full_disk_is_an_error_and_leaves_no_draft() {
    for (ran, files) in cut_off("trap '' XFSZ") {
        assert_eq!((ran.code, files), (Some(2), 1));
    }
}

/// The limit's signal ends nclu as Ctrl-C does, and always in the middle of the write.
#[test]
fn a_signal_in_the_middle_does_no_harm() {
    for (ran, _) in cut_off("true") {
        assert_eq!(ran.code, None);
    }
}
