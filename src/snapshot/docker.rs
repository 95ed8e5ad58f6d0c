//! What the Docker daemon on this host says. The environment, the labels and the command line of an
//! image or a container are not decoded, because they may hold secrets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Answer;
use super::answer::{Dropped, nullable};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Daemon {
    pub version: String,
    #[serde(rename = "MinAPIVersion")]
    pub min_api_version: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Image {
    pub architecture: String,
    #[serde(deserialize_with = "nullable")]
    pub config: RunConfig,
    #[serde(deserialize_with = "nullable")]
    pub graph_driver: Storage,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct RunConfig {
    pub user: String,
    /// Only how many words there are.
    #[serde(deserialize_with = "nullable")]
    pub entrypoint: Vec<Dropped>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Storage {
    #[serde(deserialize_with = "nullable")]
    pub data: Layers,
}

/// The directories of an image's layers, with the `overlay2` storage driver.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Layers {
    pub upper_dir: String,
    /// Separated by colons, the topmost first.
    pub lower_dir: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Container {
    pub state: ContainerState,
    pub config: RunConfig,
    #[serde(deserialize_with = "nullable")]
    pub mounts: Vec<ContainerMount>,
    pub network_settings: ContainerNetworks,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct ContainerState {
    pub status: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct ContainerMount {
    pub source: String,
    pub destination: String,
    #[serde(rename = "RW")]
    pub is_writable: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct ContainerNetworks {
    /// By the container's port, such as `80/tcp`. `None` if the port is not published.
    #[serde(deserialize_with = "nullable")]
    pub ports: BTreeMap<String, Option<Vec<PublishedPort>>>,
    #[serde(deserialize_with = "nullable")]
    pub networks: BTreeMap<String, ContainerAddress>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct PublishedPort {
    pub host_ip: String,
    pub host_port: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerAddress {
    #[serde(rename = "IPAddress")]
    pub ip: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Network {
    pub name: String,
}

impl Image {
    /// The topmost layer first.
    pub fn layers(&self) -> impl Iterator<Item = &str> {
        let Layers { upper_dir, lower_dir } = &self.graph_driver.data;
        std::iter::once(upper_dir.as_str()).chain(lower_dir.split(':')).filter(|it| !it.is_empty())
    }
}

impl Answer for Daemon {}
impl Answer for Image {}
impl Answer for Container {}
impl Answer for Network {}
