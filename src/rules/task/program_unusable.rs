use super::diagnosis::{FailedTask, for_each_failed_task};
use super::steps::IMAGE;
use crate::model::task::command_line::Mistake;
use crate::model::task::local_node::is_whole;
use crate::parse::error::{DROPPED, Error, ErrorKind::*, Part};
use crate::rules::prelude::*;
use crate::snapshot::host::files::FileFormat;

pub const RULE: Rule = Rule {
    id: "task-program-unusable",
    title: "A task's program is missing or cannot run",
    fault: "The program is not in the image, in the chroot or on the node. Or the program exists \
        but cannot run: a script has Windows line endings or names a missing interpreter, a binary \
        is for another CPU, or a library or module is missing. For a missing interpreter, Linux \
        reports \"no such file or directory\" with the name of the script.",
    not_a_fault: "The same errors in the log of a task that went on running.",
    fix: "Correct `command`, or correct the file or the image.",
    check: |cluster| for_each_failed_task(cluster, check),
};

fn check(failed: &FailedTask) -> Option<Fault> {
    match (failed.command_line_mistake(), failed.start_error()) {
        (Some(Mistake::ArgumentsInProgram(_)), Some(_)) => return None,
        (Some(Mistake::RepeatsEntrypoint(_)), None) if failed.misses_its_own_name() => return None,
        _ => {}
    }
    let fault = match failed.start_error() {
        Some(error) => refused_by_driver(failed, error),
        None => refused_later(failed, failed.log_error()?),
    };
    fault.map(Fault::permanent)
}

fn refused_by_driver(failed: &FailedTask, error: &Error) -> Option<Fault> {
    let is_exec = error.is(ExecFailed);
    // Docker's error names the program as the job or the image gives it.
    let reported = error.parts(Part::Program).next();
    let program = match failed.is_container() {
        true => failed.program(reported),
        false => failed
            .task
            .config_text("command")
            .filter(|it| is_whole(it))
            .or(reported)
            .unwrap_or(DROPPED),
    };
    match () {
        _ if error.is(NoSuchProgram) => missing(failed, program),
        _ if is_exec && error.is(NoSuchFile) && failed.is_container() => missing(failed, program),
        _ if is_exec
            && error.is(NoSuchFile)
            && let Some(fault) = missing_work_dir(failed) =>
        {
            Some(fault)
        }
        // The other drivers have found the file before they run it.
        _ if is_exec && error.is_any(&[NoSuchFile, ExecFormat]) => {
            cannot_run(failed, program, error)
        }
        _ if is_exec && error.is(PermissionDenied) && failed.is_container() => {
            not_executable(failed, program)
        }
        _ => None,
    }
}

fn refused_later(failed: &FailedTask, error: &Error) -> Option<Fault> {
    let place = match failed.task.driver.as_str() {
        _ if failed.is_container() => failed.image(),
        "exec" | "java" => format!("the task's chroot on {}", failed.node_name()),
        _ => failed.node_name().to_owned(),
    };
    let lacks = |kind: &str, name: Option<&str>| {
        let name = name?;
        if name == DROPPED {
            let fault = failed
                .fault(format!("cannot find {kind} that its log names"), "Config")
                .cause(format!("{place} does not have {kind} that the task's log names"))
                .fix_in_job(
                    failed.group,
                    format!("read the name in the log. Add it to {place}, or correct it"),
                    [],
                );
            return Some(fault.likely());
        }
        let fault = failed.fault(format!("needs {kind} \"{name}\", which is missing"), "Config");
        let fault = fault.cause(format!("{place} does not have {kind} \"{name}\""));
        let change = format!("add {name} to {place}, or correct the name");
        Some(if failed.is_container() {
            fault.fix_in_job(failed.group, change, other_image(failed, name))
        } else {
            fault.fix_on_node(failed, change, [])
        })
    };
    let name = error.parts(Part::Name).next();
    match () {
        _ if error.is(CarriageReturn) => Some(with_crlf(failed, "a script of the task")),
        _ if error.is(BadInterpreter) => lacks("the interpreter", error.parts(Part::Path).last()),
        _ if error.is(NoSuchProgram) => lacks("the program", error.parts(Part::Program).next()),
        _ if error.is(LibraryMissing) => lacks("the library", name),
        _ if error.is(ModuleMissing) => lacks("the module", name),
        _ if error.is(JavaTooOld) => Some(
            failed
                .fault("needs a newer Java", "Config")
                .cause(format!("the classes were compiled for a newer Java than {place} has"))
                .fix_in_job(
                    failed.group,
                    "use a newer Java, or compile for the older version",
                    other_image(failed, "a newer Java"),
                ),
        ),
        _ if error.is(ExecFormat) || error.is(ExecFailed) && error.is(NoSuchFile) => {
            let reported = error.parts(Part::Path).next().map(|it| failed.program(Some(it)));
            let program = reported.or(failed.task.config_text("command"));
            cannot_run(failed, program.unwrap_or("its program"), error)
        }
        _ => None,
    }
}

/// Linux reports a missing working directory with the name of the program.
fn missing_work_dir(failed: &FailedTask) -> Option<Fault> {
    let (folder, node) = (failed.task.config_text("work_dir")?, failed.node_name());
    let is_on_node = failed.task.driver == "raw_exec" && is_whole(folder);
    let exists = failed.local_node().filter(|_| is_on_node).and_then(|it| it.path(folder)?.exists);
    let set_folder = failed.block().set("Config", json!({"work_dir": "<DIRECTORY>"}));
    let set_folder = set_folder.blank("<DIRECTORY>", "a directory that the task has");
    let fault = failed
        .fault("cannot enter its working directory", "Config/work_dir")
        .cause(format!("work_dir is {folder}, which the task does not have on {node}"))
        .fix_in_job(failed.group, "correct work_dir, or create the directory", [set_folder]);
    match exists {
        Some(true) => None,
        Some(false) => Some(fault),
        None => Some(fault.likely()),
    }
}

fn program_setting(failed: &FailedTask) -> String {
    format!("Config/{}", failed.task.program_key().unwrap_or("image"))
}

fn missing(failed: &FailedTask, program: &str) -> Option<Fault> {
    let (node, key) = (failed.node_name(), failed.task.program_key());
    let fault = failed
        .fault(format!("cannot find its program \"{program}\""), &program_setting(failed))
        .underlining(program, None);
    let correct = key.map_or("set command".into(), |key| format!("correct {key}"));
    let is_downloaded = program.trim_start_matches(['.', '/']).starts_with("local/");
    let absolute = format!("/{}", program.trim_start_matches("./"));
    let replace = |new| failed.block().edit(&program_setting(failed), Edit::replace(program, new));
    Some(match failed.task.driver.as_str() {
        "docker" if is_downloaded && !program.starts_with('/') => fault
            .cause("a container starts in the image's working directory, and local/ is at /local")
            .fix_in_job(failed.group, format!("write {absolute}"), [replace(&absolute)])
            .likely(),
        _ if is_downloaded => fault
            .cause(format!("no artifact or template of the task creates {program}"))
            .fix_in_job(
                failed.group,
                format!("{correct}, or the destination of the artifact or template"),
                [],
            ),
        _ if failed.is_container() && program.contains('/') && !program.starts_with('/') => {
            let start = match failed.task.config_text("work_dir") {
                Some(folder) => format!("work_dir ({folder})"),
                None => "the image's working directory".to_owned(),
            };
            fault
                .cause(format!("the path is relative to {start}, where the image has no {program}"))
                .fix_in_job(
                    failed.group,
                    "write the program's full path",
                    [set_program(failed, program)],
                )
        }
        _ if failed.is_container() => fault
            .cause(format!("{} does not have the program \"{program}\"", failed.image()))
            .fix_in_job(
                failed.group,
                format!("{correct} in the task's config block, or use an image that has it"),
                other_image(failed, program),
            ),
        "exec" | "java" => {
            let on_node = failed.local_node().and_then(|local| local.path(program)?.exists);
            let chroot = format!("add the program's directory to client.chroot_env on {node}");
            match on_node {
                Some(true) => fault
                    .cause(format!("{node} has {program}, but the task's chroot does not"))
                    .fix_in_client(failed, &chroot, extend_chroot(failed, program)),
                Some(false) => not_on_node(failed, program, fault),
                None => fault
                    .cause(format!("the task's chroot on {node} does not have \"{program}\""))
                    .fix_in_job(
                        failed.group,
                        format!("{correct}, download the program as an artifact, or {chroot}"),
                        [set_program(failed, program)],
                    ),
            }
        }
        _ => not_on_node(failed, program, fault),
    })
}

fn not_on_node(failed: &FailedTask, program: &str, fault: Fault) -> Fault {
    let node = failed.node_name();
    let place = if program.contains('/') { "" } else { " in the Nomad agent's PATH" };
    let change = format!("install the program on {node}, or set command to its full path");
    fault.cause(format!("{node} has no program \"{program}\"{place}")).fix_in_job(
        failed.group,
        change,
        [set_program(failed, program)],
    )
}

fn set_program(failed: &FailedTask, program: &str) -> Step {
    let step = match failed.task.program_key() {
        Some("command") => failed.block().set("Config", json!({"command": "<PROGRAM>"})),
        _ => failed.block().edit(&program_setting(failed), Edit::replace(program, "<PROGRAM>")),
    };
    step.blank("<PROGRAM>", "the full path at which the task has the program")
}

fn other_image(failed: &FailedTask, needed: &str) -> Option<Step> {
    let edit = failed.is_container().then(|| failed.block().set("Config", json!({"image": IMAGE})));
    Some(edit?.blank(IMAGE, format!("an image that has {needed}")))
}

/// For a file of the image. A node keeps an image that it has pulled, so the tag must change.
fn rebuilt(failed: &FailedTask, program: &str) -> Option<Step> {
    let is_of_task = ["/local/", "/alloc/", "/secrets/"].iter().any(|it| program.starts_with(it));
    let is_mounted = is_of_task || failed.mount_of(program).is_some();
    other_image(failed, "the corrected file, under a new tag").filter(|_| !is_mounted)
}

fn template_of(failed: &FailedTask, program: &str) -> Option<usize> {
    let is_rendered = |path: &str| program.trim_start_matches('/') == path.trim_start_matches('/');
    failed.task.templates.iter().position(|it| is_rendered(&it.dest_path))
}

fn other_interpreter(failed: &FailedTask, script: &str, interpreter: &str) -> Option<Step> {
    let Some(index) = template_of(failed, script) else { return other_image(failed, interpreter) };
    let edit = Edit::replace(interpreter, "<INTERPRETER>");
    let edit = failed.block().edit(&format!("Templates/{index}/EmbeddedTmpl/1"), edit);
    Some(edit.blank("<INTERPRETER>", "the path at which the task has the interpreter"))
}

/// A shell needs no #! line. nclu does not keep the arguments, so there must be none.
fn through_shell(failed: &FailedTask, script: &str) -> Option<Step> {
    let is_alone = failed.task.program_key() == Some("command")
        && failed.task.config_list("args").is_empty()
        && template_of(failed, script).is_some();
    is_alone.then(|| failed.block().set("Config", json!({"command": "/bin/sh", "args": [script]})))
}

/// `chroot_env` replaces the default directories, so a new map must repeat them.
fn extend_chroot(failed: &FailedTask, program: &str) -> Option<Step> {
    const KEY: &str = "client.chroot_env";
    const DEFAULT: &str =
        "/bin /etc /lib /lib32 /lib64 /run/resolvconf /run/systemd/resolve /sbin /usr";
    let config = failed.local_node()?.local.config;
    let is_set = config.settings.keys().any(|key| key.to_string().starts_with(KEY));
    let folder = program.rsplit_once('/').map(|it| it.0).filter(|it| !it.is_empty());
    let paths = DEFAULT.split(' ').filter(|_| !is_set).chain([folder.unwrap_or(program)]);
    let edit = failed.agent().set(KEY, serde_json::Value::from_iter(paths.map(|it| (it, it))));
    Some(edit.to("keep any entries that are there"))
}

fn not_executable(failed: &FailedTask, program: &str) -> Option<Fault> {
    let fault = failed.fault(format!("may not run \"{program}\""), &program_setting(failed));
    Some(match template_of(failed, program) {
        Some(index) => failed
            .fault(format!("may not run \"{program}\""), &format!("Templates/{index}"))
            .cause("the template that writes the file does not make it executable")
            .fix_in_job(
                failed.group,
                "set perms = \"755\" in the template block",
                [failed.block().set(&format!("Templates/{index}"), json!({"perms": "755"}))],
            ),
        None => fault.cause(format!("{program} is not an executable file")).fix_in_job(
            failed.group,
            format!("run `chmod +x {program}` when you build {}", failed.image()),
            rebuilt(failed, program),
        ),
    })
}

fn with_crlf(failed: &FailedTask, script: &str) -> Fault {
    failed
        .fault(format!("cannot run {script}"), &program_setting(failed))
        .cause(format!(
            "{script} has Windows line endings (CRLF), so Linux looks for an interpreter whose \
             name ends in a carriage return"
        ))
        .fix_in_job(
            failed.group,
            "save the script with LF line endings, for example with dos2unix",
            rebuilt(failed, script),
        )
}

/// The file exists, but the kernel refuses it.
fn cannot_run(failed: &FailedTask, program: &str, error: &Error) -> Option<Fault> {
    let place = if failed.is_container() { failed.image() } else { failed.node_name().to_owned() };
    let of_image = if failed.is_container() { format!(" of {place}") } else { String::new() };
    let fault = failed.fault(format!("cannot run {program}{of_image}"), &program_setting(failed));
    let node_cpu =
        || failed.node().and_then(|it| it.attribute("cpu.arch")).unwrap_or("another CPU");
    let for_other_cpu = |built_for: &str| {
        let (node, cpu) = (failed.node_name(), node_cpu());
        fault
            .clone()
            .cause(format!("the program is built for {built_for}, but {node} has the CPU {cpu}"))
            .fix_in_job(
                failed.group,
                format!("build it for {cpu}, or add a constraint on ${{attr.cpu.arch}}"),
                rebuilt(failed, program),
            )
    };
    let image_cpu = || Some(&failed.local_node()?.image(failed.task)?.architecture);
    let look = failed.look_on_node("the file's first line");
    Some(match (format_of(failed, program), error.is(ExecFormat)) {
        (Some(FileFormat::Script { has_crlf: true, .. }), _) => with_crlf(failed, program),
        (Some(FileFormat::Script { interpreter, .. }), false) => fault
            .cause(format!("its #! line names {interpreter}, which {place} does not have"))
            .fix_in_job(
                failed.group,
                format!("change the #! line, or add {interpreter} to {place}"),
                other_interpreter(failed, program, interpreter),
            ),
        (Some(FileFormat::Binary { cpu }), true) if cpu != node_cpu() => for_other_cpu(cpu),
        (Some(FileFormat::Binary { .. }), false) => fault
            .cause(format!("the binary needs a dynamic loader that {place} does not have"))
            .fix_in_job(
                failed.group,
                "link the program statically, or run it with the libc that it was built for",
                rebuilt(failed, program),
            ),
        (Some(FileFormat::Other), true) => fault
            .cause("the file is not a Linux binary, and does not start with a #! line")
            .fix_in_job(
                failed.group,
                "make #!/bin/sh the very first line of the script, or start it with /bin/sh",
                through_shell(failed, program).or_else(|| rebuilt(failed, program)),
            ),
        (_, true) => match image_cpu().filter(|cpu| *cpu != node_cpu()) {
            Some(cpu) => for_other_cpu(cpu),
            None => {
                let mut fault = for_other_cpu("another CPU architecture").likely();
                fault.fix.text += &format!(". A script without a #! line fails too. {look}");
                fault
            }
        },
        (_, false) => fault
            .cause(format!("{program} exists, but the interpreter that it names does not"))
            .fix_in_job(
                failed.group,
                format!(
                    "save a script with LF line endings and a #! line that {place} has, or link a \
                     binary statically. {look}"
                ),
                rebuilt(failed, program),
            ),
    })
}

/// The program's file, wherever the driver finds it.
fn format_of<'a>(failed: &FailedTask<'a>, program: &str) -> Option<&'a FileFormat> {
    let local = failed.local_node()?;
    let task_dir = local.task_dir(failed.alloc, failed.task)?;
    let relative = program.trim_start_matches('/');
    let in_task = [format!("{task_dir}/local/{relative}"), format!("{task_dir}/{relative}")];
    let on_node = (failed.task.driver == "raw_exec").then(|| program.to_owned());
    let mut formats = in_task.into_iter().chain(on_node).map(|it| local.path(&it)?.format.as_ref());
    let in_image = || local.file_in_image(failed.task, program)?.format.as_ref();
    formats.find_map(|format| format).or_else(in_image)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::{from_laptop, recorded, with_event, with_log};

    fn job(name: &str) -> crate::rules::testing::Fixture {
        recorded("task-programs", name)
    }

    #[test]
    fn a_missing_program_is_looked_for_where_its_driver_looks() {
        job("no-bash").fires(&RULE, &["toolbox:1\" does not have the program \"bash\""]);
        job("not-installed").fires(&RULE, &["node-1 has no program"]);
        job("outside-chroot").fires(&RULE, &["chroot_env"]);
        job("no-curl").fires(&RULE, &["the program \"curl\""]);
        job("not-executable").fires(&RULE, &["perms = \"755\""]);
        job("whole-line").silent(&RULE);
    }

    #[test]
    fn a_file_that_exists_is_judged_by_its_first_bytes() {
        job("crlf").fires(&RULE, &["CRLF"]);
        job("other-cpu").fires(&RULE, &["built for s390x"]);
        job("no-interpreter").fires(&RULE, &["/opt/perl/bin/perl"]);
        job("no-shebang").fires(&RULE, &["very first line"]);
        job("grumbles").silent(&RULE);
    }

    #[test]
    fn from_another_host_the_fix_names_the_node() {
        from_laptop(job("crlf")).fires(&RULE, &["interpreter", "run nclu as root on node-1"]);
        from_laptop(job("other-cpu")).fires(&RULE, &["another CPU architecture"]);
    }

    /// Edited: the task has a working directory.
    #[test]
    fn a_working_directory_can_be_what_is_missing() {
        let within = |name, command: &str| {
            job(name).edit_group(name, |group| {
                group["Tasks"][0]["Config"]["work_dir"] = "/srv".into();
                group["Tasks"][0]["Config"]["command"] = command.into();
            })
        };
        let exists = |answer| {
            let read = crate::snapshot::endpoints::local::path("/srv");
            with_event(
                within("not-installed", "/bin/app"),
                "fork/exec /bin/app: no such file or directory",
            )
            .answer(read, serde_json::json!({"exists": answer}))
        };
        exists(false).fires(&RULE, &["work_dir is /srv"]);
        exists(true).fires(&RULE, &["interpreter"]);
        with_event(
            within("no-bash", "./app"),
            "exec: \"./app\": stat ./app: no such file or directory",
        )
        .fires(&RULE, &["relative to work_dir (/srv)"]);
    }

    /// Edited: the log is another one.
    #[test]
    fn only_the_error_at_the_end_of_the_log_counts() {
        let error = "ModuleNotFoundError: No module named 'flask'\n";
        with_log(job("no-curl"), error).fires(&RULE, &["the module \"flask\""]);
        with_log(job("no-curl"), &format!("{error}using the plain server\n")).silent(&RULE);
    }

    /// Edited: the event has lost the program's name, as it does if the name is uncommon.
    #[test]
    fn a_name_that_the_event_does_not_keep_comes_from_the_job() {
        let renamed = job("no-bash").edit_group("no-bash", |group| {
            group["Tasks"][0]["Config"]["command"] = "ledger".into()
        });
        with_event(renamed, "exec: \"…\": executable file not found in $PATH")
            .fires(&RULE, &["does not have the program \"ledger\""]);
    }
}
