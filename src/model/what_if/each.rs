//! The machines that the cluster cannot afford to lose, by the placement model and the quorum.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::rc::Rc;

use super::{Delay, FailedVersion, NextRun, Voters};
use crate::facts::{Cluster, JobKey, Outage, Seen};
use crate::model::placement::{Displaced, Fit, Placement, Planner, Replacement};
use crate::snapshot::Product;

pub struct Critical {
    pub name: String,
    pub reasons: Vec<Reason>,
}

pub enum Reason {
    Quorum {
        product: Product,
        left: usize,
        total: usize,
    },
    /// `text` names the group, and says what becomes of it.
    Work {
        job: JobKey,
        is_certain: bool,
        text: String,
    },
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Quorum { product, left, total } => {
                write!(f, "{product} would lose its quorum, with {left} of {total} voters left")
            }
            Self::Work { text, .. } => f.write_str(text),
        }
    }
}

impl Critical {
    /// By name. A node that cannot be judged is listed as not checked.
    pub fn all(cluster: &Cluster) -> Seen<Rc<Vec<Self>>> {
        cluster.cached("critical nodes", || {
            let mut reasons = BTreeMap::<String, Vec<Reason>>::new();
            let (all_voters, nodes) = (Voters::all(cluster), cluster.nodes());
            cluster.jobs();
            let mut machines = BTreeMap::new();
            let running = nodes?.iter().filter(|node| !node.is_down());
            machines.extend(running.map(|it| {
                ((it.name.as_str(), it.id.as_str()), Outage::loss(it.name.clone(), &[it]))
            }));
            for server in all_voters.iter().flat_map(|voters| &voters.alive) {
                if !machines.values().any(|machine| machine.has_agent(server.name, server.ip())) {
                    let mut machine = Outage::loss(server.name.to_owned(), &[]);
                    machine.add_host(server.name, server.ip());
                    machines.insert((server.name, ""), machine);
                }
            }
            let (mut planner, mut lacking) = (Planner::new(cluster), HashMap::new());
            for outage in machines.values() {
                let quorums = all_voters.iter().filter(|voters| voters.lose_quorum_in(outage));
                let quorums = quorums.map(|it| Reason::Quorum {
                    product: it.product,
                    left: it.left_after(outage),
                    total: it.total,
                });
                let work = planner
                    .as_mut()
                    .ok()
                    .and_then(|it| work(cluster, it, outage, &mut lacking).ok());
                for reason in quorums.chain(work.into_iter().flatten()) {
                    reasons.entry(outage.name.clone()).or_default().push(reason);
                }
            }
            for run in NextRun::all(cluster) {
                if let Ok(Some(node)) = run.only_node(cluster) {
                    let text = format!("the next run of {} would have no node", run.group);
                    let reason = Reason::Work { job: run.group.job_key(), is_certain: false, text };
                    reasons.entry(node.name.clone()).or_default().push(reason);
                }
            }
            Ok(reasons.into_iter().map(|(name, reasons)| Self { name, reasons }).collect())
        })
    }
}

/// `lacking` keeps what each group lacks, because finding that out compares every node.
fn work<'a>(
    cluster: &Cluster<'a>,
    planner: &mut Planner<'a>,
    outage: &Outage,
    lacking: &mut HashMap<(String, Option<usize>), String>,
) -> Seen<Vec<Reason>> {
    let all = Displaced::by(cluster, outage)?;
    let mut reasons = Vec::new();
    for (displaced, outcome) in all.iter().zip(planner.plan(outage, &all, false)?.outcomes) {
        let group = displaced.group;
        let (is_certain, fate) = match outcome.map(|outcome| outcome.fit) {
            None if displaced.replacement == Replacement::Forbidden => {
                (true, "would not be replaced: its disconnect block forbids that".to_owned())
            }
            None if displaced.replacement == Replacement::BehindBlockedCanary => {
                (true, "would not be replaced: its canary finds no node".to_owned())
            }
            None if displaced.would_run_nowhere(cluster)? => {
                (true, "would run on no node".to_owned())
            }
            None | Some(Fit::AnyOrder) => {
                match (FailedVersion::of(cluster, displaced)?, Delay::of(outage, displaced)) {
                    (Some(failed), _) => {
                        (failed.is_certain, "would get a version that has failed".to_owned())
                    }
                    (None, Some(delay)) => (false, delay.to_string()),
                    (None, None) => continue,
                }
            }
            Some(Fit::No { index, .. }) => {
                let key = (group.to_string(), index);
                if !lacking.contains_key(&key) {
                    lacking.insert(key.clone(), lack(cluster, outage, displaced, index)?);
                }
                (true, format!("would find no place: {}", lacking[&key]))
            }
            Some(Fit::NotTogether(rivalry)) => (true, format!("may find no place: {rivalry}")),
            Some(Fit::ByEviction(_)) => (false, "would fit only by evicting other jobs".to_owned()),
            Some(Fit::IfPackedWell(rivalry) | Fit::Undecided(rivalry)) => {
                (false, format!("may find no place: {rivalry}"))
            }
        };
        let (job, text) = (JobKey::origin(group.job), format!("{group} {fate}"));
        reasons.push(Reason::Work { job, is_certain, text });
    }
    Ok(reasons)
}

fn lack(
    cluster: &Cluster,
    outage: &Outage,
    displaced: &Displaced,
    index: Option<usize>,
) -> Seen<String> {
    if let Some(volume) = displaced.sticky_volume() {
        return Ok(format!("it needs its sticky host volume \"{}\"", volume.source));
    }
    let placement = Placement::after(cluster, outage, displaced, index)?;
    Ok(match placement.blame().first() {
        Some(blame) => format!("it needs {}", blame.need),
        None => "no other suitable node is ready and eligible".to_owned(),
    })
}
