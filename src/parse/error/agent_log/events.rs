//! Finds the elections, and the members that came and went, in an agent's log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Entry;
use crate::parse::error::shape::fits;

const MAX_EVENTS: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// On the clock of the agent's host.
    pub time: Timestamp,
    pub change: Change,
}

/// With the member's name in its gossip pool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Elected,
    Joined(String),
    Left(String),
    Failed(String),
}

/// The events from `since` on, oldest first.
pub fn events(log: &str, since: Timestamp) -> Vec<Event> {
    let lines = log.lines().filter(|line| fits!(line, "EventMember|leader|follower"));
    let events = lines.rev().map(|line| Entry::parse(line.trim())).filter_map(|entry| {
        Some(Event { time: entry.time.filter(|time| *time >= since)?, change: change(&entry)? })
    });
    let mut events: Vec<_> = events.take(MAX_EVENTS).collect();
    events.reverse();
    events
}

fn change(Entry { module, message, .. }: &Entry) -> Option<Change> {
    // Every Consul agent hears of a new leader. A Nomad server logs only the changes of its role.
    if fits!(message, "^New leader elected")
        || (module == "nomad.raft" && fits!(message, "^entering (leader|follower) state"))
    {
        return Some(Change::Elected);
    }
    let (kind, rest) = message.strip_prefix("serf: EventMember")?.split_once(": ")?;
    let name = rest.split(' ').next().filter(|name| fits!(name, r"^[\w.-]{1,128}$"))?.to_owned();
    match kind {
        _ if module.ends_with(".wan") => None,
        "Join" => Some(Change::Joined(name)),
        "Leave" => Some(Change::Left(name)),
        "Failed" => Some(Change::Failed(name)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From Consul 1.8 and Nomad 1.11.
    const LOG: &str = r#"
2026-01-05T08:00:00.000Z [INFO]  agent.client: New leader elected: payload=too-old
2026-01-05T09:00:01.000Z [INFO]  agent.client.serf.lan: serf: EventMemberFailed: db-1 10.0.0.6
2026-01-05T09:00:02.000Z [INFO]  agent.server.serf.wan: serf: EventMemberFailed: a.dc2 10.0.0.7
2026-01-05T09:00:03.000Z [INFO]  agent.client.serf.lan: serf: EventMemberUpdate: consul-2
2026-01-05T09:00:04.000Z [INFO]  agent.server.raft: entering leader state: leader="Node at a"
2026-01-05T09:00:05.000Z [INFO]  agent.server: New leader elected: payload=consul-3
2026-01-05T09:00:06.000Z [INFO]  nomad.raft: entering follower state: follower="Node at a"
{"@message":"serf: EventMemberJoin: b.eu 10.0.0.6","@timestamp":"2026-01-05T10:00:07+01:00"}
"#;

    #[test]
    fn each_election_and_each_change_in_the_own_pool_counts_once() {
        let found = events(LOG, "2026-01-05T09:00:00Z".parse().unwrap());
        let (failed, joined) = (Change::Failed("db-1".into()), Change::Joined("b.eu".into()));
        itertools::assert_equal(
            found.into_iter().map(|event| event.change),
            [failed, Change::Elected, Change::Elected, joined],
        );
    }
}
