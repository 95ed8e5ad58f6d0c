//! Reads the listeners and the storage from the files of a Vault server on this host.

use std::fs;
use std::io::{self, ErrorKind};

use itertools::Itertools;

use super::proc;
use super::root::Root;
use crate::model::config::choice;
use crate::parse::agent::{self as syntax, Item, Value, flags};
use crate::snapshot::Product;
use crate::snapshot::host::vault::{VaultFile, VaultServer, VaultSetting};

const TLS_FILES: [&str; 2] = ["tls_cert_file", "tls_key_file"];

/// `None` if no server runs, and the usual directory does not exist.
pub fn read() -> io::Result<Option<VaultServer>> {
    let (is_running, paths, root) = match proc::processes(is_server).into_iter().next() {
        Some(process) => {
            let flags = flags::parse(process.command[2..].iter().map(String::as_str)).into_iter();
            let paths = flags.filter(|it| it.name == "config").filter_map(|it| it.value);
            (true, paths.map(|path| process.root.absolute(&path)).collect(), process.root)
        }
        None => (false, vec![choice::usual_folder(Product::Vault).to_owned()], Root::own()),
    };
    // A development server has no files.
    if paths.iter().all(|path| root.is_missing(path)) {
        return Ok(None);
    }
    let mut server = VaultServer { is_running, paths, ..VaultServer::default() };
    for path in &server.paths {
        let (loaded, skipped) = match fs::read_dir(root.resolve(path)?) {
            Ok(entries) => (entries.flatten())
                .map(|entry| format!("{path}/{}", entry.file_name().display()))
                .sorted()
                .partition(|file| choice::has_extension(file)),
            Err(error) if error.kind() == ErrorKind::NotADirectory => (vec![path.clone()], vec![]),
            Err(error) => return Err(error),
        };
        server.skipped.extend(skipped);
        for path in loaded {
            server.files.push(file(path, &root)?);
        }
    }
    Ok(Some(server))
}

fn is_server(command: &[String]) -> bool {
    matches!(command, [program, verb, ..] if choice::name(program) == "vault" && verb == "server")
}

fn file(path: String, root: &Root) -> io::Result<VaultFile> {
    Ok(match syntax::parse_bytes(&path, &root.read(&path)?) {
        Ok(document) => {
            let settings = document.items.iter().flat_map(|item| top_level(item, root)).collect();
            VaultFile { path, invalid_line: None, settings }
        }
        Err(error) => VaultFile { path, invalid_line: Some(error.at.line), settings: Vec::new() },
    })
}

/// One entry for each `listener "tcp" { … }` and `storage "raft" { … }`, and else only the key.
fn top_level(item: &Item, root: &Root) -> Vec<VaultSetting> {
    if !["listener", "storage", "backend"].contains(&item.key()) {
        return vec![name_of(item)];
    }
    let block = |typed: &Item| {
        let has_path = ["file", "raft"].contains(&typed.key());
        let keeps = |key: &str| match item.key() {
            "listener" => TLS_FILES.contains(&key) || ["address", "tls_disable"].contains(&key),
            _ => has_path && key == "path",
        };
        let settings = typed.children().into_iter();
        let settings =
            settings.map(|it| if keeps(it.key()) { with_value(&it, root) } else { name_of(&it) });
        let value = Some(typed.key().to_owned());
        VaultSetting { value, settings: settings.collect(), ..name_of(item) }
    };
    item.children().iter().map(block).collect()
}

fn name_of(item: &Item) -> VaultSetting {
    VaultSetting { key: item.key().to_owned(), line: item.at.line, ..VaultSetting::default() }
}

fn with_value(item: &Item, root: &Root) -> VaultSetting {
    let value = match &item.value {
        Value::String(text) | Value::Number(text) => Some(text.clone()),
        Value::Bool(is_on) => Some(is_on.to_string()),
        _ => None,
    };
    // A file that nclu may not see counts as present.
    let size = |path: &String| match root.resolve(path).and_then(fs::metadata) {
        Ok(metadata) => Some(metadata.len()),
        Err(error) => (error.kind() != ErrorKind::NotFound).then_some(u64::MAX),
    };
    let file_size = value.as_ref().filter(|_| TLS_FILES.contains(&item.key())).and_then(size);
    VaultSetting { value, file_size, ..name_of(item) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(text: &str) -> String {
        let saved = tempfile::NamedTempFile::new().unwrap();
        fs::write(&saved, text).unwrap();
        let file = file(saved.path().display().to_string(), &Root::own()).unwrap();
        serde_json::to_string(&file.settings).unwrap()
    }

    #[test]
    fn only_addresses_and_paths_keep_their_values() {
        let hcl = r#"seal "transit" { token = "hunter2" } listener "tcp" { address = "a:1" }
            storage "s3" { secret_key = "hunter2", path = "hunter2" }"#;
        assert!(kept(hcl).contains("a:1") && !kept(hcl).contains("hunter2"));
    }

    #[test]
    fn json_gives_the_same_settings() {
        let hcl = kept(r#"listener "tcp" { tls_disable = true }"#);
        assert_eq!(kept(r#"{"listener": {"tcp": {"tls_disable": true}}}"#), hcl);
        assert_eq!(kept(r#"{"listener": [{"tcp": [{"tls_disable": true}]}]}"#), hcl);
    }
}
