//! What to change before the upgrade.

use serde_json::Value as Json;

use crate::model::upgrade::releases::{self, dotted};
use crate::model::upgrade::{Change, Migration, Place as UsedAt, Upgrade, Use};
use crate::parse::agent::keys::Number;
use crate::rules::prelude::*;
use crate::snapshot::Product;

/// The first release in which a workload can log in to Consul and Vault.
const HAS_IDENTITIES: Number = [1, 7, 0];

pub fn check(target: Number) -> Step {
    Step::check(["nclu", "what-if", "upgrade", &dotted(target)])
}

pub fn add(fault: Fault, upgrade: &Upgrade, change: &Change, used: &Use) -> Fault {
    let mut target = upgrade.target;
    let fault = match (change.migrate, &change.fix) {
        (Some(to), _) => migrate(fault.steps(stop_at(upgrade, HAS_IDENTITIES)), to, used),
        (None, Some(text)) => {
            let first = change.needs.0.first().and_then(|first| stop_at(upgrade, *first));
            edit(fault.steps(first), upgrade, change, used, &text.replace("{}", &used.name))
        }
        (None, None) => {
            target = releases::last_patch(target).unwrap_or(target);
            let text = format!("upgrade to Nomad {} instead", dotted(target));
            fault.fix(Risk::Safe, &text).step(Step::by_hand(Risk::Safe, text))
        }
    };
    if fault.is_problem() && !used.is_only_in_file { fault.step(check(target)) } else { fault }
}

/// A stop on the way, if an agent is too old for the fix.
fn stop_at(upgrade: &Upgrade, first: Number) -> Option<Step> {
    let start = upgrade.start().filter(|start| *start < first)?;
    let stop = releases::path(start, upgrade.target).into_iter().find(|stop| *stop >= first)?;
    let text = format!("upgrade every agent to Nomad {}, and no further", dotted(stop));
    Some(Step::by_hand(Risk::MayInterrupt, text))
}

fn edit(fault: Fault, upgrade: &Upgrade, change: &Change, used: &Use, text: &str) -> Fault {
    let when = if text.contains("upgrade") { "" } else { "before the upgrade, " };
    let stale = match used.is_only_in_file {
        true => ". Nomad keeps the older file, and so this finding, until the job itself changes",
        false => "",
    };
    let fault = fault.fix(Risk::Safe, format!("{when}{text}{stale}"));
    let by_hand = |risk| Step::by_hand(risk, text);
    let removes = change.edit.as_ref().is_some_and(|edit| edit.remove);
    match &used.place {
        UsedAt::Agent { agent, key, .. } => {
            let steps = match agent.node {
                Some(node) => AgentSteps::of_node(upgrade.cluster, &node.id, agent.name),
                None => AgentSteps::named(upgrade.cluster, Product::Nomad, agent.name),
            };
            match key.as_deref().filter(|_| removes) {
                Some(key) => fault.steps([steps.remove(key), steps.restart()]),
                None => fault.step(by_hand(steps.restart().risk).on(steps.place)),
            }
        }
        UsedAt::Job { group, path, .. } if change.edit.is_some() => {
            let settings = change.edit.as_ref().and_then(|edit| edit.set.as_ref());
            let fault =
                if removes { fault.edit_job(group.job, path, Edit::remove()) } else { fault };
            fault.with(settings, |fault, settings| {
                fault.edit_job(group.job, &owner(used), Edit::set(filled(settings, &used.name)))
            })
        }
        UsedAt::Job { .. } => fault.step(by_hand(Risk::RestartsTasks)),
        UsedAt::Policy(_) | UsedAt::Cluster => fault.step(by_hand(Risk::MayInterrupt)),
    }
}

/// An identity in the job needs no restart of the servers, unlike a default in their config.
fn migrate(fault: Fault, to: Migration, used: &Use) -> Fault {
    let UsedAt::Job { group, path, .. } = &used.place else { return fault };
    let (product, default, path, name) = match to {
        Migration::ConsulService => {
            (Product::Consul, "consul.service_identity", path.clone(), None)
        }
        Migration::ConsulTask => {
            (Product::Consul, "consul.task_identity", owner(used), Some("consul_default"))
        }
        Migration::Vault => {
            (Product::Vault, "vault.default_identity", owner(used), Some("vault_default"))
        }
    };
    let (program, audience) = (product.program(), [format!("{}.io", product.program())]);
    let identity = match name {
        Some(name) => json!({"name": name, "aud": audience, "ttl": "1h"}),
        None => json!({"aud": audience, "ttl": "1h"}),
    };
    let set_up =
        Step::run(Risk::MayInterrupt, ["nomad", "setup", program, "-y", "-jwks-url", "<JWKS_URL>"])
            .to(format!("if {product} has no auth method for Nomad, create one"))
            .blank(
                "<JWKS_URL>",
                format!("the URL at which {product} reaches Nomad's /.well-known/jwks.json"),
            );
    let text = format!(
        "before the upgrade, let workloads log in to {product}, and add an identity to the job. Or \
         set {default} on the servers, and submit the job again"
    );
    fault.fix(Risk::Safe, text).step(set_up).edit_job(
        group.job,
        &path,
        Edit::add(json!({"identity": identity})),
    )
}

/// The path of the use's task, or else of its group.
fn owner(used: &Use) -> String {
    match &used.place {
        UsedAt::Job { group, task: Some(task), .. } => format!("{}/Tasks/{task}", group.path()),
        UsedAt::Job { group, .. } => group.path(),
        _ => String::new(),
    }
}

fn filled(settings: &Json, name: &str) -> Json {
    match settings {
        Json::Object(all) => all.iter().map(|(key, it)| (key.clone(), filled(it, name))).collect(),
        _ if settings == "{}" => name.into(),
        _ => settings.clone(),
    }
}
