use super::diagnosis::{FailedTask, for_each_failed_task};
use super::plugin_refusal::refused_features;
use super::steps::USER;
use crate::model::task::plugin::client_setting;
use crate::parse::error::{Error, ErrorKind::*, Part};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-forbidden",
    title: "The client's config forbids what a task does",
    fault: "The task is placed and fails at once, because the client does not allow its user, a \
        capability of the `exec` or `java` driver, a template function, or a file outside the \
        allocation's directory. By default, `exec` and `java` may not run as root, and templates \
        may not call `plugin` or `writeToFile`. The scheduler does not check these settings.",
    not_a_fault: "The same settings on a client whose config allows them.",
    fix: "Change the task, or allow the setting in the client's config and restart the client.",
    check: |cluster| {
        let capabilities = for_each::group(cluster, |cluster, group| {
            let tasks = group.tasks.iter().filter(|task| task.driver != "docker");
            let tasks = tasks.filter(|task| task.config.contains_key("cap_add"));
            for_each::of(tasks, |task| refused_features(cluster, group, task))
        });
        Ok([capabilities?, for_each_failed_task(cluster, check)?].concat())
    },
};

struct Refusal {
    what: String,
    /// A path in the task.
    setting: &'static str,
    /// The client's setting that forbids it.
    key: String,
    in_job: &'static str,
    /// `None` if no setting of the client allows it.
    on_client: Option<String>,
    /// Edits to the job, or else one edit to the client's config.
    edits: Vec<Step>,
}

fn check(failed: &FailedTask) -> Option<Fault> {
    let Refusal { what, setting, key, in_job, on_client, edits } =
        refusal(failed, failed.start_error()?)?;
    let node = failed.node_name();
    let fault = failed.fault(format!("may not {what}"), setting).permanent();
    let fault = fault
        .cause(format!("{key} on {node} forbids it"))
        .explains((setting == "Templates").then(|| State::TemplateFails(failed.group.into())));
    Some(match on_client {
        Some(change) => {
            let fault = match edits.first().is_some_and(|edit| edit.place.job().is_none()) {
                true => fault.fix_in_client(failed, &change, edits),
                false => fault.fix_in_job(failed.group, in_job, edits),
            };
            let fix = format!(
                "{in_job}, and run the job again. Or {change} on {node}, and restart the client"
            );
            fault.fix(Risk::Safe, fix)
        }
        None => fault.fix_in_job(failed.group, in_job, edits),
    })
}

fn refusal(failed: &FailedTask, error: &Error) -> Option<Refusal> {
    let (driver, name) = (&failed.task.driver, error.parts(Part::Name).last());
    Some(match () {
        _ if error.is(UserRefused) => {
            let user = failed.task.user.as_deref().filter(|it| !it.is_empty());
            // The client's list is by name, and the driver's lists are by number.
            let key = match name {
                Some(_) => "user.denylist in client.options".to_owned(),
                None => format!("denied_host_uids or denied_host_gids of plugin \"{driver}\""),
            };
            Refusal {
                what: format!(
                    "run as {}",
                    user.map_or("the agent's user".into(), |it| format!("\"{it}\""))
                ),
                setting: "User",
                on_client: Some(format!("set {key} to a list without this user")),
                key,
                in_job: "set user to another user",
                edits: vec![
                    failed
                        .block()
                        .set("", json!({"user": USER}))
                        .blank(USER, "a user that the client allows, such as nobody"),
                ],
            }
        }
        _ if error.is(TemplateFunctionDenied) => Refusal {
            what: format!("call the template function {}", name?),
            setting: "Templates",
            key: "client.template.function_denylist".into(),
            in_job: "remove the call",
            on_client: Some("set function_denylist to a list without this function".into()),
            edits: vec![allow_function(failed, name?)],
        },
        _ if error.is(OutsideSandbox) && error.is(ArtifactFailed) => Refusal {
            what: "put an artifact outside its allocation's directory".into(),
            setting: "Artifacts",
            key: "the artifact sandbox".into(),
            in_job: "use a destination under local/, and an archive without links to other places",
            on_client: None,
            edits: Vec::new(),
        },
        _ if error.is(OutsideSandbox) => Refusal {
            what: "use a file outside its allocation's directory in a template".into(),
            setting: "Templates",
            key: "the template sandbox".into(),
            in_job: "put the text in data, and use a destination under local/",
            on_client: Some("set disable_file_sandbox = true in the template block".into()),
            edits: embed_source(failed).unwrap_or_default(),
        },
        _ => return None,
    })
}

/// A list replaces the default list, so the new list must repeat the other functions.
fn allow_function(failed: &FailedTask, name: &str) -> Step {
    const KEY: &str = "client.template.function_denylist";
    let set = failed.node().and_then(|node| client_setting(failed.cluster, node, KEY).ok()?);
    let default = json!(["executeTemplate", "plugin", "writeToFile"]);
    let denied = set.unwrap_or(&default).as_array().into_iter().flatten();
    let others: Vec<_> = denied.filter(|function| **function != name).cloned().collect();
    failed.agent().set(KEY, others).to(format!("let every job on the node call {name}"))
}

fn embed_source(failed: &FailedTask) -> Option<Vec<Step>> {
    let mut sources = failed.task.templates.iter().map(|it| &it.source_path).enumerate();
    let (index, source) = sources.find(|(_, it)| it.starts_with('/') || it.starts_with("../.."))?;
    let [remove, set] = failed.block().embed_template(index, "<FILE>");
    Some(vec![remove, set.blank("<FILE>", format!("a copy of {source} on your machine"))])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::recorded;

    #[test]
    fn each_refusal_names_the_clients_setting() {
        let job = |name| recorded("task-permissions", name);
        job("as-root").fires(&RULE, &["\"root\"", "user.denylist"]);
        job("exec-capability").fires(&RULE, &["sys_time", "plugin \"exec\""]);
        job("host-template").fires(&RULE, &["disable_file_sandbox"]);
        job("writes-file").fires(&RULE, &["writeToFile", "function_denylist"]);
        job("own-volume").silent(&RULE);
    }
}
