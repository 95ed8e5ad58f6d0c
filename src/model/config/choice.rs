//! Which files an agent reads, and in which syntax.

use super::Dialect;
use crate::parse::agent::flags::Flag;
use crate::snapshot::Product;
use crate::snapshot::host::Skip;

pub struct Choice {
    pub product: Product,
    /// Consul's `-config-format`, which makes Consul read every file, whatever its name.
    format: Option<String>,
}

impl Choice {
    pub fn new(product: Product, flags: &[Flag]) -> Self {
        let format = flags.iter().rfind(|flag| flag.name == "config-format");
        Self { product, format: format.and_then(|flag| flag.value.clone()) }
    }

    /// Why the agent skips a file, if it does. `target` is the link's target, if the path is a
    /// link.
    pub fn skips(&self, path: &str, target: &str, in_folder: bool) -> Option<Skip> {
        match self.product {
            Product::Nomad if !in_folder => None,
            Product::Nomad if !has_extension(path) => Some(Skip::Extension),
            Product::Nomad => name(path).starts_with(".#").then_some(Skip::EditorFile),
            Product::Consul if self.format.is_some() || has_extension(target) => None,
            Product::Consul if has_extension(path) => Some(Skip::TargetExtension),
            _ => Some(Skip::Extension),
        }
    }

    pub fn is_strict_json(&self, target: &str) -> bool {
        Dialect::of(self.product).json_by_name
            && self.format.as_ref().map_or(target.ends_with(".json"), |format| format == "json")
    }
}

/// The directory that the packages' service files name. Neither agent has a default path.
pub fn usual_folder(product: Product) -> &'static str {
    match product {
        Product::Nomad => "/etc/nomad.d",
        Product::Consul => "/etc/consul.d",
        Product::Vault => "/etc/vault.d",
    }
}

/// The file that the official packages install.
pub fn usual_file(product: Product) -> String {
    format!("{}/{}.hcl", usual_folder(product), product.program())
}

/// The paths on a command line, in the order in which they are read.
pub fn paths(product: Product, flags: &[Flag]) -> Vec<String> {
    flags
        .iter()
        .filter(|flag| names_a_path(product, flag))
        .filter_map(|flag| flag.value.clone())
        .collect()
}

pub fn names_a_path(product: Product, flag: &Flag) -> bool {
    match product {
        Product::Nomad => flag.name == "config",
        _ => matches!(flag.name.as_str(), "config-dir" | "config-file"),
    }
}

pub fn has_extension(path: &str) -> bool {
    path.ends_with(".hcl") || path.ends_with(".json")
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Skip {
    pub fn reason(self, product: Product) -> String {
        match self {
            Self::Subfolder => format!("{product} does not read subdirectories"),
            Self::Extension => {
                format!("{product} reads only files whose names end in .hcl or .json")
            }
            Self::TargetExtension => {
                format!("{product} follows a link only if the target's name ends in .hcl or .json")
            }
            Self::EditorFile => {
                format!(
                    "{product} treats a file whose name starts with .# as an editor's lock file"
                )
            }
            Self::Outside => "no flag names this file or its directory".into(),
        }
    }
}
