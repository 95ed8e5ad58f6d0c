//! Reads a host's packet filter, and finds the rule that drops the first packet of a connection.
//!
//! A rule may test something that nclu does not model. If such a rule could let the packet pass,
//! there is no verdict.

pub mod iptables;
pub mod nftables;

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// Ends the search if chains jump to each other in a loop.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    In,
    Out,
}

pub struct Packet<'a> {
    pub direction: Direction,
    /// `tcp` or `udp`.
    pub protocol: &'a str,
    pub source: IpAddr,
    pub destination: IpAddr,
    pub port: u16,
    pub interface: Option<&'a str>,
}

#[derive(Debug, Default)]
pub struct Chain {
    /// A jump stays inside its table.
    table: String,
    name: String,
    /// Set if the kernel passes packets to this chain.
    hook: Option<Direction>,
    /// The description of a policy that drops.
    dropping_policy: Option<String>,
    rules: Vec<Rule>,
}

#[derive(Debug)]
struct Rule {
    /// Each test, and the result with which the rule applies.
    tests: Vec<(Test, bool)>,
    action: Action,
    /// Without the rule's comment, which may hold anything.
    text: String,
}

#[derive(Clone, Debug)]
enum Test {
    Protocol(Vec<String>),
    Port(Vec<RangeInclusive<u16>>),
    Source(Vec<IpNet>),
    Destination(Vec<IpNet>),
    /// A name may end in a wildcard.
    Interface(Vec<String>),
    /// The result is the same for the first packet of every connection.
    Fixed(bool),
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Action {
    Accept,
    Drop,
    Return,
    Jump(String),
    Goto(String),
    /// Such as logging.
    Continue,
}

enum Verdict<'a> {
    Drops(&'a str),
    MayPass,
    Returns,
}

/// The text of the rule or policy that certainly drops the packet.
pub fn dropping_rule<'a>(chains: &'a [Chain], packet: &Packet) -> Option<&'a str> {
    let mut hooked = chains.iter().filter(|chain| chain.hook == Some(packet.direction));
    hooked.find_map(|chain| match chain.verdict(chains, packet, 0) {
        Verdict::Drops(rule) => Some(rule),
        Verdict::MayPass => None,
        Verdict::Returns => chain.dropping_policy.as_deref(),
    })
}

impl Chain {
    fn verdict<'a>(&'a self, chains: &'a [Self], packet: &Packet, depth: usize) -> Verdict<'a> {
        let enter = |name: &str| {
            let chain = chains.iter().find(|it| it.table == self.table && it.name == name);
            let chain = chain.filter(|_| depth < MAX_DEPTH);
            chain.map_or(Verdict::MayPass, |chain| chain.verdict(chains, packet, depth + 1))
        };
        for rule in &self.rules {
            let applies = rule.applies_to(packet);
            match (&rule.action, applies) {
                (_, Some(false)) | (Action::Continue, _) | (Action::Drop, None) => {}
                (Action::Drop, _) => return Verdict::Drops(&rule.text),
                (Action::Return, Some(_)) => return Verdict::Returns,
                (Action::Goto(name), Some(_)) => return enter(name),
                (Action::Jump(name), _) => match enter(name) {
                    Verdict::Returns => {}
                    Verdict::Drops(_) if applies.is_none() => return Verdict::MayPass,
                    verdict => return verdict,
                },
                _ => return Verdict::MayPass,
            }
        }
        Verdict::Returns
    }
}

impl Rule {
    /// `None` if that depends on a test that nclu does not model.
    fn applies_to(&self, packet: &Packet) -> Option<bool> {
        let results = || self.tests.iter().map(|(test, wanted)| Some(test.of(packet)? == *wanted));
        match results().any(|result| result == Some(false)) {
            true => Some(false),
            false => results().all(|result| result.is_some()).then_some(true),
        }
    }
}

impl Test {
    fn of(&self, packet: &Packet) -> Option<bool> {
        Some(match self {
            Self::Protocol(names) => names.iter().any(|name| name == packet.protocol),
            Self::Port(ranges) => ranges.iter().any(|range| range.contains(&packet.port)),
            Self::Source(networks) => networks.iter().any(|it| it.contains(&packet.source)),
            Self::Destination(networks) => {
                networks.iter().any(|it| it.contains(&packet.destination))
            }
            Self::Interface(names) => {
                let own = packet.interface?;
                let fits = |name: &String| match name.strip_suffix(['+', '*']) {
                    Some(start) => own.starts_with(start),
                    None => own == name,
                };
                names.iter().any(fits)
            }
            Self::Fixed(result) => *result,
            Self::Unknown => return None,
        })
    }
}

fn network(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

#[cfg(test)]
fn inbound(protocol: &str, port: u16) -> Packet<'_> {
    let (source, destination) = ([10, 0, 0, 2].into(), [10, 0, 0, 3].into());
    let (direction, interface) = (Direction::In, Some("eth0"));
    Packet { direction, protocol, source, destination, port, interface }
}
