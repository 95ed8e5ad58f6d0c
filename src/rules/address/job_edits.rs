//! The edits to a job's services, checks and ports that several rules give.

use itertools::Itertools;
use serde_json::{Map, Value};

use crate::facts::DeclaredService;
use crate::model::address::{DriverNetwork, Placed, TaskNetwork};
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Port, Task};

/// The blank for the `path` of a check.
pub const PATH: &str = "<PATH>";
pub const PATH_MEANING: &str = "a path that the application answers with status 200";

/// A change to a job: its sentence, and the edits that make it.
pub struct JobFix {
    pub text: String,
    pub edits: Vec<Step>,
}

impl JobFix {
    pub fn new(text: impl Into<String>, edits: impl IntoIterator<Item = Step>) -> Self {
        Self { text: text.into(), edits: edits.into_iter().collect() }
    }

    /// Makes both changes.
    pub fn and(self, other: Self) -> Self {
        Self::new(format!("{}. Also {}", self.text, other.text), [self.edits, other.edits].concat())
    }

    /// Names another way out, which the edits do not take.
    pub fn or(self, other: &str) -> Self {
        Self { text: format!("{}, or {other}", self.text), ..self }
    }

    pub fn add_to(self, fault: Fault, group: Group) -> Fault {
        let fault = fault.fix(Risk::RestartsTasks, self.text);
        self.edits.into_iter().fold(fault, |fault, edit| fault.step_in_job(group.job, edit))
    }
}

pub fn set(group: Group, path: &str, settings: Value) -> Step {
    Step::edit_job(group.job, path, Edit::set(settings))
}

pub fn remove(group: Group, path: &str) -> Step {
    Step::edit_job(group.job, path, Edit::remove())
}

pub fn check_path(service: DeclaredService, index: usize) -> String {
    format!("{}/Checks/{index}", service.path())
}

pub fn set_in_check(service: DeclaredService, index: usize, settings: Value) -> Step {
    set(service.group, &check_path(service, index), settings)
}

pub fn set_in_port(group: Group, port: &Port, settings: Value) -> Step {
    set(group, &port.path(group), settings)
}

pub fn declare_port(group: Group, label: &str, settings: Value) -> Step {
    set(
        group,
        &format!("{}/Networks/0", group.path()),
        json!({ format!("port {label}"): settings }),
    )
}

/// nclu keeps no arguments and no values of `env`, so it knows the text but not the setting.
pub fn change_listener(group: Group, task: &str, old: &str, new: &str) -> Step {
    Step::edit_job(group.job, &format!("{}/Tasks/{task}", group.path()), Edit::replace(old, new))
        .to(
            "only where the task is told to listen. If the job does not have this text, change the \
         application's own settings",
        )
}

/// Adds labels to the `ports` of a Docker task.
pub fn publish(group: Group, task: &Task, labels: &[&str]) -> Step {
    let listed = task.config.get("ports").and_then(Value::as_array).into_iter().flatten();
    let ports = listed.filter_map(Value::as_str).chain(labels.iter().copied()).collect_vec();
    set(group, &format!("{}/Tasks/{}/Config", group.path(), task.name), json!({"ports": ports}))
}

/// The path, `address_mode` and `port` of the service, and then of each check that has an address.
pub fn addresses(service: DeclaredService<'_>) -> impl Iterator<Item = (String, &str, &str)> {
    let spec = service.spec;
    let checks = spec.checks.iter().enumerate().filter(|(_, check)| check.has_address());
    let checks = checks.map(move |(index, check)| {
        (check_path(service, index), check.address_mode.as_str(), check.port_label.as_str())
    });
    [(service.path(), spec.address_mode.as_str(), spec.port_label.as_str())]
        .into_iter()
        .chain(checks)
}

/// Changes the `port` of the service and of its checks, wherever it is `old`.
pub fn change_port(service: DeclaredService, old: &str, new: &str) -> Vec<Step> {
    let named = addresses(service).filter(|(.., label)| *label == old);
    named.map(|(path, ..)| set(service.group, &path, json!({"port": new}))).collect()
}

/// Moves the service and its checks to the host's address. That takes more than `address_mode`: a
/// port number needs a label, and Docker must publish the port.
pub fn use_host_address(placed: &Placed) -> Vec<Step> {
    let (service, group) = (placed.service, placed.service.group);
    let advertises = matches!(placed.driver, DriverNetwork::Advertised | DriverNetwork::Unknown);
    let needs_label = service.connect.is_none()
        && (placed.is_isolated() || !service.is_in_consul() || service.task.is_some());
    let (mut edits, mut labels) = (Vec::new(), Vec::new());
    for (path, mode, label) in addresses(service) {
        let mut settings = Map::new();
        let is_default = ["", "auto"].contains(&mode);
        if mode != "host" && (!is_default || advertises && path == service.path()) {
            settings.insert("address_mode".into(), "host".into());
        }
        match label.parse().ok().filter(|_| needs_label) {
            Some(number) => {
                let (label, declaration) = port_that_leads_to(placed, number);
                edits.extend(declaration);
                settings.insert("port".into(), label.as_str().into());
                labels.push(label);
            }
            None => labels.push(label.to_owned()),
        }
        edits.extend((!settings.is_empty()).then(|| set(group, &path, settings.into())));
    }
    edits.extend(publish_missing(service, &labels));
    edits.into_iter().unique().collect()
}

/// Publishes those of the labels that no task publishes, if the service's task is a container.
pub fn publish_missing(service: DeclaredService, labels: &[String]) -> Option<Step> {
    let group = service.group;
    let only_task = || group.spec.tasks.iter().filter(|it| !it.is_one_off()).exactly_one().ok();
    let task = service.task.or_else(only_task)?;
    let is_missing =
        |label: &&str| !label.is_empty() && !group.tasks.iter().any(|task| task.publishes(label));
    let missing = labels.iter().map(String::as_str).filter(is_missing).unique().collect_vec();
    (TaskNetwork::of(group, task) == TaskNetwork::Container && !missing.is_empty())
        .then(|| publish(group, task, &missing))
}

/// The port's label, and the edit that declares the port if the group has none.
fn port_that_leads_to(placed: &Placed, number: i64) -> (String, Option<Step>) {
    let group = placed.service.group;
    let inner = |port: &Port| if port.to > 0 { port.to } else { port.value };
    if let Some(port) = group.ports().find(|port| inner(port) == number) {
        return (port.label.clone(), None);
    }
    let (label, key) =
        (format!("app_{number}"), if placed.is_isolated() { "to" } else { "static" });
    let declaration = declare_port(group, &label, json!({ key: number }));
    (label, Some(declaration))
}
