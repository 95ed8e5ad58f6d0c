mod servers;

use crate::model::job_file::{Destination, list_unknown_values};
use crate::parse::job::ProblemKind;
use crate::rules::prelude::*;
use crate::snapshot::{Failure, FailureKind};

pub const RULE: Rule = Rule {
    id: "job-invalid",
    title: "Nomad would reject a job file",
    fault: "The file is not valid HCL 2 or JSON, or has a misspelled key, a misplaced key or a \
        value of the wrong type. Or the servers would reject the job, for example for a check \
        without an interval, or for a mount of a volume that the group does not have. With a \
        cluster, nclu also finds a namespace that does not exist or does not allow a driver or \
        network mode, a priority or count over the servers' limit, a change of the job's type, an \
        Enterprise feature on the Community Edition, and a `vault` block when Vault is not enabled \
        on the servers. If a file does not parse, nclu checks nothing else in that file.",
    not_a_fault: "A key that is not similar to any key that nclu knows, and a variable without a \
        value. Other rules report these two cases. Only the task driver, on a node, checks the \
        settings in `config`.",
    fix: "Fix the line that the finding shows. To see Nomad's own error message, run `nomad job \
        validate`.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let files = cluster.proposed_files();
    if files.is_empty() {
        return Ok(Vec::new());
    }
    files.iter().for_each(|file| list_unknown_values(cluster, file));
    list_skipped_files(cluster);
    let release = Destination::of(cluster).describe_release();
    let effect = format!("makes `nomad job run` fail on {release}");
    let mut faults = super::faults(cluster, ProblemKind::Invalid, Severity::Error, &effect, |at| {
        format!("fix line {} of {}", at.line, at.file)
    });
    for check in servers::CHECKS {
        faults.extend(for_each::of(files, |file| check(cluster, &file.job))?);
    }
    Ok(faults)
}

fn list_skipped_files(cluster: &Cluster) {
    for file in &cluster.scope.skipped_files {
        let reason = "the file seems to hold a job, but in a directory nclu skips hidden files and \
            files that are not *.nomad, *.hcl or *.json";
        let failure = Failure::new(FailureKind::Other, reason).remedy(
            "name the file on the command line. If the file is a template, render it first",
        );
        cluster.mark_not_checked(file, failure);
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, only, submission};
    use super::*;
    use crate::facts::Scope;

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
            assert_eq!(others.any(|(gap, _)| gap.is_core()), is_required, "{line}");
        }
    }

    #[test]
    fn a_template_that_parses_gets_its_tool_named() {
        for (value, tool) in [("${n}", "Terraform"), ("[[ .n ]]", "Levant"), ("{{ n }}", "Jinja")] {
            assert!(only(&RULE, &in_group(&format!("count = \"{value}\""))).1.contains(tool));
        }
        assert!(!only(&RULE, &in_group("count = \"${meta.n}\"")).1.contains("template"));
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
