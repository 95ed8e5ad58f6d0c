//! The steps by which a service query narrows the registry down to what the template gets.

use std::fmt;

use super::Call;
use crate::facts::{Consul, Seen};
use crate::parse::template::Function;
use crate::snapshot::consul::{Check, Instance};
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::Registration;
use crate::text::secret::may_hold;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// In this datacenter or namespace.
    Registered(String),
    InMesh,
    Tagged(String),
    /// With one of these health statuses.
    Health(String),
}

/// An instance in either provider's registry.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub address: &'a str,
    pub port: i64,
    pub tags: &'a [String],
    /// The checks that do not pass. Templates ignore the checks that Nomad runs itself.
    pub checks: &'a [Check],
}

pub struct QueryTrace<'a> {
    /// The endpoint that the instances were read from.
    pub source: String,
    /// Each step, with the instances that are left after it.
    pub stages: Vec<(Step, Vec<Entry<'a>>)>,
}

impl<'a> QueryTrace<'a> {
    pub fn result(&self) -> &[Entry<'a>] {
        self.stages.last().map_or(&[], |(_, left)| left)
    }

    /// The step that leaves no instances, and the instances that it filtered out.
    pub fn emptied_by(&self) -> Option<(&Step, &[Entry<'a>])> {
        match self.stages.iter().rposition(|(_, left)| !left.is_empty()) {
            Some(last) => Some((&self.stages.get(last + 1)?.0, &self.stages[last].1)),
            None => Some((&self.stages.first()?.0, &[])),
        }
    }

    fn keep(&mut self, step: Step, passes: impl Fn(&Entry) -> bool) {
        let left = self.result().iter().copied().filter(passes).collect();
        self.stages.push((step, left));
    }
}

impl<'a> Call<'a> {
    /// `None` if the query names a datacenter that does not exist, and so gets no answer at all.
    pub fn trace(&self) -> Seen<Option<QueryTrace<'a>>> {
        if self.query.function == Function::NomadService {
            return self.nomad_trace().map(Some);
        }
        self.consul()?.map(|consul| self.consul_trace(consul)).transpose()
    }

    fn nomad_trace(&self) -> Seen<QueryTrace<'a>> {
        let (cluster, namespace) = (self.renderer().cluster, self.namespace()?);
        let read = nomad::service(&self.target.name, &namespace);
        let source = read.to_string();
        // A saved snapshot holds the list of service names, but no response for an unlisted name.
        let is_unlisted = self.renderer().group.job.proposed
            && !cluster.nomad_service_names(&namespace)?.contains(&self.target.name.as_str());
        let registered = if is_unlisted { &[][..] } else { cluster.get(read)? };
        if registered.is_empty() {
            cluster.sees_namespace(Some(&namespace))?;
        }
        let step = Step::Registered(format!("namespace {namespace}"));
        let mut trace = QueryTrace { source, stages: vec![(step, entries(registered))] };
        if let Some(tag) = &self.target.tag {
            trace.keep(Step::Tagged(tag.clone()), |entry| may_hold(entry.tags, tag));
        }
        Ok(trace)
    }

    fn consul_trace(&self, consul: Consul<'a>) -> Seen<QueryTrace<'a>> {
        let target = &self.target;
        let is_unlisted = self.renderer().group.job.proposed
            && !consul.has_acls()
            && !consul.service_names()?.any(|name| name.eq_ignore_ascii_case(&target.name));
        let registered = if is_unlisted { &[] } else { consul.instances(&target.name)? };
        let own = consul.datacenters()?.first().map_or("", String::as_str);
        let place = format!("datacenter {}", if consul.dc.is_empty() { own } else { consul.dc });
        let mut trace = QueryTrace {
            source: consul::instances(&target.name, consul.dc).to_string(),
            stages: vec![(Step::Registered(place), entries(registered))],
        };

        if self.query.function == Function::Connect && !is_unlisted {
            trace.source = consul::mesh_instances(&target.name, consul.dc).to_string();
            trace.stages.push((Step::InMesh, entries(consul.mesh_instances(&target.name)?)));
        }
        if let Some(tag) = &target.tag {
            let has_tag = |entry: &Entry| {
                entry.tags.iter().any(|t| t.eq_ignore_ascii_case(tag)) || may_hold(entry.tags, tag)
            };
            trace.keep(Step::Tagged(tag.clone()), has_tag);
        }
        let statuses = match target.statuses.join(" or ") {
            none if none.is_empty() => "passing".to_owned(),
            some => some,
        };
        trace.keep(Step::Health(statuses), |entry| target.accepts(entry.status()));
        Ok(trace)
    }
}

fn entries<'a, T>(instances: &'a [T]) -> Vec<Entry<'a>>
where
    Entry<'a>: From<&'a T>,
{
    instances.iter().map(Entry::from).collect()
}

impl Entry<'_> {
    /// The worst status among the checks of the instance and of its node.
    pub fn status(&self) -> &'static str {
        let any = |test: fn(&Check) -> bool| self.checks.iter().any(test);
        if any(|c| c.id == "_node_maintenance" || c.id.starts_with("_service_maintenance:")) {
            "maintenance"
        } else if any(|check| check.status == "critical") {
            "critical"
        } else if self.checks.is_empty() {
            "passing"
        } else {
            "warning"
        }
    }
}

impl<'a> From<&'a Instance> for Entry<'a> {
    fn from(instance: &'a Instance) -> Self {
        let (service, checks) = (&instance.service, &instance.checks);
        Self { address: instance.address(), port: service.port, tags: &service.tags, checks }
    }
}

impl<'a> From<&'a Registration> for Entry<'a> {
    fn from(entry: &'a Registration) -> Self {
        Self { address: &entry.address, port: entry.port, tags: &entry.tags, checks: &[] }
    }
}

impl fmt::Display for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.address, self.port)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Registered(place) => write!(f, "registered in {place}"),
            Self::InMesh => f.write_str("in the mesh"),
            Self::Tagged(tag) => write!(f, "tagged \"{tag}\""),
            Self::Health(statuses) if statuses == "any" => f.write_str("with any health status"),
            Self::Health(statuses) => f.write_str(statuses),
        }
    }
}

/// `2 registered in datacenter dc1, 0 passing`.
impl fmt::Display for QueryTrace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let stages = self.stages.iter().map(|(step, left)| format!("{} {step}", left.len()));
        f.write_str(&stages.collect::<Vec<_>>().join(", "))
    }
}
