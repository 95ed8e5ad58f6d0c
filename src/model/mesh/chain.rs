//! Where a service's router, splitter and resolver send its requests: Consul's discovery chain.

use itertools::Itertools;

use crate::facts::{Consul, Seen, all_seen};
use crate::snapshot::consul::{ConfigEntry, Route, ServiceReference};
use crate::snapshot::endpoints::consul;
use crate::snapshot::{Failure, FailureKind};
use crate::text::secret;

const ROUTER: &str = "service-router";
const SPLITTER: &str = "service-splitter";
const RESOLVER: &str = "service-resolver";
/// In the order in which Consul applies them.
pub(super) const KINDS: [&str; 3] = [ROUTER, SPLITTER, RESOLVER];

pub(super) struct Chain<'a> {
    router: Option<&'a ConfigEntry>,
    splitter: Option<&'a ConfigEntry>,
    resolver: Option<&'a ConfigEntry>,
}

#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    /// `None` for the chain's own service.
    pub service: Option<&'a str>,
    subset: Option<&'a str>,
    /// The kind of config entry that names the target. Empty if none does.
    pub kind: &'static str,
    /// Whether only the requests that match a route's conditions go here.
    is_conditional: bool,
}

/// A subset that gets ordinary requests, and has no passing instance.
pub struct EmptySubset<'a> {
    pub name: &'a str,
    pub filter: &'a str,
    /// The kind of config entry that sends the requests to the subset.
    pub chosen_by: &'static str,
}

impl<'a> Chain<'a> {
    pub fn of(consul: Consul<'a>, name: &str) -> Seen<Self> {
        let entries = all_seen(KINDS.map(|kind| entry(consul, kind, name)))?;
        Ok(Self { router: entries[0], splitter: entries[1], resolver: entries[2] })
    }

    /// The kind of config entry that may send the requests to another service or datacenter.
    pub fn redirected_by(&self) -> Option<&'static str> {
        let other = self.targets().into_iter().find(|target| target.service.is_some());
        let is_redirect =
            |entry: &ConfigEntry| entry.redirect.is_some() || !entry.failover.is_empty();
        other
            .map(|target| target.kind)
            .or(self.resolver.is_some_and(is_redirect).then_some(RESOLVER))
    }

    /// Where requests go while the service has passing instances. A redirect is not followed.
    pub fn targets(&self) -> Vec<Target<'a>> {
        let is_redirected = self.resolver.is_some_and(|entry| entry.redirect.is_some());
        let targets = self.routed().into_iter().flat_map(|target| self.split(target));
        targets.filter(|target| target.service.is_some() || !is_redirected).collect()
    }

    /// A request that matches no route goes to the service itself.
    fn routed(&self) -> Vec<Target<'a>> {
        let own = Target { service: None, subset: None, kind: "", is_conditional: false };
        let Some(router) = self.router else { return vec![own] };
        let target = |route: &'a Route| {
            let target = Target::of(router, ROUTER, &route.destination);
            // An older snapshot does not have the conditions.
            let matches_all = route.matches_all.unwrap_or(target.service.is_some());
            Target { is_conditional: !matches_all, ..target }
        };
        let routes = router.routes.iter().map(target).chain([own]);
        routes.take_while_inclusive(|target| target.is_conditional).collect()
    }

    fn split(&self, from: Target<'a>) -> Vec<Target<'a>> {
        let is_plain = from.service.is_none() && from.subset.is_none();
        let Some(splitter) = self.splitter.filter(|_| is_plain) else { return vec![from] };
        let target = |split| Target::of(splitter, SPLITTER, split);
        // An older snapshot does not have the weights.
        let stays = splitter.splits.iter().all(|split| target(split).service.is_none());
        let used = splitter.splits.iter().filter(|&split| match split.weight {
            Some(weight) => weight > 0.0,
            None => stays || target(split).service.is_some(),
        });
        used.map(|split| Target { is_conditional: from.is_conditional, ..target(split) }).collect()
    }
}

impl<'a> Target<'a> {
    fn of(entry: &ConfigEntry, kind: &'static str, to: &'a ServiceReference) -> Self {
        let service =
            Some(to.service.as_str()).filter(|&name| !name.is_empty() && name != entry.name);
        let subset = to.service_subset.as_deref().filter(|name| !name.is_empty());
        Self { service, subset, kind, is_conditional: false }
    }
}

/// A route to an empty subset is no fault, because canaries are routed that way between rollouts.
pub(super) fn empty_subset<'a>(consul: Consul<'a>, name: &str) -> Seen<Option<EmptySubset<'a>>> {
    let resolver = entry(consul, RESOLVER, name)?.filter(|entry| entry.failover.is_empty());
    let Some((resolver, subsets)) = resolver.and_then(|it| Some((it, it.subsets.as_ref()?))) else {
        return Ok(None);
    };
    let targets = Chain::of(consul, name)?.targets().into_iter();
    for target in targets.filter(|target| target.service.is_none() && !target.is_conditional) {
        let (subset, chosen_by) = match target.subset {
            Some(subset) => (subset, target.kind),
            None => (resolver.default_subset.as_deref().unwrap_or_default(), RESOLVER),
        };
        let Some(filter) = subsets.get(subset).and_then(|it| it.filter.as_deref()) else {
            continue;
        };
        if secret::is_masked(filter) {
            let failure = Failure::new(FailureKind::Other, "its filter may hold a secret");
            return Err(consul.cluster.mark_not_checked("a service resolver's subset", failure));
        }
        let instances = consul.cluster.get(consul::subset_instances(name, filter, consul.dc))?;
        if !instances.iter().any(super::destination::is_usable) {
            return Ok(Some(EmptySubset { name: subset, filter, chosen_by }));
        }
    }
    Ok(None)
}

pub(super) fn entry<'a>(
    consul: Consul<'a>,
    kind: &str,
    name: &str,
) -> Seen<Option<&'a ConfigEntry>> {
    let entries = consul.cluster.find(consul::config_entries(kind, consul.dc))?;
    Ok(entries.into_iter().flatten().find(|entry| entry.name == name))
}
