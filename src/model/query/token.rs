//! Which Consul token a task's templates use. Nomad has changed this three times.

use super::Renderer;
use crate::facts::Seen;
use crate::model::login::Login;
use crate::parse::version::at_least;
use crate::snapshot::nomad::Alloc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenSource {
    /// The token from logging in with the task's workload identity.
    Identity,
    /// `consul.token` of the Nomad client.
    Client,
    /// No token. Consul falls back to its agent's default token, or to the anonymous token.
    Fallback,
    /// A placeholder that Consul refuses, unless the client has `use_client_consul_token`.
    Invalid,
}

impl TokenSource {
    fn of(release: &str, has_identity: bool) -> Self {
        match () {
            _ if has_identity && at_least(release, [1, 7, 0]) => Self::Identity,
            _ if at_least(release, [2, 0, 4]) => Self::Invalid,
            _ if at_least(release, [1, 10, 0]) => Self::Fallback,
            _ => Self::Client,
        }
    }

    /// Whether the task is given no token at all.
    pub fn is_none(self) -> bool {
        matches!(self, Self::Fallback | Self::Invalid)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Identity => "the token of the task's workload identity",
            Self::Client => "the token in the Nomad client's consul block",
            Self::Fallback => "the Consul agent's default token, or else the anonymous token",
            Self::Invalid => "a placeholder token that Consul refuses",
        }
    }
}

impl Renderer<'_> {
    /// The token source on the allocation's node. Without an allocation, assumes the servers'
    /// version.
    pub fn token_source(self, alloc: Option<&Alloc>) -> Seen<TokenSource> {
        let cluster = self.cluster;
        let node = alloc.map(|alloc| cluster.node(&alloc.node_id)).transpose()?;
        let release = match node.and_then(|node| node.attribute("nomad.version")) {
            Some(release) => release,
            None => cluster.server_version()?,
        };
        let has_identity = Login::task_to_consul(cluster, self.group, self.task)?.is_some();
        let source = TokenSource::of(release, has_identity);
        let client = node.filter(|_| source == TokenSource::Invalid);
        let client = client.and_then(|node| cluster.client_agent(node).ok());
        match client.is_some_and(|a| a.config.client.template_config.use_client_consul_token) {
            true => Ok(TokenSource::Client),
            false => Ok(source),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::TokenSource::{self, *};

    #[test]
    fn the_source_follows_the_release() {
        let releases = ["1.6.3", "1.9.7", "1.10.0", "2.0.3", "2.0.4"];
        let sources = |identity| releases.map(|release| TokenSource::of(release, identity));
        assert_eq!(sources(false), [Client, Client, Fallback, Fallback, Invalid]);
        assert_eq!(sources(true), [Client, Identity, Identity, Identity, Identity]);
    }
}
