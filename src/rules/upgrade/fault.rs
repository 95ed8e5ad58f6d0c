//! Words the finding for one use of one row.

use crate::model::upgrade::releases::dotted;
use crate::model::upgrade::{Change, Level, Outcome, Place, Upgrade, Use};
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub fn of(upgrade: &Upgrade, change: &Change, outcome: Outcome, used: &Use) -> Fault {
    let (subject, name, plural) = subject(&used.place);
    let predicate = match outcome {
        Outcome::NoStart => "would not start",
        Outcome::Rejected => "could not be submitted again",
        _ => change.summary.as_deref().unwrap_or_default(),
    };
    let summary = |name: &str| format!("on Nomad {}, {name} {predicate}", dotted(upgrade.target));
    let release = dotted(change.first_for(upgrade.target));
    let when = if outcome == Outcome::Faulty { "in" } else { "from" };
    let fault =
        Fault::new(severity(change, outcome, used), subject.part(&change.id), summary(&name))
            .merge(&change.id, summary(&format!("{plural} {{names}}")))
            .cause(format!("{when} Nomad {release}, {}", change.cause.replace("{}", &used.name)));
    let fault = match &used.place {
        Place::Agent { at: Some(at), .. } if at.line > 0 => fault.at(at, &used.seen),
        Place::Agent { at: Some(flag), .. } => fault.seen(&flag.file, &used.seen),
        Place::Job { group, path, nodes, .. } => fault
            .seen(&used.source, &used.seen)
            .in_job_file(group.job, path)
            .also(nodes.iter().map(|node| Subject::node(node))),
        _ => fault.seen(&used.source, &used.seen),
    };
    let fault = fault.seen(change.source(), format!("Nomad {release} has this change"));
    let fault = if change.likely || !used.is_certain { fault.likely() } else { fault };
    super::fix::add(fault, upgrade, change, used)
}

fn severity(change: &Change, outcome: Outcome, used: &Use) -> Severity {
    match (change.severity, outcome) {
        _ if used.is_harmless => Severity::Note,
        (Some(Level::Note), _) | (None, Outcome::Differs) => Severity::Note,
        (Some(Level::Warning), _) | (None, Outcome::Rejected | Outcome::Ignored) => {
            Severity::Warning
        }
        _ if change.likely || !used.is_certain => Severity::Warning,
        _ => Severity::Error,
    }
}

/// The subject, its name in a sentence, and the word for several of its kind.
fn subject(place: &Place) -> (Subject, String, &'static str) {
    let cluster = Subject::cluster(Product::Nomad);
    match place {
        Place::Cluster => (cluster, "the cluster".into(), "clusters"),
        Place::Policy(name) => (cluster.part(name), format!("ACL policy \"{name}\""), "policies"),
        Place::Agent { agent, .. } => {
            let kind = if agent.server.is_some() { Kind::Server } else { Kind::Node };
            (Subject::new(kind, agent.name), format!("{} {}", agent.noun(), agent.name), "agents")
        }
        Place::Job { group, task: None, .. } => ((*group).into(), group.to_string(), "jobs"),
        Place::Job { group, task: Some(task), .. } => {
            (Subject::from(*group).part(task), format!("task \"{task}\" of {group}"), "jobs")
        }
    }
}
