use crate::facts::JobKey;
use crate::model::job_file::list_unknown_values;
use crate::parse::job::ProblemKind;
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Job, Task};

pub const RULE: Rule = Rule {
    id: "job-invalid",
    title: "Nomad would reject a job file",
    fault: "The file is not valid HCL 2 or JSON, or has a misspelled key, a misplaced key or a \
        value of the wrong type. Or the servers would reject the job, for example for a check \
        without an interval, or for a mount of a volume that the group does not have. With a \
        cluster, nclu also finds a namespace that does not exist, a change of the job's type, and \
        a `vault` block when Vault is not enabled on the servers. If a file does not parse, nclu \
        checks nothing else in that file.",
    not_a_fault: "A key that is not similar to any key that nclu knows, and a variable without a \
        value. Other rules report these two cases. Only the task driver, on a node, checks the \
        settings in `config`.",
    fix: "Fix the line that the finding shows. To see Nomad's own error message, run `nomad job \
        validate`.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    cluster.proposed_files().iter().for_each(|file| list_unknown_values(cluster, file));
    let cause = "`nomad job run` fails with this error, and submits nothing";
    let mut faults = super::faults(cluster, ProblemKind::Invalid, Severity::Error, cause, |at| {
        format!("fix line {} of {}", at.line, at.file)
    });
    let jobs = || cluster.proposed_files().iter().map(|file| &file.job);
    faults.extend(for_each::of(jobs(), |job| namespace_missing(cluster, job))?);
    faults.extend(for_each::of(jobs(), |job| vault_disabled(cluster, job))?);
    faults.extend(for_each::of(jobs(), |job| type_changed(cluster, job))?);
    Ok(faults)
}

fn namespace_missing(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let wanted = JobKey::from(job).namespace;
    if wanted == "default" {
        return Ok(None);
    }
    let all = cluster.sees_namespace(Some(&wanted)).and_then(|()| cluster.get(nomad::namespaces()));
    let all = all.inspect_err(|gap| cluster.require(gap))?;
    let names: Vec<_> = all.iter().map(|n| n.name.as_str()).collect();
    let fault = Fault::error(
        Subject::from(job).part("namespace"),
        format!("job \"{}\" is for namespace \"{wanted}\", which does not exist", job.id),
    )
    .cause("the servers reject a job whose namespace does not exist")
    .seen(nomad::namespaces(), list(&names))
    .in_job_file(job, "Namespace")
    .underlining(&wanted, nearest(&wanted, names.iter().copied()))
    .fix(Risk::Safe, format!("use an existing namespace, or create namespace \"{wanted}\""))
    .command(["nomad", "namespace", "apply", &wanted]);
    Ok((!names.contains(&wanted.as_str())).then_some(fault))
}

fn type_changed(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let key = JobKey::from(job);
    let stored = cluster.job_stub(&key)?.filter(|stored| stored.r#type != job.r#type);
    Ok(stored.map(|stored| {
        Fault::error(
            Subject::from(job).part("type"),
            format!("{key} cannot change from {} to {}", stored.r#type, job.r#type),
        )
        .cause(
            "the servers do not allow a registered job to change its type, even if the job is \
                stopped",
        )
        .seen(nomad::jobs(), format!("{} has Type \"{}\"", stored.id, stored.r#type))
        .in_job_file(job, "Type")
        .fix(Risk::RestartsTasks, "give the job another name, or purge the old job first")
        .command(key.command(&["job", "stop"], &["-purge", &job.id]))
    }))
}

/// Only a server's own settings show whether Vault is enabled, so this check finds nothing when
/// nclu talks to a client.
fn vault_disabled(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    let mut tasks =
        Group::all_of(job).flat_map(|group| group.spec.tasks.iter().map(move |task| (group, task)));
    let uses_default =
        |task: &Task| task.vault.as_ref().is_some_and(|vault| vault.cluster == "default");
    let Some((group, task)) = tasks.find(|(_, task)| uses_default(task)) else { return Ok(None) };
    let config = &cluster.agent()?.config;
    let fault = Fault::error(
        Subject::from(job).part("vault"),
        format!("{group} uses Vault, but Vault is not enabled on the servers"),
    )
    .cause(
        "the servers reject a job with a vault block unless Vault is enabled in their \
            configuration",
    )
    .seen(nomad::agent(), "vault is not enabled")
    .in_job_file(job, format!("{}/Tasks/{}/Vault", group.path(), task.name))
    .fix(Risk::Safe, "remove the job's vault block, or enable Vault on the servers and clients");
    Ok((config.server.enabled && config.vault().is_none_or(|vault| !vault.enabled))
        .then_some(fault))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::{in_group, lint, only, submission};
    use super::*;
    use crate::facts::Scope;
    use crate::rules::testing::Fixture;

    const CHECK: &str = "type = \"tcp\"\ninterval = \"5s\"\ntimeout = \"1s\"";

    /// A 1.11.3 server rejects each case as it is written, and accepts it with the replacement.
    #[test]
    fn what_a_server_refuses_is_named_on_its_line() {
        let task = |body: &str| format!("task \"u\" {{\ndriver = \"exec\"\n{body}\n}}");
        let service = |body: &str| format!("service {{\nname = \"s\"\n{body}\n}}");
        let (bridge, sidecar) = ("network { mode = \"host\" }", "connect {\nsidecar_service {}\n}");
        for (lines, line, words, (wrong, right)) in [
            ("restart { mode = \"fial\" }".into(), 3, "write \"fail\"", ("fial", "fail")),
            ("update { healthy_deadline = \"10m\" }".into(), 3, "progress_deadline", ("10m", "9m")),
            (
                "constraint {\nattribute = \"${node.name}\"\nvalue = 1\n}".into(),
                4,
                "${node.unique.name}",
                ("node.", "node.unique."),
            ),
            (
                "network {\nport \"a\" { static = 53 }\nport \"b\" { static = 53 }\n}".into(),
                5,
                "twice",
                ("\"b\" { static = 53", "\"b\" { static = 54"),
            ),
            ("service { name = \"a_b\" }".into(), 3, "a_b", ("a_b", "a-${JOB}")),
            (
                service(&format!("check {{\n{CHECK}\n}}")),
                5,
                "needs \"port\"",
                ("type =", "port = 80\ntype ="),
            ),
            (format!("{bridge}\n{}", service(sidecar)), 3, "bridge", ("host", "bridge")),
            (task("resources { memory_max = 200 }"), 5, "memory_max", ("200", "400")),
            (task("logs { max_files = 30 }"), 5, "300 MB", ("30", "29")),
            (
                format!(
                    "volume \"data\" {{\ntype = \"host\"\nsource = \"d\"\n}}\n{}",
                    task("volume_mount {\nvolume = \"dta\"\ndestination = \"/d\"\n}")
                ),
                10,
                "write \"data\"",
                ("dta", "data"),
            ),
        ] {
            let found = only(&RULE, &in_group(&lines));
            assert!(found.0 == line && found.1.contains(words), "{lines}\n{found:?}");
            assert!(lint([&RULE], &in_group(&lines.replace(wrong, right))).is_empty(), "{lines}");
        }
    }

    fn on_a_cluster(name: &str, lines: &str) -> Fixture {
        let text = in_group("").replace("job \"j\" {", &format!("job \"{name}\" {{\n{lines}"));
        let mut fixture = Fixture::recorded("mesh-2");
        fixture.scope = Scope {
            overlay: crate::facts::Overlay::submitting(vec![submission(&text)]),
            ..Scope::default()
        };
        fixture
    }

    #[test]
    fn errors_that_depend_on_the_cluster_are_found() {
        let namespace = on_a_cluster("new", "namespace = \"defualt\"");
        let fault = namespace
            .answer(nomad::namespaces(), json!([{"Name": "default"}]))
            .fires(&RULE, &["defualt"]);
        assert_eq!(fault.job_location.unwrap().replacement.as_deref(), Some("default"));
        on_a_cluster("new", "vault {}").fires(&RULE, &["Vault"]);
        on_a_cluster("payments", "type = \"batch\"").fires(&RULE, &["from service to batch"]);
        on_a_cluster("new", "type = \"batch\"").silent(&RULE);
    }

    /// Written from Nomad's validation code. `?` stands for the refused or the accepted value.
    #[test]
    fn a_value_is_refused_only_where_nomad_refuses_it() {
        let top = |lines: &str| in_group("").replacen('{', &format!("{{\n{lines}"), 1);
        let batch = |lines: &str| top(&format!("type = \"batch\"\n{lines}"));
        let task =
            |lines: &str| in_group(&format!("task \"u\" {{\ndriver = \"exec\"\n{lines}\n}}"));
        let template =
            |lines: &str| task(&format!("template {{\ndata = 1\ndestination = 1\n{lines}\n}}"));
        let artifact = |lines: &str| task(&format!("artifact {{\nsource = 1\n{lines}\n}}"));
        let reschedule = |lines: &str| {
            in_group(&format!("reschedule {{\nunlimited = false\ninterval = \"?\"\n{lines}\n}}"))
        };
        let cron = batch("periodic { cron = \"?\" }");
        for (text, wrong, right) in [
            (cron.clone(), "*/60 * * * *", "*/59 0-23 L * 7 2030"),
            (cron, "0 24 * * *", "0 24 * * * * *"),
            (batch("periodic {\ncron = \"@daily\"\ntime_zone = \"?\"\n}"), "CEST", "US/Eastern"),
            (batch("parameterized {\nmeta_required = [1]\nmeta_optional = [?]\n}"), "1", "2"),
            (top("constraint {\nattribute = 1\nregexp = \"?\"\n}"), "[a-", "[[]"),
            (top("update { stagger = \"?\" }"), "0s", "1s"),
            (in_group("migrate { health_check = \"?\" }"), "manual", "checks"),
            (in_group("disconnect {\nlost_after = \"?\"\nstop_on_client_after = 1\n}"), "1h", "0s"),
            (reschedule("attempts = 4\ndelay_function = \"constant\""), "119s", "120s"),
            (reschedule("attempts = 4"), "240s", "241s"),
            (template("change_mode = \"signal\"\nchange_signal = \"?\""), "", "SIGHUP"),
            (template("wait {\nmin = \"2s\"\nmax = \"?\"\n}"), "1s", "2s"),
            (artifact("destination = \"?\""), "../../x", "../alloc/x"),
            (artifact("options { checksum = \"md5:?\" }"), "abc", "${meta.sum}"),
        ] {
            let faults = |value| {
                let file = submission(&text.replace('?', value));
                file.problems.iter().map(|problem| problem.message.clone()).collect::<Vec<_>>()
            };
            assert_eq!((faults(wrong).len(), faults(right)), (1, vec![]), "{text}");
        }
    }

    #[test]
    fn a_region_or_namespace_that_was_not_checked_prevents_a_verdict() {
        for (line, is_required) in
            [("region = \"eu\"", true), ("namespace = \"a\"", true), ("", false)]
        {
            let file = submission(&in_group("").replacen('{', &format!("{{\n{line}"), 1));
            let overlay = crate::facts::Overlay::submitting(vec![file]);
            let (snapshot, scope) = (Default::default(), Scope { overlay, ..Scope::default() });
            let cluster = Cluster::new(&snapshot, &scope);
            RULE.run(&cluster);
            let gaps = cluster.gaps();
            let mut others = gaps.iter().filter(|(gap, _)| !gap.what.contains("jobs"));
            assert_eq!(others.any(|(gap, _)| gap.core), is_required, "{line}");
        }
    }

    #[test]
    fn a_misspelled_key_is_one_fault_with_its_correction() {
        let faults = lint([&RULE], &in_group("task \"u\" { drivr = \"exec\" }"));
        let [fault] = &faults[..] else { panic!("{faults:#?}") };
        assert_eq!(
            fault.evidence[0].corrected.as_deref(),
            Some("task \"u\" { driver = \"****\" }")
        );
    }
}
