//! Expands the short forms in a job file, as Nomad's CLI does before it sends the job.

use serde_json::json;

use super::problem::Problem;
use super::tree::{Entries, Node, Value};

const OPERATORS: [&str; 6] =
    ["version", "semver", "regexp", "set_contains_any", "set_contains_all", "set_contains"];

pub fn expand(job: &mut Node, label: &str, problems: &mut Vec<Problem>) {
    job.default_to(json!({"ID": label, "Name": label}));
    if let Some(periodic) =
        job.get_mut("Periodic").filter(|p| p.get("Spec").or(p.get("Specs")).is_some())
    {
        periodic.set("SpecType", "cron");
    }
    group_lone_tasks(job);
    operators(job);
    let of_job = (job.remove("Vault"), job.remove("Secrets"));
    for group in job.blocks_mut("TaskGroups") {
        operators(group);
        group.blocks_mut("Networks").for_each(split_ports);
        if let Some(scaling) = group.get_mut("Scaling") {
            scaling.default_to(json!({"Type": "horizontal"}));
            if scaling.as_map().is_some_and(|scaling| !scaling.contains_key("Max")) {
                let problem = Problem::invalid(&scaling.span, "a scaling block needs \"max\"");
                problems.push(*problem.help("add max to this block"));
            }
        }
        let of_group = (group.remove("Vault"), group.remove("Secrets"));
        for task in group.blocks_mut("Tasks") {
            for (vault, secrets) in [&of_group, &of_job] {
                if let (None, Some(vault)) = (task.get("Vault"), vault) {
                    task.insert("Vault", vault.clone());
                }
                secrets.iter().flat_map(Node::items).for_each(|s| task.push("Secrets", s.clone()));
            }
            problems.extend(scaling_policies(task));
            expand_task(task);
        }
    }
}

/// A task outside any group gets its own group, which comes before the other groups.
fn group_lone_tasks(job: &mut Node) {
    let Some(tasks) = job.remove("Tasks") else { return };
    let groups = job.remove("TaskGroups");
    for task in tasks.items() {
        let mut group = task.derive(Entries::new());
        group.set("Name", task.text("Name"));
        group.push("Tasks", task.clone());
        job.push("TaskGroups", if task.as_map().is_some() { group } else { task.clone() });
    }
    groups.iter().flat_map(Node::items).for_each(|group| job.push("TaskGroups", group.clone()));
}

fn expand_task(task: &mut Node) {
    operators(task);
    if let Some(resources) = task.get_mut("Resources") {
        resources.blocks_mut("Networks").for_each(split_ports);
        resources.blocks_mut("Devices").for_each(operators);
    }
    if let Some(vault) = task.get_mut("Vault") {
        vault.default_to(json!({"Env": true, "DisableFile": false, "ChangeMode": "restart"}));
    }
    for template in task.blocks_mut("Templates") {
        template.default_to(json!({
            "ChangeMode": "restart", "Perms": "0644", "Splay": 5e9, "ErrMissingKey": false,
        }));
        if let Some(script) = template.get_mut("ChangeScript") {
            script.default_to(json!({"Args": [], "Timeout": 5e9, "FailOnError": false}));
        }
    }
    if let Some(Value::List(identities)) = task.get_mut("Identities").map(|list| &mut list.value)
        && let Some(at) = identities
            .iter()
            .position(|i| i.as_map().is_some() && matches!(i.text("Name"), "" | "default"))
    {
        let default = identities.remove(at);
        task.insert("Identity", default);
    }
}

/// The label of a task's scaling block stands for the policy's type.
fn scaling_policies(task: &mut Node) -> Vec<Problem> {
    let (mut unused, mut problems) = (vec!["cpu", "mem"], Vec::new());
    for policy in task.blocks_mut("ScalingPolicies") {
        let resource = policy.text("Resource").to_lowercase();
        let kind = format!("vertical_{resource}");
        policy.default_to(json!({"Type": kind}));
        let is_valid = unused.contains(&resource.as_str()) && policy.text("Type") == kind;
        if policy.is_known() && !is_valid {
            let message = "a task can scale only \"cpu\" and \"mem\", each in one block";
            let help = "write `scaling \"cpu\" {` or `scaling \"mem\" {`, without a type";
            problems.push(*Problem::invalid(&policy.span, message).help(help));
        }
        unused.retain(|name| *name != resource);
        policy.remove("Resource");
    }
    problems
}

/// `version = ">= 1"` stands for an operator and its value.
fn operators(owner: &mut Node) {
    for list in ["Constraints", "Affinities"] {
        for condition in owner.blocks_mut(list) {
            let mut expand_operator = |operator: &str, target: &str| {
                if let Some(value) = condition.remove(operator).filter(|v| v.as_text() != Some(""))
                {
                    condition.insert("Operand", value.derive(operator));
                    condition.insert(
                        target,
                        value.derive(super::eval::convert::text(&value).unwrap_or_default()),
                    );
                }
            };
            // A constraint accepts the keys that only an affinity uses, and ignores them.
            let applies = |key: &&str| list == "Affinities" || !key.starts_with("set_contains_");
            OPERATORS
                .into_iter()
                .filter(applies)
                .for_each(|operator| expand_operator(operator, "RTarget"));
            expand_operator("distinct_hosts", "RTarget");
            expand_operator("distinct_property", "LTarget");
            for ignored in ["set_contains_any", "set_contains_all", "is_set", "is_not_set"] {
                condition.remove(ignored);
            }
            // Nomad keeps only the lowest byte of a weight.
            if let Some(weight) = condition.number("Weight") {
                condition.set("Weight", f64::from(weight as i64 as i8));
            }
            if condition.text("Operand").is_empty() {
                condition.set("Operand", "=");
            }
        }
    }
}

/// A port is reserved if it has a static number.
fn split_ports(network: &mut Node) {
    let Some(ports) = network.remove("DynamicPorts") else { return };
    network.remove("ReservedPorts");
    for port in ports.items() {
        let is_static = port.number("Value").is_some_and(|number| number > 0.0);
        network.push(if is_static { "ReservedPorts" } else { "DynamicPorts" }, port.clone());
    }
}
