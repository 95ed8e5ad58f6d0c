use serde_json::json;

use super::*;

fn history(tasks: &[Value]) -> JobHistory {
    let jobs = tasks.iter().enumerate().map(|(version, task)| {
        let mut task = task.clone();
        task["Name"] = "main".into();
        let groups = json!([{"Name": "app", "Tasks": [task]}]);
        json!({"ID": "shop", "Version": version, "SubmitTime": version, "TaskGroups": groups})
    });
    JobHistory::decode(json!({"Versions": jobs.collect_vec()}).to_string().as_bytes()).unwrap().0
}

/// What is kept of the fields of a task that was empty before.
fn shown(task: Value) -> String {
    let history = history(&[json!({}), task]);
    history.versions[0].fields.values().map(|it| &it.shown).filter(|it| !it.is_empty()).join(" ")
}

#[test]
fn only_the_fields_that_differ_are_kept() {
    let task = |memory| json!({"Driver": "docker", "Resources": {"CPU": 100, "MemoryMB": memory}});
    let history = history(&[task(256), task(64)]);
    let fields = history.versions[0].fields.iter().map(|(path, it)| (&**path, &*it.shown));
    assert_eq!(fields.collect_vec(), [("TaskGroups/app/Tasks/main/Resources/MemoryMB", "64")]);
}

#[test]
fn a_changed_secret_is_told_from_a_restored_secret() {
    let history = history(&["one", "two", "one"].map(|it| json!({"Env": {"DB_PASSWORD": it}})));
    let values = history.versions.iter().flat_map(|it| it.fields.values());
    let values = values.map(|it| (it.variant, &*it.shown)).collect_vec();
    assert_eq!(values, [(0, "********"), (1, "********"), (0, "********")]);
}

#[test]
fn names_numbers_flags_and_places_are_shown() {
    let args = |args: &[&str]| json!({"Config": {"args": args}});
    for (task, expected) in [
        (json!({"Config": {"image": "shop:4.2"}}), r#""shop:4.2""#),
        (json!({"KillTimeout": 90_000_000_000_u64}), "1m30s"),
        (json!({"Env": {"DB_HOST": "cedar", "POOL": "200"}}), r#""cedar" "200""#),
        (json!({"Env": {"MODE": "debug", "WORKERS": "2000"}}), r#""debug" "2000""#),
        (args(&["--max-conns", "4096"]), r#"["--max-conns", "4096"]"#),
        (json!({"Services": [{"Checks": [{"Path": "/livez?key=cedar"}]}]}), r#""/livez"#),
        (args(&["--port", "8080", "--conf=/etc/app"]), r#"["--port", "8080", "--conf=/etc/app"]"#),
        (args(&["-c", "sleep 8; exit 173"]), r#"["-c", "sleep 8; exit 173"]"#),
    ] {
        let shown = shown(task);
        assert!(shown.starts_with(expected), "{shown}");
    }
}

#[test]
fn any_other_value_may_be_a_secret() {
    for task in [
        json!({"Env": {"SIGNER": "cedar", "PIN": "471", "CODE": "4471", "B": "c3!d4#471"}}),
        json!({"Env": {"ACCOUNT": "4471", "ADMIN": "4471", "MAX_PIN": "4471", "SIZE": "cedar"}}),
        json!({"Env": {"DB": "postgres://app:cedar@db/app"}, "Meta": {"Name": "cedar"}}),
        json!({"Config": {"args": ["--password", "/cedar/a", "-pcedar", "cedar", "--pin", "471"]}}),
        json!({"Config": {"args": ["-c", "app --token cedar.example; PW=/cedar app"]}}),
        json!({"Config": {"auth": [{"password": "cedar"}], "labels": [{"Name": "cedar"}]}}),
        json!({"Config": {"command": "mysql -pcedar", "image": "a:cedar@h.test/b", "x": 4471}}),
        json!({"Templates": [{"EmbeddedTmpl": "cedar", "ChangeScript": {"Args": ["cedar"]}}]}),
        json!({"Artifacts": [{"GetterSource": "https://a:cedar@h.test/?k=cedar"}]}),
        json!({"Artifacts": [{"GetterOptions": {"Name": "cedar"}}]}),
        json!({"Services": [{"Tags": ["token=cedar"]}]}),
        json!({"Services": [{"Checks": [{"Header": {"Type": ["cedar"]}}]}]}),
        json!({"Constraints": [{"LTarget": "${meta.password}", "RTarget": "cedar"}]}),
    ] {
        let shown = shown(task);
        assert!(!shown.is_empty() && !shown.contains("cedar") && !shown.contains("471"), "{shown}");
    }
}
