//! The template functions that read from Consul, Nomad or Vault.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Function {
    Service,
    Connect,
    Services,
    Key,
    KeyOrDefault,
    KeyExists,
    Ls,
    Tree,
    SafeLs,
    SafeTree,
    Node,
    Nodes,
    Datacenters,
    CaLeaf,
    CaRoots,
    NomadService,
    NomadServices,
    NomadVar,
    NomadVarExists,
    NomadVarList,
    NomadVarListSafe,
    Secret,
    Secrets,
    PkiCert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Backend {
    Consul,
    Nomad,
    Vault,
}

/// Each function with its name in a template, and the name of its request in a task's events.
const FUNCTIONS: [(Function, &str, Backend, &str); 24] = {
    use {Backend::*, Function::*};
    [
        (Service, "service", Consul, "health.service"),
        (Connect, "connect", Consul, "health.connect"),
        (Services, "services", Consul, "catalog.services"),
        (Key, "key", Consul, "kv.block"),
        (KeyOrDefault, "keyOrDefault", Consul, "kv.get"),
        (KeyExists, "keyExists", Consul, "kv.get"),
        (Ls, "ls", Consul, "kv.list"),
        (Tree, "tree", Consul, "kv.list"),
        (SafeLs, "safeLs", Consul, "kv.list"),
        (SafeTree, "safeTree", Consul, "kv.list"),
        (Node, "node", Consul, "catalog.node"),
        (Nodes, "nodes", Consul, "catalog.nodes"),
        (Datacenters, "datacenters", Consul, "catalog.datacenters"),
        (CaLeaf, "caLeaf", Consul, "connect.caleaf"),
        (CaRoots, "caRoots", Consul, "connect.caroots"),
        (NomadService, "nomadService", Nomad, "nomad.service"),
        (NomadServices, "nomadServices", Nomad, "nomad.services"),
        (NomadVar, "nomadVar", Nomad, "nomad.var.block"),
        (NomadVarExists, "nomadVarExists", Nomad, "nomad.var.get"),
        (NomadVarList, "nomadVarList", Nomad, "nomad.var.list"),
        (NomadVarListSafe, "nomadVarListSafe", Nomad, "nomad.var.list"),
        (Secret, "secret", Vault, "vault.read"),
        (Secrets, "secrets", Vault, "vault.list"),
        (PkiCert, "pkiCert", Vault, "vault.pki"),
    ]
};

impl Function {
    pub fn all() -> impl Iterator<Item = Self> {
        FUNCTIONS.iter().map(|row| row.0)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|function| function.name() == name)
    }

    pub fn name(self) -> &'static str {
        FUNCTIONS[self as usize].1
    }

    pub fn backend(self) -> Backend {
        FUNCTIONS[self as usize].2
    }

    /// What a `Missing:` event calls the request.
    pub fn dependency(self) -> &'static str {
        FUNCTIONS[self as usize].3
    }

    pub fn finds_instances(self) -> bool {
        matches!(self, Self::Service | Self::Connect | Self::NomadService)
    }

    pub fn reads_key(self) -> bool {
        matches!(self, Self::Key | Self::KeyOrDefault | Self::KeyExists)
    }

    /// Whether the template blocks while the data is missing, so that an `else` branch never runs.
    pub fn blocks(self) -> bool {
        use Function::*;
        matches!(self, Key | SafeLs | SafeTree | NomadVar | NomadVarListSafe | Secret | PkiCert)
    }

    /// Whether the function makes a request without being given a name.
    pub(super) fn lists_everything(self) -> bool {
        use Function::*;
        matches!(self, Services | Node | Nodes | Datacenters | CaRoots)
            || matches!(self, NomadServices | NomadVarList | NomadVarListSafe)
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
