use serde_json::{Value, json};

use super::*;
use crate::finding::{Finding, Risk, fold};
use crate::rules::{self, testing::Fixture};
use crate::snapshot::endpoints::nomad;

const REVERT: &str = "nomad job revert -detach tickets 2";
const HISTORY: &str = "nomad /v1/job/tickets/versions?diffs";

/// Version 3 of the job "tickets" exits at once, and version 2 was good.
fn bad_release() -> Fixture {
    Fixture::recorded("changes-3")
}

/// The worst finding.
fn dated(fixture: &Fixture) -> Finding {
    let mut faults = fixture.ask(|it| rules::all().flat_map(|rule| rule.run(it)).collect_vec());
    let (source, snapshot) = (crate::engine::Source::Snapshot, fixture.snapshot());
    let mut session = Session { source, snapshot, reader: None, began: std::time::Instant::now() };
    let gaps = add(&mut session, &fixture.scope, &mut faults);
    assert!(gaps.iter().all(|(gap, _)| gap.is_optional()));
    fold(&faults).remove(0)
}

fn of_job(finding: &Finding) -> Option<&RecentChange> {
    finding.changed.iter().find(|change| change.subject.kind == Kind::Job)
}

fn offers_revert(finding: &Finding) -> bool {
    json!(finding).to_string().contains("job revert")
}

#[test]
fn a_failure_without_a_cause_is_compared_with_the_last_good_version() {
    // The change stays "just before", however long ago both were.
    for seconds in [0, 7 * 86_400] {
        let finding = dated(&bad_release().later(seconds));
        let change = of_job(&finding).unwrap();
        assert!(change.just_before && change.was_good && change.compared_with == Some(2));
        assert_eq!(finding.since, Some(change.time));
        assert!(change.fields[0].text.contains("exit 79"));
        assert!(!finding.cause_found && change.fields.iter().all(|field| !field.at_fault));
        assert!(finding.fix.commands.contains(&REVERT.into()));
        assert_eq!(finding.fix.risk, Risk::RestartsTasks);
    }
}

/// Edited: no version is stable.
#[test]
fn without_a_good_version_there_is_no_revert() {
    let never_good = bad_release().edit(HISTORY, |history| {
        let versions = history["Versions"].as_array_mut().unwrap();
        versions.iter_mut().for_each(|version| version["Stable"] = false.into());
    });
    let finding = dated(&never_good);
    assert!(!of_job(&finding).unwrap().was_good && !offers_revert(&finding));

    let only_version_0 = dated(&Fixture::recorded("task-signals-1"));
    assert!(of_job(&only_version_0).unwrap().summary.ends_with("a new job"));
    assert!(!offers_revert(&only_version_0));
}

/// Edited: the tasks of version 2 had the same events as those of version 3.
#[test]
fn a_version_that_failed_too_is_not_good() {
    let fixture = bad_release().edit("nomad /v1/allocations?namespace=*&stale", |allocs| {
        let allocs = allocs.as_array_mut().unwrap();
        let mut failed = allocs.iter().find(|it| it["JobVersion"] == 3).unwrap().clone();
        (failed["ID"], failed["JobVersion"]) = (json!("older"), json!(2));
        allocs.push(failed);
    });
    assert!(!offers_revert(&dated(&fixture)));
}

/// Edited: version 3 was deployed a long time before it failed.
#[test]
fn a_change_long_before_the_failure_is_left_out() {
    let long_ago = |it: &mut Value| it["SubmitTime"] = "2020-01-01T00:00:00Z".into();
    let fixture = bad_release()
        .edit("nomad /v1/job/tickets?", long_ago)
        .edit(HISTORY, |history| long_ago(&mut history["Versions"][0]))
        .edit_each("nomad /v1/deployments", |it| it["Status"] = "successful".into());
    let finding = dated(&fixture.later(60));
    assert!(finding.since.is_some() && of_job(&finding).is_none() && !offers_revert(&finding));
}

#[test]
fn only_the_setting_that_the_rule_names_is_at_fault() {
    let finding = dated(&Fixture::recorded("changes-4").later(60));
    let fields = of_job(&finding).unwrap().fields.iter().map(|it| (it.path.as_str(), it.at_fault));
    assert_eq!(fields.collect_vec(), [("Constraints/0", true), ("Priority", false)]);
}

#[test]
fn a_change_elsewhere_in_a_block_or_a_text_is_not_at_fault() {
    let blames = |place: &str, text: Option<&str>, changed: &str, from: Option<&str>, to: &str| {
        let (job, path, text) = (JobKey::new("", "web"), place.into(), text.map(Into::into));
        let (from, to) = (from.map(Into::into), Some(to.into()));
        let change = FieldChange { path: changed.into(), name: String::new(), from, to };
        is_at_fault(&JobLocation { job, path, text, replacement: None }, &change, &[])
    };
    assert!(!blames("Services/0", None, "Services/0/Tags", Some("a"), "b"));
    assert!(blames("Services/0", Some("b"), "Services/0/Tags", Some("a"), "b"));
    assert!(!blames(
        "Templates/0/EmbeddedTmpl/3",
        None,
        "Templates/0/EmbeddedTmpl",
        Some("*"),
        "*"
    ));
    assert!(blames("Vault/Role", None, "Vault", None, ""));
}

#[test]
fn a_history_that_is_denied_or_not_recorded_leaves_the_finding_as_it_is() {
    let denied = dated(&bad_release().deny(nomad::job_history("tickets", "default")));
    assert!(denied.since.is_some() && of_job(&denied).is_none());
    let older = dated(&Fixture::recorded("half-up-1").about("shop"));
    assert!(older.since.is_some() && of_job(&older).is_none_or(|it| it.fields.is_empty()));
}

#[test]
fn a_node_is_down_since_its_missed_heartbeat() {
    let finding = dated(&Fixture::recorded("nodes-3").later(60));
    assert_eq!((finding.rule, finding.since.unwrap().age.as_secs()), ("node-down", 60));
    let summaries = finding.changed.iter().map(|change| &change.summary).collect_vec();
    assert_eq!(summaries, ["node archive-1: Node marked as eligible for scheduling"]);
}

#[test]
fn the_number_of_faults_is_bounded_and_no_rule_is_left_out() {
    let fault =
        |rule, name: usize| Fault { rule, ..Fault::error(Subject::node(&name.to_string()), "") };
    let mut faults = (0..400).map(|name| fault("many", name)).collect_vec();
    faults.extend([fault("one", 0), Fault::note(Subject::node("note"), "")]);
    let chosen = choose(&faults).concat();
    assert!(chosen.len() == MAX_FAULTS && chosen.contains(&400) && !chosen.contains(&401));
}

/// Edited in the second case: both versions have the constraint, so only the priority differs.
#[test]
fn a_revert_is_offered_beside_a_cause_only_if_it_undoes_the_cause() {
    let constrained = Fixture::recorded("changes-4").later(60);
    assert!(offers_revert(&dated(&constrained)));
    let unrelated = dated(&constrained.edit("nomad /v1/job/search/versions?diffs", |history| {
        history["Versions"][0]["Fields"].as_object_mut().unwrap().remove("Constraints/0").unwrap();
    }));
    assert!(of_job(&unrelated).unwrap().was_good && !offers_revert(&unrelated));
}

/// Edited: the agent's files were edited and the agent started so long before the job came.
#[test]
fn an_edit_before_the_agents_start_is_no_change_for_a_job_that_came_later() {
    let edits = |edited: i64, started: i64| {
        let fixture = Fixture::recorded("changes-4").about("search");
        let first = |it: &Cluster| it.allocs_of_job(it.jobs()[0]).unwrap()[0].create_time;
        let came = fixture.ask(first);
        let before = |seconds| json!(came.0 - jiff::SignedDuration::from_secs(seconds));
        let fixture = fixture.edit("host ", |host| {
            for agent in host["agents"].as_array_mut().into_iter().flatten() {
                agent["process"]["started"] = before(started);
                agent["files"][0]["edited"] = before(edited);
            }
        });
        fixture.ask(|cluster| {
            let path = &local_agents(cluster).unwrap()[0].agent.files[0].path;
            let fault = Fault::error(Subject::new(Kind::File, path), "");
            Dating { cluster, since: None }.edits(&fault, Some(cluster.jobs()[0])).len()
        })
    };
    assert_eq!([edits(90, 60), edits(30, 60), edits(90, -60)], [0, 1, 1]);
}

/// Edited: the deployment succeeded, and the failing allocation replaced one that failed earlier.
#[test]
fn a_loop_began_with_the_failure_of_the_allocation_that_was_replaced() {
    let since = |version: u64| {
        let fixture = bad_release().edit("nomad /v1/allocations?namespace=*&stale", |allocs| {
            let allocs = allocs.as_array_mut().unwrap();
            let is_last = |it: &&mut Value| it["JobVersion"] == 3 && it["ClientStatus"] == "failed";
            let last = allocs.iter_mut().find(is_last).unwrap();
            let mut first = last.clone();
            let replaced = json!({"RescheduleTime": last["CreateTime"], "PrevAllocID": "first"});
            last["RescheduleTracker"] = json!({"Events": [replaced]});
            let time = serde_json::from_value::<Time>(first["CreateTime"].clone()).unwrap();
            let earlier = json!(time.0 - jiff::SignedDuration::from_secs(30));
            let events = first["TaskStates"]["main"]["Events"].as_array_mut().unwrap();
            events.iter_mut().for_each(|event| event["Time"] = earlier.clone());
            (first["ID"], first["JobVersion"]) = (json!("first"), json!(version));
            first["CreateTime"] = earlier;
            allocs.push(first);
        });
        fixture.about("tickets").ask(|cluster| {
            onset::of_tasks(cluster, cluster.groups().next().unwrap()).unwrap().unwrap()
        })
    };
    assert_eq!(since(2).since(since(3)).as_secs(), 30);
}

#[test]
fn without_a_cause_the_fix_starts_with_what_changed() {
    let fix = dated(&bad_release()).fix.text;
    assert!(fix.starts_with("check config.args of task \"main\" and update.auto_revert"), "{fix}");
    let with_cause = dated(&Fixture::recorded("changes-4").later(60)).fix.text;
    assert!(!with_cause.starts_with("check") && with_cause.contains("Or restore"), "{with_cause}");
}

/// The API's check fails because the check of its database lost its arguments.
#[test]
fn a_change_to_the_job_of_a_used_service_is_named() {
    let fixture = Fixture::recorded("sweep-6595728a");
    let named =
        "check service.check.args of group \"store\", which version 1 of job \"db\" changed";
    assert!(dated(&fixture).fix.text.starts_with(named));
    assert!(!dated(&fixture.later(3600)).fix.text.contains("job \"db\""));
}

#[test]
fn the_job_that_dropped_a_missing_service_is_named() {
    let fix = dated(&Fixture::recorded("sweep-21014476")).fix.text;
    assert!(fix.contains("restore service of group \"edge\", which version 1 of job \"proxy\""));
}
