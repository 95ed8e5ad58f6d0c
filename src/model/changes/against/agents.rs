//! The differences in the agents' versions and settings, and in the scheduler's settings.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::SignedDuration;
use serde_json::Value as Json;

use super::{Comparison, VERSION, Values, values};
use crate::facts::{Cluster, Seen};
use crate::model::changes::{agents, field};
use crate::model::config::{self, Local, local_agents};
use crate::model::quorum::Quorum;
use crate::parse::agent::keys::Kind;
use crate::parse::agent::mask;
use crate::snapshot::Product;
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::host::Reported;
use crate::text::secret;

/// The name of an agent, and the settings that it runs with.
type Running<'a> = (&'a str, Option<&'a Reported>);

impl<'a> Comparison<'a> {
    pub(super) fn scheduler(&mut self) {
        let sides = self.both("the scheduler's settings", |side| {
            let config = serde_json::json!(side.get(nomad::scheduler())?.scheduler_config);
            let mut settings = Values::new();
            flatten("", &config, &mut settings);
            Ok(settings)
        });
        if let Some([before, after]) = &sides {
            self.values("scheduler", "the scheduler", [before, after]);
        }
    }

    pub(super) fn agents(&mut self) {
        if self.sides.iter().any(|side| !side.is_consul_alone()) {
            let servers = self.both("Nomad's servers", |cluster| {
                let quorum = Quorum { cluster, product: Product::Nomad, has_leader: true };
                let servers = quorum.servers()?.into_iter();
                Ok(servers.map(|it| member(Product::Nomad, it.name, it.version)).collect())
            });
            servers.into_iter().for_each(|servers| self.subjects("agent", servers));
            self.running(Product::Nomad, nomad_agent);
        }
        self.files();
    }

    pub(super) fn consul_agents(&mut self) {
        let members = self.both("Consul's members", |side| {
            side.consul()?.sees_all_nodes()?;
            Ok(side
                .get(consul::members())?
                .iter()
                .map(|it| {
                    // The tag has the form `1.8.7:revision`.
                    let version = it.tags.build.split(':').next().unwrap_or_default();
                    member(Product::Consul, &it.name, version)
                })
                .collect())
        });
        members.into_iter().for_each(|members| self.subjects("agent", members));
        self.running(Product::Consul, |side| {
            let agent = side.get(consul::agent())?;
            Ok((&agent.config.node_name, agent.settings.as_ref()))
        });
    }

    /// The settings of the agent that nclu talks to.
    fn running(&mut self, product: Product, read: fn(&'a Cluster<'a>) -> Seen<Running<'a>>) {
        let what = format!("the {product} agent's settings");
        let Some([(old_name, before), (name, after)]) = self.both(&what, read) else { return };
        let Some((before, after)) = before.zip(after).filter(|_| old_name == name) else {
            return self.cannot_compare(what, "the two readings are not of the same agent");
        };
        let sides =
            [(before, after), (after, before)].map(|(own, other)| comparable(product, own, other));
        self.values("agent-config", &agents::member(product, name), sides.each_ref());
    }

    /// What the files of this host's agents set, whether or not an agent has read them.
    fn files(&mut self) {
        const WHAT: &str = "the agents' files";
        let Some([before, after]) = self.own.optionally(|| self.both(WHAT, local_agents)) else {
            return;
        };
        let is_same = |one: &Local, other: &Local| {
            (&one.host.name, &one.agent.paths) == (&other.host.name, &other.agent.paths)
        };
        let mut compared = 0;
        for new in after.iter().filter(|local| local.is_complete()) {
            if let Some(old) = before.iter().find(|old| old.is_complete() && is_same(old, new)) {
                let subject = agents::member(new.agent.product, &new.host.name);
                self.values("config-file", &subject, [&written(old), &written(new)]);
                compared += 1;
            }
        }
        if compared < before.len().max(after.len()) {
            let reason = "the two readings do not have the whole files of the same agent";
            self.own.optionally(|| self.cannot_compare(WHAT, reason));
        }
    }
}

fn nomad_agent<'a>(cluster: &'a Cluster<'a>) -> Seen<Running<'a>> {
    let agent = cluster.agent()?;
    let node = || cluster.node_stub(agent.node_id()?).ok().flatten();
    let server = agent.member.name.rsplit_once('.').filter(|_| agent.config.server.enabled);
    let name = server.map(|(name, _)| name).or_else(|| Some(&node()?.name));
    Ok((name.unwrap_or(&agent.config.advertise_addrs.http), agent.settings.as_ref()))
}

fn member(product: Product, name: &str, version: &str) -> (String, Values) {
    (agents::member(product, name), values([(VERSION, version)]))
}

/// The values whose key the other side has too, or is known not to have. Another release of nclu
/// or of the agent may record other keys.
fn comparable(product: Product, own: &Reported, other: &Reported) -> Values {
    let is_absent = |key: &str| {
        other.members.iter().any(|(set, members)| {
            let is_in =
                |rest: &str, member: &String| format!("{rest}.").starts_with(&format!("{member}."));
            let rest = key.strip_prefix(set.as_str()).and_then(|rest| rest.strip_prefix('.'));
            rest.is_some_and(|rest| !members.iter().any(|member| is_in(rest, member)))
        })
    };
    let known =
        own.values.iter().filter(|(key, _)| other.values.contains_key(*key) || is_absent(key));
    values(known.map(|(key, value)| {
        (key, duration(product, key, value).unwrap_or_else(|| text(key, value)))
    }))
}

/// Nomad reports most durations in nanoseconds.
fn duration(product: Product, key: &str, value: &Json) -> Option<String> {
    let key = key.split('.').try_fold(config::table(product), |block, name| block.child(name))?;
    let nanoseconds = value.as_i64().filter(|_| key.kind == Kind::Duration)?;
    Some(format!("{:#}", SignedDuration::from_nanos(nanoseconds)).replace(' ', ""))
}

fn written(local: &Local) -> Values {
    let settings = local.config.settings.iter().map(|(path, it)| (path.to_string(), &it.value));
    values(settings.map(|(key, value)| (key.clone(), text(&key, value))))
}

/// Masks again, because an older nclu may have masked less. Agents report some lists in any order.
fn text(key: &str, value: &Json) -> String {
    let name = key.rsplit('.').next().unwrap_or(key);
    match value {
        Json::Null => String::new(),
        Json::String(text) if !text.is_empty() && mask::hides(name) => secret::MASK.into(),
        Json::String(text) => mask::text(name, text),
        Json::Array(items) => items.iter().map(|item| text(key, item)).sorted().join(", "),
        _ => value.to_string(),
    }
}

fn flatten(path: &str, value: &Json, into: &mut BTreeMap<String, String>) {
    match value.as_object() {
        Some(entries) => entries.iter().for_each(|(key, value)| {
            flatten(&format!("{path}.{}", field::snake_case(key)), value, into);
        }),
        None => drop(into.insert(path.trim_start_matches('.').to_owned(), text(path, value))),
    }
}
