use itertools::Itertools;

use crate::facts::WhatIf;
use crate::model::what_if::{Critical, Reason};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "what-if-node-critical",
    title: "The cluster cannot afford to lose a node",
    fault: "If this one machine is lost, some of its allocations find no other node, or Nomad or \
            Consul loses its quorum. A long wait for a replacement, or a periodic job without \
            another node, is a warning. `nclu what-if lose --each` reports it.",
    not_a_fault: "A node whose allocations fit elsewhere in any order, even if a service pauses \
                  or data stays behind. `nclu what-if lose NODE` reports those too.",
    fix: "Add a node that can take over the work, or add servers.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    if !matches!(cluster.what_if(), Some(WhatIf::LoseEach)) {
        return Ok(Vec::new());
    }
    Ok(Critical::all(cluster)?.iter().flat_map(|it| [quorum(it), work(it)]).flatten().collect())
}

fn quorum(node: &Critical) -> Option<Fault> {
    let lost = node.reasons.iter().filter(|reason| matches!(reason, Reason::Quorum { .. }));
    let evidence = lost.map(|reason| format!("without {}, {reason}", node.name)).collect_vec();
    let fault = cannot_lose(
        Severity::Error,
        "would lose a quorum without",
        Subject::new(Kind::Server, &node.name),
    )
    .cause("the voting servers that would be left are too few for a quorum")
    .fix(Risk::Safe, "run three or five servers on separate machines, and keep all of them alive");
    (!evidence.is_empty())
        .then(|| evidence.iter().fold(fault, |fault, text| fault.seen("/v1/status/peers", text)))
}

fn work(node: &Critical) -> Option<Fault> {
    let jobs = node.reasons.iter().filter_map(|reason| match reason {
        Reason::Work { job, is_certain, .. } => Some((job, *is_certain, reason)),
        Reason::Quorum { .. } => None,
    });
    let subject = Subject::node(&node.name);
    let fault = match jobs.clone().map(|(_, is_certain, _)| is_certain).max()? {
        true => cannot_lose(Severity::Error, "cannot afford to lose", subject)
            .cause("some allocations would not run again on any other node"),
        false => cannot_lose(Severity::Warning, "may not be able to replace", subject)
            .cause("some work would wait for a long time, or may not run on the other nodes"),
    };
    let separator = node.name.starts_with('-').then_some("--");
    let fault = fault
        .fix(Risk::Safe, "add a node that can take over the work, or change the jobs")
        .look(["nclu", "what-if", "lose"].into_iter().chain(separator).chain([node.name.as_str()]));
    Some(jobs.fold(fault, |fault, (job, _, reason)| {
        fault
            .also([Subject::new(Kind::Job, &job.id).in_namespace(&job.namespace)])
            .seen(nomad::allocs(), format!("without {}, {reason}", node.name))
    }))
}

fn cannot_lose(severity: Severity, verb: &str, subject: Subject) -> Fault {
    let (summary, key) = (format!("the cluster {verb} {}", subject.name), (verb, subject.kind));
    Fault::new(severity, subject, summary)
        .merge(key, format!("the cluster {verb} any one of {{names}}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::what_if::testing::open_cluster;

    #[test]
    fn only_the_nodes_without_a_substitute_are_named() {
        let summaries = open_cluster().what_if(WhatIf::LoseEach).summaries(&RULE);
        let expected = [
            "the cluster would lose a quorum without node-1",
            "the cluster cannot afford to lose node-1",
            "the cluster cannot afford to lose node-3",
        ];
        assert_eq!(summaries, expected);
        open_cluster().silent(&RULE);
    }
}
