use super::wording::edit_for;
use crate::model::config::{Local, Refusal, UnknownKey};
use crate::parse::agent::keys::Guess;
use crate::rules::prelude::*;
use crate::snapshot::host::PathsFrom;
use crate::snapshot::{Failure, FailureKind, Product};

pub const RULE: Rule = Rule {
    id: "config-invalid",
    title: "An agent would reject its configuration files at the next start",
    fault: "A file that the agent loads has a syntax error, a misspelled or misplaced key, a \
        value that the agent rejects or a repeated block that is allowed only once. Or the file \
        names a host volume or certificate that does not exist. A running agent keeps the settings \
        that it read earlier, so the error shows only when the agent restarts.",
    not_a_fault: "A file that the agent does not load. A file that has not changed since the \
        agent started. For a running agent, a key that nclu does not know is only a note, because \
        the key may belong to a newer version.",
    fix: "Fix the line that the finding shows before the agent starts again. To check the files \
        with the agent's own parser, run `nomad config validate` or `consul validate`.",
    check: |cluster| super::each_agent(cluster, |local| Ok(check(cluster, local))),
};

fn check(cluster: &Cluster, local: &Local) -> Vec<Fault> {
    let is_unsure = |unknown: &&UnknownKey| may_be_valid(local, unknown);
    for unknown in local.fatal_unknown_keys().filter(is_unsure) {
        let reason = format!("nclu does not know the key {}", unknown.block.join(&unknown.name));
        cluster.mark_not_checked(unknown.at.to_string(), Failure::new(FailureKind::Other, reason));
    }
    // A key that may be valid gets a note only if the agent is running and has not read it yet.
    let unknown_keys = local
        .fatal_unknown_keys()
        .filter(|unknown| !is_unsure(unknown) || local.agent.process.is_some());
    local
        .refusals()
        .iter()
        .map(|refusal| refusal_fault(local, refusal))
        .chain(unknown_keys.map(|unknown| unknown_key(local, unknown)))
        .collect()
}

/// Whether the key may belong to a newer agent or plugin. Files that the operator names before
/// they are installed are judged by the versions that nclu knows.
fn may_be_valid(local: &Local, unknown: &UnknownKey) -> bool {
    let is_installed =
        local.agent.process.is_some() || local.agent.paths_from == PathsFrom::Convention;
    unknown.guess == Guess::Unknown
        && (is_installed || unknown.block.parts().starts_with(&["plugin"]))
}

fn refusal_fault(local: &Local, Refusal { message, at }: &Refusal) -> Fault {
    let fault = would_not_start(local, &at.file, message).cause(message);
    let fault = if at.line == 0 { fault.seen(&at.file, message) } else { fault.at(at, "") };
    with_fix(local, fault, &edit_for(message, at))
}

fn unknown_key(local: &Local, unknown: &UnknownKey) -> Fault {
    let (product, place) = (local.agent.product, unknown.place());
    let (file, name) = (&unknown.at.file, &unknown.name);
    let key = unknown.block.join(name).to_string();
    let cause = format!("{product} has no key {name} {place}, and rejects unknown keys");
    let mut fault = would_not_start(local, file, &key).cause(&cause);
    if may_be_valid(local, unknown) {
        let summary = format!("{} may not start again with {file}", local.who());
        fault = local.fault(Severity::Note, file, key, summary).cause(cause).likely();
    } else if unknown.guess == Guess::Unknown {
        let newest = match product {
            Product::Nomad => "2.0",
            _ => "1.22",
        };
        let assumed = format!("nclu does not know your version, and assumes {newest} or older");
        fault = fault.cause(format!("{cause}. {assumed}")).likely();
    }
    let (fault, edit) = unknown.add_evidence(fault);
    with_fix(local, fault, &edit)
}

fn would_not_start(local: &Local, file: &str, part: &str) -> Fault {
    let (severity, verb) = match local.agent.process {
        Some(_) => (Severity::Warning, "would not start again"),
        None => (Severity::Error, "cannot start"),
    };
    let stopped_node = local.node_id().filter(|_| local.agent.process.is_none());
    let fault = local
        .fault(severity, file, part, format!("{} {verb} with {file}", local.who()))
        .explains(stopped_node.map(|node| State::AgentCannotStart(node.to_owned())));
    if local.agent.paths_from == PathsFrom::Convention { fault.likely() } else { fault }
}

fn with_fix(local: &Local, fault: Fault, edit: &str) -> Fault {
    match local.agent.process {
        Some(_) => fault.fix(
            Risk::Safe,
            format!("{edit} before the next restart. The running agent keeps its old settings"),
        ),
        None => fault.fix(Risk::Safe, edit),
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::healthy;
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Product;

    const FILE: &str = "/etc/nomad.d/zone.hcl";

    #[test]
    fn says_why_nomad_would_refuse_a_file() {
        for (text, why) in [
            ("client {\n gc_max_alocs = 80\n}", "rename gc_max_alocs to gc_max_allocs"),
            ("host_network \"a\" { cidr = \"10.0.0.0/8\" }", "belongs in client"),
            ("client {", "never closed"),
            (
                "plugin \"docker\" { config { volume { enabled = true } } }",
                "rename volume to volumes",
            ),
            ("plugin \"docker\" { config { image_delay = \"1h\" } }", "belongs in config.gc"),
            ("log_level = \"warning\"", "must be one of"),
            ("client { reserved { reserved_ports = \"22 80\" } }", "ports and ranges"),
            ("tls {}\ntls {}", "written twice"),
            ("client { gc_interval = \"7d\" }", "duration"),
            ("client { servers = \"a\" }", "list of strings"),
            ("client { host_volume \"a\" {} }", "has no path"),
            ("data_dir = \"data\"", "absolute"),
            (r#"{"client": {"reserved": {"cpu": 1}}}"#, "holds only objects"),
        ] {
            assert_eq!(
                healthy().with_file(FILE, text).fires(&RULE, &[FILE, why]).severity,
                Severity::Warning
            );
        }
    }

    #[test]
    fn consul_is_strict_where_nomad_is_loose() {
        healthy().with_file(FILE, "ports { rpc = \"4647\" }").silent(&RULE);
        healthy()
            .with_file("/etc/consul.d/z.hcl", "ports { dns = \"53\" }")
            .fires(&RULE, &["whole number"]);
    }

    #[test]
    fn a_dead_agent_whose_volume_is_gone_cannot_start() {
        let fault =
            Fixture::recorded("config-production-6").fires(&RULE, &["/etc/gone", "cannot start"]);
        assert_eq!(fault.severity, Severity::Error);
    }

    #[test]
    fn an_invalid_file_is_the_cause_of_a_down_node() {
        let nodes = Fixture::recorded("nodes-3");
        let down = nodes.ask(|cluster| {
            cluster.nodes().unwrap().iter().find(|node| node.is_down()).unwrap().id.clone()
        });
        let on_that_node = nodes.edit_agent(Product::Nomad, |agent| {
            agent["ids"] = vec![down.clone()].into();
            agent["process"].take();
            agent["paths_from"] = "convention".into();
        });
        let findings = on_that_node.with_file(FILE, "client {").findings();
        let cause = findings.iter().find(|finding| finding.rule == RULE.id).unwrap();
        assert!(cause.effects.iter().any(|effect| effect.rule == "node-down"), "{findings:#?}");
    }

    #[test]
    fn only_the_consul_and_vault_blocks_accept_a_letter_as_a_boolean() {
        healthy()
            .with_file(FILE, "consul { ssl = \"t\", verify_ssl = 2 }\nvault { enabled = \"F\" }")
            .silent(&RULE);
        healthy().with_file(FILE, "enable_debug = \"t\"").fires(&RULE, &["true or false"]);
    }

    #[test]
    fn an_excerpt_keeps_the_blocks_that_open_on_its_line_and_no_neighbour() {
        let text = "client { node_class = \"a\", reserved { cpux = 1 } }";
        let fault = healthy().with_file(FILE, text).fires(&RULE, &[]);
        let shown = &fault.evidence[0].location.as_ref().unwrap().text;
        assert_eq!(shown, "client {                   reserved { cpux = 1");
    }

    #[test]
    fn a_key_of_a_newer_version_is_no_problem() {
        assert!(
            !healthy()
                .with_file(FILE, "client { quantum = true }")
                .fires(&RULE, &["quantum"])
                .is_problem()
        );
    }

    #[test]
    fn a_file_that_the_agent_started_with_is_valid() {
        let started_later = |agent: &mut serde_json::Value| {
            agent["process"]["started"] = "2999-01-01T00:00:00Z".into()
        };
        healthy()
            .with_file(FILE, "client { gc_max_alocs = 1 }")
            .edit_agent(Product::Nomad, started_later)
            .silent(&RULE);
    }

    #[test]
    fn an_unreadable_file_is_not_checked() {
        healthy().with_unreadable_file(FILE).not_checked(&RULE);
    }
}
