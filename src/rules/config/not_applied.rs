use itertools::Itertools;

use super::wording::named;
use crate::model::config::{Change, Comparison, Difference, Local};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "config-not-applied",
    title: "An agent's configuration files changed after the agent read them",
    fault: "A file was added, edited or removed, and the agent still runs with its old settings. \
        A reload applies only a few settings. Nomad reloads the log level, TLS and some server \
        tuning. Consul reloads services, checks, watches, node metadata, the log level, tokens, \
        TLS, DNS settings and most limits. A reload does not add a host network, \
        a host volume or `meta`.",
    not_a_fault: "A value that a flag overrides, a go-sockaddr template, a change of comments or \
        layout, and metadata that was set through the API. nclu does not store secrets, so it \
        cannot see that a secret has changed.",
    fix: "Restart the agent, or reload the agent if the finding says that a reload is enough. \
        Tasks keep running during a restart.",
    check: |cluster| super::each_agent(cluster, |local| check(cluster, local)),
};

/// Reports one fault for the agent, because one restart applies all the changes.
fn check<'s>(cluster: &Cluster<'s>, local: &Local<'s>) -> Seen<Option<Fault>> {
    // Do not advise a restart that would fail.
    if local.is_invalid() || !local.missing_settings(cluster).is_empty() {
        return Ok(None);
    }
    let Some(Comparison { source, files, differences }) = local.comparison(cluster)? else {
        return Ok(None);
    };
    let Some(first) = differences.first() else { return Ok(None) };
    let what = match &first.change {
        Change::Added { .. } => format!("without {}", named(&first.path)),
        Change::Edited { running, .. } => format!("with {} = {running}", first.path),
        Change::Removed => format!("with {}, which its files no longer have", named(&first.path)),
    };
    let more = match differences.len() - 1 {
        0 => String::new(),
        more => format!(" (and {})", count(more, "more change")),
    };
    let changed =
        differences.iter().filter_map(Difference::at).map(|at| &at.file).unique().collect_vec();
    let file = changed.first().copied().or(local.agent.paths.last()).map_or("", String::as_str);
    let is_new = |file: &str| {
        files
            .is_some_and(|files| !files.iter().any(|old| std::path::Path::new(file).ends_with(old)))
    };
    let started = local.agent.process.as_ref().and_then(|process| process.started);
    let age = started.map(|time| local.host.age(time, cluster.snapshot));
    let ago = age.map(|age| format!(" {} ago", duration(age))).unwrap_or_default();
    let cause = match &changed[..] {
        [file] if is_new(file) => format!("{file} did not exist when the agent started{ago}"),
        [] => format!("the configuration files changed after the agent started{ago}"),
        _ => {
            let lines = differences.iter().filter_map(Difference::at).unique_by(|at| &at.file);
            format!("{} changed after the agent started{ago}", list(lines))
        }
    };
    let summary = format!("{} still runs {what}{more}", local.who());
    let mut fault =
        local.fault(Severity::Warning, file, local.agent.product.program(), summary).cause(cause);
    for Difference { path, change, .. } in &differences {
        fault = match change {
            Change::Added { at } => fault.at(at, "not in the running agent"),
            Change::Edited { at, running, .. } => {
                fault.at(at, format!("the running agent has {running}"))
            }
            Change::Removed => fault.seen(
                &source,
                format!("the running agent has {}, but no file sets it", named(path)),
            ),
        };
    }
    let fault = fault
        .with(files.filter(|_| changed.iter().any(|file| is_new(file))), |fault, files| {
            fault.seen(&source, format!("the agent loaded only {}", list(files)))
        })
        .explains(local.lost(differences.iter().map(|difference| &difference.path)));
    let reloads = differences.iter().all(|difference| difference.reloads);
    let fault = local.then_apply(fault, "", Vec::new(), reloads);
    // If the process is not visible, its flags are unknown, and a flag may override the file.
    Ok(Some(if local.agent.process.is_some() { fault } else { fault.likely() }))
}

#[cfg(test)]
mod tests {
    use super::super::testing::healthy;
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Product;

    const FILE: &str = "/etc/nomad.d/zone.hcl";

    #[test]
    fn files_rewritten_with_the_same_content_have_no_difference() {
        healthy().silent(&RULE);
    }

    #[test]
    fn names_what_was_added_edited_or_removed() {
        for (file, text, mention) in [
            (FILE, r#"client { host_volume "a" { path = "/a" } }"#, "without host volume \"a\""),
            (FILE, "client { gc_interval = \"3m\" }", "client.gc_interval = \"2m\""),
            (FILE, "consul { auth = \"a:b\" }", "consul.auth"),
            ("/etc/nomad.d/docker.json", "{}", "plugin \"docker\", which its files no longer have"),
            ("/etc/nomad.d/nomad.hcl", "", "server.enabled"),
            ("/etc/consul.d/z.hcl", "ports { grpc = 8503 }", "ports.grpc = 8502"),
        ] {
            healthy().with_file(file, text).fires(&RULE, &[mention, "restart"]);
        }
    }

    #[test]
    fn says_when_a_reload_is_enough() {
        healthy()
            .with_file(FILE, "log_level = \"debug\"")
            .fires(&RULE, &["reload the agent", "kill -HUP"]);
        Fixture::recorded("config-production-3")
            .fires(&RULE, &["node_meta.rack", "web.hcl", "reload the agent"]);
    }

    /// Edited: a newer Consul reports the gRPC port of its files, but nothing listens on the port.
    #[test]
    fn a_port_that_was_only_reloaded_is_not_open() {
        let reloaded = |closed: &[u16]| {
            healthy()
                .with_file("/etc/consul.d/z.hcl", "ports { grpc = 8502 }")
                .running(Product::Consul, "1.17.0")
                .edit_agent(Product::Consul, |it| it["process"]["closed_ports"] = closed.into())
        };
        reloaded(&[8502]).fires(&RULE, &["without ports.grpc", "A reload is not enough"]);
        reloaded(&[]).silent(&RULE);
    }

    #[test]
    fn consul_reloads_its_dns_settings() {
        healthy()
            .with_file("/etc/consul.d/z.hcl", "recursors = [\"192.0.2.53\"]")
            .fires(&RULE, &["recursors", "reload the agent"]);
    }

    /// Edited: the agent reports a key of the Docker plugin that no file has.
    #[test]
    fn a_plugins_own_defaults_are_no_removed_keys() {
        let reporting = |version, key: &str| {
            let touched = healthy().with_file(FILE, "").running(Product::Nomad, version);
            touched.edit("nomad /v1/agent/self", |agent| {
                let settings = &mut agent["Settings"];
                settings["values"][format!("plugin.docker.config.{key}")] = true.into();
                let members = settings["members"]["plugin.docker.config"].as_array_mut().unwrap();
                members.push(key.into());
            })
        };
        reporting("2.0.3", "gc.container").silent(&RULE);
        reporting("2.0.2", "gc.container").fires(&RULE, &["gc.container"]);
        reporting("2.0.3", "disable_log_collection").fires(&RULE, &["disable_log_collection"]);
    }

    #[test]
    fn a_flag_a_template_or_another_spelling_is_no_difference() {
        for text in [
            "datacenter = \"dc9\"",
            "bind_addr = \"{{ GetPrivateIP }}\"",
            "client { gc_interval = \"120s\" }",
        ] {
            healthy().with_file(FILE, text).silent(&RULE);
        }
    }

    #[test]
    fn no_restart_is_advised_while_a_file_is_invalid_or_unread() {
        healthy().with_file(FILE, "client { node_class = \"a\", gc_max_alocs = 1 }").silent(&RULE);
        healthy().with_unreadable_file("/etc/nomad.d/client.hcl").not_checked(&RULE);
    }

    #[test]
    fn the_local_client_is_compared_when_the_address_names_a_server() {
        let unprivileged = Fixture::recorded("config-elsewhere-2");
        unprivileged.fires(&RULE, &["worker-1 still runs without host network \"private\""]);
        let client = unprivileged
            .ask(|cluster| format!("http://{}:4646", cluster.nodes().unwrap()[0].address));
        unprivileged
            .deny(nomad::agent().at(Some(&client)))
            .fires(&RULE, &["host network \"private\""]);
    }
}
