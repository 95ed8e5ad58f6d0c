use super::diagnosis::{FailedTask, for_each_failed_task};
use crate::model::task::local_node::is_whole;
use crate::parse::error::{ErrorKind, Part};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-variable-missing",
    title: "A task exits because an environment variable is not set",
    fault: "The task's log ends with an error about a variable. A template writes that variable, \
        but has no `env = true`, so Nomad only writes the file. Or the task's `env` block has the \
        name in another spelling.",
    not_a_fault: "A template without `env = true` whose file the program reads by itself. The same \
        error in the log of a task that went on running.",
    fix: "Set `env = true` in the template, or correct the variable's name.",
    check: |cluster| for_each_failed_task(cluster, check),
};

fn check(failed: &FailedTask) -> Option<Fault> {
    let error = failed.log_error().filter(|error| error.is(ErrorKind::VariableUnset))?;
    let (task, name) = (failed.task, error.parts(Part::Name).next().filter(|it| is_whole(it))?);
    let fault = |setting: &str| failed.fault(format!("does not get the variable {name}"), setting);
    if task.env.contains_key(name) {
        return None;
    }
    let mut templates = task.templates.iter().enumerate();
    let writer = templates.find(|(_, it)| it.assigned_names.iter().flatten().any(|it| it == name));
    if let Some((index, template)) = writer {
        let file = &template.dest_path;
        let (signal, settings) = match template.change_mode == "signal" {
            true => {
                (", with change_mode = \"restart\"", json!({"env": true, "change_mode": "restart"}))
            }
            false => ("", json!({"env": true})),
        };
        let edit = failed.block().set(&format!("Templates/{index}"), settings);
        let fault = fault(&format!("Templates/{index}"))
            .cause(format!(
                "the template for {file} writes {name}, but has no env = true. So Nomad does not \
                 put the file's variables in the task's environment"
            ))
            .fix_in_job(
                failed.group,
                format!("set env = true in the template block for {file}{signal}"),
                [edit],
            );
        return Some(fault.permanent());
    }
    let written = crate::text::near::misspelled(name, task.env.keys().map(String::as_str))?;
    let fault = fault(&format!("Env/{written}"))
        .cause(format!("the task's env block sets {written}, but the program reads {name}"))
        .fix_in_job(
            failed.group,
            format!("rename {written} to {name} in the env block"),
            [failed.block().edit(&format!("Env/{written}"), Edit::replace(written, name))],
        );
    Some(fault.likely())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::{recorded, with_log};

    fn job(name: &str) -> crate::rules::testing::Fixture {
        recorded("task-settings", name)
    }

    #[test]
    fn the_variable_is_compared_with_the_templates_and_the_env_block() {
        job("file-only").fires(&RULE, &["LEDGER_URL", "set env = true"]);
        job("other-spelling").fires(&RULE, &["rename DATABSE_URL to DATABASE_URL"]);
        job("sources-file").silent(&RULE);
    }

    /// Edited: the log names a variable that the job does not have in any form.
    #[test]
    fn a_template_that_does_not_write_the_variable_is_not_blamed() {
        with_log(job("file-only"), "KeyError: 'REGION'").silent(&RULE);
    }
}
