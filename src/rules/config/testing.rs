//! Edits to the files in a recorded host.

use serde_json::{Value, json};

use crate::model::config;
pub use crate::model::config::tests::uninstalled;
use crate::parse::agent;
use crate::parse::agent::mask;
use crate::rules::testing::Fixture;
use crate::snapshot::Product;
use crate::snapshot::host::{ConfigFile, Content, Skip};

/// Real Nomad and Consul agents with large configurations that are fully applied.
pub fn healthy() -> Fixture {
    Fixture::recorded("config-production-1")
}

impl Fixture {
    /// Writes a file with the current time. A new file is read last. The directory decides which
    /// agent owns the file.
    pub fn with_file(self, path: &str, text: &str) -> Self {
        self.with_content(path, None, parsed(path, text))
    }

    pub(super) fn with_skipped_file(self, path: &str, why: Skip, text: &str) -> Self {
        self.with_content(path, Some(why), parsed(path, text))
    }

    pub(super) fn with_unreadable_file(self, path: &str) -> Self {
        self.with_content(path, None, Content::Unreadable("permission denied".into()))
    }

    /// Changes the version that the agent reports.
    pub fn running(self, product: Product, version: &str) -> Self {
        match product {
            Product::Nomad => self.edit("nomad /v1/agent/self", |agent| {
                agent["config"]["Version"]["Version"] = version.into();
            }),
            _ => self
                .edit("consul /v1/agent/self", |agent| agent["Config"]["Version"] = version.into()),
        }
    }

    pub fn edit_agent(self, product: Product, mut change: impl FnMut(&mut Value)) -> Self {
        self.edit("host agents", |host| {
            let agents = host["agents"].as_array_mut().unwrap().iter_mut();
            agents.filter(|agent| agent["product"] == product.program()).for_each(&mut change);
        })
    }

    fn with_content(self, path: &str, skipped: Option<Skip>, content: Content) -> Self {
        let file = json!(ConfigFile {
            path: path.into(),
            skipped,
            changed: Some(self.snapshot().taken),
            edited: None,
            content
        });
        self.edit_agent(owner(path), |agent| {
            let files = agent["files"].as_array_mut().unwrap();
            match files.iter_mut().find(|old| old["path"] == path) {
                Some(old) => *old = file.clone(),
                None => files.push(file.clone()),
            }
        })
    }
}

fn owner(path: &str) -> Product {
    if path.starts_with("/etc/consul.d") { Product::Consul } else { Product::Nomad }
}

fn parsed(path: &str, text: &str) -> Content {
    let masked = |document| Content::Parsed(mask::document(document, config::table(owner(path))));
    agent::parse(path, text).map_or_else(Content::Invalid, masked)
}
