//! The events of a node, and the last start of its client.

use jiff::SignedDuration;

use super::{Event, EventKind, Records};
use crate::snapshot::Time;
use crate::snapshot::nomad::{Node, NodeEvent};

const KEPT_EVENTS: usize = 10;
/// The time that a client needs between its fingerprint and the event that follows.
const REPORTING_DELAY: SignedDuration = SignedDuration::from_secs(15);

pub fn subject(name: &str) -> String {
    format!("node {name}")
}

pub fn records(node: &Node) -> Records {
    let subject = subject(&node.name);
    let event = |it: &NodeEvent| Event::new(it.timestamp, EventKind::Node, &subject, &it.message);
    let oldest = node.events.first().filter(|_| node.events.len() >= KEPT_EVENTS);
    let forgotten = oldest.map(|it| (format!("the events of {subject}"), it.timestamp));
    Records {
        events: node.events.iter().map(event).collect(),
        forgotten: Vec::from_iter(forgotten),
    }
}

/// The time of the node's first registration, if Nomad still has that event.
pub fn registered(node: &Node) -> Option<Time> {
    node.events.first().filter(|_| node.events.len() < KEPT_EVENTS).map(|it| it.timestamp)
}

/// When the client last started, unless that was its first start.
///
/// Nomad records no event for a quick restart. But a client dates each driver's fingerprint when it
/// starts, and again only when that driver changes, which does give an event.
pub fn restarted(node: &Node) -> Option<Time> {
    let times = node.drivers.values().filter_map(|driver| driver.update_time);
    let started = times.filter(|time| time.is_set()).min()?;
    let is_of_driver = node.events.iter().any(|event| {
        event.subsystem.as_deref() == Some("Driver")
            && event.timestamp.since(started).abs() < REPORTING_DELAY
    });
    // Events have whole seconds.
    let is_first = registered(node).is_some_and(|it| started.since(it).as_secs() < 2);
    (!is_of_driver && !is_first).then_some(started)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn restart(fingerprinted: &str, events: &[(&str, &str)]) -> Option<String> {
        let at = |time| format!("2026-01-05T{time}Z");
        let events =
            events.iter().map(|(time, of)| json!({"Timestamp": at(time), "Subsystem": of}));
        let drivers = json!({"docker": {"UpdateTime": at(&fingerprinted)}});
        let node = json!({"Drivers": drivers, "Events": events.collect::<Value>()});
        restarted(&serde_json::from_value(node).unwrap()).map(|time| time.to_string())
    }

    #[test]
    fn a_new_fingerprint_is_a_restart_unless_an_event_explains_it() {
        let registered = ("08:00:00", "Cluster");
        assert_eq!(restart("09:00:00", &[registered]).unwrap(), "2026-01-05T09:00:00Z");
        assert_eq!(restart("07:59:59", &[registered]), None);
        assert_eq!(restart("09:00:00", &[registered, ("09:00:01", "Driver")]), None);
    }
}
