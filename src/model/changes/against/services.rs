//! The differences in the registered services, and in Consul's intentions.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Comparison, Values, values};
use crate::facts::{Cluster, Group, Seen, all_seen};
use crate::model::changes::timeline::named_jobs;
use crate::snapshot::consul::Intention;
use crate::snapshot::endpoints::{consul, nomad};
use crate::text::secret;

/// The intentions that one reading shows.
struct Intentions<'a> {
    all: Vec<&'a Intention>,
    /// An older snapshot has only the intentions for some destinations.
    destinations: Option<BTreeSet<&'a str>>,
}

impl<'a> Comparison<'a> {
    /// Whether the scope includes the service with this name.
    fn service_filter(&self) -> impl Fn(&str) -> bool + use<> {
        let jobs = self.sides.into_iter().flat_map(named_jobs);
        let declared = jobs.flat_map(Group::all_of).flat_map(Group::all_services);
        let names: BTreeSet<_> = declared.filter_map(|it| it.registered_name()).collect();
        let has_jobs = !self.own.scope.jobs.is_empty();
        move |name| !has_jobs || names.contains(name)
    }

    pub(super) fn nomad_services(&mut self) {
        let is_wanted = self.service_filter();
        let sides = self.both("Nomad's service registry", |side| {
            let only = side.scope.namespace.as_deref();
            side.sees_namespace(only)?;
            let lists = side.find(nomad::services())?.into_iter().flatten();
            let lists = lists.filter(|list| only.is_none_or(|only| only == list.namespace));
            let names = lists.flat_map(|list| {
                list.services.iter().map(move |it| (&it.service_name, &list.namespace))
            });
            let services = names.filter(|(name, _)| is_wanted(name)).map(|(name, namespace)| {
                let instances = side.get(nomad::service(name, namespace))?;
                let subject = match namespace.as_str() {
                    "default" => format!("Nomad service {name}"),
                    _ => format!("Nomad service {name} ({namespace})"),
                };
                Ok((subject, describe(instances.iter().map(|it| &it.tags))))
            });
            Ok(all_seen(services)?.into_iter().collect())
        });
        sides.into_iter().for_each(|sides| self.subjects("service", sides));
    }

    pub(super) fn consul(&mut self) {
        let has_consul = |side: &&Cluster| side.without_gaps(|| side.consul().map(drop)).is_some();
        if !self.sides.iter().any(has_consul) {
            // The cluster lists this gap only if Consul is in use.
            return drop(self.own.consul());
        }
        if !self.own.scope.is_about_jobs() {
            self.consul_agents();
        }
        let is_wanted = self.service_filter();
        let sides = self.both("Consul's services", |side| {
            let catalog = side.consul()?;
            catalog.sees_all_services()?;
            side.get(consul::services(""))?;
            let services = catalog.service_names()?.filter(|name| is_wanted(name)).map(|name| {
                let tags = catalog.instances(name)?.iter().map(|it| &it.service.tags);
                Ok((format!("service {name}"), describe(tags)))
            });
            Ok(all_seen(services)?.into_iter().collect())
        });
        sides.into_iter().for_each(|sides| self.subjects("service", sides));
        self.intentions(is_wanted);
    }

    fn intentions(&mut self, is_wanted: impl Fn(&str) -> bool) {
        let has_mesh: Vec<_> =
            self.sides.iter().flat_map(|it| it.consul()).map(|it| it.has_mesh()).collect();
        if !has_mesh.contains(&Some(true)) {
            if has_mesh.contains(&None) {
                self.cannot_compare("intentions", "only a Consul server knows if the mesh is on");
            }
            return;
        }
        let Some(sides) = self.both("intentions", intentions) else { return };
        let is_known = |name: &str| {
            sides.iter().all(|side| side.destinations.as_ref().is_none_or(|it| it.contains(name)))
        };
        if sides.iter().any(|side| side.destinations.is_some()) {
            let reason = "a snapshot has only the intentions of the services that ran in the mesh";
            self.cannot_compare("some intentions", reason);
        }
        let [before, after] = sides.each_ref().map(|side| {
            let wanted = side.all.iter().filter(|it| {
                let names = [it.source_name.as_str(), &it.destination_name];
                is_known(names[1]) && names.iter().any(|name| *name == "*" || is_wanted(name))
            });
            wanted.map(|it| (pair(it), action(it))).collect::<BTreeMap<_, _>>()
        });
        for pair in before.keys().merge(after.keys()).dedup() {
            let sides =
                [&before, &after].map(|side| values(side.get(pair).map(|it| ("action", it))));
            self.values("intention", pair, sides.each_ref());
        }
    }
}

/// Takes the tags of each instance. Addresses are left out, because each placement changes them.
fn describe<'a>(instances: impl ExactSizeIterator<Item = &'a Vec<String>>) -> Values {
    let count = ("instances".to_owned(), instances.len().to_string());
    let tags = instances.flatten().map(|tag| secret::mask_value("", tag));
    values(tags.map(|tag| (format!("tag {tag}"), "yes".to_owned())).chain([count]))
}

fn intentions<'a>(cluster: &'a Cluster<'a>) -> Seen<Intentions<'a>> {
    let catalog = cluster.consul()?;
    catalog.sees_all_services()?;
    if catalog.has_mesh() != Some(true) {
        return Ok(Intentions { all: Vec::new(), destinations: Some(BTreeSet::new()) });
    }
    let recorded = catalog.service_names()?.filter_map(|name| {
        Some((name, cluster.already_read(consul::intentions(name, ""))?.values().flatten()))
    });
    let (mut destinations, lists): (BTreeSet<_>, Vec<_>) = recorded.unzip();
    let read = || cluster.find(consul::all_intentions());
    if destinations.is_empty() || cluster.without_gaps(read).is_some() {
        return Ok(Intentions { all: read()?.into_iter().flatten().collect(), destinations: None });
    }
    destinations.insert("*");
    Ok(Intentions { all: lists.into_iter().flatten().collect(), destinations: Some(destinations) })
}

fn pair(intention: &Intention) -> String {
    let Intention { source_name, source_peer, destination_name, .. } = intention;
    let peer =
        if source_peer.is_empty() { String::new() } else { format!(" (peer {source_peer})") };
    format!("{source_name}{peer} => {destination_name}")
}

fn action(intention: &Intention) -> String {
    match &intention.permissions[..] {
        [] => intention.action.clone(),
        permissions => {
            format!("by request: {}", permissions.iter().map(|it| &it.action).join(", "))
        }
    }
}
