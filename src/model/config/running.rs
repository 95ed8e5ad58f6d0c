//! Compares a local agent's files with the settings that the running agent reports.

use std::borrow::Cow;

use super::drift::{Change, Difference};
use super::local::{Identity, Local};
use super::merged::{Config, KeyPath};
use crate::facts::{Cluster, Seen};
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::host::{PathsFrom, Reported, reports_reloads};
use crate::snapshot::nomad::Agent;

#[derive(Default)]
pub struct Comparison<'s> {
    /// The endpoint that reports the running settings.
    pub source: String,
    /// The files that Nomad loaded when it started. Consul does not report its files.
    pub files: Option<&'s [String]>,
    pub differences: Vec<Difference>,
}

impl<'s> Local<'s> {
    /// `None` when there is no running agent that these files belong to.
    pub fn comparison(&self, cluster: &Cluster<'s>) -> Seen<Option<Comparison<'s>>> {
        let is_running =
            self.agent.process.is_some() || self.agent.paths_from == PathsFrom::Operator;
        let is_untouched = self.agent.loaded().all(|file| self.agent.started_with(&file.path));
        let (source, files, settings) = match self.identity {
            Identity::NotInCluster if self.agent.process.is_some() => {
                let reason = "nothing shows that the agent belongs to this cluster";
                return Err(self.cannot_compare(cluster, reason, &self.address_remedy()));
            }
            Identity::Unknown | Identity::NotInCluster => return Ok(None),
            _ if !is_running => return Ok(None),
            Identity::ConnectedNomad(agent) => of_nomad(nomad::agent().to_string(), agent),
            Identity::ConnectedConsul(agent) => {
                (consul::agent().to_string(), None, agent.settings.as_ref().map(Cow::Borrowed))
            }
            // No file has changed, so there is no need to connect to the agent.
            _ if is_untouched => return Ok(Some(Comparison::default())),
            Identity::Node(stub) => {
                let node = cluster.node(&stub.id)?;
                match cluster.client_agent(node) {
                    Ok(agent) => of_nomad(format!("{}{}", node.http_addr, nomad::agent()), agent),
                    Err(_) => (
                        nomad::node(&node.id).to_string(),
                        None,
                        Some(Cow::Owned(Reported::of_node(node))),
                    ),
                }
            }
            Identity::Member => {
                let reason = "nclu is talking to another agent";
                return Err(self.cannot_compare(cluster, reason, &self.address_remedy()));
            }
        };
        let no_settings = || {
            self.cannot_compare(
                cluster,
                "the snapshot does not have the agent's settings",
                "save a new snapshot with `nclu snapshot`",
            )
        };
        let mut differences = self.config.differences(settings.as_deref().ok_or_else(no_settings)?);
        differences.extend(self.service_differences(cluster).unwrap_or_default());
        if let Identity::ConnectedConsul(agent) = self.identity
            && reports_reloads(&agent.config.version)
            && !is_untouched
        {
            let closed = self.closed_ports();
            differences.retain(|known| closed.iter().all(|port| port.path != known.path));
            differences.extend(closed);
            if !cluster.scope.local_agents.is_empty() {
                let reason = "the files changed after Consul started, and after a reload Consul \
                    reports even the settings that need a restart as they are in the files";
                self.cannot_compare(cluster, reason, "restart Consul if such a setting changed");
            }
        }

        let started_with = files.unwrap_or_default();
        let same_files = files.is_none_or(|files| files.len() == self.agent.loaded().count());
        let sees_all = self.is_complete() && started_with.iter().all(|file| self.covers(file));
        // An agent normalizes some values, so a difference counts only in a file that changed after
        // the agent started.
        differences.retain(|difference| match &difference.change {
            _ if is_untouched && same_files => false,
            Change::Added { at } => !self.agent.started_with(&at.file),
            Change::Edited { at, .. } => {
                sees_all && !(same_files && self.agent.started_with(&at.file))
            }
            // The setting may come from a flag, or from the defaults of a development agent.
            Change::Removed => {
                sees_all
                    && self.agent.process.is_some()
                    && !self.agent.is_dev()
                    && (files.is_some() || self.agent.paths_from == PathsFrom::Process)
            }
        });
        Ok(Some(Comparison { source, files, differences }))
    }

    /// The ports that Consul reports as open after a reload, although only a restart opens them.
    fn closed_ports(&self) -> Vec<Difference> {
        let closed = self.agent.process.as_ref().map_or(&[][..], |process| &process.closed_ports);
        let ports = self.config.listener_ports().filter(|(_, port)| closed.contains(port));
        let difference = |(path, _): (KeyPath, u16)| {
            let at = self.config.settings.get(&path).filter(|it| !it.is_flag())?.at.clone();
            Some(Difference { path, change: Change::Added { at }, reloads: false })
        };
        ports.filter_map(difference).collect()
    }

    fn address_remedy(&self) -> String {
        format!("pass this host's address with --{}-addr", self.agent.product.program())
    }

    /// Whether the agent already has a setting of a file that it does not load. `None` if nclu
    /// cannot tell.
    pub fn runs_with(&self, cluster: &Cluster, unloaded: &Config, path: &KeyPath) -> Option<bool> {
        match (self.identity, &path.parts()[..]) {
            (Identity::ConnectedNomad(agent), _) => {
                unloaded.is_running(path, agent.settings.as_ref()?)
            }
            // `consul services register` takes the same files.
            (Identity::ConnectedConsul(_), ["service", _]) => cluster
                .get(consul::agent_services())
                .ok()?
                .contains_key(unloaded.service_id(path)?)
                .then_some(true),
            (Identity::ConnectedConsul(agent), _) => {
                unloaded.is_running(path, agent.settings.as_ref()?)
            }
            _ => None,
        }
    }

    fn service_differences(&self, cluster: &Cluster) -> Seen<Vec<Difference>> {
        let is_service = |path: &KeyPath| matches!(path.parts()[..], ["service", _]);
        let written: Vec<_> = self
            .config
            .blocks
            .iter()
            .filter(|(path, at)| is_service(path) && !self.agent.started_with(&at.file))
            .collect();
        let (Identity::ConnectedConsul(agent), false) = (self.identity, written.is_empty()) else {
            return Ok(Vec::new());
        };
        let registered = cluster.get(consul::agent_services())?;
        let differences = written.into_iter().filter_map(|(path, at)| {
            let (id, port) =
                (self.config.service_id(path)?, self.config.settings.get(&path.join("port")));
            let (path, change) = match (registered.get(id), port) {
                // ACLs hide services from this list without saying so.
                (None, _) if agent.debug_config.denies_by_default() => return None,
                (None, _) => (path.clone(), Change::Added { at: at.clone() }),
                (Some(service), Some(port)) if port.value != service.port => (
                    path.join("port"),
                    Change::Edited {
                        at: port.at.clone(),
                        written: port.value.clone(),
                        running: service.port.into(),
                    },
                ),
                _ => return None,
            };
            Some(Difference { path, change, reloads: true })
        });
        Ok(differences.collect())
    }
}

fn of_nomad(
    source: String,
    agent: &Agent,
) -> (String, Option<&[String]>, Option<Cow<'_, Reported>>) {
    (source, Some(&agent.config.files), agent.settings.as_ref().map(Cow::Borrowed))
}
