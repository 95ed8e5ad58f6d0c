use itertools::Itertools;

use super::wording::named;
use crate::model::config::{Change, Comparison, Difference, Local};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "config-not-applied",
    title: "An agent's files have changed since it read them",
    fault: "A file was added, edited or removed, and the agent still runs with what it read before. A reload \
        applies little: in Nomad the log level, TLS and some server tuning, in Consul services, checks and node \
        metadata. It adds no host network, host volume or `meta`.",
    not_a_fault: "A value that a flag overrides, a go-sockaddr template, a change of comments or layout, and \
        metadata that was set through the API. nclu keeps no secrets, so it cannot see that one has changed.",
    fix: "Restart the agent, or reload it where the finding says that this is enough. Tasks outlive a restart.",
    check: |cluster| super::each_agent(cluster, |local| check(cluster, local)),
};

/// One fault for the agent, because one restart mends them all.
fn check<'s>(cluster: &Cluster<'s>, local: &Local<'s>) -> Seen<Option<Fault>> {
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
    let ago =
        started.map(|time| format!(" {} ago", duration(cluster.age(time)))).unwrap_or_default();
    let cause = match &changed[..] {
        [file] if is_new(file) => format!("{file} was not there when the agent started{ago}"),
        [] => format!("its files have changed since the agent started{ago}"),
        files => format!("{} changed after the agent started{ago}", list(files)),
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
            Change::Removed => {
                fault.seen(&source, format!("the agent has {}, and no file does", named(path)))
            }
        };
    }
    let fault = fault
        .with(files.filter(|_| changed.iter().any(|file| is_new(file))), |fault, files| {
            fault.seen(&source, format!("it loaded only {}", list(files)))
        })
        .explains(local.lost(differences.iter().map(|difference| &difference.path)));
    let fault =
        local.then_apply(fault, "", differences.iter().all(|difference| difference.reloads));
    Ok(Some(fault))
}
