use super::diagnosis::{FailedTask, for_each_failed_task};
use crate::parse::error::{ErrorKind::*, Part};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-file-missing",
    title: "A task exits because it cannot find a file",
    fault: "The task's log ends with \"no such file or directory\". Often a template writes the \
        file to another path than the program reads. A container sees its task's directories as \
        `/local`, `/secrets` and `/alloc`, and sees no other destination of a template.",
    not_a_fault: "The same error in the log of a task that went on running.",
    fix: "Give the program the path at which it can see the file, or mount the file.",
    check: |cluster| for_each_failed_task(cluster, check),
};

fn check(failed: &FailedTask) -> Option<Fault> {
    let error = failed.log_error().filter(|error| {
        error.is(NoSuchFile)
            && !error.is_any(&[ExecFailed, BadInterpreter])
            && failed.command_line_mistake().is_none()
    })?;
    let path = error.parts(Part::Path).last()?;
    let name = path.rsplit('/').next()?;
    let mut templates = failed.task.templates.iter().enumerate();
    let written = templates.find(|(_, it)| it.dest_path.rsplit('/').next() == Some(name));
    let what = format!("cannot find {path}");
    let Some((index, template)) = written else {
        let place = match failed.mount_of(path) {
            Some((mount, _)) => format!("{} on {}", mount.source, failed.node_name()),
            None if failed.is_container() => failed.image(),
            None => failed.node_name().to_owned(),
        };
        let fault = failed
            .fault(what, "Config")
            .cause(format!("{place} does not have the file, and no template writes it"))
            .caused_by([State::TasksCannotRun(failed.group.into())]);
        let in_job = "add the file with a template or an artifact, or correct the path";
        // Only this driver's tasks see the node's own files.
        let fault = if failed.task.driver == "raw_exec" && path.starts_with('/') {
            let install = Step::run(Risk::Safe, ["install", "-D", "-m", "644", "<FILE>", path]);
            let install = install.blank("<FILE>", "a copy of the file. Use mode 600 for a secret");
            fault.fix_on_node(failed, format!("put the file on {place}. Or {in_job}"), [install])
        } else {
            fault.fix_in_job(failed.group, in_job, [])
        };
        return Some(fault.likely());
    };
    let destination = template.path_in_task();
    let is_mounted = ["local/", "secrets/", "alloc/"].iter().any(|it| destination.starts_with(it));
    let volume = format!("{destination}:{path}");
    let mount = format!("add \"{volume}\" to volumes in the task's config block");
    let change = match failed.is_container() {
        true if is_mounted => format!("{mount}, or give the program the path /{destination}"),
        true => mount,
        false => format!("give the program the path {destination}"),
    };
    let volumes = [failed.task.config_list("volumes"), vec![&volume]].concat();
    let replace = |new| failed.block().edit("", Edit::replace(path, new));
    let edit = match failed.is_container() {
        true if path.starts_with('/') => failed.block().set("Config", json!({"volumes": volumes})),
        true => replace(format!("/{destination}")),
        false => replace(destination.clone()),
    };
    let fault = failed
        .fault(what, &format!("Templates/{index}/DestPath"))
        .cause(format!(
            "the template writes {destination} in the task's directory, but the program reads \
             {path}"
        ))
        .fix_in_job(failed.group, change, [edit]);
    (path != destination && (!is_mounted || path != format!("/{destination}")))
        .then(|| fault.permanent())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Confidence;
    use crate::rules::task::testing::{recorded, with_log};

    #[test]
    fn the_path_is_compared_with_the_templates() {
        let job = || recorded("task-programs", "other-path");
        job().fires(&RULE, &["/etc/app.conf", "the path /local/app.conf"]);
        let other = with_log(job(), "open /etc/tls.pem: no such file or directory");
        assert_eq!(other.fires(&RULE, &["no template writes it"]).confidence, Confidence::Likely);
        recorded("task-programs", "crlf").silent(&RULE);
        recorded("task-programs", "grumbles").silent(&RULE);
    }
}
