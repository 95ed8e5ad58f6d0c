use super::diagnosis::{FailedTask, for_each_failed_task};
use super::steps::TaskBlock;
use crate::model::task::command_line::Mistake;
use crate::parse::error::ErrorKind::{ExecFailed, NoSuchProgram};
use crate::parse::error::EventKind;
use crate::rules::prelude::*;
use crate::snapshot::nomad::is_shell;

pub const RULE: Rule = Rule {
    id: "task-arguments-wrong",
    title: "A task's command and arguments are split in the wrong places",
    fault: "No driver passes `command` and `args` through a shell. `command` is one file name, and \
        each entry of `args` is one argument. So a whole command line in `command` is not found, \
        `&&` and `>` are plain words, and `sh -c` runs only the one argument that follows. \
        Docker appends `command` to the entrypoint, so it must not name the same program again.",
    not_a_fault: "A task that runs, because an image's entrypoint can read its arguments in any \
        way. For the same reason, `lint` reports a container only as a likely warning, and accepts \
        a whole line in its `command`. An image's entrypoint is checked only on the node.",
    fix: "Put the program in `command`, and each argument in `args`. For shell syntax, use \
        `command = \"sh\"` and `args = [\"-c\", \"SCRIPT\"]`.",
    check: |cluster| {
        Ok([for_each_failed_task(cluster, of_failure)?, for_each::group(cluster, of_file)?]
            .concat())
    },
};

fn of_failure(failed: &FailedTask) -> Option<Fault> {
    let mistake = failed.command_line_mistake()?;
    let fault =
        || advise(failed.fault(SUMMARY, setting(mistake).as_str()), failed.block(), mistake);
    match (mistake, failed.start_error()) {
        (Mistake::ArgumentsInProgram(_), Some(error)) => {
            error.is_any(&[NoSuchProgram, ExecFailed]).then(|| fault().permanent())
        }
        (_, Some(_)) => None,
        // The task's own error is a better cause than a command line that only looks odd.
        (Mistake::RepeatsEntrypoint(_), None) if failed.misses_its_own_name() => {
            Some(fault().permanent())
        }
        (
            Mistake::ArgumentsInProgram(_) | Mistake::FlagWithValue | Mistake::RepeatsEntrypoint(_),
            None,
        ) if !failed.has_crashed() || failed.log_error().is_some() => None,
        (_, None) => (failed.was_starting() && failed.event.kind() == EventKind::Exited)
            .then(|| fault().likely()),
    }
}

fn of_file(_: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    for_each::of(group.tasks.iter().filter(|_| group.job.proposed), |task| {
        let is_container = task.config.contains_key("image");
        let may_work = |mistake: &Mistake| match mistake {
            // The image's entrypoint may be `sh -c`, which takes a whole line.
            Mistake::ArgumentsInProgram("command") => is_container,
            // Some programs split a flag.
            Mistake::ArgumentsInProgram("args") | Mistake::FlagWithValue => true,
            _ => false,
        };
        let mistake = task.command_line_mistake().filter(|mistake| !may_work(mistake));
        Ok(mistake.map(|mistake| {
            let subject = Subject::from(group).part(&task.name);
            let summary = format!("task \"{}\" of {group} {SUMMARY}", task.name);
            let fault = match mistake {
                Mistake::ArgumentsInProgram(_) if !is_container => Fault::error(subject, summary),
                _ => Fault::warning(subject, summary).likely(),
            };
            let path = format!("{}/Tasks/{}/{}", group.path(), task.name, setting(mistake));
            advise(fault, TaskBlock { group, task }, mistake)
                .without_partial_names()
                .seen("the job", format!("the driver is {}", task.driver))
                .in_job_file(group.job, path)
        }))
    })
}

const SUMMARY: &str = "passes its command line in the wrong form";

fn setting(mistake: Mistake) -> String {
    match mistake {
        Mistake::ArgumentsInProgram(key) => format!("Config/{key}"),
        Mistake::RepeatsEntrypoint(_) => "Config/command".into(),
        _ => "Config/args".into(),
    }
}

/// nclu keeps no argument, because an argument may be a password. So the arguments are blanks.
fn edit(block: TaskBlock, mistake: Mistake) -> Option<Step> {
    let (task, set) = (block.task, |settings| block.set("Config", settings));
    let command = task.config_text("command");
    let step = match mistake {
        Mistake::RepeatsEntrypoint(_) => return Some(block.remove("Config/command")),
        Mistake::ArgumentsInProgram("command") => {
            let program = command?.split(' ').next()?;
            let meaning = format!("each word after {program}, in an entry of its own");
            let edit = set(json!({"command": program, "args": ["<ARGUMENT>"]}));
            return Some(edit.blank("<ARGUMENT>", meaning));
        }
        Mistake::ArgumentsInProgram(_) | Mistake::FlagWithValue => return None,
        _ if task.program_key() != Some("command") => return None,
        _ if command.is_some_and(is_shell) => set(json!({"args": ["-c", "<SCRIPT>"]})),
        _ => set(json!({"command": "sh", "args": ["-c", "<SCRIPT>"]})),
    };
    Some(step.blank("<SCRIPT>", "the whole line that the shell should run"))
}

fn advise(fault: Fault, block: TaskBlock, mistake: Mistake) -> Fault {
    const USE_SHELL: &str = "command = \"sh\" and args = [\"-c\", \"<SCRIPT>\"]";
    let (cause, change) = match mistake {
        Mistake::ArgumentsInProgram(key) => {
            let program = block.task.config_text(key).and_then(|line| line.split(' ').next());
            let change = match program {
                Some(program) => {
                    format!("write command = \"{program}\", and list the rest in args")
                }
                None => format!("make each word an entry of its own in {key}"),
            };
            let cause = "holds a program and its arguments in one string. The driver looks for a \
                file with that whole name";
            (format!("{key} {cause}"), change)
        }
        Mistake::ScriptSplit => (
            "the shell runs only the one argument after -c, and that argument is one word".into(),
            "join the arguments after -c into one string".into(),
        ),
        Mistake::ScriptWithoutFlag => (
            "without a separate -c, the shell takes its first argument for a file name".into(),
            format!("write {USE_SHELL}"),
        ),
        Mistake::OperatorWithoutShell(operator) => (
            format!("args has \"{operator}\", but no shell runs. The program gets it as a word"),
            format!("write {USE_SHELL}"),
        ),
        Mistake::RepeatsEntrypoint(program) => (
            format!(
                "the entrypoint already starts {program}. Docker appends command to the \
                 entrypoint, so the program gets its own name as an argument"
            ),
            "remove command, and keep only the program's arguments in args".into(),
        ),
        Mistake::FlagWithValue => (
            "an entry of args holds a flag and its value. The program gets them as one word".into(),
            "split the entry, as in [\"--port\", \"80\"]".into(),
        ),
    };
    fault.cause(cause).fix_in_job(block.group, change, edit(block, mistake))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::address::testing::offline;
    use crate::rules::task::testing::recorded;
    use crate::rules::testing::Fixture;

    fn in_file(driver: &str, config: Value) -> Fixture {
        offline(json!({"Tasks": [{"Name": "main", "Driver": driver, "Config": config}]}))
    }

    #[test]
    fn a_task_that_fails_is_compared_with_its_command_line() {
        recorded("task-programs", "whole-line").fires(&RULE, &["write command = \"sleep\""]);
        recorded("task-programs", "split-script").fires(&RULE, &["after -c"]);
        recorded("task-programs", "no-bash").silent(&RULE);
    }

    #[test]
    fn the_job_file_alone_shows_the_mistake() {
        let exec =
            |command: &str, args: Value| in_file("exec", json!({"command": command, "args": args}));
        let whole = exec("python3 app.py", json!([])).fires(&RULE, &["\"python3\""]);
        assert_eq!(whole.severity, Severity::Error);
        exec("/bin/sh", json!(["echo hello"])).fires(&RULE, &["separate -c"]);
        exec("make", json!(["a", "&&", "make", "b"])).fires(&RULE, &["\"&&\""]);

        exec("/bin/sh", json!(["-c", "a && b", "name"])).silent(&RULE);
        exec("/opt/My App/run", json!(["--title", "two words"])).silent(&RULE);
        exec("nginx", json!(["-c", "/local/nginx.conf", "-g", "daemon off;"])).silent(&RULE);
        in_file("docker", json!({"image": "a:1", "args": ["echo hello"]})).silent(&RULE);
    }

    #[test]
    fn the_images_entrypoint_may_take_a_whole_line() {
        in_file("docker", json!({"image": "a:1", "command": "npm start"})).silent(&RULE);
        let own = json!({"image": "a:1", "entrypoint": ["npm start"]});
        in_file("docker", own).fires(&RULE, &["entrypoint holds a program and its arguments"]);
    }

    #[test]
    fn a_command_must_not_repeat_the_entrypoint() {
        recorded("task-settings", "repeats-image").fires(&RULE, &["already starts sleep"]);
        let with = |entrypoint: Value, command: &str| {
            in_file("docker", json!({"image": "a:1", "entrypoint": entrypoint, "command": command}))
        };
        with(json!(["/bin/vault"]), "vault").fires(&RULE, &["remove command"]);
        with(json!(["/bin/vault"]), "server").silent(&RULE);
        with(json!(["sh", "-c"]), "sh").silent(&RULE);
    }
}
