//! The values that Nomad fills in when a job is submitted.

use serde_json::json;

use super::Destination;
use crate::parse::job::{Entries, Node, Value};

pub const SECOND: f64 = 1e9;
const MINUTE: f64 = 60.0 * SECOND;
const HOUR: f64 = 60.0 * MINUTE;

pub fn fill(job: &mut Node, to: &Destination) {
    drop_blanks(job, "Job");
    let (id, name) = (job.text("ID").to_owned(), job.text("Name").to_owned());
    job.default_to(json!({
        "ID": name, "Name": id, "Namespace": to.namespace, "Type": "service",
        "Priority": 50, "NodePool": "default",
    }));
    if matches!(job.text("Region"), "" | "global") || job.get("Multiregion").is_some() {
        job.set("Region", to.region.as_deref().unwrap_or("global"));
    }
    if to.release >= (1, 5, 0) {
        job.default_to(json!({"Datacenters": ["*"]}));
    }
    if let Some(periodic) = job.get_mut("Periodic") {
        periodic.default_to(json!({"Enabled": true, "SpecType": "cron", "TimeZone": "UTC"}));
    }
    fill_weights(job);
    let Some(mut groups) = job.remove("TaskGroups") else { return };
    if let Value::List(groups) = &mut groups.value {
        groups.iter_mut().for_each(|group| fill_group(group, job));
    }
    job.insert("TaskGroups", groups);
}

/// The API treats an empty string or list as unset, with some exceptions. `parent` is the node's
/// own key.
fn drop_blanks(node: &mut Node, parent: &str) {
    const FREE_FORM: [&str; 4] = ["Config", "Env", "Meta", "CanaryMeta"];
    let keeps_blank = |key: &str| {
        matches!(
            (parent, key),
            (_, "ChangeSignal" | "HealthCheck" | "DelayFunction")
                | ("Job", "Type")
                | ("RestartPolicy", "Mode")
                | ("Templates", "ChangeMode")
                | ("VolumeMounts", "Volume" | "Destination")
                | ("GetterOptions", "checksum")
        )
    };
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(|item| drop_blanks(item, parent)),
        Value::Map(map) => {
            let is_blank =
                |node: &Node| node.as_text() == Some("") || node.value == Value::List(vec![]);
            map.retain(|key, node| keeps_blank(key) || !is_blank(node));
            let typed = map.iter_mut().filter(|(key, _)| !FREE_FORM.contains(&key.as_str()));
            typed.for_each(|(key, node)| drop_blanks(node, key));
        }
        _ => {}
    }
}

fn fill_group(group: &mut Node, job: &Node) {
    let kind = job.text("Type");
    for (of_job, of_group) in
        [("Update", "Update"), ("Reschedule", "ReschedulePolicy"), ("Migrate", "Migrate")]
    {
        if let Some(inherited) = job.get(of_job).filter(|block| !is_empty_update(block)) {
            group.inherit(&job.derive(Entries::from([(of_group.into(), inherited.clone())])));
        }
    }
    if let Some(min) = group.get("Scaling").and_then(|scaling| scaling.get("Min")).cloned() {
        group.inherit(&min.derive(Entries::from([("Count".into(), min.clone())])));
    }
    let (attempts, interval) = match kind {
        "service" | "system" => (2, 30.0 * MINUTE),
        _ => (3, 24.0 * HOUR),
    };
    group.default_to(json!({
        "Count": 1,
        "EphemeralDisk": {"SizeMB": 300},
        "RestartPolicy": {
            "Attempts": attempts, "Interval": interval, "Delay": 15.0 * SECOND, "Mode": "fail",
        },
    }));
    if matches!(kind, "service" | "system") || group.get("Update").is_some() {
        group.default_to(json!({"Update": {
            "Stagger": 30.0 * SECOND, "MaxParallel": 1, "HealthCheck": "checks", "Canary": 0,
            "MinHealthyTime": 10.0 * SECOND, "HealthyDeadline": 5.0 * MINUTE,
            "ProgressDeadline": 10.0 * MINUTE,
        }}));
    }
    match kind {
        "service" => group.default_to(json!({
            "ReschedulePolicy": {
                "Attempts": 0, "Interval": 0, "Delay": 30.0 * SECOND,
                "DelayFunction": "exponential", "MaxDelay": HOUR, "Unlimited": true,
            },
            "Migrate": {"MinHealthyTime": 10.0 * SECOND, "HealthyDeadline": 5.0 * MINUTE},
        })),
        "batch" => group.default_to(json!({"ReschedulePolicy": {
            "Attempts": 1, "Interval": 24.0 * HOUR, "Delay": 5.0 * SECOND,
            "DelayFunction": "constant", "MaxDelay": 0, "Unlimited": false,
        }})),
        _ => {}
    }
    fill_weights(group);
    group.blocks_mut("Networks").for_each(fill_network);
    let (job_name, group_name) = (job.text("Name"), group.text("Name").to_owned());
    group.blocks_mut("Services").for_each(|s| fill_service(s, job_name, &group_name, None));
    let restart = group.get("RestartPolicy").map(|policy| ("RestartPolicy".into(), policy.clone()));
    let inherited = group.derive(Entries::from_iter(restart));
    for task in group.blocks_mut("Tasks") {
        task.inherit(&inherited);
        fill_task(task);
        let name = task.text("Name").to_owned();
        task.blocks_mut("Services")
            .for_each(|s| fill_service(s, job_name, &group_name, Some(&name)));
    }
}

/// The API prints an update block of zeros for a job that has none. Groups do not inherit it.
fn is_empty_update(block: &Node) -> bool {
    ["Stagger", "MaxParallel", "HealthyDeadline"].iter().all(|key| block.number(key) == Some(0.0))
}

fn fill_weights(owner: &mut Node) {
    for list in ["Affinities", "Spreads"] {
        owner.blocks_mut(list).for_each(|item| item.default_to(json!({"Weight": 50})));
    }
}

pub fn fill_network(network: &mut Node) {
    for list in ["ReservedPorts", "DynamicPorts"] {
        network
            .blocks_mut(list)
            .for_each(|port| port.default_to(json!({"HostNetwork": "default"})));
    }
}

pub fn fill_task(task: &mut Node) {
    let by_cores = task.get("Resources").is_some_and(|resources| resources.get("Cores").is_some());
    task.default_to(json!({
        "Resources": {"CPU": if by_cores { 0 } else { 100 }, "MemoryMB": 300},
        "KillTimeout": 5.0 * SECOND,
        "LogConfig": {"MaxFiles": 10, "MaxFileSizeMB": 10},
    }));
    fill_weights(task);
    if let Some(resources) = task.get_mut("Resources") {
        resources.blocks_mut("Networks").for_each(fill_network);
        resources.blocks_mut("Devices").for_each(|device| device.default_to(json!({"Count": 1})));
    }
    if let Some(vault) = task.get_mut("Vault") {
        vault.default_to(
            json!({"Cluster": "default", "ChangeMode": "restart", "ChangeSignal": "SIGHUP"}),
        );
    }
    if let Some(plugin) = task.get_mut("CSIPluginConfig") {
        plugin.default_to(json!({"MountDir": "/csi", "StagePublishBaseDir": "/local/csi"}));
    }
    for template in task.blocks_mut("Templates") {
        template
            .default_to(json!({"ChangeMode": "restart", "LeftDelim": "{{", "RightDelim": "}}"}));
        if template.text("ChangeMode") == "signal" {
            template.default_to(json!({"ChangeSignal": "SIGHUP"}));
        }
    }
}

fn fill_service(service: &mut Node, job: &str, group: &str, task: Option<&str>) {
    let unnamed = [job, group].into_iter().chain(task).collect::<Vec<_>>().join("-");
    service.default_to(json!({
        "Name": unnamed, "AddressMode": "auto", "Provider": "consul", "Cluster": "default",
        "OnUpdate": "require_healthy",
    }));
    if let Some(task) = task {
        service.default_to(json!({"TaskName": task}));
    }
    let task = task.unwrap_or("group");
    let name = (service.text("Name").replace("${BASE}", "${JOB}-${TASKGROUP}-${TASK}"))
        .replace("${JOB}", job)
        .replace("${TASKGROUP}", group)
        .replace("${TASK}", task);
    service.set("Name", name.as_str());
    let shared = ["TaskName", "OnUpdate", "CheckRestart"].into_iter();
    let shared = shared.filter_map(|key| Some((key.to_owned(), service.get(key)?.clone())));
    let shared = service.derive(shared.collect::<Entries>());
    for check in service.blocks_mut("Checks") {
        check.inherit(&shared);
        check.default_to(json!({"Name": format!("service: {name:?} check")}));
        if let Some(restart) = check.get_mut("CheckRestart") {
            restart.default_to(json!({"Grace": SECOND}));
        }
    }
    if let Some(ingress) = service.at_mut("Connect/Gateway/Ingress") {
        ingress.blocks_mut("Listeners").for_each(|l| l.default_to(json!({"Protocol": "tcp"})));
    }
}
