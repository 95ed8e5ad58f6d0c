//! Finds the job files in a directory.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use itertools::Itertools;
use regex::Regex;

use super::files;
use crate::parse::job;
use crate::text::secret::pattern;

pub const MAX_FILE_MIB: u64 = 8;
/// How much of a file with another name is searched for a job.
const PREVIEW_BYTES: u64 = 64 << 10;

const JOB_ENDINGS: [&str; 3] = [".nomad", ".nomad.hcl", ".nomad.json"];
/// A job in one of these files is an example.
const DOCUMENT_ENDINGS: [&str; 5] = [".md", ".mdx", ".rst", ".adoc", ".txt"];
/// These directories hold only copies that a tool has made.
const TOOL_DIRECTORIES: [&str; 3] = [".git", ".terraform", ".terragrunt-cache"];

#[derive(Default)]
pub struct Found {
    pub jobs: Vec<PathBuf>,
    /// The files that seem to hold a job, but are hidden or have another name.
    pub skipped: Vec<PathBuf>,
    visited: HashSet<PathBuf>,
}

/// A path that is not a directory is a job file, whatever its name is.
pub fn search(path: &Path) -> Result<Found> {
    let mut found = Found::default();
    match path.is_dir() {
        true => found.add_directory(path)?,
        false => found.jobs.push(path.to_owned()),
    }
    Ok(found)
}

impl Found {
    fn add_directory(&mut self, directory: &Path) -> Result<()> {
        // Symbolic links may form a loop.
        if !self.visited.insert(directory.canonicalize().unwrap_or(directory.to_owned())) {
            return Ok(());
        }
        let entries: Vec<_> = (directory.read_dir().and_then(Iterator::collect))
            .with_context(|| format!("cannot read {}", directory.display()))?;
        for path in entries.iter().map(std::fs::DirEntry::path).sorted() {
            // A broken link may have been a job file, so it must cause an error.
            let is_file = path.is_file() || !path.exists();
            let is_named = |endings: &[&str]| is_file && has_ending(&path, endings);
            if name(&path).starts_with('.') {
                self.add_skipped(path);
            } else if path.is_dir() {
                self.add_directory(&path)?;
            } else if is_named(&JOB_ENDINGS)
                || is_named(&[".hcl", ".json"]) && contains_job(&path, MAX_FILE_MIB << 20)?
            {
                self.jobs.push(path);
            } else if !is_named(&[".hcl", ".json"]) {
                self.add_skipped(path);
            }
        }
        Ok(())
    }

    /// Nothing here is checked, so a path that cannot be read is no error.
    fn add_skipped(&mut self, path: PathBuf) {
        if !path.is_dir() {
            let may_be_job = path.is_file() && !has_ending(&path, &DOCUMENT_ENDINGS);
            if has_ending(&path, &JOB_ENDINGS)
                || may_be_job && contains_job(&path, PREVIEW_BYTES).unwrap_or(false)
            {
                self.skipped.push(path);
            }
        } else if !path.is_symlink() && !TOOL_DIRECTORIES.contains(&name(&path).as_str()) {
            let entries = path.read_dir().into_iter().flatten().flatten();
            entries.map(|entry| entry.path()).sorted().for_each(|path| self.add_skipped(path));
        }
    }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    let name = name(path);
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether a file is meant to be a job, even if Nomad or nclu cannot read the file.
fn contains_job(path: &Path, limit: u64) -> Result<bool> {
    // A task shows that the file is a job, even if the job's own first line is wrong.
    static JOB: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(?m)^[\s\x{feff}\x{fffd}]*(job[^\S\n]+("|[\w-]+\s*\{|[^\w\s=].*\{)"#,
            r#"|task[^\S\n]+"[^"\n]*"\s*\{\s*driver\s*=)"#
        ))
    });
    static WRAPPED_JSON: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\s*\{\s*"Job"\s*:"#));
    let bytes = files::head(path, limit + 1)?;
    // NUL bytes must not hide a job: the job is then reported as not UTF-8.
    let text = String::from_utf8_lossy(&bytes).replace('\0', "");
    // The start of a large snapshot has the keys of a job too.
    let is_cut = bytes.len() as u64 > limit;
    Ok(JOB.is_match(&text)
        || if is_cut { WRAPPED_JSON.is_match(&text) } else { job::is_json_job(&text) })
}
