//! A Vault server on this host. This is read only when Nomad's tasks cannot use that Vault.

use serde::{Deserialize, Serialize};

use crate::snapshot::Answer;

/// Of Vault's files, only the names of the settings and a few addresses and paths are kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct VaultServer {
    pub is_running: bool,
    /// The files and directories in `-config`, or the directory of the official packages.
    pub paths: Vec<String>,
    /// The files that Vault loads.
    pub files: Vec<VaultFile>,
    /// The files in those directories whose names Vault passes over.
    pub skipped: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct VaultFile {
    pub path: String,
    /// The line of a syntax error.
    pub invalid_line: Option<usize>,
    pub settings: Vec<VaultSetting>,
}

/// A setting, or a block with its settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct VaultSetting {
    pub key: String,
    pub line: usize,
    /// The type of a listener or of the storage, an address, a path or a switch.
    pub value: Option<String>,
    /// The size of a TLS file. `None` if that file does not exist.
    pub file_size: Option<u64>,
    pub settings: Vec<VaultSetting>,
}

impl VaultSetting {
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.settings.iter().find(|setting| setting.key == key)
    }

    pub fn text(&self) -> &str {
        self.value.as_deref().unwrap_or_default()
    }
}

impl Answer for VaultServer {}
