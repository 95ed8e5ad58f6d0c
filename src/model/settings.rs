//! The settings that one agent runs with, and the lines that set them, for a cause to end at.

use std::rc::Rc;

use serde_json::Value as Json;

use super::config::{self, Config, Identity, Local, Setting, local_agents};
use crate::facts::Cluster;
use crate::parse::version::at_least;
use crate::snapshot::Product;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::host::{ConfigFile, Content, LocalAgent, PathsFrom, Reported};
use crate::snapshot::nomad::{Agent, Node};

/// Keys are dotted, such as `client.reserved.cpu`.
pub struct AgentSettings<'s> {
    /// The agent's name in a sentence.
    pub name: String,
    pub product: Product,
    reported: Option<&'s Reported>,
    /// Only for an agent on this host.
    files: Option<(&'s LocalAgent, Rc<Config>)>,
}

impl<'s> AgentSettings<'s> {
    /// This connects to the node, so call it only for a few suspect nodes.
    pub fn of_node(cluster: &Cluster<'s>, node: &Node) -> Self {
        let agent = cluster.optionally(|| cluster.client_agent(node).ok());
        let reported = agent.and_then(|agent| agent.settings.as_ref());
        Self { reported, ..Self::of_nearby_node(cluster, &node.id, &node.name) }
    }

    /// Empty, unless the node runs on this host or is the agent that nclu talks to.
    pub fn of_nearby_node(cluster: &Cluster<'s>, id: &str, name: &str) -> Self {
        let connected = cluster.already_read(nomad::agent()).filter(|it| it.node_id() == Some(id));
        let is_local = is_on_this_host(cluster, id);
        let files = is_local.then(|| files_of(cluster, |local| local.node_id() == Some(id)));
        Self {
            name: name.to_owned(),
            product: Product::Nomad,
            reported: connected.and_then(|agent| agent.settings.as_ref()),
            files: files.flatten(),
        }
    }

    /// The agent that nclu talks to.
    pub fn of_connected(cluster: &Cluster<'s>, product: Product) -> Self {
        let (reported, files) = match product {
            Product::Nomad => (
                cluster.agent().ok().and_then(|agent| agent.settings.as_ref()),
                files_of(cluster, |it| matches!(it.identity, Identity::ConnectedNomad(_))),
            ),
            _ => {
                (None, files_of(cluster, |it| matches!(it.identity, Identity::ConnectedConsul(_))))
            }
        };
        Self { name: "the agent that nclu talks to".into(), product, reported, files }
    }

    pub fn of_answer(name: &str, agent: &'s Agent) -> Self {
        let reported = agent.settings.as_ref();
        Self { name: name.to_owned(), product: Product::Nomad, reported, files: None }
    }

    pub fn of_files(name: &str, agent: &'s LocalAgent) -> Self {
        let files = Some((agent, Rc::new(config::load(agent))));
        Self { name: name.to_owned(), product: agent.product, reported: None, files }
    }

    /// Whether a key without a value is known to be unset.
    pub fn is_complete(&self) -> bool {
        let is_as_started = |agent: &LocalAgent| {
            agent
                .loaded()
                .all(|it| matches!(it.content, Content::Parsed(_)) && runs_with(agent, it))
        };
        self.reported.is_some() || self.files.as_ref().is_some_and(|(it, _)| is_as_started(it))
    }

    /// `None` if the key is unset or unknown. Agents report an unset key as zero or empty.
    pub fn value(&self, key: &str) -> Option<&Json> {
        let is_unset = |value: &Json| {
            value.is_null() || *value == 0 || *value == "" || *value == Json::Array(Vec::new())
        };
        let value = self.reported_value(key).or_else(|| Some(&self.written(key)?.value));
        value.filter(|value| !is_unset(value))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.value(key)?.as_str()
    }

    /// The line or flag that sets a key, unless the line has changed since the agent started.
    pub fn written(&self, key: &str) -> Option<&Setting> {
        let (agent, config) = self.files.as_ref()?;
        let (_, setting) = config.settings.iter().find(|(path, _)| path.to_string() == key)?;
        let is_in_effect = setting.is_flag()
            || agent.loaded().any(|file| file.path == setting.at.file && runs_with(agent, file))
            || self.reported_value(key) == Some(&setting.value);
        is_in_effect.then_some(setting)
    }

    /// The key in `client.options` that turns off a `driver` or a `fingerprint` with this name.
    pub fn excluded_by(&self, kind: &str, name: &str) -> Option<String> {
        let lists =
            [("denylist", true), ("blacklist", true), ("allowlist", false), ("whitelist", false)];
        lists.into_iter().find_map(|(list, denies)| {
            let key = format!("client.options.{kind}.{list}");
            let is_listed = self.text(&key)?.split(',').any(|item| item.trim() == name);
            (is_listed == denies).then_some(key)
        })
    }

    fn reported_value(&self, key: &str) -> Option<&'s Json> {
        self.reported?.values.get(key)
    }
}

/// A start time is rounded down, and a script may write a file just before it starts the agent.
fn runs_with(agent: &LocalAgent, file: &ConfigFile) -> bool {
    let started = agent.process.as_ref().and_then(|process| process.started);
    let delay = file.changed.zip(started).map(|(changed, started)| changed.since(started));
    agent.paths_from == PathsFrom::Process && delay.is_some_and(|delay| delay.as_millis() < 200)
}

pub fn is_on_this_host(cluster: &Cluster, node_id: &str) -> bool {
    let ids = cluster.cached("nodes on this host", || {
        let locals = cluster.optionally(|| local_agents(cluster))?;
        Ok(locals.iter().filter_map(Local::node_id).map(str::to_owned).collect::<Vec<_>>())
    });
    ids.is_ok_and(|ids| ids.iter().any(|id| id == node_id))
}

/// From 1.14.10, a reloaded Consul reports the ports of its files, although only a restart opens
/// them.
pub fn reports_ports_after_reload(consul_version: &str) -> bool {
    at_least(consul_version, [1, 14, 10])
}

/// The ports that the connected Consul agent reports but has not opened. `None` if that agent does
/// not run on this host.
pub fn unopened_consul_ports<'s>(cluster: &Cluster<'s>) -> Option<&'s [u16]> {
    let (agent, _) = files_of(cluster, |it| matches!(it.identity, Identity::ConnectedConsul(_)))?;
    Some(&agent.process.as_ref()?.closed_ports)
}

fn files_of<'s>(
    cluster: &Cluster<'s>,
    is_wanted: impl Fn(&Local<'s>) -> bool,
) -> Option<(&'s LocalAgent, Rc<Config>)> {
    let local = cluster.optionally(|| local_agents(cluster)).ok()?.into_iter().find(is_wanted)?;
    Some((local.agent, local.config))
}
