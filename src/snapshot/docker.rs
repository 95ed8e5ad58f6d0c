//! What the Docker daemon on this host says. The environment, the labels and the arguments of an
//! image or a container are not kept, because they may hold secrets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Answer;
use super::answer::nullable;
use super::nomad::reduce_command_line;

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
    pub config: ImageConfig,
    #[serde(deserialize_with = "nullable")]
    pub graph_driver: Storage,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct ImageConfig {
    pub user: String,
    /// The program, and the shape of its arguments. An older snapshot has `None` for each word.
    #[serde(deserialize_with = "nullable")]
    entrypoint: Vec<Option<String>>,
    /// Only the program, and only if there is no entrypoint.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    cmd: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct RunConfig {
    pub user: String,
}

/// An item of a list of containers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct ContainerStub {
    /// Each name starts with a slash.
    #[serde(deserialize_with = "nullable")]
    pub names: Vec<String>,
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
    /// Empty if the image has no entrypoint, or if its words were not recorded.
    pub fn entrypoint(&self) -> Vec<&str> {
        self.config.entrypoint.iter().flatten().map(String::as_str).collect()
    }

    /// The program that the image starts by default.
    pub fn program(&self) -> Option<&str> {
        self.config.entrypoint.iter().flatten().chain(&self.config.cmd).next().map(String::as_str)
    }

    /// The topmost layer first.
    pub fn layers(&self) -> impl Iterator<Item = &str> {
        let Layers { upper_dir, lower_dir } = &self.graph_driver.data;
        std::iter::once(upper_dir.as_str()).chain(lower_dir.split(':')).filter(|it| !it.is_empty())
    }
}

impl Answer for Image {
    fn scrub(&mut self) {
        let entrypoint: Vec<_> = reduce_command_line(self.entrypoint().into_iter()).collect();
        // After an entrypoint, even the first word of `Cmd` is an argument.
        let cmd = self.config.cmd.iter().take(entrypoint.is_empty().into());
        self.config.cmd = reduce_command_line(cmd.map(String::as_str)).collect();
        self.config.entrypoint = entrypoint.into_iter().map(Some).collect();
    }
}

impl Answer for Daemon {}
impl Answer for ContainerStub {}
impl Answer for Container {}
impl Answer for Network {}
