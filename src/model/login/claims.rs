//! Who logs in, and the claims that Nomad signs for them.

use std::fmt;

use crate::facts::{Cluster, DeclaredService, Group, JobKey, Seen};
use crate::parse::selector::Claim;
use crate::parse::version::at_least;
use crate::snapshot::nomad::{AgentConfig, Identity, Task};
use crate::snapshot::{Failure, FailureKind, Product};

/// The claims whose presence or value depends on the allocation, the time or the servers.
const VARYING_CLAIMS: &str =
    "nomad_allocation_id extra_claims consul_namespace vault_namespace aud iss exp iat nbf jti";

#[derive(Clone)]
pub struct Login<'a> {
    pub product: Product,
    pub group: Group<'a>,
    /// `None` for the login of a service.
    pub task: Option<&'a Task>,
    /// The name of the service or the task.
    pub name: String,
    /// Where the service or the task is in the job.
    pub path: String,
    pub identity: &'a Identity,
    /// `None` if it is not known to which region a job file goes.
    region: Option<&'a str>,
}

impl<'a> Login<'a> {
    /// The logins to Consul that a client makes before it starts the group's tasks.
    pub fn to_consul(cluster: &Cluster<'a>, group: Group<'a>) -> Vec<Self> {
        let services = group.all_services().filter(|service| service.is_in_consul());
        let of_services = services.filter_map(|service| Self::of_service(cluster, service).ok()?);
        let tasks = group.spec.tasks.iter();
        let of_tasks = tasks.filter_map(|task| Self::task_to_consul(cluster, group, task).ok()?);
        of_services.chain(of_tasks).collect()
    }

    pub fn to_vault(cluster: &Cluster<'a>, group: Group<'a>) -> Vec<Self> {
        let tasks = group.spec.tasks.iter();
        tasks.filter_map(|task| Self::task_to_vault(cluster, group, task).ok()?).collect()
    }

    fn of_service(cluster: &Cluster<'a>, service: DeclaredService<'a>) -> Seen<Option<Self>> {
        let group = service.group;
        let identity = match &service.spec.identity {
            None if may_get_identity(cluster, group)? => {
                server_config(cluster)?.consul().and_then(|link| link.service_identity.as_ref())
            }
            own => own.as_ref(),
        };
        Ok(identity.map(|identity| Self {
            product: Product::Consul,
            group,
            task: None,
            name: service.registered_name().unwrap_or_else(|| service.name.clone()),
            path: service.path(),
            identity,
            region: region(cluster, group),
        }))
    }

    /// From Nomad 1.10, only a `consul` block brings the servers' `task_identity`. Before, any
    /// template did.
    pub fn task_to_consul(
        cluster: &Cluster<'a>,
        group: Group<'a>,
        task: &'a Task,
    ) -> Seen<Option<Self>> {
        let (has_block, has_template) =
            (task.consul.is_some() || group.consul.is_some(), !task.templates.is_empty());
        let mut identity = task.identities.iter().find(|it| it.name.starts_with("consul_"));
        if identity.is_none() && (has_block || has_template) && may_get_identity(cluster, group)? {
            let needs_block = at_least(cluster.server_version()?, [1, 10, 0]);
            let asks_for_one = if needs_block { has_block } else { has_template };
            if asks_for_one {
                identity =
                    server_config(cluster)?.consul().and_then(|it| it.task_identity.as_ref());
            }
        }
        Ok(identity.map(|identity| Self::of_task(cluster, Product::Consul, group, task, identity)))
    }

    /// `None` for a task without a `vault` block, or without an identity for Vault.
    pub fn task_to_vault(
        cluster: &Cluster<'a>,
        group: Group<'a>,
        task: &'a Task,
    ) -> Seen<Option<Self>> {
        let Some(block) = &task.vault else { return Ok(None) };
        let name = block.identity_name();
        let mut identity = task.identities.iter().find(|identity| identity.name == name);
        if identity.is_none() && may_get_identity(cluster, group)? {
            let links = &server_config(cluster)?.vaults;
            let link = links.iter().find(|link| link.name == block.cluster_name());
            if link.is_some_and(|link| link.auth_path.is_none()) {
                let reason = "the snapshot does not contain the servers' vault.default_identity";
                let failure = Failure::new(FailureKind::Other, reason);
                return Err(cluster.mark_not_checked(DEFAULT_IDENTITIES, failure));
            }
            identity = link.and_then(|link| link.default_identity.as_ref());
        }
        Ok(identity.map(|identity| Self::of_task(cluster, Product::Vault, group, task, identity)))
    }

    fn of_task(
        cluster: &Cluster<'a>,
        product: Product,
        group: Group<'a>,
        task: &'a Task,
        identity: &'a Identity,
    ) -> Self {
        let path = format!("{}/Tasks/{}", group.path(), task.name);
        let (name, region) = (task.name.clone(), region(cluster, group));
        Self { product, group, task: Some(task), name, path, identity, region }
    }

    pub fn is_service(&self) -> bool {
        self.task.is_none()
    }

    pub fn noun(&self) -> &'static str {
        if self.is_service() { "service" } else { "task" }
    }

    /// A claim by its name, or by a JSON pointer such as `/nomad_job_id`.
    pub fn claim(&self, name: &str) -> Claim {
        let name = name.strip_prefix('/').and_then(|path| path.split('/').next()).unwrap_or(name);
        let job = JobKey::origin(self.group.job);
        let vault = self.task.and_then(|task| task.vault.as_ref());
        let role = vault.filter(|it| self.product == Product::Vault && !it.role.is_empty());
        match name {
            "nomad_namespace" => Claim::Is(job.namespace),
            "nomad_job_id" => Claim::Is(job.id),
            "nomad_service" if self.is_service() && self.name.contains("${") => Claim::Unknown,
            "nomad_service" if self.is_service() => Claim::Is(self.name.clone()),
            "nomad_task" if !self.is_service() => Claim::Is(self.name.clone()),
            "vault_role" => role.map_or(Claim::Absent, |block| Claim::Is(block.role.clone())),
            "sub" => self.subject(&job).map_or(Claim::Unknown, Claim::Is),
            _ if VARYING_CLAIMS.split(' ').any(|varying| varying == name) => Claim::Unknown,
            _ => Claim::Absent,
        }
    }

    fn subject(&self, job: &JobKey) -> Option<String> {
        let task = self.task?;
        // A default identity gets its name when the job is submitted.
        let identity = match self.product {
            Product::Vault => task.vault.as_ref()?.identity_name(),
            _ => Some(self.identity.name.clone()).filter(|name| !name.is_empty())?,
        };
        let parts =
            [self.region?, &job.namespace, &job.id, &self.group.name, &task.name, &identity];
        Some(parts.join(":"))
    }
}

/// `task "main" of job "web"`.
impl fmt::Display for Login<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} \"{}\" of {}", self.noun(), self.name, self.group)
    }
}

const DEFAULT_IDENTITIES: &str = "the identities that the servers give a new job";

/// A job file that names no region, or the default region, goes to the agent's own region.
fn region<'a>(cluster: &Cluster<'a>, group: Group<'a>) -> Option<&'a str> {
    match group.job.region.as_str() {
        "" | "global" if group.job.proposed => {
            cluster.without_gaps(|| cluster.agent()).map(|agent| agent.config.region.as_str())
        }
        region => Some(region),
    }
}

/// The servers add their default identities when a job is submitted.
fn may_get_identity(cluster: &Cluster, group: Group) -> Seen<bool> {
    Ok(group.job.proposed && at_least(cluster.server_version()?, [1, 7, 0]))
}

/// Only a server's own config shows the default identities.
pub fn server_config<'a>(cluster: &Cluster<'a>) -> Seen<&'a AgentConfig> {
    let config = &cluster.agent()?.config;
    if config.server.enabled {
        return Ok(config);
    }
    let failure =
        Failure::new(FailureKind::Other, "the Nomad agent that nclu talks to is not a server");
    Err(cluster.mark_not_checked(DEFAULT_IDENTITIES, failure.remedy("set NOMAD_ADDR to a server")))
}
