//! A marker is planted wherever a secret can be, and must appear in no output.

use std::fs;

use itertools::Itertools;

use crate::planting::{planted, plantings};
use crate::recording::Recording;
use crate::run::{FORMATS, RunOutput, each_report, in_parallel, nclu};
use crate::server::{Listener, Response, Server};

/// The text after the marker says where the marker was planted.
const MARKER: &str = "HUSH0";

#[track_caller]
fn assert_no_leak(text: &str) {
    let leaks =
        text.match_indices(MARKER).map(|(at, _)| text[at..].chars().take(30).collect::<String>());
    let leaks = leaks.unique().collect_vec();
    assert!(leaks.is_empty(), "leaked: {leaks:#?}");
}

fn serve(recording: Recording) -> Server {
    let recording = planted(recording);
    Server::start(move |request| match request.target.split('/').collect_vec()[..] {
        [_, "v1", "kv", key, ..] if !key.starts_with('?') => {
            Response::Status(200, r#"[{"Value": "HUSH0-kv"}]"#.into())
        }
        [_, "v1", "client", "fs", "cat" | "readat", _] => {
            Response::Status(200, "ACL not found HUSH0-file\n".into())
        }
        _ => recording.answer(request),
    })
}

fn live(arguments: &[&str], server: &Server) -> RunOutput {
    let address = server.url(Listener::Nomad).replace("//", "//ops:HUSH0-address@");
    nclu(arguments)
        .args(&["-v", "--consul-token=HUSH0-consul-token"])
        .against(server)
        .env("NOMAD_ADDR", &address)
        .env("NOMAD_TOKEN", "HUSH0-nomad-token")
        .env("CONSUL_HTTP_AUTH", "ops:HUSH0-basic")
        .run()
}

#[test]
fn every_planting_finds_its_place() {
    let recordings = Recording::of_every_kind();
    let text = |key: &str| {
        recordings
            .iter()
            .flat_map(|recording| &recording.0)
            .filter(|(saved, _)| saved.starts_with(key))
            .filter_map(|(_, answer)| answer.as_ref())
            .join("")
    };
    let lost = plantings()
        .into_iter()
        .filter(|(key, mark, _)| !text(key).contains(&format!("\"{mark}\":")));
    assert_eq!(lost.map(|(key, mark, _)| (key, mark)).collect_vec(), []);
}

#[test]
fn a_snapshot_holds_no_secret() {
    in_parallel(Recording::of_every_kind(), |recording| {
        let ran = live(&["snapshot", "-"], &serve(recording));
        assert!(
            ran.stdout.contains("********") && !ran.stdout.contains("of the entries"),
            "{}",
            ran.stderr
        );
        assert_no_leak(&ran.all());
    });
}

#[test]
fn no_command_prints_a_secret_in_any_format() {
    let demo = Recording::demo();
    let (job, server) = (demo.jobs().remove(0), serve(demo));
    each_report(&job, |arguments| live(arguments, &server), |_, _, ran| assert_no_leak(&ran.all()));
}

#[test]
fn an_error_that_echoes_a_secret_is_not_repeated() {
    let bodies = [
        "failed near HUSH0-line",
        "<p>HUSH0-page</p>",
        r#"{"config": "HUSH0-json"}"#,
        r#"["HUSH0-item"#,
    ];
    in_parallel([200, 403, 404, 500].into_iter().cartesian_product(bodies), |(status, body)| {
        let server = Server::start(move |_| Response::Status(status, body.into()));
        let ran = live(&["snapshot", "-"], &server);
        assert_eq!(ran.code, Some(3));
        assert_no_leak(&ran.all());
    });
}

#[test]
fn an_invalid_setting_is_not_repeated() {
    let server = Recording::demo().serve();
    let cases = [
        ("NOMAD_TOKEN", "HUSH0 a"),
        ("NOMAD_ADDR", "ops:HUSH0@127.0.0.1"),
        ("NOMAD_ADDR", "http://ops:HUSH0@["),
        ("CONSUL_HTTP_ADDR", "http://127.0.0.1:1/HUSH0@127.0.0.1"),
    ];
    for (variable, value) in cases {
        let ran = nclu(&["doctor"]).against(&server).env(variable, value).run();
        ran.assert_exit(2, "error");
        assert_no_leak(&ran.all());
        assert_no_leak(&nclu(&["doctor", "--help"]).env(variable, value).run().all());
    }
}

/// The variables and flags are read from the help, so that a new one is tried too.
#[test]
fn a_secret_in_the_wrong_variable_or_flag_is_not_repeated() {
    let secrets = [
        "0badc0de-7d4a-4e9b-a6c5-0badc0de4a5b",
        "-----BEGIN EC PRIVATE KEY-----\nHUSH0\n-----END EC PRIVATE KEY-----\n",
    ];
    let help = ["doctor", "lint"].map(|command| nclu(&[command, "--help"]).run().stdout).concat();
    let words = help.split_whitespace().tuple_windows().filter_map(|pair| match pair {
        ("[env:", variable) => variable.split(['=', ']']).next(),
        // The value of these two is the name of a new file.
        ("--output" | "--write-baseline", _) => None,
        (flag, value) => (flag.starts_with("--") && value.starts_with('<')).then_some(flag),
    });
    let places = words.chain(["NOMAD_NAMESPACE", "NOMAD_VAR_a", ""]).unique().collect_vec();
    assert!(places.len() > 50, "{places:?}");
    let server = Server::start(|_| Response::Status(403, "Permission denied".into()));
    let job = "tests/job-cases/functions/job.nomad.hcl";
    in_parallel(places.into_iter().cartesian_product(secrets), |(place, secret)| {
        let commands: &[&[&str]] = match place {
            "" => &[
                &[],
                &["doctor"],
                &["why"],
                &["lint"],
                &["explain"],
                &["address"],
                &["changes"],
                &["what-if", "drain"],
                &["what-if", "lose"],
                &["what-if", "lose", "--datacenter"],
                &["what-if", "stop"],
            ],
            _ if place.starts_with("--") => &[&["doctor"], &["lint", job]],
            _ => &[&["doctor", "--help"], &["lint", job], &["snapshot", "-"]],
        };
        for command in commands {
            let run = nclu(command);
            let run = match place {
                "" => run.args(&[secret]).args(&["-v"]).against(&server),
                _ if place.starts_with("--") => {
                    run.args(&["-v", &format!("{place}={secret}")]).against(&server)
                }
                _ => run.args(&["-v"]).against(&server).env(place, secret),
            };
            let said = run.run().all();
            assert!(!said.contains(MARKER) && !said.contains("0badc0de"), "{place}: {said:.900}");
        }
    });
}

#[test]
fn a_password_is_not_taken_for_a_path_or_an_argument() {
    let server = Recording::demo().serve();
    for variable in ["NOMAD_CLIENT_KEY", "CONSUL_HTTP_TOKEN_FILE", "NOMAD_CACERT"] {
        let ran = nclu(&["doctor"]).against(&server).env(variable, "HUSH0").run();
        ran.assert_exit(2, variable);
        assert_no_leak(&ran.all());
    }
    nclu(&["doctor"])
        .against(&server)
        .env("NOMAD_CACERT", "lost.pem")
        .run()
        .assert_exit(2, "lost.pem");
    let ran = nclu(&["doctor", "--nomad-http-auth", "ops", "swordfish"]).run();
    ran.assert_exit(2, "unexpected argument '********'");
    nclu(&["doctor", "--format", "jsno"]).run().assert_exit(2, "jsno");
}

/// Each line in turn is also broken, so that the error points at it or next to it.
fn with_each_line_broken(file: &str, commands: &[&[&str]]) {
    let text = fs::read_to_string(format!("tests/safety/planted/{file}")).unwrap();
    let lines = text.lines().filter(|line| line.contains(MARKER));
    let broken = lines.flat_map(|line| {
        [format!("{line} ]"), line.replacen('"', "", 1)].map(|new| text.replacen(line, &new, 1))
    });
    let cases = FORMATS
        .map(|format| (text.clone(), format))
        .into_iter()
        .chain(broken.map(|text| (text, "json")));
    in_parallel(cases, |(text, format)| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(file);
        fs::write(&path, &text).unwrap();
        for command in commands {
            let ran = nclu(command).args(&[path.to_str().unwrap(), "--offline", "-v"]);
            let ran = if command[0] == "snapshot" {
                ran
            } else {
                ran.args(&["--notes", "--full", "--format", format])
            }
            .run();
            assert!(ran.code != Some(2), "{}", ran.all());
            assert_no_leak(&ran.all());
        }
    });
}

#[test]
fn no_secret_leaks_from_a_nomad_config_file() {
    with_each_line_broken(
        "nomad.hcl",
        &[&["config", "--agent=nomad"], &["snapshot", "-", "--nomad-config"]],
    );
}

#[test]
fn no_secret_leaks_from_a_consul_config_file() {
    with_each_line_broken(
        "consul.json",
        &[&["config", "--agent=consul"], &["snapshot", "-", "--consul-config"]],
    );
}

#[test]
fn no_secret_leaks_from_a_job_file() {
    with_each_line_broken("web.nomad.hcl", &[&["lint"]]);
}
