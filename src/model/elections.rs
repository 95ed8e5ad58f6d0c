//! How often the leader has changed. Neither API keeps a history of elections, so their number and
//! their time span come from the log of an agent on this host, or else from counters.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::history::History;
use super::quorum::Quorum;
use crate::parse::error::agent_log::events::Change;
use crate::parse::version::at_least;
use crate::snapshot::Product;
use crate::snapshot::endpoints::consul;
use crate::snapshot::nomad::Autopilot;

/// At least `count` elections took place in at most the last `span`.
pub struct Elections {
    pub count: u64,
    pub span: SignedDuration,
    /// How many of the elections may be due to planned restarts.
    pub planned: u64,
    /// What the numbers were derived from, as a source and a text.
    pub basis: (String, String),
}

impl Elections {
    /// Each lower bound that the evidence gives.
    pub fn of(quorum: &Quorum, health: &Autopilot) -> Vec<Self> {
        let logged = History::of(quorum).map(|history| in_log(quorum, health, &history));
        match quorum.product {
            _ if logged.as_ref().is_some_and(|it| it.len() >= health.servers.len()) => {
                logged.unwrap_or_default()
            }
            Product::Nomad => since_each_job(quorum, health).unwrap_or_default(),
            _ => since_consul_began(quorum, health).into_iter().collect(),
        }
    }

    /// The mean time from one election to the next, if the last election was this long ago.
    pub fn interval(&self, age: SignedDuration) -> SignedDuration {
        self.span.saturating_sub(age).div_f64(self.count.saturating_sub(1).max(1) as f64)
    }
}

/// The elections from each logged election on.
fn in_log(quorum: &Quorum, health: &Autopilot, history: &History) -> Vec<Elections> {
    /// Gossip can take this long to show that a server is gone.
    const NEAR: SignedDuration = SignedDuration::from_secs(45);
    let is_server = |name| health.servers.iter().any(|it| it.name.split('.').next() == name);
    let restarts = history.events.iter().filter(|event| {
        history.member(event).is_some_and(|name| is_server(name.split('.').next()))
    });
    let restarts = restarts.map(|event| event.time).collect_vec();
    let is_at_restart =
        |time: &&Timestamp| restarts.iter().any(|it| it.duration_since(**time).abs() < NEAR);
    let elections = history.events.iter().filter(|event| event.change == Change::Elected);
    // A Nomad server may change its role twice in one election.
    let times =
        elections.map(|event| event.time).dedup_by(|a, b| b.duration_since(*a).as_secs() < 3);
    let times = times.collect_vec();
    let servers = health.servers.len() as u64;
    let since = |first: usize| {
        let (times, program) = (&times[first..], quorum.product);
        let at_restarts = times.iter().filter(is_at_restart).count() as u64;
        let text =
            format!("{program} on {} logged the first of them at {:.0}", history.author, times[0]);
        Elections {
            count: (times.len() as u64).min(health.term().unwrap_or(0)),
            span: history.age(times[0]),
            // A quick restart leaves no trace in gossip.
            planned: servers + at_restarts.min(servers),
            basis: (history.source.to_owned(), text),
        }
    };
    (0..times.len()).map(since).collect()
}

/// Restarting each server once causes at most one election for each server. This allows two rounds.
fn planned_at_most(health: &Autopilot) -> u64 {
    2 * health.servers.len() as u64
}

/// The term alone proves nothing, because it also rises while there is no leader. But each new
/// leader sends one gossip event.
fn since_consul_began(quorum: &Quorum, health: &Autopilot) -> Option<Elections> {
    /// Each agent writes its network coordinates to Raft at least every 30 seconds.
    const LONGEST_GAP_OF_THREE_AGENTS: i64 = 15;
    let agent = quorum.cluster.get(consul::agent()).ok()?;
    let events = agent.stats.gossip.event_time.as_ref()?.parse::<u64>().ok()?.saturating_sub(1);
    let entries = health.servers.iter().map(|server| server.last_index).max()?;
    let seconds = i64::try_from(entries).ok()?.checked_mul(LONGEST_GAP_OF_THREE_AGENTS)?;
    let writes_coordinates = agent.debug_config.disable_coordinates == Some(false);
    (writes_coordinates && health.servers.len() >= 3).then_some(Elections {
        count: events.min(health.term()?).saturating_sub(1),
        span: SignedDuration::from_secs(seconds),
        planned: planned_at_most(health),
        basis: (
            consul::agent().to_string(),
            format!("serf_lan.event_time is {}, at Raft index {entries}", events + 1),
        ),
    })
}

/// A job ties a Raft index to a time, and the last Raft snapshot ties an index to a term.
fn since_each_job(quorum: &Quorum, health: &Autopilot) -> Option<Vec<Elections>> {
    const ENTRIES_OF_A_NEW_LEADER: u64 = 2;
    let (cluster, stats, term) = (quorum.cluster, quorum.own_raft_stats()?, health.term()?);
    // Before 1.9, Raft has no pre-vote, so the term also rises while there is no leader.
    if !quorum.servers().ok()?.iter().all(|server| at_least(server.version, [1, 9, 0])) {
        return None;
    }
    let [index, old_term] = [&stats.snapshot_index, &stats.snapshot_term].map(|it| it.parse().ok());
    let (index, old_term): (u64, u64) = index.zip(old_term)?;
    let jobs = cluster.without_gaps(|| cluster.visible_job_stubs())?.iter();
    let since_job = jobs.filter(|job| job.submit_time.is_set()).filter_map(|job| {
        let later_entries = job.job_modify_index?.saturating_sub(index);
        let term_then = old_term.max(1).saturating_add(later_entries / ENTRIES_OF_A_NEW_LEADER);
        Some(Elections {
            count: term.checked_sub(term_then)?,
            span: cluster.age(job.submit_time),
            planned: planned_at_most(health),
            basis: (
                quorum.source("/v1/agent/self"),
                format!("the term was at most {term_then} at {}", job.submit_time),
            ),
        })
    });
    Some(since_job.collect())
}
