//! A service that takes part in the mesh.

use std::fmt;

use itertools::Itertools;

use crate::facts::{Cluster, Consul, DeclaredService, Group, Seen};
use crate::snapshot::nomad::{Connect, Listener, SidecarService, Task};

#[derive(Clone)]
pub struct Member<'a> {
    pub service: DeclaredService<'a>,
    pub role: Role,
    /// The name under which the service is registered.
    pub name: String,
    pub(super) connect: &'a Connect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Sidecar,
    /// The application connects to the mesh itself, without a proxy.
    Native,
    Ingress,
    Terminating,
    MeshGateway,
}

impl<'a> Member<'a> {
    /// Leaves out a service whose name differs from one allocation to the next.
    pub fn all_of(group: Group<'a>) -> impl Iterator<Item = Self> {
        group.all_services().filter_map(|service| {
            let connect = service.spec.connect.as_ref()?;
            let role = match &connect.gateway {
                _ if connect.sidecar_service.is_some() => Role::Sidecar,
                Some(gateway) if gateway.ingress.is_some() => Role::Ingress,
                Some(gateway) if gateway.terminating.is_some() => Role::Terminating,
                Some(gateway) if gateway.mesh.is_some() => Role::MeshGateway,
                _ => connect.native.then_some(Role::Native)?,
            };
            Some(Self { service, role, name: service.registered_name()?, connect })
        })
    }

    /// The members in scope that are meant to run.
    pub fn in_scope(cluster: &Cluster<'a>) -> impl Iterator<Item = Self> + use<'a> {
        cluster
            .groups()
            .filter(|group| group.count > 0 || group.job.is_system())
            .flat_map(Self::all_of)
    }

    /// The members of every job, whatever the scope.
    pub fn everywhere(cluster: &Cluster<'a>) -> Seen<impl Iterator<Item = Self> + use<'a>> {
        Ok(cluster.all_jobs()?.into_iter().flat_map(Group::all_of).flat_map(Self::all_of))
    }

    /// The members of every job that put this service in the mesh.
    pub fn providing(cluster: &Cluster<'a>, name: &str) -> Seen<Vec<Self>> {
        let index = cluster.cached("jobs by mesh service", || {
            let members = Self::everywhere(cluster)?;
            Ok(members
                .map(|member| (member.name.clone(), member.group().job_key()))
                .into_group_map())
        })?;
        let jobs = index
            .get(name)
            .into_iter()
            .flatten()
            .unique()
            .filter_map(|key| cluster.current_job(key).ok()?);
        Ok(jobs
            .flat_map(Group::all_of)
            .flat_map(Self::all_of)
            .filter(|member| member.answers_for(name))
            .collect())
    }

    pub fn group(&self) -> Group<'a> {
        self.service.group
    }

    pub fn is_proposed(&self) -> bool {
        self.group().job.proposed
    }

    pub fn sidecar(&self) -> Option<&'a SidecarService> {
        self.connect.sidecar_service.as_ref()
    }

    pub fn listeners(&self) -> &'a [Listener] {
        let ingress = self.connect.gateway.as_ref().and_then(|gateway| gateway.ingress.as_ref());
        ingress.map_or(&[], |ingress| &ingress.listeners)
    }

    /// The services that a terminating gateway links. `*` is every service.
    pub fn linked(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let gateway = self.connect.gateway.iter().flat_map(|gateway| &gateway.terminating);
        gateway.flat_map(|gateway| &gateway.services).map(|service| service.name.as_str())
    }

    /// The task that runs the member's proxy.
    pub fn proxy_task(&self) -> Option<&'a Task> {
        let kind = match self.role {
            Role::Sidecar => "proxy",
            Role::Ingress => "ingress",
            Role::Terminating => "terminating",
            Role::MeshGateway => "mesh",
            Role::Native => return None,
        };
        let kind = format!("connect-{kind}:{}", self.name);
        self.group().spec.tasks.iter().find(|task| task.kind == kind)
    }

    /// Whether the job, rather than Nomad, sets the address of Consul's gRPC port for the proxy.
    pub fn overrides_grpc_address(&self) -> bool {
        self.proxy_task().is_some_and(|task| task.env.contains_key("CONSUL_GRPC_ADDR"))
    }

    /// Whether the mesh can send this member a request for the service `name`.
    pub fn answers_for(&self, name: &str) -> bool {
        self.linked().any(|linked| linked == name || linked == "*")
            || matches!(self.role, Role::Sidecar | Role::Native) && self.name == name
    }

    /// The Consul datacenter in which the member is registered.
    pub fn consul(&self, cluster: &'a Cluster) -> Seen<Consul<'a>> {
        cluster.consul()?.of_service(self.service)
    }

    /// Where a part of the member's `connect` block is in the job.
    pub fn path(&self, within: &str) -> String {
        format!("{}/Connect{within}", self.service.path())
    }
}

/// `the sidecar of "web"`, `ingress gateway "edge"`.
impl fmt::Display for Member<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let noun = match self.role {
            Role::Sidecar => "the sidecar of",
            Role::Native => "native service",
            Role::Ingress => "ingress gateway",
            Role::Terminating => "terminating gateway",
            Role::MeshGateway => "mesh gateway",
        };
        write!(f, "{noun} \"{}\"", self.name)
    }
}
