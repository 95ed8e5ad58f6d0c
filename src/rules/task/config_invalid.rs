use super::diagnosis::{FailedTask, for_each_failed_task};
use crate::parse::error::{ErrorKind, Part};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-config-invalid",
    title: "A task's driver refuses a key of its config block",
    fault: "Only the driver checks a task's `config` block, on the node. So the servers accept a \
        job with a misspelled key, a key of another driver, or a block such as `env` or \
        `resources` inside `config`.",
    not_a_fault: "A key that the driver's version on the node knows.",
    fix: "Correct, move or remove the key.",
    check: |cluster| for_each_failed_task(cluster, check),
};

/// The blocks of a task that are most often put inside its `config` block.
const TASK_KEYS: &[&str] =
    &["env", "resources", "template", "artifact", "service", "user", "volume_mount", "logs"];

fn check(failed: &FailedTask) -> Option<Fault> {
    let error = failed.start_error().filter(|error| error.is(ErrorKind::UnknownConfigKey))?;
    let (key, driver) = (error.parts(Part::Name).next()?, &failed.task.driver);
    let change = match TASK_KEYS.contains(&key) {
        true => format!("move {key} out of the config block, into the task block"),
        false => format!("correct or remove {key} in the config block"),
    };
    let fault = failed
        .fault(
            format!("has the unknown key \"{key}\" in its config block"),
            &format!("Config/{key}"),
        )
        .cause(format!("the {driver} driver on {} has no setting {key}", failed.node_name()))
        .fix_job(change);
    Some(fault.permanent())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::recorded;

    #[test]
    fn a_key_of_the_task_is_moved_out_of_its_config() {
        recorded("task-files", "misplaced-key").fires(&RULE, &["move user out of the config"]);
        recorded("task-files", "file-gone").silent(&RULE);
    }
}
