use super::*;
use crate::facts::Scope;
use crate::rules::testing::Fixture;
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::{Answer, Read, Snapshot};

struct Listed {
    view: View,
    not_checked: Vec<String>,
}

fn listed(fixture: &Fixture, against: Option<&Snapshot>) -> Listed {
    fixture.ask(|cluster| {
        let other = against.map(|snapshot| Cluster::new(snapshot, cluster.scope));
        let changes = Changes { since: Some(RECENT), against: other.as_ref(), full: true };
        let (view, _) = changes.view(cluster);
        Listed { view, not_checked: cluster.gaps().iter().map(|(it, _)| it.what.clone()).collect() }
    })
}

impl Listed {
    fn kinds(&self, field: &str) -> Vec<&str> {
        let entries = self.view.fields[field].as_array().unwrap().iter();
        entries.map(|entry| entry["kind"].as_str().unwrap()).sorted().dedup().collect()
    }

    fn says(&self, words: &str) -> bool {
        json!(self.view).to_string().contains(words)
    }
}

fn before() -> Fixture {
    Fixture::recorded("changes-1")
}

/// After something of every kind has changed.
fn after() -> Fixture {
    Fixture::recorded("changes-5")
}

fn frozen() -> Snapshot {
    Snapshot::from_json(include_str!("../../../tests/frozen/snapshot-1.json")).unwrap()
}

#[test]
fn every_kind_of_change_and_difference_is_listed() {
    let listed = listed(&after(), Some(&before().snapshot()));
    assert_eq!(
        listed.kinds("changes").join(" "),
        "agent config deployment leader node revert scaling upgrade variable version"
    );
    assert_eq!(
        listed.kinds("differences").join(" "),
        "agent agent-config attribute config-file intention job meta node scheduler service \
         variable"
    );
}

#[test]
fn only_the_time_and_the_job_that_are_asked_for_are_listed() {
    assert!(!listed(&after().later(3700), None).says("tickets"));
    let of_job = listed(&after().about("tickets"), None);
    assert!(of_job.says("nomad/jobs/tickets") && !of_job.says("idle") && !of_job.says("leader"));
}

/// Edited: Nomad has dropped the first two versions.
#[test]
fn the_timeline_says_how_far_back_it_is_complete() {
    assert!(listed(&after(), None).view.fields["complete_since"].is_null());
    let forgetful = after().edit("nomad /v1/job/tickets/versions?diffs", |history| {
        history["Versions"].as_array_mut().unwrap().retain(|it| it["Version"].as_u64() > Some(1));
    });
    let listed = listed(&forgetful, None);
    assert!(
        listed.says("in full only back to") && listed.view.fields["complete_since"].is_string()
    );
}

#[test]
fn what_either_side_could_not_see_is_not_checked_and_no_difference() {
    fn check<T: Answer>(read: impl Fn() -> Read<T>, what: &str, difference: &str) {
        let differences = |listed: &Listed| listed.view.fields["differences"].to_string();
        assert!(differences(&listed(&after(), Some(&before().snapshot()))).contains(difference));
        for (old, new) in [(before().deny(read()), after()), (before(), after().deny(read()))] {
            let listed = listed(&new, Some(&old.snapshot()));
            assert!(!differences(&listed).contains(difference), "{what}");
            assert!(listed.not_checked.iter().any(|it| it.contains(what)), "{what}");
        }
    }
    check(nomad::nodes, "nodes", "node worker-2");
    check(nomad::jobs, "jobs", "gone");
    check(nomad::scheduler, "scheduler", "spread");
    check(nomad::agent, "agent's settings", "agent-config");
    check(|| consul::services(""), "Consul's", "service cache");
    check(consul::all_intentions, "intentions", "web => db");
}

#[test]
fn a_snapshot_of_the_first_release_is_either_side_of_a_comparison() {
    let (frozen, newer, scope) = (frozen(), after().snapshot(), Scope::default());
    let differences = |own: &Snapshot, other: &Snapshot| {
        let (own, other) = (Cluster::new(own, &scope), Cluster::new(other, &scope));
        let (view, _) = Changes { since: None, against: Some(&other), full: true }.view(&own);
        view.fields["differences"].as_array().unwrap().clone()
    };
    assert_eq!(differences(&frozen, &frozen), [Value::Null; 0]);
    let found = differences(&newer, &frozen);
    assert_eq!(found, differences(&frozen, &newer));
    assert!(found.iter().any(|it| it["subject"] == "service storefront" && it["after"] == "no"));
    // That release saved no list of intentions, so it does not show that this intention is new.
    assert!(!found.iter().any(|it| it["subject"] == "web => db"));
}

/// Edited: the older snapshot holds a password that an older nclu did not recognise.
#[test]
fn a_secret_is_neither_shown_nor_compared() {
    let with = |fixture: Fixture, value: &str| {
        fixture.edit("nomad /v1/node/", |node| node["Meta"]["db_password"] = value.into())
    };
    let listed = listed(&with(after(), "********"), Some(&with(before(), "hunter2").snapshot()));
    assert!(!listed.says("db_password") && listed.not_checked.contains(&"db_password".into()));
}

/// Edited: nclu talks to a client or to a server, whose files turn the mesh on or off.
#[test]
fn intentions_are_compared_although_no_job_is_in_the_mesh() {
    let through = |is_server: bool, is_on: bool| {
        let edited = |fixture: Fixture| {
            fixture.edit("consul /v1/agent/self", |agent| {
                agent["Config"]["Server"] = is_server.into();
                agent["DebugConfig"]["ConnectEnabled"] = is_on.into();
            })
        };
        let listed = listed(&edited(after()), Some(&edited(before()).snapshot()));
        (listed.says("web => db"), listed.not_checked.contains(&"intentions".into()))
    };
    assert_eq!(through(false, true), (true, false));
    assert_eq!(through(false, false), (false, true));
    assert_eq!(through(true, false), (false, false));
}
