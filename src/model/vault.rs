//! The Vault that Nomad uses: whether it works, and whether nclu may read its settings.

use std::net::IpAddr;

use crate::facts::{Cluster, Seen, Unknown};
use crate::model::config::local_agents;
use crate::parse::template::Function;
use crate::snapshot::endpoints::{local, vault};
use crate::snapshot::nomad::{Alloc, Node, Task, VaultLink};
use crate::snapshot::vault::SealStatus;
use crate::snapshot::{Failure, FailureKind, Read};
use crate::text::host::socket_of_url;

/// A server needs no address from Nomad 1.10, so its default says nothing about the clients'.
const DEFAULT_ADDRESS: &str = "https://vault.service.consul:8200";
const SETTINGS: &str = "Vault's mounts, roles and policies";

pub struct Outage {
    pub address: String,
    /// The request that shows the outage.
    pub source: String,
    pub kind: OutageKind,
}

pub enum OutageKind {
    Sealed,
    Uninitialized,
    /// nclu runs on the allocation's node or on Vault's host, and gets no answer for this reason.
    NoAnswer(String),
}

/// Why Vault does not work at the address that Nomad uses. No token is sent.
pub fn outage(cluster: &Cluster, alloc: &Alloc) -> Seen<Option<Outage>> {
    let is_on_node = || {
        let locals = local_agents(cluster).unwrap_or_default();
        locals.iter().any(|local| local.node_id() == Some(&alloc.node_id))
    };
    let own_link = || link_of(cluster, cluster.node(&alloc.node_id)?);
    let mut link = usual_link(cluster)?;
    let fails_here = || status(cluster, link).is_err_and(|gap| gap.failure().no_answer);
    // Only the node itself can use a loopback address, or show that it cannot reach Vault.
    let is_local = (names_own_host(&link.addr) || fails_here()) && is_on_node();
    if is_local {
        link = own_link()?;
    } else if names_own_host(&link.addr) {
        let reason = format!("Nomad reaches Vault at {}, on each node", link.addr);
        return Err(status_not_checked(cluster, reason, "run nclu on the task's node"));
    }
    let kind = match status(cluster, link) {
        Ok(status) if !status.initialized => OutageKind::Uninitialized,
        Ok(status) if status.sealed => OutageKind::Sealed,
        Ok(_) => return Ok(None),
        Err(gap) if gap.failure().no_answer && (is_local || is_served_here(cluster, link)) => {
            OutageKind::NoAnswer(gap.failure().reason.clone())
        }
        Err(gap) => return Err(gap),
    };
    let source = status_read(cluster, link).to_string();
    Ok(Some(Outage { address: address(link).to_owned(), source, kind }))
}

/// Where the clients reach Vault, for an error that does not say so.
pub fn usual_address<'a>(cluster: &Cluster<'a>) -> Option<&'a str> {
    cluster.without_gaps(|| usual_link(cluster)).map(address)
}

fn is_served_here(cluster: &Cluster, link: &VaultLink) -> bool {
    let here = cluster.without_gaps(|| cluster.get(local::host()));
    here.zip(socket_of_url(&link.addr)).is_some_and(|(here, (host, _))| here.has_address(host))
}

fn status<'a>(cluster: &Cluster<'a>, link: &VaultLink) -> Seen<&'a SealStatus> {
    let files = [&link.ca_file, &link.ca_path, &link.cert_file];
    let has_own_tls =
        link.skip_verify == Some(true) || files.into_iter().flatten().any(|file| !file.is_empty());
    // A handshake that fails would leave an error in Vault's log.
    if link.addr.starts_with("https:")
        && has_own_tls
        && cluster.snapshot.connection.vault.is_empty()
    {
        let reason = format!("Nomad reaches Vault at {} with its own TLS settings", link.addr);
        return Err(status_not_checked(cluster, reason, "set VAULT_ADDR and VAULT_CACERT"));
    }
    cluster.get(status_read(cluster, link))
}

fn status_read(cluster: &Cluster, link: &VaultLink) -> Read<SealStatus> {
    let is_operators = cluster.snapshot.connection.vault == address(link);
    vault::seal_status().at((!is_operators).then(|| address(link)))
}

fn status_not_checked(cluster: &Cluster, reason: String, remedy: &str) -> Unknown {
    let failure = Failure::new(FailureKind::Other, reason).remedy(remedy);
    cluster.mark_not_checked("whether Vault is sealed", failure)
}

fn address(link: &VaultLink) -> &str {
    link.addr.trim_end_matches('/')
}

fn names_own_host(url: &str) -> bool {
    let host = socket_of_url(url).map_or("", |(host, _)| host);
    ["", "localhost"].contains(&host)
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

/// The `vault` block of the agent that nclu talks to, or else of one client.
fn usual_link<'a>(cluster: &Cluster<'a>) -> Seen<&'a VaultLink> {
    let config = cluster.agent().ok().map(|agent| &agent.config);
    let own = config.and_then(|config| {
        let names_address =
            |link: &VaultLink| config.client.enabled || &*link.addr != DEFAULT_ADDRESS;
        config.vault().filter(|link| link.enabled && names_address(link))
    });
    own.map_or_else(|| link_of(cluster, sample_node(cluster)?), Ok)
}

fn link_of<'a>(cluster: &Cluster<'a>, node: &Node) -> Seen<&'a VaultLink> {
    cluster.client_agent(node)?.config.vault().filter(|link| link.enabled).ok_or_else(|| {
        let reason = format!("Vault is not enabled on {}", node.name);
        status_not_checked(cluster, reason, "run nclu on a client that uses Vault")
    })
}

/// A node that runs a task with a `vault` block, or else any node that is ready.
fn sample_node<'a>(cluster: &Cluster<'a>) -> Seen<&'a Node> {
    let id = cluster.cached("a node that uses Vault", || {
        let groups = cluster.groups().filter(|it| it.tasks.iter().any(|it| it.vault.is_some()));
        let mut allocs = groups.flat_map(|group| cluster.allocs_of(group).unwrap_or_default());
        Ok(match allocs.find(|alloc| alloc.is_live()) {
            Some(alloc) => Some(alloc.node_id.clone()),
            None => cluster.nodes()?.iter().find(|it| it.is_ready()).map(|it| it.id.clone()),
        })
    })?;
    let no_node = || Failure::new(FailureKind::Other, "no node is ready");
    cluster.node(id.as_deref().ok_or_else(|| cluster.mark_not_checked(SETTINGS, no_node()))?)
}

/// Whether the operator has given nclu Vault's address and a token.
pub fn has_token(cluster: &Cluster) -> bool {
    cluster.snapshot.connection.has_vault_token
}

/// Lists `what` as not checked, unless nclu has Vault's address and a token.
pub fn require_token(cluster: &Cluster, what: &str) -> Seen<()> {
    if has_token(cluster) {
        return Ok(());
    }
    let failure = Failure::new(FailureKind::Skipped, "nclu has no Vault address and token").remedy(
        "set VAULT_ADDR, and set VAULT_TOKEN to a token with the policy from `nclu policy vault`",
    );
    Err(cluster.mark_not_checked(what, failure))
}

/// Known only if the operator's Vault is shown to be the Vault that this task uses, and works.
pub fn require_settings(cluster: &Cluster, link: Option<&VaultLink>, task: &Task) -> Seen<()> {
    let not_checked = |reason: &str, remedy: &str| {
        let failure = Failure::new(FailureKind::Other, reason).remedy(remedy);
        Err(cluster.mark_not_checked(SETTINGS, failure))
    };
    require_token(cluster, SETTINGS)?;
    let block = task.vault.as_ref();
    let namespaces = [block.map(|it| &it.namespace), link.map(|it| &it.namespace)];
    if namespaces.into_iter().flatten().flatten().any(|namespace| !namespace.is_empty())
        || block.is_some_and(|block| block.cluster_name() != "default")
    {
        let reason = "nclu does not read Vault's namespaces, or further Vault clusters";
        return not_checked(reason, "check these tasks with the Vault CLI");
    }
    let (own, status) = (&cluster.snapshot.connection.vault, cluster.get(vault::seal_status())?);
    if status.sealed {
        return not_checked(&format!("Vault at {own} is sealed"), "unseal Vault");
    }
    let has_same_address = link.is_some_and(|link| address(link) == own) && !names_own_host(own);
    if has_same_address
        || sample_node(cluster)?.attribute("vault.cluster_id") == Some(&status.cluster_id)
    {
        return Ok(());
    }
    let reason = format!("nothing shows that the Vault at {own} is the Vault that Nomad uses");
    not_checked(&reason, "set VAULT_ADDR to the Vault that Nomad uses")
}

/// The request that a template makes for a secret. nclu never makes this request.
pub struct SecretRequest {
    /// The path that Vault's policies see.
    pub path: String,
    /// The path of the secrets engine, with a slash at the end.
    pub mount: String,
    pub kv_version: Option<u8>,
    /// Any one of these is enough. The first is the usual one.
    pub capabilities: &'static [&'static str],
}

impl SecretRequest {
    /// `Err` has the paths of all secrets engines, if none of them serves the path.
    pub fn of(
        cluster: &Cluster,
        function: Function,
        path: &str,
    ) -> Seen<Result<Self, Vec<String>>> {
        let mounts = &cluster.get(vault::mounts())?.data;
        let path = path.split('?').next().unwrap_or_default().trim().trim_matches('/');
        let as_folder = format!("{path}/");
        let serving = mounts.iter().filter(|(mount, _)| as_folder.starts_with(*mount));
        let (mount, kv_version) = match serving.max_by_key(|(mount, _)| mount.len()) {
            Some((mount, engine)) => (mount.clone(), engine.kv_version()),
            None if path.starts_with("auth/") => ("auth/".to_owned(), None),
            None => return Ok(Err(mounts.keys().cloned().collect())),
        };
        let is_list = function == Function::Secrets;
        // On KV version 2, a template adds the part of the path that the API needs.
        let rest = path.get(mount.len()..).unwrap_or_default();
        let is_whole = ["data/", "metadata/", "subkeys/"].iter().any(|it| rest.starts_with(it));
        let mut path = match kv_version {
            Some(2) if !is_whole => {
                format!("{mount}{}/{rest}", if is_list { "metadata" } else { "data" })
            }
            _ => path.to_owned(),
        };
        if is_list && !path.ends_with('/') {
            path.push('/');
        }
        let capabilities: &[_] = match function {
            Function::Secrets => &["list"],
            Function::PkiCert => &["update", "create"],
            _ if kv_version.is_some() => &["read"],
            // `secret` writes if it is given data, which nclu does not keep.
            _ => &["read", "update", "create"],
        };
        Ok(Ok(Self { path, mount, kv_version, capabilities }))
    }

    /// The path without the `data/` that follows the mount, if the path has that part.
    pub fn without_data(&self) -> Option<String> {
        let rest = self.path.strip_prefix(&self.mount)?.strip_prefix("data/")?;
        Some(format!("{}{rest}", self.mount))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_on_the_nodes_own_host_is_recognised() {
        let own =
            ["http://127.0.0.1:8200", "https://localhost", "http://[::1]:1", "unix:///v.sock"];
        assert!(own.into_iter().all(names_own_host));
        assert!(!names_own_host("http://10.0.0.2:8200") && !names_own_host(DEFAULT_ADDRESS));
    }
}
