use std::collections::BTreeSet;

use super::wording::{dotted, edit_for};
use crate::model::config::{Local, Refusal, UnknownKey};
use crate::parse::agent::UNCLOSED_BLOCK;
use crate::parse::agent::keys::Guess;
use crate::rules::prelude::*;
use crate::snapshot::{Failure, FailureKind};
use crate::text::location::Location;

pub const RULE: Rule = Rule {
    id: "config-invalid",
    title: "An agent would reject its configuration files at the next start",
    fault: "A file that the agent loads has a syntax error, a key that the agent's release does \
        not have, a value or a combination of values that the agent rejects, or a repeated block \
        that is allowed only once. Or the file names a host volume or certificate that does not \
        exist. A running agent keeps the settings that it read earlier, so the error shows only \
        when the agent restarts.",
    not_a_fault: "A file that the agent does not load. A file that has not changed since the \
        agent started. If the agent is newer than the releases that nclu knows, an unknown key is \
        only a note.",
    fix: "Fix the line that the finding shows before the agent starts again. To check the files \
        with the agent's own parser, run `nomad config validate` or `consul validate`. Those \
        commands skip the checks that an agent runs as it starts, so they can pass such a file.",
    check: |cluster| super::each_agent(cluster, |local| Ok(check(cluster, local))),
};

pub(super) fn check(cluster: &Cluster, local: &Local) -> Vec<Fault> {
    let unknown_keys = local.fatal_unknown_keys().map(|key| unknown_key(cluster, local, key));
    let refusals = local.refusals();
    let refusals = refusals.iter().map(|refusal| refusal_fault(cluster, local, refusal));
    // A guess would hide the real reason why an agent has stopped. It stays listed as not checked.
    let hides_guesses = local.agent.process.is_none() && local.may_be_older();
    refusals.chain(unknown_keys).filter(|fault| fault.is_problem() || !hides_guesses).collect()
}

fn refusal_fault(cluster: &Cluster, local: &Local, refusal: &Refusal) -> Fault {
    let Refusal { message, at, since } = refusal;
    let fault = match since.zip(local.release.assumption()) {
        None => local.would_not_start(&at.file, message, &at.file).cause(message),
        Some((since, assumption)) => {
            let fault = match local.may_be_older() {
                true => may_not_start(cluster, local, at, message, &assumption),
                false => local.would_not_start(&at.file, message, &at.file).likely(),
            };
            fault.cause(format!("from version {}, {message}. {assumption}", dotted(since)))
        }
    };
    let fault = if at.line == 0 { fault.seen(&at.file, message) } else { fault.at(at, "") };
    let finders = [closing_brace, existing_path, existing_interface];
    let steps = finders.iter().find_map(|find| find(local, refusal));
    with_fix(local, fault, &edit_for(message, at), Vec::from_iter(steps))
}

fn closing_brace(local: &Local, Refusal { message, at, .. }: &Refusal) -> Option<Step> {
    let edit = Step::edit(Edit::append(&at.file, "}")).on(local.place());
    (message == UNCLOSED_BLOCK).then(|| edit.to("at the end, or where a block ends without one"))
}

/// A new, empty directory would hide a disk that is not mounted.
fn existing_path(local: &Local, refusal: &Refusal) -> Option<Step> {
    let (key, ..) = local.config.needed_paths().find(|(_, path, at)| {
        **at == refusal.at && local.agent.absent.iter().any(|absent| absent == path)
    })?;
    let (name, block) = key.0.split_last()?;
    let step = local.edit(block, &refusal.at, Edit::set(json!({name: "<PATH>"})));
    Some(step.blank("<PATH>", "where the file or directory is now"))
}

fn existing_interface(local: &Local, refusal: &Refusal) -> Option<Step> {
    const KEY: &str = "client.network_interface";
    local.config.get(KEY).filter(|setting| setting.at == refusal.at)?;
    let addresses = local.host.addresses.iter().filter(|address| !address.ip.is_loopback());
    let names: BTreeSet<_> = addresses.map(|address| &address.interface).collect();
    let meaning = format!("one of this host's interfaces: {}", list(names));
    Some(AgentSteps::of_local(local).ask(KEY, "<INTERFACE>", meaning))
}

fn unknown_key(cluster: &Cluster, local: &Local, unknown: &UnknownKey) -> Fault {
    let (release, place) = (local.release, unknown.place());
    let (file, name) = (&unknown.at.file, &unknown.name);
    let key = unknown.block.join(name).to_string();
    let product = release.product;
    let cause = format!("{} has no key {name} {place}, and rejects unknown keys", release.name());
    let depends_on_release = matches!(unknown.guess, Guess::OtherRelease(_) | Guess::Unknown);
    let fault = if !local.surely_lacks(unknown) {
        let reason = match release.is_assumed {
            true => format!("nclu does not know whether your version has the key {key}"),
            false => format!("nclu does not know whether {release} has the key {key}"),
        };
        may_not_start(cluster, local, &unknown.at, &key, &reason)
            .cause(format!("{product} rejects unknown keys, and {reason}"))
    } else if let Some(assumption) = release.assumption().filter(|_| depends_on_release) {
        local.would_not_start(file, &key, file).cause(format!("{cause}. {assumption}")).likely()
    } else {
        local.would_not_start(file, &key, file).cause(cause)
    };
    let (fault, edit) = unknown.add_evidence(fault, release);
    // A key that the release may have is left to the operator.
    let steps = if local.surely_lacks(unknown) { local.correct(unknown) } else { Vec::new() };
    with_fix(local, fault, &edit, steps)
}

/// A note on a line that nclu cannot judge. The line is also listed as not checked.
fn may_not_start(cluster: &Cluster, local: &Local, at: &Location, part: &str, why: &str) -> Fault {
    cluster.mark_not_checked(at.to_string(), Failure::new(FailureKind::Other, why));
    let again = if local.agent.process.is_some() { " again" } else { "" };
    let summary = format!("{} may not start{again} with {}", local.who(), at.file);
    local.fault(Severity::Note, &at.file, part, summary).likely()
}

fn with_fix(local: &Local, fault: Fault, edit: &str, steps: Vec<Step>) -> Fault {
    let restart = (local.agent.process.is_some() && fault.is_problem()).then(|| local.restart());
    let text = match (&local.agent.process, &restart) {
        (Some(_), Some(_)) => {
            format!("{edit}, then restart the agent. Until then, it keeps its old settings")
        }
        (Some(_), None) => {
            format!("{edit} before the next restart. The running agent keeps its old settings")
        }
        (None, _) => edit.to_owned(),
    };
    // The step may become a part of another finding's fix, so it says what is wrong.
    let by_hand = Step::by_hand(Risk::Safe, format!("{edit}: {}", fault.cause)).on(local.place());
    let steps = if steps.is_empty() { vec![by_hand] } else { steps };
    fault.fix(Risk::Safe, text).steps(steps).steps(restart.or(local.start()))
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
            ("client { max_kill_timeout = 30s }", "zone.hcl, at 30s"),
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
    fn an_unknown_key_is_a_problem_only_in_a_release_that_the_table_covers() {
        let is_problem = |version, key: &str| {
            let file = healthy().with_file(FILE, &format!("client {{ {key} = 1 }}"));
            file.running(Product::Nomad, version).faults(&RULE)[0].is_problem()
        };
        assert!(is_problem("1.11.3", "quantum") && is_problem("2.0.5", "quantum"));
        assert!(!is_problem("2.0.6", "quantum") && !is_problem("2.1.0", "gc_max_alocs"));
        // A late Enterprise patch release may have a backported key, but no misspelled key.
        assert!(
            !is_problem("1.11.9", "default_ineligible") && is_problem("1.11.9", "gc_max_alocs")
        );
    }

    #[test]
    fn a_key_of_another_release_names_that_release() {
        healthy()
            .with_file(FILE, "client { default_ineligible = true }")
            .fires(&RULE, &["Nomad 1.11.3 has no key", "added in 2.0.3"]);
        healthy()
            .with_file(FILE, "plugin \"raw_exec\" { config { no_cgroups = true } }")
            .fires(&RULE, &["removed in 1.8.0"]);
    }

    #[test]
    fn a_running_agent_of_an_unknown_release_may_be_an_older_release() {
        let fault = healthy()
            .with_file(FILE, "plugin \"raw_exec\" { config { no_cgroups = true } }")
            .running(Product::Nomad, "")
            .fires(&RULE, &["whether your version has"]);
        assert!(!fault.is_problem());
    }

    #[test]
    fn a_dotted_key_is_shown_as_blocks() {
        let fault = healthy()
            .with_file("/etc/consul.d/z.hcl", "acl.tokens.agent = \"hunter2\"")
            .fires(&RULE, &["acl > tokens"]);
        let pasted = &fault.fix.steps[1].edit.as_ref().unwrap().text;
        assert_eq!(pasted, "acl {\n  tokens {\n    agent = \"<VALUE>\"\n  }\n}");
        assert!(fault.is_problem() && !format!("{fault:?}").contains("hunter2"));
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

    /// Edited: the client is stopped, and has this file too.
    #[test]
    fn a_client_needs_its_interface_and_an_unknown_version_is_not_named() {
        let with = |text: &str| Fixture::recorded("start-failed-1").with_file(FILE, text);
        with("client { network_interface = \"ens5\" }").fires(&RULE, &["is ens5, but this host"]);
        assert!(with("client { network_interface = \"eth0\" }").faults(&RULE).is_empty());
        with("client { gc_max_alocs = 1 }").fires(&RULE, &["Nomad has no key"]);
    }
}
