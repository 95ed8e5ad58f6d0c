//! Checks that the source follows `docs/architecture.md`.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::Regex;

/// Each folder may use only those before it.
const LAYERS: [&str; 12] = [
    "text", "parse", "snapshot", "facts", "model", "finding", "rules", "views", "collect",
    "engine", "render", "cli",
];

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).sorted().collect()
}

/// Each file of a folder of `src/`, without its tests, which may use anything.
fn product_code(layer: &str) -> Vec<(PathBuf, String)> {
    let is_only_for_tests = |path: &Path| {
        let module = path.file_stem().unwrap().to_str().unwrap();
        let declaration = Regex::new(&format!(r"#\[cfg\(test\)\]\n(pub )?mod {module};")).unwrap();
        let parents = [path.with_file_name("mod.rs"), path.parent().unwrap().with_extension("rs")];
        parents.iter().flat_map(fs::read_to_string).any(|parent| declaration.is_match(&parent))
    };
    let files = rust_files(&Path::new("src").join(layer)).into_iter();
    let code = files.filter(|path| !is_only_for_tests(path)).map(|path| {
        let text = fs::read_to_string(&path).unwrap();
        let end = text.find("\nmod tests {").unwrap_or(text.len());
        (path, text[..end].to_owned())
    });
    code.collect()
}

/// Where a pattern occurs in the product code of these folders.
fn occurrences<'a>(pattern: &str, layers: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    let in_file = |(path, code): (PathBuf, String)| {
        let found = pattern.find_iter(&code);
        found.map(|found| format!("{}: {}", path.display(), found.as_str())).collect_vec()
    };
    layers.into_iter().flat_map(product_code).flat_map(in_file).collect()
}

#[test]
fn every_folder_is_a_layer_and_uses_only_those_before_it() {
    let folders = fs::read_dir("src").unwrap().map(|entry| entry.unwrap().path());
    let folders = folders.filter(|path| path.is_dir()).sorted().collect_vec();
    assert_eq!(folders, LAYERS.iter().sorted().map(|it| Path::new("src").join(it)).collect_vec());
    for (index, layer) in LAYERS.into_iter().enumerate() {
        let later = LAYERS[index + 1..].iter().chain([&"\\{"]).join("|");
        assert_eq!(occurrences(&format!(r"crate::({later})\b"), [layer]), [""; 0]);
    }
}

#[test]
fn no_modules_of_a_folder_import_each_other() {
    let import = Regex::new(r"use super::([^;]+);").unwrap();
    let name = Regex::new(r"(?:^|[{,]\s*)([a-z_]+)\b").unwrap();
    let mut imports = BTreeMap::<PathBuf, BTreeSet<PathBuf>>::new();
    for (path, code) in LAYERS.into_iter().flat_map(product_code) {
        for list in import.captures_iter(&code) {
            let list = list[1].split("::").next().unwrap();
            let siblings = name.captures_iter(list).map(|it| format!("{}.rs", &it[1]));
            imports
                .entry(path.clone())
                .or_default()
                .extend(siblings.map(|it| path.with_file_name(it)));
        }
    }
    assert!(!imports.is_empty());
    // Drop the modules that import none of the remaining modules, until only cycles are left.
    loop {
        let remaining: BTreeSet<_> = imports.keys().cloned().collect();
        imports.retain(|_, used| !used.is_disjoint(&remaining));
        if imports.len() == remaining.len() {
            break;
        }
    }
    assert_eq!(imports, BTreeMap::new());
}

/// Otherwise an overlay would change what some rules see, and not others.
#[test]
fn nodes_jobs_and_allocations_come_only_from_facts() {
    let read = concat!(
        r"\.(get|get_some|find|already_read)\(\s*nomad::",
        r"(nodes?|jobs?|allocs?|job_allocs|job_versions|newest_job|reservations)\(",
    );
    assert_ne!(occurrences(read, ["facts"]), [""; 0]);
    assert_eq!(occurrences(read, LAYERS.into_iter().filter(|it| *it != "facts")), [""; 0]);
}

#[test]
fn rules_and_views_need_not_know_about_caching() {
    let caching = r"cluster\s*\.(cached|already_read)\(";
    assert_ne!(occurrences(caching, ["model"]), [""; 0]);
    assert_eq!(occurrences(caching, ["rules", "views"]), [""; 0]);
}
