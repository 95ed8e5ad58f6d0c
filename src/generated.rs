//! Holds generated files against what generates them.

use std::path::Path;

/// With `NCLU_UPDATE` set, writes the file instead.
#[track_caller]
pub fn assert_current(file: &str, content: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var_os("NCLU_UPDATE").is_some() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
    }
    let current = std::fs::read_to_string(&path).is_ok_and(|saved| saved == content);
    assert!(current, "{file} is stale: run `NCLU_UPDATE=1 cargo test`");
}
