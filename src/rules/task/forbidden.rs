use super::diagnosis::{FailedTask, for_each_failed_task};
use super::plugin_refusal::refused_features;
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
}

fn check(failed: &FailedTask) -> Option<Fault> {
    let Refusal { what, setting, key, in_job, on_client } = refusal(failed, failed.start_error()?)?;
    let node = failed.node_name();
    let fault = failed.fault(format!("may not {what}"), setting).permanent();
    let fault = fault
        .cause(format!("{key} on {node} forbids it"))
        .explains((setting == "Templates").then(|| State::TemplateFails(failed.group.into())));
    Some(match on_client {
        Some(change) => fault.fix(
            Risk::RestartsTasks,
            format!(
                "{in_job}, and run the job again. Or {change} on {node}, and restart the client"
            ),
        ),
        None => fault.fix_job(in_job),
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
            }
        }
        _ if error.is(TemplateFunctionDenied) => Refusal {
            what: format!("call the template function {}", name?),
            setting: "Templates",
            key: "client.template.function_denylist".into(),
            in_job: "remove the call",
            on_client: Some("set function_denylist to a list without this function".into()),
        },
        _ if error.is(OutsideSandbox) && error.is(ArtifactFailed) => Refusal {
            what: "put an artifact outside its allocation's directory".into(),
            setting: "Artifacts",
            key: "the artifact sandbox".into(),
            in_job: "use a destination under local/, and an archive without links to other places",
            on_client: None,
        },
        _ if error.is(OutsideSandbox) => Refusal {
            what: "use a file outside its allocation's directory in a template".into(),
            setting: "Templates",
            key: "the template sandbox".into(),
            in_job: "put the text in data, and use a destination under local/",
            on_client: Some("set client.template.disable_file_sandbox = true".into()),
        },
        _ => return None,
    })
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
