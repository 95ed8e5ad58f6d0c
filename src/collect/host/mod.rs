//! Reads the agents that run on this host, and their files.

use std::path::PathBuf;

use crate::snapshot::host::Host;

#[derive(Clone, Debug, Default)]
pub struct HostOptions {
    pub nomad_config: Vec<PathBuf>,
    pub consul_config: Vec<PathBuf>,
}

pub fn read(_options: &HostOptions) -> Host {
    Host::default()
}
