//! The Consul token that Nomad gives a proxy, in each release of Nomad.

use super::{Member, Proxy, ProxyState, Role};
use crate::facts::Seen;
use crate::model::login::{Permission, server_config};
use crate::parse::version::at_least;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::Complaint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TokenSource {
    /// A Nomad server creates the token, using the server's own token.
    FromServers,
    /// The client logs in with the service's workload identity.
    Identity,
    /// The client's own `consul.token`.
    Client,
}

impl TokenSource {
    /// Where a proxy's token comes from on this release, if the client has a `consul.token`. A
    /// client without `consul.token` gives the proxy no token on any release, even after a
    /// successful login.
    pub fn on(nomad: &str, has_identity: bool) -> Option<Self> {
        match has_identity {
            true if at_least(nomad, [1, 7, 0]) => Some(Self::Identity),
            _ if at_least(nomad, [2, 0, 4]) => Some(Self::Client),
            _ if at_least(nomad, [1, 10, 0]) => None,
            _ => Some(Self::FromServers),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TokenProblem {
    NoIdentity,
    ClientHasNone,
    /// The client's settings cannot be read, but all other evidence points to a missing token.
    ClientPresumablyHasNone,
    /// The settings are correct now, but were not when the task started.
    StartedWithout,
    /// The proxy has a token, but Consul does not accept it.
    Refused(TokenSource),
}

impl Proxy<'_> {
    pub fn token_source(&self) -> Seen<Option<TokenSource>> {
        let nomad = self.nomad_version();
        Ok(TokenSource::on(nomad, at_least(nomad, [1, 7, 0]) && self.has_identity()?))
    }

    /// Why Consul refuses the proxy its configuration, if the reason is the token.
    pub fn token_problem(&self) -> Seen<Option<TokenProblem>> {
        let gap = self.token_gap_in_settings()?;
        Ok(gap.filter(|_| !self.works_anyway()))
    }

    /// Whether `secrets/si_token` exists, for a proxy that does not listen. Nomad allows listing
    /// that directory, but not reading its files.
    pub fn has_token_file(&self) -> Option<bool> {
        let alloc = self.alloc.filter(|_| self.is_not_listening())?;
        let directory = format!("{}/secrets", self.task_name());
        let files = self.cluster.get(nomad::alloc_files(&alloc.id, &directory, &alloc.namespace));
        Some(files.ok()?.iter().any(|file| file.name == "si_token"))
    }

    pub(super) fn has_identity(&self) -> Seen<bool> {
        let is_implied =
            self.proxy_state == ProxyState::Planned && at_least(self.nomad_version(), [1, 7, 0]);
        Ok(self.member.service.identity.is_some()
            || is_implied
                && server_config(self.cluster)?
                    .consul()
                    .is_some_and(|link| link.service_identity.is_some()))
    }

    fn token_gap_in_settings(&self) -> Seen<Option<TokenProblem>> {
        let complaint = self.complaint();
        let is_refused = matches!(complaint, Some(Complaint::Denied | Complaint::UnknownToken));
        if !is_refused && !self.cluster.consul()?.agent()?.debug_config.denies_by_default() {
            return Ok(None);
        }
        let (file, link) = (self.has_token_file(), self.link());
        let has_no_token = link.as_ref().is_ok_and(|link| link.token.is_empty());
        let source = match self.token_source() {
            Err(_) if has_no_token => return Ok(Some(TokenProblem::ClientHasNone)),
            source => source?,
        };
        let refused =
            is_refused.then(|| TokenProblem::Refused(source.unwrap_or(TokenSource::FromServers)));
        Ok(match link {
            _ if file == Some(true) => refused,
            _ if source.is_none() => Some(TokenProblem::NoIdentity),
            Ok(_) if has_no_token => Some(TokenProblem::ClientHasNone),
            Ok(_) if file == Some(false) && source != Some(TokenSource::Client) => {
                Some(TokenProblem::StartedWithout)
            }
            Ok(_) => refused,
            Err(_) if self.is_not_listening() && (is_refused || complaint.is_none()) => {
                Some(TokenProblem::ClientPresumablyHasNone)
            }
            Err(error) => return Err(error),
        })
    }
}

impl Member<'_> {
    /// What the member's token needs besides service:write on the member's own name. A terminating
    /// gateway acts for each of its linked services.
    pub fn further_permissions(&self) -> Vec<Permission> {
        let gateway = self.connect.gateway.iter().flat_map(|gateway| &gateway.terminating);
        let linked = gateway.flat_map(|gateway| &gateway.services).map(|it| it.name.clone());
        let sidecar = (self.role == Role::Sidecar).then(|| format!("{}-sidecar-proxy", self.name));
        let names = linked.filter(|name| name != "*").chain(sidecar);
        names.map(|name| Permission::write("service", &name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::TokenSource::{self, *};

    #[test]
    fn the_source_of_the_token_follows_the_release() {
        let with_and_without_identity = [
            ("1.6.3", Some(FromServers), Some(FromServers)),
            ("1.7.0", Some(Identity), Some(FromServers)),
            ("1.9.7", Some(Identity), Some(FromServers)),
            ("1.10.0", Some(Identity), None),
            ("2.0.3+ent", Some(Identity), None),
            ("2.0.4", Some(Identity), Some(Client)),
        ];
        for (nomad, with, without) in with_and_without_identity {
            assert_eq!(
                [true, false].map(|has| TokenSource::on(nomad, has)),
                [with, without],
                "{nomad}"
            );
        }
    }
}
