//! What the servers reject because of their settings or their state.

use crate::facts::JobKey;
use crate::model::job_file::Destination;
use crate::parse::job::Release;
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Agent, Job, Task};
use crate::snapshot::{Failure, FailureKind};

type Check = fn(&Cluster, &Job) -> Seen<Option<Fault>>;

pub const CHECKS: [Check; 7] = [
    namespace_missing,
    namespace_forbids,
    vault_disabled,
    priority_too_high,
    count_too_high,
    type_changed,
    launch_changed,
];

fn namespace_missing(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let wanted = JobKey::from(job).namespace;
    if wanted == "default" {
        return Ok(None);
    }
    let all = cluster.sees_namespace(Some(&wanted)).and_then(|()| cluster.get(nomad::namespaces()));
    let all = all.inspect_err(|gap| cluster.require(gap))?;
    let names: Vec<_> = all.iter().map(|n| n.name.as_str()).collect();
    let meant = misspelled(&wanted, names.iter().copied());
    let fault = Fault::error(
        Subject::from(job).part("namespace"),
        format!("job \"{}\" is for namespace \"{wanted}\", which does not exist", job.id),
    )
    .cause("the servers reject a job whose namespace does not exist")
    .seen(nomad::namespaces(), list(&names))
    .in_job_file(job, "Namespace")
    .underlining(&wanted, meant);
    let fault = match meant {
        Some(meant) => fault
            .fix(Risk::Safe, format!("write namespace = \"{meant}\" in the job"))
            .edit_job(job, "", Edit::set(json!({"namespace": meant}))),
        None => fault
            .fix(Risk::Safe, format!("create namespace \"{wanted}\", or use an existing namespace"))
            .command(["nomad", "namespace", "apply", &wanted]),
    };
    Ok((!names.contains(&wanted.as_str())).then_some(fault))
}

fn type_changed(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let key = JobKey::from(job);
    let stored = cluster.job_stub(&key)?.filter(|stored| stored.r#type != job.r#type);
    Ok(stored.map(|stored| {
        Fault::error(
            Subject::from(job).part("type"),
            format!("{key} cannot change from {} to {}", stored.r#type, job.r#type),
        )
        .cause(
            "the servers do not allow a registered job to change its type, even if the job is \
                stopped",
        )
        .seen(nomad::jobs(), format!("{} has Type \"{}\"", stored.id, stored.r#type))
        .in_job_file(job, "Type")
        .fix(Risk::Safe, RENAME)
        .step_in_job(job, renaming(job))
    }))
}

const RENAME: &str = "give the job another name. Or purge the old job first with `nomad job stop \
    -purge`, which stops its tasks and deletes its versions";

fn renaming(job: &Job) -> Step {
    Step::edit_job(job, "", Edit::replace(&job.id, "<NAME>")).blank("<NAME>", "the job's new name")
}

fn vault_disabled(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let mut tasks =
        Group::all_of(job).flat_map(|group| group.spec.tasks.iter().map(move |task| (group, task)));
    let uses_default =
        |task: &Task| task.vault.as_ref().is_some_and(|vault| vault.cluster == "default");
    let Some((group, task)) = tasks.find(|(_, task)| uses_default(task)) else { return Ok(None) };
    let config = &server(cluster, "whether Vault is enabled on the servers")?.config;
    let fault = Fault::error(
        Subject::from(job).part("vault"),
        format!("{group} uses Vault, but Vault is not enabled on the servers"),
    )
    .cause(format!(
        "vault.enabled is not true in the server's configuration ({}), so the server rejects a \
            job with a vault block",
        list(&config.files)
    ))
    .seen(nomad::agent(), "vault is not enabled")
    .in_job_file(job, format!("{}/Tasks/{}/Vault", group.path(), task.name))
    .fix(
        Risk::MayInterrupt,
        "enable Vault on the servers and clients and restart them, or remove the job's vault block",
    );
    Ok(config.vault().is_none_or(|vault| !vault.enabled).then_some(fault))
}

/// The agent that nclu talks to, if the agent is a server. Otherwise `what` is not checked.
fn server<'s>(cluster: &Cluster<'s>, what: &str) -> Seen<&'s Agent> {
    let agent = cluster.agent()?;
    if agent.config.server.enabled {
        return Ok(agent);
    }
    let failure =
        Failure::new(FailureKind::Other, "the Nomad agent that nclu talks to is not a server");
    Err(cluster.mark_not_checked(what, failure.remedy("set NOMAD_ADDR to a server")))
}

fn priority_too_high(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let limit = Limit { what: "priority", key: "job_max_priority", default: 100, since: (1, 5, 0) };
    // The servers' limit cannot be lower than the default.
    if job.priority <= limit.default {
        return Ok(None);
    }
    Ok(limit.check(cluster, job, job.priority)?.map(|(fault, excess)| {
        let edit = Edit::set(json!({"priority": job.priority - excess}));
        fault.in_job_file(job, "Priority").edit_job(job, "", edit)
    }))
}

fn count_too_high(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let limit =
        Limit { what: "total count", key: "job_max_count", default: 50_000, since: (1, 11, 0) };
    let total = Group::all_of(job).map(|group| group.count as i64).fold(0, i64::saturating_add);
    let Some(largest) = Group::all_of(job).max_by_key(|group| group.count) else { return Ok(None) };
    // Few servers lower the limit, so an ordinary count is not listed as not checked.
    let agent = cluster.agent().ok();
    if total <= limit.default && agent.is_none_or(|agent| limit.set_on(agent).is_none()) {
        return Ok(None);
    }
    let path = format!("{}/Count", largest.path());
    Ok(limit.check(cluster, job, total)?.map(|(fault, excess)| {
        let count = Some(largest.count as i64 - excess).filter(|count| *count > 0);
        fault.in_job_file(job, path).with(count, |fault, count| {
            fault.edit_job(job, &largest.path(), Edit::set(json!({"count": count})))
        })
    }))
}

/// A setting in the `server` block. A limit of 0 is no limit.
struct Limit {
    what: &'static str,
    key: &'static str,
    default: i64,
    since: Release,
}

impl Limit {
    fn set_on(&self, agent: &Agent) -> Option<i64> {
        let settings = agent.settings.as_ref().filter(|_| agent.config.server.enabled)?;
        settings.values.get(&format!("server.{}", self.key))?.as_i64()
    }

    /// The fault, and by how much the job is over the limit.
    fn check(&self, cluster: &Cluster, job: &Job, asked: i64) -> Seen<Option<(Fault, i64)>> {
        let Self { what, key, default, since } = *self;
        if Destination::of(cluster).release < since {
            return Ok(None);
        }
        let set = self.set_on(server(cluster, &format!("the servers' limit for a job's {what}"))?);
        let limit = set.unwrap_or(default);
        let summary = format!("job \"{}\" has {what} {asked}, but the limit is {limit}", job.id);
        let source = if set.is_some() { "set" } else { "left at its default" };
        let fault = Fault::error(Subject::from(job).part(key), summary)
            .cause(format!("the servers reject a {what} over server.{key}, which is {limit}"))
            .seen(nomad::agent(), format!("server.{key} is {source}"))
            .fix(Risk::Safe, format!("lower the {what}, or raise server.{key} on every server"));
        Ok((limit > 0 && asked > limit).then(|| (fault, asked - limit)))
    }
}

fn namespace_forbids(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let name = JobKey::from(job).namespace;
    let namespace = cluster.get(nomad::namespaces())?.iter().find(|it| it.name == name);
    let allowed = match namespace.map(|namespace| &namespace.capabilities) {
        Some(Some(allowed)) => allowed,
        Some(None) if name != "default" => {
            let failure =
                Failure::new(FailureKind::NotRecorded, "the snapshot does not contain this data")
                    .remedy("save a new snapshot with `nclu snapshot`");
            let what = "the drivers and network modes that namespaces allow";
            return Err(cluster.mark_not_checked(what, failure));
        }
        _ => return Ok(None),
    };
    let drivers = ("task_drivers", &allowed.enabled_task_drivers, &allowed.disabled_task_drivers);
    let modes = ("network_modes", &allowed.enabled_network_modes, &allowed.disabled_network_modes);
    let uses = Group::all_of(job).flat_map(|group| {
        let of_tasks = group.spec.tasks.iter().map(move |task| {
            let path = format!("{}/Tasks/{}/Driver", group.path(), task.name);
            ("driver", task.driver.as_str(), path, drivers)
        });
        let of_network = group.spec.networks.first().map(|network| {
            let mode = if network.mode.is_empty() { "host" } else { &network.mode };
            ("network mode", mode, format!("{}/Networks/0/Mode", group.path()), modes)
        });
        of_tasks.chain(of_network)
    });
    Ok(uses.filter(|(_, used, ..)| !used.contains("${")).find_map(|(what, used, path, lists)| {
        let (key, enabled, disabled) = lists;
        let has = |names: &[String]| names.iter().any(|name| name == used);
        let (key, names) = match has(disabled) {
            true => (format!("disabled_{key}"), disabled),
            false if enabled.is_empty() || has(enabled) => return None,
            false => (format!("enabled_{key}"), enabled),
        };
        let summary = format!(
            "job \"{}\" uses {what} \"{used}\", which namespace \"{name}\" does not allow",
            job.id
        );
        let fault = Fault::error(Subject::from(job).part("capabilities"), summary)
            .cause(format!("the namespace's capabilities block sets {key} to {}", list(names)))
            .seen(nomad::namespaces(), format!("{name} has {key}: {}", list(names)))
            .in_job_file(job, &path)
            .fix(Risk::Safe, format!("use another {what} or namespace, or change {key}"))
            .look(["nomad", "namespace", "status", &name]);
        let (block, setting) = path.rsplit_once('/')?;
        let edit = Edit::set(json!({setting.to_lowercase(): "<VALUE>"}));
        let edit = Step::edit_job(job, block, edit);
        let fault = fault
            .step_in_job(job, edit.blank("<VALUE>", format!("a {what} that the namespace allows")));
        Some(fault)
    }))
}

/// Reads only a current job, because a snapshot does not have the others.
fn launch_changed(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let key = JobKey::from(job);
    let is_current = cluster.job_stub(&key)?.is_some_and(|stored| {
        stored.r#type == job.r#type && job.r#type.ends_with("batch") && stored.status != "dead"
    });
    let Some(stored) = is_current.then(|| cluster.job(&key)).transpose()?.flatten() else {
        return Ok(None);
    };
    let blocks = |job: &Job| [job.periodic.is_some(), job.parameterized_job.is_some()];
    let names = [("periodic", "Periodic"), ("parameterized", "ParameterizedJob")];
    let mut changes = names.into_iter().zip(blocks(stored).into_iter().zip(blocks(job)));
    Ok(changes.find(|(_, (had, has))| had != has).map(|((block, path), (had, _))| {
        let (change, state) = if had { ("lose its", "has a") } else { ("gain a", "has no") };
        Fault::error(Subject::from(job).part(block), format!("{key} cannot {change} {block} block"))
            .cause(format!("the servers do not let a registered job gain or lose a {block} block"))
            .seen(nomad::jobs(), format!("{} {state} {block} block", stored.id))
            .in_job_file(job, path)
            .fix(Risk::Safe, RENAME)
            .step_in_job(job, renaming(job))
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::RULE;
    use super::*;
    use crate::rules::job_file::testing::{in_group, on_release};
    use crate::rules::testing::Fixture;

    fn on_a_cluster(name: &str, lines: &str) -> Fixture {
        let text = in_group("").replace("job \"j\" {", &format!("job \"{name}\" {{\n{lines}"));
        on_release("1.11.3", &text)
    }

    #[test]
    fn errors_that_depend_on_the_cluster_are_found() {
        let namespace = on_a_cluster("new", "namespace = \"defualt\"");
        let fault = namespace
            .answer(nomad::namespaces(), json!([{"Name": "default"}]))
            .fires(&RULE, &["defualt"]);
        assert!(!fault.fix.commands.concat().contains("namespace apply"));
        assert_eq!(fault.job_location.unwrap().replacement.as_deref(), Some("default"));
        on_a_cluster("new", "vault {}").fires(&RULE, &["Vault"]);
        on_a_cluster("payments", "type = \"batch\"").fires(&RULE, &["from service to batch"]);
        on_a_cluster("new", "type = \"batch\"").silent(&RULE);
    }

    /// Edited: the server has this setting.
    fn with_setting(fixture: Fixture, key: &str, value: i64) -> Fixture {
        fixture
            .edit("nomad /v1/agent/self", |agent| agent["Settings"]["values"][key] = value.into())
    }

    #[test]
    fn the_servers_limits_apply() {
        let urgent = || on_a_cluster("new", "priority = 101");
        urgent().fires(&RULE, &["priority 101", "server.job_max_priority"]);
        with_setting(urgent(), "server.job_max_priority", 101).silent(&RULE);
        let three = || on_release("1.11.3", &in_group("count = 3"));
        with_setting(three(), "server.job_max_count", 2).fires(&RULE, &["total count 3"]);
        with_setting(three(), "server.job_max_count", 0).silent(&RULE);
    }

    /// Edited: the agent is no server.
    #[test]
    fn through_a_client_the_servers_settings_are_listed_as_not_checked() {
        let through_client = |lines| {
            let edit = |agent: &mut Value| agent["config"]["Server"]["Enabled"] = false.into();
            on_a_cluster("new", lines).edit("nomad /v1/agent/self", edit)
        };
        through_client("priority = 101").not_checked(&RULE);
        through_client("vault {}").not_checked(&RULE);
        through_client("").silent(&RULE);
    }

    /// The namespace is written from the API's docs.
    #[test]
    fn a_namespace_can_forbid_a_driver_or_a_network_mode() {
        let allowing = |capabilities: Value| {
            let namespaces = json!([{"Name": "default", "Capabilities": capabilities}]);
            on_release("1.11.3", &in_group("network {}")).answer(nomad::namespaces(), namespaces)
        };
        allowing(json!({"EnabledTaskDrivers": ["docker"]})).fires(&RULE, &["enabled_task_drivers"]);
        allowing(json!({"DisabledNetworkModes": ["host"]})).fires(&RULE, &["mode \"host\""]);
        allowing(json!({"EnabledTaskDrivers": ["java"]})).silent(&RULE);
        allowing(Value::Null).silent(&RULE);
    }

    /// Edited: the stored job is a batch job.
    #[test]
    fn a_registered_job_cannot_become_periodic() {
        let stored_as_batch = |lines: &str| {
            on_a_cluster("payments", &format!("type = \"batch\"\n{lines}"))
                .edit_each("nomad /v1/jobs?", |job| job["Type"] = "batch".into())
        };
        stored_as_batch("periodic { cron = \"@daily\" }").fires(&RULE, &["gain a periodic block"]);
        stored_as_batch("").silent(&RULE);
    }

    #[test]
    fn a_namespace_without_a_near_name_or_of_a_series_is_created() {
        for name in ["shop", "team-b"] {
            on_a_cluster("new", &format!("namespace = \"{name}\""))
                .answer(nomad::namespaces(), json!([{"Name": "default"}, {"Name": "team-a"}]))
                .fires(&RULE, &[&format!("nomad namespace apply {name}")]);
        }
    }
}
