//! Which products are in use. A site that runs Consul and no Nomad gets a verdict on Consul alone.

use super::{Cluster, Seen};
use crate::snapshot::endpoints::{consul, local, nomad};
use crate::snapshot::host::{LocalAgent, PathsFrom};
use crate::snapshot::{Answer, Failure, FailureKind, Product, Read};

/// The services under which Nomad's agents register themselves by default.
const NOMAD_SERVICES: [&str; 2] = ["nomad", "nomad-client"];

impl<'s> Cluster<'s> {
    /// Whether Consul is in use and Nomad is not, for a question that needs no Nomad. Nomad's lists
    /// are then empty, and its other reads are unknown without being listed as not checked.
    pub fn is_consul_alone(&self) -> bool {
        self.snapshot.connection.nomad_unnamed
            && !self.scope.needs_nomad()
            && self.failure_of(nomad::agent()).is_some_and(|failure| failure.refused)
            && self.has_nomad_here() == Some(false)
            && self.has_consul()
    }

    /// Whether a job in scope uses Consul, or Consul is all there is to check.
    pub fn uses_consul(&self) -> bool {
        self.groups().any(super::Group::uses_consul)
            || self.is_consul_alone()
            // The agents may need Consul, even if these jobs do not.
            || (self.scope.has_surroundings && self.catalog_lists_nomad())
    }

    /// Reads what a verdict on Consul alone needs, and lists any trace of Nomad as not checked.
    pub fn require_consul_alone(&self) -> Seen<()> {
        let consul = self.consul()?;
        consul.sees_all_nodes()?;
        consul.sees_all_services()?;
        let trace = match self.catalog_lists_nomad() {
            true => Some("Consul lists Nomad's agents"),
            false => {
                self.local_agents_of(Product::Nomad)?.next().map(|_| "Nomad is installed here")
            }
        };
        if let Some(trace) = trace {
            let address = &self.snapshot.connection.nomad;
            let reason = format!("{trace}, but no Nomad agent listens at {address}");
            let failure = Failure::new(FailureKind::Unreachable, reason);
            self.mark_not_checked("Nomad", failure.remedy("set NOMAD_ADDR to a running agent"));
        }
        Ok(())
    }

    /// Whether a name can only be a Consul service, and nclu cannot see all of those.
    pub fn may_miss_a_service(&self) -> bool {
        self.is_consul_alone() && self.consul().and_then(|it| it.sees_all_services()).is_err()
    }

    /// One of Nomad's lists, which is empty where there is no Nomad.
    pub(super) fn or_empty<T>(&self, list: Seen<&'s Vec<T>>) -> Seen<&'s [T]> {
        match list {
            Err(_) if self.is_consul_alone() => Ok(&[]),
            list => Ok(list?),
        }
    }

    /// An agent that has stopped counts too. The files of a package that never ran do not.
    fn has_nomad_here(&self) -> Option<bool> {
        let mut agents = self.without_gaps(|| self.local_agents_of(Product::Nomad))?;
        // Only root can read the IDs that an agent leaves behind, so the catalog is asked too.
        Some(agents.any(|agent| {
            agent.paths_from != PathsFrom::Convention
                || !agent.ids.is_empty()
                || self.catalog_lists_nomad()
        }))
    }

    fn has_consul(&self) -> bool {
        let is_here = || {
            let agents = self.without_gaps(|| self.local_agents_of(Product::Consul));
            agents.is_some_and(|mut agents| agents.next().is_some())
        };
        let connection = &self.snapshot.connection;
        !connection.consul.is_empty()
            && (connection.consul_named || self.answers(consul::agent) || is_here())
    }

    /// A denial and an error are answers too.
    fn answers<T: Answer>(&self, read: fn() -> Read<T>) -> bool {
        self.without_gaps(|| self.get(read())).is_some()
            || self.failure_of(read()).is_some_and(|failure| !failure.no_answer)
    }

    fn catalog_lists_nomad(&self) -> bool {
        let names = self.without_gaps(|| self.get_some(consul::services("")));
        names.is_some_and(|names| NOMAD_SERVICES.iter().any(|name| names.0.contains_key(*name)))
    }

    fn local_agents_of(
        &self,
        product: Product,
    ) -> Seen<impl Iterator<Item = &'s LocalAgent> + use<'s>> {
        Ok(self.get(local::host())?.agents.iter().filter(move |agent| agent.product == product))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Outcome;

    fn alone() -> Fixture {
        Fixture::recorded("consul-alone-1")
    }

    fn is_alone(fixture: &Fixture) -> bool {
        fixture.ask(|cluster| cluster.is_consul_alone())
    }

    fn unreachable(refused: bool) -> Outcome {
        let failure = Failure::new(FailureKind::Unreachable, "no answer");
        Outcome::Unknown(Failure { no_answer: true, refused, ..failure })
    }

    /// Edited: this host also has a Nomad agent, which differs from its Consul agent in these ways.
    fn with_nomad(paths_from: &str, ids: &Value) -> Fixture {
        alone().edit("host agents", |host| {
            let mut agent = host["agents"][0].clone();
            (agent["product"], agent["paths_from"]) = ("nomad".into(), paths_from.into());
            (agent["ids"], agent["files"]) = (ids.clone(), json!([]));
            host["agents"].as_array_mut().unwrap().push(agent);
        })
    }

    #[test]
    fn without_nomad_there_are_no_jobs_and_nothing_is_missing() {
        alone().ask(|cluster| {
            assert!(cluster.job_stubs().unwrap().is_empty() && cluster.agent().is_err());
            cluster.require_consul_alone().unwrap();
            assert_eq!(cluster.gaps().iter().count(), 0);
        });
    }

    #[test]
    fn a_nomad_that_hangs_runs_here_has_run_here_or_is_asked_about_is_in_use() {
        assert!(!is_alone(&alone().outcome(nomad::agent(), unreachable(false))));
        assert!(!is_alone(&with_nomad("process", &json!([]))));
        assert!(!is_alone(&with_nomad("convention", &json!(["an ID"]))));
        assert!(!is_alone(&alone().about("web")));
    }

    #[test]
    fn a_package_that_never_ran_is_only_listed_as_not_checked() {
        with_nomad("convention", &json!([])).ask(|cluster| {
            assert!(cluster.is_consul_alone() && cluster.require_consul_alone().is_ok());
            let gaps = cluster.gaps();
            let gaps = gaps.iter().map(|(gap, _)| (gap.what.as_str(), gap.is_core()));
            assert_eq!(Vec::from_iter(gaps), [("Nomad", false)]);
        });
    }

    #[test]
    fn with_nothing_in_use_there_is_no_verdict() {
        let nothing = alone()
            .outcome(consul::agent(), unreachable(true))
            .edit("host agents", |host| host["agents"] = json!([]));
        assert!(!is_alone(&nothing));
    }
}
