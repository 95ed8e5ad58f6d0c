//! `tests/live/scenarios/job-differential.py` compares many more cases with a real server.

use crate::facts::Submission;
use crate::model::job_file::Destination;
use crate::parse::job::{Inputs, Release, read};

/// The problems of a job with these lines in the job, its group and its task. A `;` ends a line.
fn problems(to: &Destination, [job, group, task]: [&str; 3]) -> Vec<String> {
    let task = format!("task \"t\" {{;driver = \"exec\";{task};}}");
    let text = format!("job \"j\" {{;datacenters = [1];{job};group \"g\" {{;{group};{task};}};}}");
    let file = read("j", text.replace(';', "\n"), &Inputs::default(), &|_| Err(String::new()));
    Submission::new("j", file, to).problems.into_iter().map(|problem| problem.message).collect()
}

/// `?` stands for the refused value, and then for the accepted value.
#[track_caller]
fn refuses_only(lines: [&str; 3], wrong: &str, right: &str) {
    let with = |value| {
        let lines = lines.map(|line| line.replace('?', value));
        problems(&Destination::default(), lines.each_ref().map(String::as_str))
    };
    assert_eq!((with(wrong).len(), with(right)), (1, vec![]), "{lines:?}: {:?}", with(wrong));
}

#[test]
fn a_groups_value_is_refused_only_where_nomad_refuses_it() {
    let fibonacci = r#"reschedule {;unlimited = false;delay_function = "fibonacci";attempts = 6"#;
    for (group, wrong, right) in [
        (&*format!(r#"{fibonacci};interval = "?";}}"#), "239s", "240s"),
        (&*format!(r#"{fibonacci};max_delay = "1m";interval = "?";}}"#), "179s", "180s"),
        (r#"restart { mode = "?" }"#, "", "fail"),
        (r#"shutdown_delay = "?""#, "-1s", "0s"),
        (r#"network { hostname = "?" }"#, "a..b", "a_b.c"),
        (r#"network {;mode = "?";port "a" { ignore_collision = true };}"#, "bridge", "host"),
        (r#"volume "v" {;type = "host";source = 1;access_mode = "?";}"#, "rw", ""),
        (r#"constraint {;attribute = 1;semver = "?";}"#, "~> 1.2", ">= 1.2.0-rc1"),
        (r#"affinity {;attribute = 1;value = 1;weight = ?;}"#, "120", "200"),
        (r#"task "?" { driver = "exec" }"#, "alloc", "allocs"),
        (r#"service {;identity { aud = [?] };}"#, "", "1"),
    ] {
        refuses_only(["", group, ""], wrong, right);
    }
    let periodic = r#"type = "batch";periodic {;cron = "@daily";time_zone = "?";}"#;
    refuses_only([periodic, "", ""], "europe/berlin", "Europe/Berlin");
}

#[test]
fn a_tasks_value_is_refused_only_where_nomad_refuses_it() {
    for (task, wrong, right) in [
        (r#"vault {;change_mode = "?";change_signal = "";}"#, "signal", "restart"),
        (r#"secret "s" {;provider = "?";path = 1;}"#, "vault", "nomad"),
        (r#"identity {;name = "?";ttl = "1h";}"#, "default", "other"),
        (r#"identity {;filepath = "a";file = ?;}"#, "false", "true"),
        (r#"action "?" { command = 1 }"#, "a b", "a-b"),
        (r#"dispatch_payload { file = "?" }"#, "../../../a", "../../a"),
        ("resources {;disk = 1;memory_max = ?;}", "-2", "-1"),
        (r#"resources {;device "gpu" { count = ? };}"#, "-1", "0"),
        (r#"service { task = "?" }"#, "u", "t"),
    ] {
        refuses_only(["", "", task], wrong, right);
    }
}

#[test]
fn a_services_value_is_refused_only_where_nomad_refuses_it() {
    let check = r#"check {;type = "http";path = "/";interval = "5s";timeout = "1s""#;
    let sidecar = |proxy: &str| format!("connect {{;sidecar_service {{;proxy {{;{proxy};}};}};}}");
    let gateway = |body: &str| format!("connect {{;gateway {{;{body};}};}}");
    for (service, wrong, right) in [
        (format!(r#"port = 1;provider = "nomad";{check};method = "?";}}"#), "FETCH", "get"),
        (format!(r#"port = 1;{check};on_update = "?";check_restart {{}};}}"#), "ignore", ""),
        (format!(r#"port = "?";{check};expose = true;}};{}"#, sidecar("")), "http", "80"),
        (sidecar(r#"transparent_proxy { uid = "?" }"#), "envoy", "101"),
        (r#"port = 1;task = "?";connect { native = true }"#.into(), "u", "t"),
        (gateway("terminating {;service {;name = 1;?;};}"), "sni = 1", "ca_file = 1"),
        (gateway("ingress {;listener {;port = ?;service { name = 1 };};}"), "0", "80"),
    ] {
        let group =
            format!(r#"network {{;mode = "bridge";port "http" {{}};}};service {{;{service};}}"#);
        refuses_only(["", &group, ""], wrong, right);
    }
}

#[test]
fn the_release_decides() {
    let cases: [(_, Release, Release); 6] = [
        (["", "", "vault {}"], (1, 6, 3), (1, 7, 0)),
        (["", "", "lifecycle {}"], (1, 10, 4), (1, 10, 3)),
        (["", r#"max_client_disconnect = "-1s""#, ""], (1, 9, 7), (1, 10, 0)),
        (["", "disconnect {}", ""], (1, 7, 7), (1, 8, 0)),
        (["vault_token = 1", "", ""], (1, 10, 0), (1, 9, 7)),
        (["", "", "identity { extra_claims = [] }"], (2, 0, 2), (2, 0, 3)),
    ];
    for (lines, refusing, accepting) in cases {
        let count = |release| problems(&Destination { release, ..Default::default() }, lines).len();
        assert_eq!((count(refusing), count(accepting)), (1, 0), "{lines:?}");
    }
}

#[test]
fn only_the_community_edition_refuses_enterprise_features() {
    for task in ["schedule {}", r#"vault { namespace = "a" }"#, r#"consul { cluster = "b" }"#] {
        let count = |is_community| {
            problems(&Destination { is_community, ..Default::default() }, ["", "", task]).len()
        };
        assert_eq!((count(true), count(false)), (1, 0), "{task}");
    }
}
