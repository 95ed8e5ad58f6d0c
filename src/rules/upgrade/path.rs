use crate::model::upgrade::releases::{self, dotted};
use crate::model::upgrade::{Agent, Upgrade};
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "upgrade-path",
    title: "The cluster cannot go straight to this release",
    fault: "Nomad does not support a downgrade, because an older release may not read the data of \
        a newer release. Agents work together across at most two release series, so a longer \
        upgrade needs releases in between. That is a note, and the report's table gives the order.",
    not_a_fault: "Older agents that catch up with newer agents. A release that every agent runs \
        already is a note.",
    fix: "Upgrade in the steps that the report gives. To go back, build a new cluster.",
    check: |cluster| Ok(Vec::from_iter(Upgrade::proposed(cluster)?.as_ref().and_then(check))),
};

fn check(upgrade: &Upgrade) -> Option<Fault> {
    let (target, subject) = (dotted(upgrade.target), Subject::cluster(Product::Nomad));
    let newest = upgrade.agents.iter().map(|agent| agent.release).max()?;
    let fault = match upgrade.start() {
        None if newest == upgrade.target => {
            Fault::note(subject.part("same"), format!("every agent runs Nomad {target} already"))
                .cause("there is nothing to upgrade")
                .fix(Risk::Safe, "name a later release")
        }
        None => {
            let summary = format!("Nomad {target} would be a downgrade from {}", dotted(newest));
            let fix = "stay on this release. To go back, build a new cluster on the older release, \
                and move the jobs to it";
            Fault::error(subject.part("downgrade"), summary)
                .cause("Nomad does not support a downgrade. An older release may not read the data")
                .fix(Risk::RisksData, fix)
                .step(Step::by_hand(Risk::RisksData, fix))
                .step(super::fix::check(newest))
        }
        Some(start) => {
            upgrade.changes().ok()?;
            let path = releases::path(start, upgrade.target);
            let stops = Some(&path[..path.len() - 1]).filter(|stops| !stops.is_empty())?;
            let stops = list(stops.iter().copied().map(dotted));
            let summary =
                format!("the upgrade from {} to {target} goes through {stops}", dotted(start));
            Fault::note(subject.part("steps"), summary)
                .cause("Nomad's agents work together across at most two release series")
                .fix(Risk::MayInterrupt, format!("first upgrade every agent to {stops}, in turn"))
        }
    };
    let runs = |agent: &Agent| format!("{} runs {}", agent.name, dotted(agent.release));
    Some(fault.seen(nomad::members(), list(upgrade.agents.iter().map(runs))))
}
