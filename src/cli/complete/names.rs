//! Names for completion, from the cluster that the command line selects.

use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use clap::{CommandFactory, FromArgMatches};

use super::ValueKind;
use crate::cli::Cli;
use crate::cli::scope::ScopeArgs;
use crate::cli::source::SourceArgs;
use crate::facts::{Cluster, Seen};
use crate::model::what_if::Voters;
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::{Failure, FailureKind, Outcome};
use crate::text::prose::plain;
use crate::views::why::node::local_clients;

/// Reads time out first, so that Nomad's names still arrive when Consul does not answer.
const READ_TIMEOUT: Duration = Duration::from_millis(300);
const TOTAL_TIMEOUT: Duration = Duration::from_millis(400);

/// Each name with a description.
type Names = Vec<(String, String)>;

/// What an error or a timeout holds back is left out.
pub fn live(words: Vec<String>, wanted: Vec<ValueKind>, start: String) -> Names {
    let (sender, receiver) = mpsc::channel();
    let deadline = Instant::now() + TOTAL_TIMEOUT;
    std::thread::spawn(move || read(&words, &wanted, &start, &sender));
    let next = || receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
    let mut names: Names = std::iter::from_fn(next).flatten().collect();
    names.retain(|(name, _)| plain(name) == *name);
    names.into_iter().map(|(name, help)| (name, plain(help))).collect()
}

fn read(words: &[String], wanted: &[ValueKind], start: &str, out: &Sender<Names>) -> Option<()> {
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(words).ok()?;
    let (command, flags) = matches.subcommand()?;
    let (verb, flags) = flags.subcommand().unwrap_or((command, flags));
    let mut source = SourceArgs::from_arg_matches(flags).ok()?;
    source.timeout = READ_TIMEOUT;
    let scope = ScopeArgs::from_arg_matches(flags).ok()?.unchecked().ok()?;
    let all = |cluster: &Cluster| {
        wanted.iter().flat_map(|&wanted| names(cluster, wanted, start)).collect()
    };
    let mut session = source.open().ok()?;
    // Other runs read the agent's state first, so that no request hangs. Here the timeout is
    // enough.
    let skipped = Outcome::Unknown(Failure::new(FailureKind::Skipped, "skipped for completion"));
    session.snapshot.reads.insert(nomad::agent().request.key(), skipped);
    out.send(session.ask(&scope, all)).ok()?;
    if verb == "lose" && wanted.contains(&ValueKind::Node) {
        let servers = |cluster: &Cluster| {
            let all = Voters::all(cluster).into_iter().flat_map(|voters| voters.alive);
            all.map(|server| (server.name.to_owned(), "server".to_owned())).collect()
        };
        out.send(session.ask(&scope, servers)).ok()?;
    }
    // Only `why` knows a client that has not registered. Reading this host may take too long, so
    // the other names are sent first.
    if command == "why" && wanted.contains(&ValueKind::Node) {
        let here = |cluster: &Cluster| {
            local_clients(cluster).into_iter().map(|it| (it.name, "this host".to_owned())).collect()
        };
        out.send(session.ask(&scope, here)).ok()?;
    }
    Some(())
}

fn names(cluster: &Cluster, wanted: ValueKind, start: &str) -> Names {
    let in_scope =
        |namespace: &String| cluster.scope.namespace.iter().all(|only| only == namespace);
    let named = |name: &str, help: &str| (name.to_owned(), help.to_owned());
    match wanted {
        ValueKind::Namespace => all(cluster.get_some(nomad::namespaces()))
            .map(|it| named(&it.name, "namespace"))
            .collect(),
        ValueKind::Node => {
            all(cluster.visible_nodes()).map(|node| named(&node.name, &node.status)).collect()
        }
        ValueKind::Datacenter => {
            all(cluster.visible_nodes()).map(|node| named(&node.datacenter, "datacenter")).collect()
        }
        ValueKind::Plugin => all(cluster.get_some(nomad::plugins()))
            .map(|plugin| named(&plugin.id, "CSI plugin"))
            .collect(),
        ValueKind::Job => all(cluster.visible_job_stubs())
            .filter(|job| {
                in_scope(&job.namespace) && (job.parent_id.is_empty() || start.contains('/'))
            })
            .map(|job| named(&job.id, &format!("{} job in {}", job.r#type, job.namespace)))
            .collect(),
        ValueKind::Service => {
            let in_nomad =
                all(cluster.get_some(nomad::services())).filter(|list| in_scope(&list.namespace));
            let in_nomad = in_nomad
                .flat_map(|list| &list.services)
                .map(|it| named(&it.service_name, "Nomad service"));
            let in_consul =
                cluster.get_some(consul::services("")).into_iter().flat_map(|names| names.0.keys());
            in_nomad.chain(in_consul.map(|name| named(name, "Consul service"))).collect()
        }
        // The list is costly for the servers, so it is read only for what starts like an ID.
        ValueKind::Alloc if !start.is_empty() && start.chars().all(|c| c.is_ascii_hexdigit()) => {
            all(cluster.visible_allocs())
                .filter(|alloc| alloc.is_live() && in_scope(&alloc.namespace))
                .map(|alloc| named(alloc.short_id(), &alloc.name))
                .collect()
        }
        ValueKind::Alloc | ValueKind::Path | ValueKind::Rule => Vec::new(),
    }
}

fn all<L: IntoIterator>(list: Seen<L>) -> impl Iterator<Item = L::Item> {
    list.into_iter().flatten()
}
