//! The recording is a server and a worker on Nomad 1.9.7. Other releases and uses are edits. The
//! scenario `upgrade-table` shows most rows on real agents, and the other rows are here.

use itertools::Itertools;
use serde_json::Value;

use super::*;
use crate::facts::WhatIf;
use crate::model::upgrade::{CHANGES, releases};
use crate::rules::testing::Fixture;
use crate::snapshot::{Failure, FailureKind, Outcome as Answer};
use crate::views;

const WORKER: &str = "nomad http://10.0.0.3:4646/v1/agent/self";

fn recorded() -> Fixture {
    Fixture::recorded("upgrade-fixes-1")
}

impl Fixture {
    fn upgraded_to(mut self, release: &str) -> Self {
        self.scope.overlay.what_if = Some(WhatIf::Upgrade(releases::parse(release).unwrap()));
        self
    }

    fn with_releases(self, server: &str, worker: &str) -> Self {
        self.edit("nomad /v1/agent/members", |it| it["Members"][0]["Tags"]["build"] = server.into())
            .edit_each("nomad /v1/nodes", |node| node["Version"] = worker.into())
    }

    fn with_attribute(self, name: &str, value: &str) -> Self {
        self.edit("nomad /v1/node/", |node| node["Attributes"][name] = value.into())
    }

    fn with_worker_setting(self, key: &str, value: Value) -> Self {
        self.edit(WORKER, |agent| agent["Settings"]["values"][key] = value.clone())
    }

    /// Sets these fields of the task of the job `edge`.
    fn with_task(self, fields: Value) -> Self {
        self.edit_group("edge", |group| {
            let task = group["Tasks"][0].as_object_mut().unwrap();
            task.extend(fields.as_object().unwrap().clone());
        })
    }

    /// Adds a file to the server's.
    fn with_server_file(self, text: &str) -> Self {
        let document = crate::parse::agent::parse("/etc/nomad.d/more.hcl", text).unwrap();
        let file = json!({"path": "/etc/nomad.d/more.hcl", "content": {"parsed": document}});
        self.edit("host agents", |host| {
            let agents = host["agents"].as_array_mut().unwrap().iter_mut();
            let nomad = agents.filter(|agent| agent["product"] == "nomad");
            nomad.for_each(|agent| agent["files"].as_array_mut().unwrap().push(file.clone()));
        })
    }

    /// The IDs of the rows that are reported.
    fn rows(&self) -> Vec<String> {
        let faults =
            self.ask(|it| FAMILY.rules[1..].iter().flat_map(|rule| rule.run(it)).collect_vec());
        let parts = faults.iter().filter_map(|fault| fault.subjects[0].part.as_deref());
        parts
            .filter_map(|part| part.rsplit('/').next())
            .map(String::from)
            .sorted()
            .dedup()
            .collect()
    }

    fn has_row(&self, id: &str) -> bool {
        self.rows().iter().any(|row| row == id)
    }

    fn order(&self) -> Vec<String> {
        let tables = self.ask(|cluster| views::upgrade::tables(cluster).unwrap());
        tables[0].rows.iter().map(|row| row.values().skip(1).join(" | ")).collect()
    }

    fn has_verdict(&self) -> bool {
        self.ask(|cluster| {
            FAMILY.rules.iter().for_each(|rule| drop(rule.run(cluster)));
            !cluster.gaps().iter().any(|(gap, _)| gap.is_core())
        })
    }
}

#[test]
fn no_rule_reports_anything_without_an_upgrade() {
    FAMILY.rules.iter().for_each(|rule| recorded().silent(rule));
}

#[test]
fn each_outcome_has_its_finding() {
    let upgrade = recorded().upgraded_to("1.11.3");
    upgrade.fires(&config_refused::RULE, &["schedulers.hcl", "num_schedulers", "would not start"]);
    upgrade.fires(&breaks::RULE, &["dashboard", "identity"]);
    upgrade.fires(&submission_rejected::RULE, &["sweep", "reschedule on line"]);
    upgrade.fires(&key_ignored::RULE, &["edge", "lost_after = \"1h30m\""]);
    upgrade.silent(&behaviour_changed::RULE);
    upgrade.silent(&release_faulty::RULE);
    upgrade.silent(&path::RULE);
}

#[test]
fn a_change_counts_only_between_the_two_releases() {
    let rows = |from, to| recorded().with_releases(from, from).upgraded_to(to).rows();
    assert_eq!(rows("1.9.6", "1.9.7"), [""; 0]);
    assert_eq!(rows("1.9.7", "1.9.8"), ["num-schedulers"]);
    assert_eq!(rows("1.10.0", "1.11.3"), ["sysbatch-reschedule"]);
    assert_eq!(rows("1.11.0", "1.11.3"), [""; 0]);
}

#[test]
fn in_a_mixed_cluster_the_agent_concerned_decides() {
    let rows =
        |server, worker| recorded().with_releases(server, worker).upgraded_to("1.10.5").rows();
    assert_eq!(rows("1.10.5", "1.9.7"), ["sidecar-token"]);
    assert_eq!(rows("1.9.7", "1.10.5"), ["max-client-disconnect", "num-schedulers"]);
}

#[test]
fn a_setting_of_another_host_is_found_without_a_line() {
    let old = recorded().with_releases("1.7.7", "1.7.7").upgraded_to("1.9.7");
    old.silent(&config_refused::RULE);
    old.with_worker_setting("plugin.raw_exec.config.no_cgroups", false.into())
        .fires(&config_refused::RULE, &["worker-1", "no_cgroups = false"]);
}

#[test]
fn an_agent_that_cannot_be_read_is_not_checked() {
    let read = nomad::agent().at(Some("http://10.0.0.3:4646"));
    let failure = Answer::Unknown(Failure::new(FailureKind::Unreachable, "timed out"));
    let unread = recorded().with_releases("1.7.7", "1.7.7").outcome(read, failure);
    let unread = unread.upgraded_to("1.9.7");
    unread.not_checked(&config_refused::RULE);
    assert!(unread.has_verdict());
}

#[test]
fn a_key_with_its_default_value_is_only_a_note() {
    let severity = |value: &str| {
        let fixture =
            recorded().with_server_file(&format!("consul {{ allow_unauthenticated = {value} }}"));
        let faults = fixture.upgraded_to("1.10.0").ask(|cluster| key_ignored::RULE.run(cluster));
        faults.iter().find(|fault| fault.summary.contains("allow_unauth")).unwrap().severity
    };
    assert_eq!([severity("true"), severity("false")], [Severity::Note, Severity::Warning]);
}

#[test]
fn a_sidecar_needs_no_identity_if_consul_allows_all() {
    let open = recorded()
        .edit("consul /v1/agent/self", |it| it["DebugConfig"]["ACLsEnabled"] = false.into());
    open.upgraded_to("1.11.3").silent(&breaks::RULE);
}

#[test]
fn a_later_release_gives_a_sidecar_the_clients_token() {
    recorded().upgraded_to("2.0.5").fires(&behaviour_changed::RULE, &["dashboard", "consul.token"]);
}

#[test]
fn a_fix_that_needs_a_later_release_starts_with_a_stop() {
    let old = recorded().with_releases("1.6.3", "1.6.3").upgraded_to("1.11.3");
    assert!(old.fires(&key_ignored::RULE, &[]).fix.steps[0].text.contains("1.8.4"));
}

#[test]
fn a_faulty_release_is_reported_only_as_the_target() {
    let old = recorded().with_releases("1.9.0", "1.9.0");
    old.clone().upgraded_to("1.9.2").fires(&release_faulty::RULE, &["state", "1.9.7"]);
    old.upgraded_to("1.9.3").silent(&release_faulty::RULE);
}

#[test]
fn the_path_rule_answers_a_downgrade_the_same_release_and_a_long_way() {
    let is_problem =
        |to, mention| recorded().upgraded_to(to).fires(&path::RULE, &[mention]).is_problem();
    assert!(is_problem("1.9.6", "downgrade") && is_problem("1.2.0", "downgrade"));
    assert!(!is_problem("1.9.7", "already") && !is_problem("2.0.5", "1.10.5 and 1.11.3"));
    recorded().with_releases("1.9.7", "1.7.7").upgraded_to("1.8.4").silent(&path::RULE);
}

#[test]
fn there_is_no_verdict_outside_the_table() {
    let too_old = recorded().with_releases("1.9.7", "1.2.6").upgraded_to("1.11.3");
    for outside in [recorded().upgraded_to("2.1.0"), recorded().upgraded_to("1.11.20"), too_old] {
        assert!(!outside.has_verdict() && outside.rows().is_empty());
    }
    assert!(!recorded().deny(nomad::members()).upgraded_to("1.11.3").has_verdict());
    assert!(recorded().upgraded_to("2.0.5").has_verdict());
}

#[test]
fn older_clients_catch_up_before_the_servers_go_on() {
    let order = recorded().with_releases("1.7.2", "1.5.6").upgraded_to("1.9.7").order();
    let expected = [
        "1 client: worker-1 | 1.5.6 | 1.7.7",
        "server server, the leader | 1.7.2 | 1.9.7",
        "1 client: worker-1 | 1.7.7 | 1.9.7",
    ];
    assert_eq!(order, expected);
}

#[test]
fn the_leader_is_the_last_server() {
    let with_follower = recorded().edit("nomad /v1/agent/members", |pool| {
        let mut follower = pool["Members"][0].clone();
        (follower["Name"], follower["Tags"]["rpc_addr"]) = (json!("z.global"), json!("10.0.0.9"));
        pool["Members"].as_array_mut().unwrap().push(follower);
    });
    let order = with_follower.upgraded_to("1.10.5").order();
    assert!(order[0].starts_with("server z |") && order[1].contains("leader"), "{order:?}");
}

/// Each case is a row, an upgrade, a cluster that the row is about, and a near miss.
fn cases_without_real_agents() -> Vec<(&'static str, [&'static str; 2], Fixture, Fixture)> {
    let base = recorded();
    let task = |fields| base.clone().with_task(fields);
    let docker = |config: Value| task(json!({"Driver": "docker", "Config": config}));
    let windows = |fixture: Fixture| fixture.with_attribute("kernel.name", "windows");
    let node = |name, value| base.clone().with_attribute(name, value);
    let file = |text| base.clone().with_server_file(text);
    let artifact = |source| task(json!({"Artifacts": [{"GetterSource": source}]}));
    let template =
        |queries| task(json!({"Templates": [{"Scan": {"queries": queries}, "Functions": {}}]}));
    let key = crate::parse::template::scan("{{ key \"a\" }}", "", "", &|_| None).queries;
    let slow = task(json!({"KillTimeout": 60_000_000_000_i64}));
    let ingress = |name: &str| {
        let listeners = json!([{"Services": [{"Name": name, "Hosts": ["a"]}]}]);
        task(json!({"Services": [{"Connect": {"Gateway": {"Ingress": {"Listeners": listeners}}}}]}))
    };
    let sidecar = |image| {
        let config = json!({"image": image});
        task(json!({"Kind": "connect-proxy:a", "Config": config}))
            .with_attribute("consul.version", "1.8.3")
    };
    let apple = task(json!({"NodeAttributes": ["cpu.numcores.power"]}));
    let ec2 = node("platform.aws.instance-type", "m5.large");
    let pid_mode = docker(json!({"pid_mode": "host"}));
    let process = || docker(json!({"isolation": "process"}));
    let vault = |added: &[&str]| {
        task(json!({"Driver": "exec", "Config": {"command": "/bin/vault", "cap_add": added}}))
    };
    vec![
        ("exec-mlock", ["1.5.6", "1.6.3"], vault(&[]), vault(&["ipc_lock"])),
        ("cores-only", ["1.6.3", "1.7.7"], task(json!({"Resources": {"Cores": 1}})), base.clone()),
        (
            "max-kill-timeout",
            ["1.3.1", "1.3.2"],
            slow.clone(),
            slow.with_worker_setting("client.max_kill_timeout", "2m".into()),
        ),
        (
            "windows-templates",
            ["1.3.2", "1.3.3"],
            windows(template(json!([]))),
            template(json!([])),
        ),
        (
            "decompression-limits",
            ["1.3.8", "1.4.4"],
            artifact("https://a/b.tar.gz"),
            artifact("https://a/b"),
        ),
        ("ingress-wildcard-hosts", ["1.4.4", "1.4.5"], ingress("*"), ingress("web")),
        (
            "audit-filters",
            ["1.3.8", "1.4.4"],
            file("audit { filter \"a\" { stages = [\"*\"] } }"),
            file("audit { enabled = true }"),
        ),
        (
            "license-build-date",
            ["1.5.6", "1.6.3"],
            file("server { license_path = \"/a\" }"),
            base.clone(),
        ),
        (
            "sentinel-plugins",
            ["1.8.0", "1.8.1"],
            file("sentinel { import \"a\" { path = \"/a\" } }"),
            base.clone(),
        ),
        ("windows-isolation", ["1.8.1", "1.8.2"], windows(docker(json!({}))), windows(process())),
        (
            "windows-container-admin",
            ["1.8.1", "1.8.2"],
            windows(process()),
            windows(process().with_task(json!({"User": "ContainerUser"}))),
        ),
        ("no-386-build", ["1.5.6", "1.6.3"], node("cpu.arch", "386"), base.clone()),
        (
            "apple-cpu-attributes",
            ["1.6.3", "1.7.7"],
            apple.clone().with_attribute("cpu.numcores.power", "4"),
            apple,
        ),
        (
            "ec2-cpu",
            ["1.6.3", "1.7.7"],
            ec2.clone().with_worker_setting("client.cpu_total_compute", 0.into()),
            ec2,
        ),
        ("remote-tasks", ["1.9.7", "1.10.0"], task(json!({"Driver": "ecs"})), base.clone()),
        (
            "envoy-fallback-image",
            ["1.5.6", "1.6.3"],
            sidecar("${meta.connect.sidecar_image}"),
            sidecar("envoy:v1.14.7"),
        ),
        ("consul-minimum", ["1.6.3", "1.7.7"], node("consul.version", "1.7.3"), base.clone()),
        (
            "docker-namespace-modes",
            ["2.0.3", "2.0.4"],
            pid_mode.clone(),
            pid_mode.with_attribute("driver.docker.privileged.enabled", "true"),
        ),
        (
            "template-placeholder-token",
            ["1.11.3", "2.0.4"],
            template(json!(key)),
            template(json!([])),
        ),
        (
            "negative-cores",
            ["2.0.4", "2.0.5"],
            task(json!({"Resources": {"Cores": -1}})),
            base.clone(),
        ),
    ]
}

#[test]
fn each_row_that_real_agents_cannot_show_has_a_use_and_a_near_miss() {
    let cases = cases_without_real_agents();
    for (id, [from, to], used, near_miss) in &cases {
        let found = [used, near_miss]
            .map(|it| it.clone().with_releases(from, from).upgraded_to(to).has_row(id));
        assert_eq!(found, [true, false], "{id}");
    }
    let live = include_str!("../../../tests/live/kit/upgrade_cases.py");
    let not_shown = CHANGES.iter().filter(|change| live.contains(&format!("\"{}\": ", change.id)));
    // The faulty releases and the sidecar's token have tests of their own.
    let untested = not_shown.filter(|change| {
        change.result.is_some_and(|result| result != Outcome::Faulty)
            && change.id != "sidecar-client-token"
            && cases.iter().all(|(id, ..)| *id != change.id)
    });
    assert_eq!(untested.map(|change| &change.id).join(", "), "");
}
