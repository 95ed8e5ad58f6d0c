//! Each request of a run fails in turn, in each way.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::recording::{Recording, visit};
use crate::run::{in_parallel, items, nclu};
use crate::server::{Listener, Request, Response, Server};

type Fault = fn(answer: Value) -> Response;

/// Each fault with its name, and the words that the report must contain.
const FAULTS: [(&str, Fault, &str); 14] = [
    ("403", |_| Response::Status(403, "Permission denied".into()), "has ACLs"),
    ("429", |_| Response::Status(429, "too many concurrent connections".into()), "answered 429"),
    ("500", |_| Response::Status(500, "rpc error".into()), "answered 500"),
    ("reset", |_| Response::Reset, "closed the connection"),
    ("stall", |_| Response::Stall, "did not answer"),
    ("endless", |_| Response::Endless(Duration::from_millis(50)), "did not answer"),
    ("cut", |answer| Response::Cut(answer.to_string()), "closed the connection"),
    ("html", |_| Response::Status(200, "<html>Please log in</html>".into()), "not in the format"),
    ("other type", |answer| Response::Status(200, with_other_types(answer).to_string()), "proxy"),
    ("redirect", |_| Response::Redirect("/redirected".into()), "redirected the request"),
    ("proxy's 404", |_| Response::Status(404, "404 page not found\n".into()), "answered 404"),
    ("throttled", |_| Response::WithHeader(429, "Retry-After: 3600", String::new()), "429"),
    ("stale", |answer| Response::WithHeader(200, OUTDATED, answer.to_string()), "old data"),
    ("paged", |answer| Response::WithHeader(200, NEXT_PAGE, answer.to_string()), "only one page"),
];

const NEED_EXTRA_PERMISSIONS: &[&str] =
    &["/agent/self", "/operator/", "/acl/", "/client/fs/", "/v1/kv/", "/v1/vars", "/v1/plugin"];

/// From a server that lost its leader ten minutes ago.
const OUTDATED: &str = "X-Nomad-LastContact: 600000\r\nX-Consul-LastContact: 600000";
const NEXT_PAGE: &str = "X-Nomad-NextToken: default.web";

/// Replaces strings with numbers. In a list, only the first item is changed.
fn with_other_types(answer: Value) -> Value {
    let mut odd = answer.clone();
    let part = if odd.get(0).is_some() { &mut odd[0] } else { &mut odd };
    visit(part, &|value| {
        if value.is_string() {
            *value = json!(7);
        }
    });
    if odd == answer { json!(7) } else { odd }
}

fn doctor(server: &Server, timeout: &str) -> Value {
    let arguments = ["doctor", "--format=json", "--settle=0s", "--timeout", timeout];
    let ran = nclu(&arguments).against(server).run();
    let report = ran.json();
    let code = match report["status"].as_str().unwrap() {
        "healthy" => 0,
        "problems" => 1,
        _ => 3,
    };
    assert_eq!(ran.code, Some(code), "{}", ran.all());
    report
}

/// Findings and their effects.
fn faults(report: &Value) -> impl Iterator<Item = &Value> {
    let findings = items(&report["findings"]);
    let all = findings.iter().chain(findings.iter().flat_map(|finding| items(&finding["effects"])));
    // The config rules depend on the processes of the test machine.
    all.filter(|fault| !fault["rule"].as_str().unwrap().starts_with("config-"))
}

/// Each rule with each subject that it reports.
fn reported(report: &Value) -> BTreeSet<(String, String)> {
    faults(report).flat_map(rule_and_subjects).collect()
}

fn rule_and_subjects(fault: &Value) -> impl Iterator<Item = (String, String)> {
    let rule = fault["rule"].as_str().unwrap();
    items(&fault["subjects"]).iter().map(|subject| (rule.to_owned(), subject.to_string()))
}

/// If a problem's cause is hidden, another rule may still report the symptom, as "likely".
fn is_symptom(fault: &Value, earlier: &Value) -> bool {
    fault["confidence"] == "likely"
        && earlier["severity"] != "note"
        && items(&earlier["subjects"]).contains(&fault["subjects"][0])
}

fn assert_nothing_is_raised(before: &Value, after: &Value, case: &str) {
    let known = reported(before);
    for fault in faults(after) {
        let is_known = rule_and_subjects(fault).all(|pair| known.contains(&pair));
        let follows = faults(before).any(|earlier| is_symptom(fault, earlier));
        assert!(is_known || follows, "{case} raised {fault}");
    }
}

/// A rule that no longer reports anything is listed as not checked, or there is no verdict.
fn assert_nothing_is_lost_silently(before: &Value, after: &Value, case: &str) {
    for earlier in faults(before).filter(|earlier| earlier["severity"] != "note") {
        let rule = &earlier["rule"];
        let excuses = |gap: &Value| gap["core"] == true || items(&gap["rules"]).contains(rule);
        let is_listed = items(&after["not_checked"]).iter().any(excuses);
        let is_kept = faults(after).any(|fault| fault["rule"] == *rule);
        assert!(is_kept || is_listed, "{case} lost {rule}");
    }
}

fn gaps(report: &Value) -> BTreeSet<String> {
    let describe = |gap: &Value| format!("{}: {}; {}", gap["what"], gap["reason"], gap["remedy"]);
    items(&report["not_checked"]).iter().map(describe).collect()
}

/// All that a report concludes. Its sentences are left out, because they hold ages and ports.
fn diagnosis(report: &Value) -> (&Value, BTreeSet<String>, BTreeSet<String>) {
    let fields = ["rule", "subjects", "severity", "confidence", "cause_found"];
    let faults = faults(report).map(|fault| fields.iter().map(|field| &fault[field]).join(" "));
    let gaps = items(&report["not_checked"]).iter().map(|gap| gap["what"].to_string());
    (&report["status"], faults.collect(), gaps.collect())
}

fn failing(
    recording: &Arc<Recording>,
    fails: impl Fn(&Request) -> bool + Send + Sync + 'static,
    fault: Fault,
) -> Server {
    let recording = recording.clone();
    Server::start_at(recording.taken(), move |request| match recording.answer(request) {
        Response::Status(_, body) if fails(request) => fault(body.parse().unwrap_or(json!({}))),
        answer => answer,
    })
}

/// Fails each request in `ways` ways, continuing through `FAULTS` from one request to the next.
fn fail_each_request(recording: Recording, ways: usize) {
    let server = recording.clone().serve();
    let (before, recording) = (doctor(&server, "50s"), Arc::new(recording));
    let is_answered =
        |request: &Request| !matches!(recording.answer(request), Response::Status(501, _));
    let requests = server
        .requests()
        .into_iter()
        .filter(is_answered)
        .unique_by(|request| (request.listener as u8, request.target.clone()));
    let requests =
        requests.sorted_by_key(|request| (request.listener as u8, request.target.clone()));
    let cases = requests
        .flat_map(|request| vec![request; ways])
        .zip(FAULTS.into_iter().cycle())
        .collect_vec();
    assert!(cases.len() >= 10 * ways);
    in_parallel(cases, |(failed, (name, fault, words))| {
        let is_in = |routes: &[&str]| routes.iter().any(|route| failed.target.contains(route));
        let holds_anything = is_in(&["/fs/cat/", "/fs/readat/", "/fs/logs/", "/v1/kv/"]);
        let has_pages = failed.listener == Listener::Nomad
            && !holds_anything
            && matches!(recording.answer(&failed), Response::Status(200, _));
        // nclu stops reading a log by itself.
        let is_bounded = name == "endless" && failed.target.contains("/fs/logs/");
        if (holds_anything && matches!(name, "html" | "other type"))
            || (name == "paged" && !has_pages)
            || is_bounded
        {
            return;
        }
        // Logs, the agents on the nodes and a token without extra permissions leave a verdict.
        let is_needed = failed.listener != Listener::Proxy
            && !is_in(&["/fs/logs/", "/fs/readat/", "path=alloc%2Flogs"])
            && !(name == "403" && is_in(NEED_EXTRA_PERMISSIONS));
        // Of the first, nclu uses only the status. The second may only choose a step of a fix.
        let may_not_matter = (name == "other type" && is_in(&["/v1/agent/health/service/"]))
            || is_in(&["/v1/acl/policy/name/"]);
        let case = format!("{name} for {:?} {}", failed.listener, failed.target);
        let is_target = move |request: &Request| {
            // nclu repeats an outdated request without `stale`.
            let rest = failed.target.strip_prefix(&request.target);
            request.listener == failed.listener && matches!(rest, Some("" | "?stale" | "&stale"))
        };
        let server = failing(&recording, is_target.clone(), fault);
        let hangs = matches!(name, "stall" | "endless");
        let after = doctor(&server, if hangs { "1500ms" } else { "50s" });
        assert_nothing_is_raised(&before, &after, &case);
        assert_nothing_is_lost_silently(&before, &after, &case);
        let is_called_healthy = before["status"] != "healthy" && after["status"] == "healthy";
        assert!(!(is_needed && is_called_healthy), "{case} made a broken cluster healthy");
        let new_gaps = &gaps(&after) - &gaps(&before);
        let is_listed = new_gaps.iter().any(|gap| gap.contains(words));
        let did_not_matter = may_not_matter && diagnosis(&after) == diagnosis(&before);
        assert!(is_listed || did_not_matter, "{case} lists {new_gaps:?}");
        let asked = server.requests().into_iter().filter(is_target).count();
        // On a busy machine the short time limit can pass before the request is made.
        assert!(asked > 0 || hangs, "{case} was not asked for");
        assert!(asked <= 6, "{case} was asked for {asked} times in two readings");
        assert!(
            server.requests().iter().all(|request| !request.target.contains("redirected")),
            "{case}"
        );
    });
}

#[test]
fn a_failed_request_raises_nothing_new_and_is_listed() {
    fail_each_request(Recording::demo(), 2);
}

/// Only the intentions show this cluster's fault.
#[test]
fn a_failed_request_does_not_make_a_broken_cluster_healthy() {
    fail_each_request(Recording::read("tests/fixtures/mesh-3.json".as_ref()), 1);
}

#[test]
#[ignore = "takes several minutes"]
fn no_kind_of_failure_raises_anything_new_in_any_kind_of_cluster() {
    for recording in Recording::of_every_kind() {
        fail_each_request(recording, FAULTS.len());
    }
}

#[test]
fn without_a_core_list_there_is_no_verdict() {
    let demo = Arc::new(Recording::demo());
    in_parallel(["/v1/nodes?", "/v1/jobs?", "/v1/allocations?"], |list| {
        let server = failing(&demo, move |request| request.target.starts_with(list), FAULTS[2].1);
        let ran = nclu(&["doctor", "--select=server"]).against(&server).run();
        ran.assert_exit(3, "answered 500");
    });
}

#[test]
fn without_any_other_core_read_there_is_no_verdict() {
    let demo = Arc::new(Recording::demo());
    let reads = ["/v1/deployments", "/v1/node/", "resources=true", "/leader"];
    in_parallel(reads, |read| {
        let server = failing(&demo, move |request| request.target.contains(read), FAULTS[2].1);
        assert!(is_core_gap(&doctor(&server, "50s"), "answered 500"), "{read}");
    });
}

fn is_core_gap(report: &Value, words: &str) -> bool {
    let mut gaps = items(&report["not_checked"]).iter();
    gaps.any(|gap| gap["core"] == true && gap["reason"].as_str().unwrap().contains(words))
}

#[test]
fn only_nomads_own_404_means_that_a_job_or_a_node_is_gone() {
    let demo = Arc::new(Recording::demo());
    let cases: [(&str, Fault, bool); 5] = [
        ("/v1/job/", |_| Response::Status(404, String::new()), true),
        ("/v1/job/", |_| Response::Status(404, "no healthy route".into()), true),
        ("/v1/job/", |_| Response::Status(404, "job not found".into()), false),
        ("/v1/node/", |_| Response::Status(404, String::new()), true),
        ("/v1/node/", |_| Response::Status(404, "node not found".into()), false),
    ];
    in_parallel(cases, |(route, fault, is_proxy)| {
        let is_object = move |request: &Request| {
            request.target.strip_prefix(route).is_some_and(|rest| !rest.contains('/'))
        };
        let report = doctor(&failing(&demo, is_object, fault), "50s");
        assert_eq!(is_core_gap(&report, "answered 404"), is_proxy, "{route}");
        assert!(!is_core_gap(&report, "not found"), "{route}");
    });
}

#[test]
fn one_page_of_a_list_gives_no_verdict() {
    let is_jobs = |request: &Request| request.target.starts_with("/v1/jobs?");
    let page = |_| Response::WithHeader(200, NEXT_PAGE, "[]".into());
    let report = doctor(&failing(&Arc::new(Recording::demo()), is_jobs, page), "50s");
    assert!(is_core_gap(&report, "only one page"));
}

#[test]
fn a_retry_is_not_sent_before_retry_after() {
    let (demo, first) = (Recording::demo(), OnceLock::new());
    let is_throttled = move |request: &Request| {
        request.target.starts_with("/v1/nodes?")
            && first.get_or_init(Instant::now).elapsed() < Duration::from_secs(1)
    };
    let throttle = |_| Response::WithHeader(429, "Retry-After: 1", String::new());
    let report = doctor(&failing(&Arc::new(demo), is_throttled, throttle), "50s");
    assert!(!is_core_gap(&report, "answered 429"));
}

/// A server that lost its leader ten minutes ago answers the stale reads of one list.
fn with_outdated(list: &'static str, has_leader: bool) -> Value {
    let demo = Recording::demo();
    let server = Server::start_at(demo.taken(), move |request| match &request.target {
        target if !target.starts_with(list) => demo.answer(request),
        target if target.ends_with("stale") => Response::WithHeader(200, OUTDATED, "[]".into()),
        _ if !has_leader => Response::Status(500, "No cluster leader".into()),
        target => {
            let target = format!("{target}{}stale", if target.contains('?') { '&' } else { '?' });
            demo.answer(&Request { target, ..request.clone() })
        }
    });
    doctor(&server, "50s")
}

#[test]
fn an_outdated_answer_is_replaced_by_the_leaders() {
    let before = doctor(&Recording::demo().serve(), "50s");
    in_parallel(["/v1/jobs", "/v1/health/service/"], |list| {
        assert_eq!(reported(&with_outdated(list, true)), reported(&before), "{list}");
    });
}

#[test]
fn without_a_leader_consuls_outdated_health_is_unknown() {
    assert!(is_core_gap(&with_outdated("/v1/health/service/", false), "old data"));
}

#[test]
fn without_consuls_datacenters_an_outage_is_found_and_health_is_no_verdict() {
    let is_target = |request: &Request| request.target.starts_with("/v1/catalog/datacenters");
    let cases = [("service-failing-3", 1, "no-passing-instances"), ("dev-agents-1", 3, "500")];
    for (fixture, code, words) in cases {
        let recording = Recording::read(format!("tests/fixtures/{fixture}.json").as_ref());
        let server = failing(&Arc::new(recording), is_target, FAULTS[2].1);
        nclu(&["doctor", "--select=registry"]).against(&server).run().assert_exit(code, words);
    }
}

#[test]
fn a_transient_failure_is_retried() {
    let (demo, failed) = (Arc::new(Recording::demo()), AtomicBool::new(false));
    let once = move |request: &Request| {
        request.target.starts_with("/v1/nodes?") && !failed.swap(true, SeqCst)
    };
    let server = failing(&demo, once, |_| Response::Reset);
    let (before, after) = (doctor(&(*demo).clone().serve(), "50s"), doctor(&server, "50s"));
    assert_eq!(after["about"]["nodes"], demo.list("nomad /v1/nodes?", "/ID").len());
    assert_eq!(reported(&after), reported(&before));
    assert!(!after["not_checked"].to_string().contains("closed the connection"));
    let asked = server.requests().into_iter().filter(|it| it.target.starts_with("/v1/nodes?"));
    assert_eq!(asked.count(), 3, "once in each of two readings, and once more");
}

#[test]
fn a_429_that_means_unhealthy_is_an_answer_and_is_not_repeated() {
    let is_health = |request: &Request| {
        request.listener == Listener::Nomad && request.target.contains("autopilot")
    };
    let unhealthy = |answer: Value| Response::Status(429, answer.to_string());
    let server = failing(&Arc::new(Recording::demo()), is_health, unhealthy);
    let saved = nclu(&["snapshot", "-"]).against(&server).run().json();
    assert!(saved["reads"]["nomad /v1/operator/autopilot/health"]["known"].is_object());
    assert_eq!(server.requests().into_iter().filter(is_health).count(), 1);
}

#[test]
fn a_struggling_server_gets_few_retries() {
    let jobs = (0..200).map(|job| json!({"ID": format!("job-{job}"), "Namespace": "default"}));
    let mut demo = Recording::demo();
    demo.0.insert("nomad /v1/jobs?namespace=*&stale".into(), Some(jobs.collect()));
    let is_job = |request: &Request| request.target.starts_with("/v1/job/job-");
    let server = failing(&Arc::new(demo), is_job, FAULTS[2].1);
    nclu(&["snapshot", "-"]).against(&server).run().assert_exit(3, "answered 500");
    let asked =
        server.requests().into_iter().filter(is_job).map(|request| request.target).collect_vec();
    assert!((1..=30).contains(&(asked.len() - asked.iter().unique().count())));
}

#[test]
fn one_malformed_job_does_not_hide_the_others() {
    let demo = Recording::demo();
    let before = doctor(&demo.clone().serve(), "50s");
    let odd = |mut jobs: Value| {
        jobs.as_array_mut().unwrap().insert(0, json!({"ID": ["odd"]}));
        Response::Status(200, jobs.to_string())
    };
    let server =
        failing(&Arc::new(demo.clone()), |request| request.target.starts_with("/v1/jobs?"), odd);
    let after = doctor(&server, "50s");
    assert!(after["not_checked"].to_string().contains("1 of the entries"));
    assert_nothing_is_raised(&before, &after, "an odd job");
    assert_nothing_is_lost_silently(&before, &after, "an odd job");
    // Placement is judged only with all the jobs. These faults need no job but their own.
    for rule in ["check-address-mismatch", "connect-token-missing"] {
        assert!(faults(&after).any(|fault| fault["rule"] == rule), "{rule}");
    }
}

#[test]
fn silent_agents_on_the_nodes_do_not_prevent_a_verdict() {
    let server = failing(
        &Arc::new(Recording::read("tests/fixtures/connect-token-missing-2.json".as_ref())),
        |request| request.listener == Listener::Proxy,
        |_| Response::Stall,
    );
    let report = doctor(&server, "50s");
    let agents =
        server.requests().into_iter().filter(|request| request.listener == Listener::Proxy);
    let asked = agents.map(|request| request.target).collect_vec();
    assert!(!asked.is_empty() && asked.iter().all_unique(), "{asked:?}");
    let not_checked = report["not_checked"].to_string();
    assert!(not_checked.contains("did not answer in time") && !not_checked.contains("expired"));
    assert_eq!(report["status"], "problems");
}

#[test]
fn each_way_of_not_connecting_is_named() {
    let cases = [
        (
            Response::Status(400, "Client sent an HTTP request to an HTTPS server.".into()),
            "use https://",
        ),
        (Response::Status(401, String::new()), "NOMAD_HTTP_AUTH"),
        (Response::Status(403, "Permission denied".into()), "no token is set"),
        (Response::Status(500, "No cluster leader".into()), "No cluster leader"),
        (Response::Status(404, "<html>nginx</html>".into()), "answered 404"),
        (Response::Raw("SSH-2.0-OpenSSH_9.2\r\n"), "check the scheme and port"),
        (Response::Stall, "raise --timeout"),
    ];
    in_parallel(cases, |(response, words)| {
        let timeout = if matches!(response, Response::Stall) { "1s" } else { "50s" };
        let server = Server::start(move |_| response.clone());
        nclu(&["doctor", "--timeout", timeout]).against(&server).run().assert_exit(3, words);
    });
}
