//! What happens to packets between this host and the agents on other hosts.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::sockets::Protocol;
use crate::parse::firewall::Direction;
use crate::snapshot::Answer;
use crate::text::location::Location;

/// A TCP connection from this host, which was closed before any data was sent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub ip: Option<IpAddr>,
    pub result: Reach,
    /// Only for a name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolved_by: Option<Resolver>,
}

pub const HOSTS_FILE: &str = "/etc/hosts";

/// Where the address of a name comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolver {
    HostsFile { line: usize, has_other_names: bool },
    Dns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Open,
    Refused,
    TimedOut,
    NoRoute,
    NoSuchHost,
}

/// A rule of this host's firewall that drops the packets to one port.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub direction: Direction,
    pub protocol: Protocol,
    /// The command that lists the rule.
    pub source: String,
    pub rule: String,
    /// The line from which the rule is loaded at boot.
    pub saved_at: Option<Location>,
}

impl Reach {
    /// Whether no host has answered.
    pub fn is_silent(self) -> bool {
        matches!(self, Self::TimedOut | Self::NoRoute)
    }

    /// Follows "a connection to ADDRESS".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Open => "succeeds",
            Self::Refused => "is refused",
            Self::TimedOut => "times out",
            Self::NoRoute => "finds no route to the host",
            Self::NoSuchHost => "fails, because the name does not resolve",
        }
    }
}

impl Answer for Attempt {}
impl Answer for Block {}
