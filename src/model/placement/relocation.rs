//! Whether the allocations that an outage displaces fit on the other nodes, all at once.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use itertools::Itertools;

use super::constraint::written;
use super::offers::{Move, Offers};
use super::outcome::{Fit, NodeLoad, Outcome, Relocation, Rivalry};
use super::packing::{Packing, Pressure, Verdict};
use super::{Displaced, Replacement, may_evict};
use crate::facts::{Cluster, JobKey, Outage, Seen, all_seen};
use crate::snapshot::nomad::{Alloc, Job};

/// How many nodes to read for a group at first, and by what factor to widen the search.
const FIRST_SAMPLE: usize = 16;
const GROWTH: usize = 4;

impl Relocation {
    /// For the outage of the overlay. The outcomes are in the order of [`Displaced::by`].
    pub fn of(cluster: &Cluster, outage: &Outage) -> Seen<Rc<Self>> {
        cluster.cached("relocation", || {
            let (planner, displaced) = (Planner::new(cluster), Displaced::by(cluster, outage));
            planner?.plan(outage, &displaced?, true)
        })
    }
}

/// Plans any number of outages of one cluster.
pub struct Planner<'a> {
    cluster: &'a Cluster<'a>,
    offers: Offers<'a>,
    /// By the priority of the job that may evict.
    offers_after_eviction: HashMap<i64, Offers<'a>>,
    /// The drains that have begun already. Their allocations compete for the same room.
    draining: Outage,
}

impl<'a> Planner<'a> {
    pub fn new(cluster: &'a Cluster<'a>) -> Seen<Self> {
        let lists = cluster.required(|| {
            let (nodes, allocs) = (cluster.nodes(), cluster.allocs());
            cluster.sees_namespace(None).and(cluster.reservations()).and(allocs).and(nodes)
        });
        let draining = lists?.iter().filter(|node| node.drain && node.is_ready()).collect_vec();
        Ok(Self {
            cluster,
            offers: Offers::new(cluster, HashSet::new())?,
            offers_after_eviction: HashMap::new(),
            draining: Outage::drain(String::new(), &draining),
        })
    }

    pub fn plan(
        &mut self,
        outage: &Outage,
        displaced: &[Displaced<'a>],
        wants_example: bool,
    ) -> Seen<Relocation> {
        let mut others = self.draining.clone();
        others.node_ids.retain(|id| !outage.has_node(id));
        let moves = Moves::of(displaced, &Displaced::by(self.cluster, &others)?);
        let is_leaving =
            |alloc: &Alloc| [outage, &others].iter().any(|it| it.has_node(&alloc.node_id));
        let (mut outcomes, packing) = moves.judge(&mut self.offers, outage, &is_leaving)?;

        let cluster = self.cluster;
        let needs_room = |(it, outcome): &(&Displaced, &Option<Outcome>)| {
            outcome.as_ref().is_some_and(|it| it.fit != Fit::AnyOrder)
                && cluster.preempts(it.group.job)
        };
        let evicting = displaced.iter().zip(&outcomes).filter(needs_room);
        if let Some(job) = evicting.map(|(it, _)| it.group.job).max_by_key(|job| job.priority) {
            let offers = match self.offers_after_eviction.entry(job.priority) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Offers::new(cluster, evictable(cluster, job)?)?),
            };
            let (after, _) = moves.judge(offers, outage, &is_leaving)?;
            for (displaced, outcome, after) in itertools::izip!(displaced, &mut outcomes, after) {
                if let (Some(outcome), Some(after)) = (outcome, after) {
                    allow_eviction(cluster, displaced.group.job, outcome, after)?;
                }
            }
        }
        let example = match wants_example {
            true => NodeLoad::example(cluster, &self.offers, &packing, &moves.owners)?,
            false => Vec::new(),
        };
        Ok(Relocation { outcomes, example })
    }
}

/// The outage's own moves come first, then those of other drains.
struct Moves<'a> {
    all: Vec<Move<'a>>,
    /// For each of the outage's own moves, the position of its [`Displaced`].
    owners: Vec<usize>,
    /// The outcomes that are known without a look at any node.
    known: Vec<Option<Outcome>>,
}

impl<'a> Moves<'a> {
    fn of(displaced: &[Displaced<'a>], others: &[Displaced<'a>]) -> Self {
        let (mut all, mut owners) = (Vec::new(), Vec::new());
        for (at, displaced) in displaced.iter().enumerate() {
            all.extend(moves(displaced));
            owners.resize(all.len(), at);
        }
        all.extend(others.iter().flat_map(moves));
        let stuck = |it: &Displaced| {
            let is_stuck =
                it.replacement == Replacement::OnAnotherNode && it.sticky_volume().is_some();
            is_stuck.then(|| Outcome::new(Fit::No { missing: it.allocs.len(), index: None }))
        };
        Self { all, owners, known: displaced.iter().map(stuck).collect() }
    }

    /// Reads more nodes until each move is proven to fit, or has seen all its nodes.
    fn judge(
        &self,
        offers: &mut Offers<'a>,
        outage: &Outage,
        is_leaving: &dyn Fn(&Alloc) -> bool,
    ) -> Seen<(Vec<Option<Outcome>>, Packing)> {
        let mut open = (0..self.owners.len()).collect_vec();
        let (mut nodes, mut limit) = (BTreeSet::new(), FIRST_SAMPLE);
        let mut has_all = vec![false; self.all.len()];
        let linked = (0..self.all.len()).filter(|&at| self.shares_property(at)).collect_vec();
        let packing = loop {
            let wanted = open.iter().map(|&at| (at, limit));
            let wanted = wanted.chain(linked.iter().map(|&at| (at, usize::MAX)));
            let samples = wanted.map(|(at, limit)| Ok((at, offers.sample(self.all[at], limit)?)));
            for (at, sample) in all_seen(samples)? {
                nodes.extend(sample.nodes.iter().filter(|&&node| !offers.is_in(outage, node)));
                has_all[at] |= sample.has_all;
            }
            let packing = offers.packing(&self.all, &nodes, is_leaving)?;
            let pressure = Pressure::of(&packing);
            open.retain(|&at| !pressure.always_fits(at));
            if open.iter().all(|&at| has_all[at]) {
                break packing;
            }
            limit *= GROWTH;
        };
        let mut verdicts = packing.judge(&open);
        let mut outcomes = self.known.clone();
        for (at, &owner) in self.owners.iter().enumerate() {
            let rivalry = |contest| Rivalry::of(contest, &self.all, &offers.supplies);
            let Move { count, index, .. } = self.all[at];
            let fit = match &verdicts.remove(&at).unwrap_or(Verdict::AnyOrder) {
                Verdict::AnyOrder => Fit::AnyOrder,
                Verdict::IfPackedWell(contest) => Fit::IfPackedWell(rivalry(contest)),
                Verdict::Undecided(contest) => Fit::Undecided(rivalry(contest)),
                Verdict::NotTogether(contest) => Fit::NotTogether(rivalry(contest)),
                Verdict::OnlyRoomFor(room) => Fit::No { missing: count - room, index },
            };
            let nodes = packing.kinds[at].offers.iter().map(|it| offers.nodes[it.node].id.clone());
            let outcome = Outcome { fit, node_ids: nodes.collect(), has_all_nodes: has_all[at] };
            outcomes[owner] =
                outcomes[owner].take().into_iter().chain([outcome]).reduce(Outcome::and);
        }
        Ok((outcomes, packing))
    }

    /// Another move of the job can use up a `distinct_property` limit from a node outside the
    /// sample. So such moves look at all nodes.
    fn shares_property(&self, at: usize) -> bool {
        let group = self.all[at].group;
        written(group).any(|(constraint, _)| constraint.operand == "distinct_property")
            && self.all.iter().filter(|other| other.group.job_key() == group.job_key()).count() > 1
    }
}

fn moves<'a>(displaced: &Displaced<'a>) -> Vec<Move<'a>> {
    let Displaced { group, ref allocs, replacement } = *displaced;
    if replacement != Replacement::OnAnotherNode || displaced.sticky_volume().is_some() {
        return Vec::new();
    }
    match group.volumes.values().any(|volume| volume.per_alloc) {
        true => allocs.iter().map(|it| Move { group, index: Some(it.index()), count: 1 }).collect(),
        false => vec![Move { group, index: None, count: allocs.len() }],
    }
}

fn evictable(cluster: &Cluster, by: &Job) -> Seen<HashSet<String>> {
    let jobs = cluster.required(|| cluster.all_jobs())?.into_iter();
    let lower = jobs.filter(|job| may_evict(by, job));
    lower.map(|job| cluster.allocs_of_job(job)).flatten_ok().map_ok(|it| it.id.clone()).collect()
}

/// `after` is the outcome with every allocation of a lower priority gone.
fn allow_eviction(cluster: &Cluster, job: &Job, outcome: &mut Outcome, after: Outcome) -> Seen<()> {
    if outcome.fit == Fit::AnyOrder || after.fit.is_impossible() {
        return Ok(());
    }
    let mut victims = BTreeSet::new();
    for id in after.node_ids.iter().filter(|_| cluster.preempts(job)) {
        for alloc in cluster.allocs_on(id)?.into_iter().filter(|alloc| alloc.is_live()) {
            let other = cluster.job(&alloc.into())?;
            victims.extend(other.filter(|it| may_evict(job, it)).map(JobKey::from));
        }
    }
    match &outcome.fit {
        _ if !victims.is_empty() => {
            *outcome = Outcome { fit: Fit::ByEviction(victims.into_iter().collect()), ..after }
        }
        // A rival may get out of the way by evicting a third job.
        Fit::NotTogether(rivalry) => outcome.fit = Fit::Undecided(rivalry.clone()),
        _ => {}
    }
    Ok(())
}
