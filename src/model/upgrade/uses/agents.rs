//! The uses in an agent's settings, flags and plugins.

use itertools::Itertools;

use super::super::Agent;
use super::super::table::{SettingUse, Uses};
use super::{Place, Use};
use crate::facts::{Cluster, Seen};
use crate::model::config::{Config, KeyPath, Setting};
use crate::parse::agent::keys::DRIVERS;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::{Failure, FailureKind};
use crate::text::location::Location;
use crate::text::secret::is_masked;

pub fn find<'a>(cluster: &Cluster<'a>, agent: &'a Agent<'a>, uses: &Uses) -> Seen<Vec<Use<'a>>> {
    if let Uses::Node { attribute, is, unless } = uses {
        return with_attribute(cluster, agent, attribute, is.as_deref(), unless.as_deref());
    }
    let config = agent.config(cluster)?;
    let set_by =
        |(path, setting): (&KeyPath, &Setting)| in_setting(agent, &path.to_string(), setting);
    Ok(match uses {
        Uses::Setting(used) | Uses::RemovedKey(used) => {
            Vec::from_iter(setting(agent, &config, used))
        }
        Uses::RefusedValue(key) => {
            let (block, refusals) = (KeyPath::dotted(key), config.later_refusals());
            let refused = refusals.into_iter().filter(|refusal| {
                let mut blocks = config.blocks.iter().filter(|(path, _)| path.is_in(&block));
                config.get(key).is_some_and(|it| it.at == refusal.at)
                    || blocks.any(|(_, at)| *at == refusal.at)
            });
            let used = |at: &Location| match config.get(key) {
                Some(setting) => in_setting(agent, key, setting),
                None => located(agent, None, at, format!("{} has this {key} block", agent.name)),
            };
            refused.map(|refusal| used(&refusal.at)).collect()
        }
        Uses::Flags(names) => {
            let flags = agent.local(cluster).map_or(&[][..], |local| local.agent.flags());
            let used = |name: &String| {
                let at = Location { file: format!("-{name}"), ..Location::default() };
                located(agent, None, &at, format!("{} runs with this flag", agent.name)).named(name)
            };
            flags.iter().map(|flag| &flag.name).filter(|it| names.contains(it)).map(used).collect()
        }
        Uses::CipherSuites(names) => {
            // A client without TLS does not read the list.
            let is_read =
                agent.server.is_some() || config.is_on("tls.rpc") || config.is_on("tls.http");
            let key = KeyPath::dotted("tls.tls_cipher_suites");
            let found = config.settings.get_key_value(&key).filter(|_| is_read);
            let suites = found.and_then(|(_, setting)| setting.value.as_str()).unwrap_or_default();
            let mut removed =
                suites.split(',').map(str::trim).filter(|it| names.iter().any(|n| n == it));
            let removed = removed.join(", ");
            if removed.is_empty() && is_masked(suites) {
                let failure = Failure::new(FailureKind::Other, "the value looks like a secret");
                return Err(cluster.mark_not_checked(format!("{key} of {}", agent.name), failure));
            }
            Vec::from_iter(
                found.filter(|_| !removed.is_empty()).map(|it| set_by(it).named(removed)),
            )
        }
        Uses::MoreSchedulersThanCpus => Vec::from_iter(schedulers(cluster, agent, &config)?),
        Uses::PluginWithoutBlock => plugins(cluster, agent, &config)?,
        _ => Vec::new(),
    })
}

fn located<'a>(agent: &'a Agent<'a>, key: Option<&str>, at: &Location, seen: String) -> Use<'a> {
    let at = Some(at.clone()).filter(|at| !at.file.is_empty());
    Use::new(Place::Agent { agent, key: key.map(String::from), at }, nomad::agent(), seen)
}

fn in_setting<'a>(agent: &'a Agent<'a>, key: &str, setting: &Setting) -> Use<'a> {
    let value = match setting.value.as_str() {
        Some(text) if is_masked(text) => String::new(),
        _ => format!(" = {}", setting.value),
    };
    located(agent, Some(key), &setting.at, format!("{} has {key}{value}", agent.name))
}

fn setting<'a>(agent: &'a Agent<'a>, config: &Config, used: &SettingUse) -> Option<Use<'a>> {
    let block = KeyPath::dotted(&used.key);
    let matches = |setting: &Setting| used.is.as_ref().is_none_or(|is| *is == setting.value);
    let (path, setting) = config.under(&block).find(|(_, setting)| matches(setting))?;
    let needed_by = used.unless.as_deref().map(KeyPath::dotted);
    if needed_by
        .is_some_and(|it| config.under(&it).next().is_some() || config.blocks.contains_key(&it))
    {
        return None;
    }
    let is_harmless = used.default.contains(&setting.value);
    // An agent reports a default whether or not a file sets it.
    let is_written = !setting.at.file.is_empty() || !is_harmless;
    is_written.then(|| Use { is_harmless, ..in_setting(agent, &path.to_string(), setting) })
}

fn with_attribute<'a>(
    cluster: &Cluster<'a>,
    agent: &'a Agent<'a>,
    attribute: &str,
    is: Option<&str>,
    unless: Option<&str>,
) -> Seen<Vec<Use<'a>>> {
    agent.require_asked(cluster)?;
    let Some(node) = agent.details(cluster)? else { return Ok(Vec::new()) };
    let value = node.attribute(attribute).filter(|value| is.is_none_or(|is| is == *value));
    let is_set = |key| agent.config(cluster).is_ok_and(|config| config.get(key).is_some());
    let found = value.filter(|_| !unless.is_some_and(is_set)).map(|value| {
        let seen = format!("{} has {attribute} = {value}", agent.name);
        Use::new(Place::of(agent), nomad::node(&node.id), seen)
    });
    Ok(Vec::from_iter(found))
}

fn schedulers<'a>(
    cluster: &Cluster<'a>,
    agent: &'a Agent<'a>,
    config: &Config,
) -> Seen<Option<Use<'a>>> {
    const KEY: &str = "server.num_schedulers";
    let Some(setting) = config.get(KEY) else { return Ok(None) };
    let runtime = agent.api(cluster)?.stats.runtime.as_ref();
    let cpus =
        runtime.and_then(|runtime| runtime.cpu_count.parse::<i64>().ok()).ok_or_else(|| {
            let failure =
                Failure::new(FailureKind::NotRecorded, "the snapshot does not contain this data");
            cluster.mark_not_checked(format!("the CPUs of server {}", agent.name), failure)
        })?;
    let found = in_setting(agent, KEY, setting);
    let found = Use { seen: format!("{}, and its CPU count is {cpus}", found.seen), ..found };
    Ok((setting.value.as_i64() > Some(cpus)).then_some(found))
}

/// A node names its drivers and its devices' vendors, but a block names the plugin's file. So a
/// block with an unrelated name may be for any of them.
fn plugins<'a>(cluster: &Cluster<'a>, agent: &'a Agent<'a>, config: &Config) -> Seen<Vec<Use<'a>>> {
    let Some(node) = agent.details(cluster)? else { return Ok(Vec::new()) };
    let is_external = |name: &&str| DRIVERS.child(name).is_none() && *name != "mock_driver";
    let drivers = node.drivers.iter().filter(|(_, it)| it.detected).map(|(name, _)| name.as_str());
    let vendors = node.node_resources.devices.iter().map(|device| device.vendor.as_str());
    let loaded = drivers.filter(is_external).chain(vendors).unique().collect_vec();
    let labels = config.blocks.keys().filter_map(|path| match path.parts()[..] {
        ["plugin", label] => Some(label).filter(is_external),
        _ => None,
    });
    let labels = labels.collect_vec();
    let is_for =
        |label: &str, name: &str| label.replace('_', "-").contains(&name.replace('_', "-"));
    let unrelated =
        labels.iter().filter(|label| !loaded.iter().any(|it| is_for(label, it))).count();
    let without = loaded.iter().filter(|name| !labels.iter().any(|label| is_for(label, name)));
    let without = without.collect_vec();
    if without.len() <= unrelated {
        return Ok(Vec::new());
    }
    let found = without.into_iter().map(|name| {
        let seen = format!("{} has loaded {name}, and has no plugin block for it", agent.name);
        let found = Use::new(Place::of(agent), nomad::node(&node.id), seen);
        found.named(name).certain_if(unrelated == 0)
    });
    Ok(found.collect())
}
