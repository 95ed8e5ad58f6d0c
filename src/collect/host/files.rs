//! Lists and parses the files in and near an agent's configuration paths.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

use itertools::Itertools;

use super::root::Root;
use crate::model::config::{self, choice};
use crate::parse::agent::{self as syntax, mask};
use crate::snapshot::host::{ConfigFile, Content, LocalAgent, PathsFrom, Process, Skip};
use crate::snapshot::{Product, Time};

/// Limits the walk, because a data directory or a checkout may be inside the configuration
/// directory.
const MAX_DEPTH: usize = 3;
const MAX_SKIPPED: usize = 200;

struct Lister<'a> {
    choice: choice::Choice,
    root: &'a Root,
    files: Vec<ConfigFile>,
    skipped: Vec<(String, Skip)>,
}

pub fn agent(
    product: Product,
    process: Option<Process>,
    paths: Vec<String>,
    paths_from: PathsFrom,
    root: &Root,
) -> LocalAgent {
    let (files, ids, absent) = Default::default();
    let mut agent = LocalAgent { product, process, paths, paths_from, files, ids, absent };
    let choice = choice::Choice::new(product, agent.flags());
    let mut lister = Lister { choice, root, files: Vec::new(), skipped: Vec::new() };
    agent.paths.iter().for_each(|path| lister.path(path));
    if paths_from == PathsFrom::Process && !agent.is_dev() {
        let files = agent.paths.iter().filter(|path| !lister.is_folder(path));
        let beside: Vec<_> = files.filter_map(|path| Path::new(path).parent()?.to_str()).collect();
        let folders = beside.into_iter().chain([choice::usual_folder(product)]);
        folders.unique().for_each(|folder| lister.outside(folder));
    }
    agent.files = lister.finish();
    agent
}

impl Lister<'_> {
    fn path(&mut self, path: &str) {
        if !self.is_folder(path) {
            return self.add_file(path, false);
        }
        match self.list(path) {
            Ok(entries) => {
                let (folders, files): (Vec<_>, Vec<_>) =
                    entries.into_iter().partition(|entry| self.is_folder(entry));
                files.iter().for_each(|file| self.add_file(file, true));
                folders.iter().for_each(|folder| self.subfolder(folder, 1));
            }
            Err(error) => {
                self.files.push(ConfigFile {
                    path: path.into(),
                    skipped: None,
                    changed: None,
                    edited: None,
                    content: failed(&error),
                });
            }
        }
    }

    fn add_file(&mut self, path: &str, in_folder: bool) {
        match self.choice.skips(path, &self.target(path), in_folder) {
            Some(why) => self.skipped.push((path.into(), why)),
            None => self.files.push(self.read(path, None)),
        }
    }

    fn subfolder(&mut self, folder: &str, depth: usize) {
        // Hidden directories belong to Git, or hold the link targets of a mounted volume.
        if choice::name(folder).starts_with('.') || depth > MAX_DEPTH {
            return;
        }
        for entry in self.list(folder).unwrap_or_default() {
            if self.skipped.len() > MAX_SKIPPED {
                break;
            } else if self.is_folder(&entry) {
                self.subfolder(&entry, depth + 1);
            } else if choice::has_extension(&entry) {
                self.skipped.push((entry, Skip::Subfolder));
            }
        }
    }

    fn outside(&mut self, folder: &str) {
        let entries = self.list(folder).unwrap_or_default().into_iter();
        self.skipped.extend(
            entries
                .filter(|entry| choice::has_extension(entry))
                .map(|entry| (entry, Skip::Outside)),
        );
    }

    fn finish(mut self) -> Vec<ConfigFile> {
        // The target of a loaded link counts as loaded, wherever the target is.
        let loaded: Vec<_> = self.files.iter().map(|file| self.target(&file.path)).collect();
        let skipped = self.skipped.iter().unique_by(|(path, _)| path).take(MAX_SKIPPED);
        let skipped = skipped.filter(|(path, _)| !loaded.contains(&self.target(path)));
        let skipped = skipped.map(|(path, why)| self.read(path, Some(*why)));
        let is_relevant = |file: &ConfigFile| {
            file.skipped != Some(Skip::Outside) || matches!(file.content, Content::Parsed(_))
        };
        let skipped: Vec<_> = skipped.filter(is_relevant).collect();
        self.files.extend(skipped);
        self.files
    }

    fn read(&self, path: &str, skipped: Option<Skip>) -> ConfigFile {
        let product = self.choice.product;
        let content = match self.root.read(path) {
            Ok(bytes) => {
                parse(product, path, &bytes, self.choice.is_strict_json(&self.target(path)))
            }
            Err(error) => failed(&error),
        };
        let content = match content {
            _ if skipped.is_none() => content,
            Content::Parsed(ref document) if config::is_for(product, document) => content,
            Content::Unreadable(_) if choice::has_extension(path) => content,
            _ => Content::Other,
        };
        let (edited, changed) = self.change_times(path).unzip();
        ConfigFile { path: path.into(), skipped, changed, edited, content }
    }

    /// When the file or its link last changed, and the same with its directory. Replacing any of
    /// these changes what the agent reads.
    fn change_times(&self, path: &str) -> Option<(Time, Time)> {
        let folder = Path::new(path).parent()?.to_str()?;
        let above = Path::new(folder).parent().and_then(Path::to_str).unwrap_or(folder);
        let own = fs::metadata(self.root.resolve(path).ok()?).ok()?;
        let entry = |folder: &str, path: &str| {
            fs::symlink_metadata(self.root.resolve(folder).ok()?.join(choice::name(path))).ok()
        };
        let of_file = entry(folder, path).into_iter().chain([own]);
        let edited = of_file.filter_map(|metadata| change_time(&metadata)).max()?;
        let of_folder = entry(above, folder).and_then(|metadata| change_time(&metadata));
        Some((edited, of_folder.map_or(edited, |time| time.max(edited))))
    }

    /// In byte order, as both agents sort.
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.root.resolve(folder)?)?.flatten();
        let path = |entry: fs::DirEntry| {
            Path::new(folder).join(entry.file_name()).to_string_lossy().into_owned()
        };
        Ok(entries.map(path).sorted().collect())
    }

    fn is_folder(&self, path: &str) -> bool {
        self.root.resolve(path).is_ok_and(|path| path.is_dir())
    }

    fn target(&self, path: &str) -> String {
        self.root
            .resolve(path)
            .map_or(path.to_owned(), |target| target.to_string_lossy().into_owned())
    }
}

pub fn parse(product: Product, path: &str, bytes: &[u8], strict_json: bool) -> Content {
    let parsed = match strict_json && !bytes.is_empty() {
        true => syntax::parse_strict_json(path, &String::from_utf8_lossy(bytes)),
        false => syntax::parse_bytes(path, bytes),
    };
    parsed.map_or_else(Content::Invalid, |document| {
        Content::Parsed(mask::document(document, config::table(product)))
    })
}

fn failed(error: &io::Error) -> Content {
    match error.kind() {
        ErrorKind::NotFound => Content::Missing,
        ErrorKind::PermissionDenied => Content::Unreadable("permission denied".into()),
        _ => Content::Unreadable(error.to_string()),
    }
}

/// Unlike the modification time, the ctime also changes with `mv` and `cp -p`.
#[cfg(unix)]
pub fn change_time(metadata: &Metadata) -> Option<Time> {
    use std::os::unix::fs::MetadataExt;
    jiff::Timestamp::new(metadata.ctime(), metadata.ctime_nsec().try_into().ok()?).ok().map(Time)
}

#[cfg(not(unix))]
pub fn change_time(_: &Metadata) -> Option<Time> {
    None
}
