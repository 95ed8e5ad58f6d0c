//! nclu never overwrites a file that it did not write, or an earlier output that is more complete.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;

use crate::recording::Recording;
use crate::run::{FORMATS, RunOutput, in_parallel, nclu, nclu_after};
use crate::server::{Response, Server};

const WRITES: [&[&str]; 3] = [
    &["snapshot", "--demo"],
    &["doctor", "--demo", "--format=json", "--output"],
    &["doctor", "--demo", "--write-baseline"],
];

fn write(arguments: &[&str], path: &Path) -> RunOutput {
    nclu(arguments).args(&[path.to_str().unwrap()]).run()
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

/// Runs each write with a file size limit of 0. Returns each result, and how many files remain.
fn write_with_no_space(shell: &str) -> [(RunOutput, usize); 3] {
    WRITES.map(|arguments| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("earlier");
        write(arguments, &path);
        let earlier = read(&path);
        let shell = format!("exec >/dev/null 2>&1; ulimit -c 0; ulimit -f 0; {shell}");
        let ran = nclu_after(&shell, arguments).args(&[path.to_str().unwrap()]).run();
        assert_eq!(read(&path), earlier);
        (ran, folder.path().read_dir().unwrap().count())
    })
}

#[test]
fn a_full_disk_is_an_error_and_leaves_no_temporary_file() {
    for (ran, files) in write_with_no_space("trap '' XFSZ") {
        assert_eq!((ran.code, files), (Some(2), 1));
    }
}

/// The limit's signal ends nclu as Ctrl-C does, and always in the middle of the write.
#[test]
fn a_signal_in_the_middle_does_no_harm() {
    for (ran, _) in write_with_no_space("true") {
        assert_eq!(ran.code, None);
    }
}

#[test]
fn a_file_that_nclu_did_not_write_is_kept() {
    let others = [
        "job \"web\" {}\n",
        r#"{"Job": {"ID": "web", "Meta": {"nclu_snapshot": "1", "nclu_baseline": "1"}}}"#,
        r#"{"$schema": "sarif-2.1.0.json", "runs": [{"tool": {"driver": {"name": "other"}}}]}"#,
        "<?xml version=\"1.0\"?>\n<testsuites name=\"other\"/>\n",
        "# HELP node_load1 The load.\n",
        "Nomad 1.9 at work\n\nno problems\n\nMy own notes.\n",
        "My own notes.\n\nno problems\n",
        "\0\u{1}",
    ];
    in_parallel(others, |text| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        for arguments in WRITES {
            write(arguments, file.path()).assert_exit(2, "so it was kept");
            assert_eq!(read(file.path()), text);
        }
    });
}

#[test]
fn an_output_replaces_only_its_own_kind() {
    in_parallel(WRITES, |first| {
        let file = tempfile::NamedTempFile::new().unwrap();
        write(first, file.path());
        let earlier = read(file.path());
        for second in WRITES {
            let ran = write(second, file.path());
            assert_eq!(ran.code == Some(2), first != second, "{first:?}, then {second:?}");
            assert_eq!(read(file.path()), earlier);
        }
    });
}

#[test]
fn a_report_replaces_a_report_of_any_format_and_verdict() {
    let server = Server::start(|_| Response::Status(500, String::new()));
    let commands: [&[&str]; 5] = [
        &["doctor", "--demo"],
        &["csi", "--demo"],
        &["what-if", "drain", "worker-1", "--demo"],
        &["lint", "--offline", "tests/job-cases/functions/job.nomad.hcl"],
        &["doctor", "--timeout=1s"],
    ];
    in_parallel(itertools::iproduct!(commands, FORMATS), |(command, format)| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut first = nclu(command).args(&["--format", format, "--color=always"]);
        if command.contains(&"--timeout=1s") {
            first = first.against(&server);
        }
        let report = first.run().stdout;
        assert!(!report.is_empty());
        fs::write(&file, &report).unwrap();
        let ran = write(&["csi", "--demo", "--output"], file.path());
        assert_ne!(ran.code, Some(2), "{report}");
    });
}

#[test]
fn the_files_of_the_first_release_are_replaced() {
    // `--demo` would keep the snapshot, as it keeps every snapshot but its own.
    let snapshot: &[&str] = &["snapshot", "--from=src/demo.json"];
    for (name, arguments) in [("snapshot-1.json", snapshot), ("baseline-1.json", WRITES[2])] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, read(&Path::new("tests/frozen").join(name))).unwrap();
        write(arguments, file.path()).assert_exit(0, "saved");
    }
}

#[test]
fn a_snapshot_never_replaces_a_more_complete_one() {
    let failing = |routes: &'static [&'static str], status| {
        let recording = Recording::demo();
        Server::start(move |request| match routes.iter().any(|it| request.target.contains(it)) {
            true => Response::Status(status, String::new()),
            false => recording.answer(request),
        })
    };
    let cases: [(&[&str], &[&str], u16, bool); 8] = [
        (&[], &["/v1/jobs", "/v1/allocations"], 500, false),
        (&[], &["/v1/job/"], 403, false),
        (&[], &["/v1/node/"], 500, false),
        (&[], &["/v1/client/fs/logs/"], 500, true),
        (&[], &["/v1/operator/"], 403, true),
        (&["/v1/jobs"], &["/v1/jobs", "/v1/nodes"], 500, false),
        (&["/v1/jobs"], &["/v1/jobs"], 500, true),
        (&["/v1/jobs"], &["/v1/deployments"], 500, true),
    ];
    in_parallel(cases, |(before, now, status, is_replaced)| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let save = |routes| {
            let server = failing(routes, status);
            nclu(&["snapshot", file.path().to_str().unwrap()]).against(&server).run()
        };
        save(before);
        let earlier = read(file.path());
        let ran = save(now);
        assert_eq!(read(file.path()) != earlier, is_replaced, "{before:?}, then {now:?}");
        if !is_replaced {
            ran.assert_exit(3, "was not replaced");
        }
    });
}

#[test]
fn links_the_owner_and_the_mode_stay() {
    for arguments in WRITES {
        let folder = tempfile::tempdir().unwrap();
        let [link, between, target] =
            ["link", "between", "target"].map(|it| folder.path().join(it));
        symlink("between", &link).unwrap();
        symlink("target", &between).unwrap();
        write(arguments, &link);
        fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
        // Only root can change the owner. For other users, this tests a file of their own.
        chown(&target, Some(1234), Some(1234)).ok();
        let access = || target.metadata().map(|it| (it.uid(), it.gid(), it.mode())).unwrap();
        let before = access();
        fs::write(&target, "").unwrap();
        write(arguments, &link);
        assert!(link.is_symlink() && between.is_symlink() && read(&target).starts_with('{'));
        assert_eq!(access(), before);
    }
}

#[test]
fn a_config_in_a_pipe_is_refused_and_not_called_missing() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("nomad.hcl");
    let pipe = pipe.to_str().unwrap();
    let arguments = ["config", "--offline", "--agent=nomad", pipe];
    crate::run::nclu_after(&format!("mkfifo {pipe}"), &arguments).run().assert_exit(2, "is a pipe");
}

#[cfg(target_os = "linux")]
#[test]
fn an_offline_check_of_named_files_leaves_out_other_agents() {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    let folder = tempfile::tempdir().unwrap();
    let [own, other] = ["nomad.hcl", "consul.hcl"].map(|name| folder.path().join(name));
    for file in [&own, &other] {
        std::fs::write(file, "data_dir = \"/opt/data\"\n").unwrap();
    }
    // A shell that runs the script `agent` has the command line of an agent.
    std::fs::write(folder.path().join("agent"), "read line").unwrap();
    let mut agent = Command::new("/bin/sh");
    agent.arg0("consul").args(["agent", "-config-file"]).arg(other).current_dir(&folder);
    let mut agent = agent.stdin(Stdio::piped()).spawn().unwrap();
    let ran = nclu(&["config", "--offline", "--agent=nomad", "--format=json"]);
    let report = ran.args(&[own.to_str().unwrap()]).run().json();
    agent.wait().unwrap();
    assert_eq!(report["about"]["files"], 1);
}
