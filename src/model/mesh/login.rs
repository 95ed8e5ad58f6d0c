//! A workload identity's login to Consul: auth method, binding rule and role.

use super::token::default_identity;
use crate::facts::{Cluster, DeclaredService, Group, Seen, all_seen};
use crate::parse::version::at_least;
use crate::snapshot::consul::{AuthMethod, BindingRule};
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::{ConsulLink, Identity, Task};

const DEFAULT_METHOD: &str = "nomad-workloads";
/// The algorithm with which Nomad signs identities.
const ALGORITHM: &str = "RS256";

pub struct Login<'a> {
    pub group: Group<'a>,
    pub is_service: bool,
    /// The name of the service or the task.
    pub name: String,
    /// Where the service or the task is in the job.
    pub path: String,
    identity: &'a Identity,
}

#[derive(Debug)]
pub enum LoginProblem<'a> {
    AclsOff,
    NoMethod,
    Audience { offered: &'a [String], accepted: &'a [String] },
    Algorithm(&'a [String]),
    NoRule,
    NoRole(String),
}

impl<'a> Login<'a> {
    /// The logins that a client makes before it starts the group's tasks.
    pub fn all_of(cluster: &Cluster<'a>, group: Group<'a>) -> Vec<Self> {
        // The servers add a default identity at submission. Only a server's own config shows it.
        let of_servers = || {
            let has_identities =
                || cluster.server_version().is_ok_and(|it| at_least(it, [1, 7, 0]));
            (group.job.proposed && has_identities()).then(|| default_identity(cluster).ok())??
        };
        let of_service = |service: DeclaredService<'a>| {
            let identity = service.spec.identity.as_ref().or_else(of_servers)?;
            let name = service.registered_name().unwrap_or_else(|| service.name.clone());
            Some(Self { group, is_service: true, name, path: service.path(), identity })
        };
        let of_task = |task: &'a Task| {
            let identity =
                task.identities.iter().find(|identity| identity.name == "consul_default")?;
            let path = format!("{}/Tasks/{}", group.path(), task.name);
            Some(Self { group, is_service: false, name: task.name.clone(), path, identity })
        };
        let services = group.all_services().filter(|service| service.is_in_consul());
        services.filter_map(of_service).chain(group.spec.tasks.iter().filter_map(of_task)).collect()
    }

    /// The auth method that a client with these settings logs in to.
    pub fn method_name(&self, link: Option<&'a ConsulLink>) -> &'a str {
        method_name(link, self.is_service)
    }

    /// The first step at which the login would fail, as far as Consul's settings show.
    pub fn gap(&self, cluster: &'a Cluster, method: &str) -> Seen<Option<LoginProblem<'a>>> {
        if cluster.consul()?.agent().is_ok_and(|agent| !agent.debug_config.acls_enabled) {
            return Ok(Some(LoginProblem::AclsOff));
        }
        let (found, rules) =
            (cluster.find(consul::auth_method(method)), cluster.get(consul::binding_rules(method)));
        let Some(found) = found? else { return Ok(Some(LoginProblem::NoMethod)) };
        if let Some(gap) = self.rejected_by(found) {
            return Ok(Some(gap));
        }
        let mut missing = LoginProblem::NoRule;
        for rule in rules?.iter().filter(|rule| self.may_match(rule)) {
            let role =
                (rule.bind_type == "role").then(|| self.interpolate(&rule.bind_name)).flatten();
            match role {
                Some(role) if cluster.find(consul::role(&role))?.is_none() => {
                    missing = LoginProblem::NoRole(role)
                }
                _ => return Ok(None),
            }
        }
        Ok(Some(missing))
    }

    fn rejected_by(&self, method: &'a AuthMethod) -> Option<LoginProblem<'a>> {
        let (offered, accepted) = (&self.identity.audience, &method.config.bound_audiences);
        let algorithms = &method.config.algorithms;
        if method.r#type != "jwt" {
            None
        } else if !accepted.is_empty()
            && !offered.iter().any(|audience| accepted.contains(audience))
        {
            Some(LoginProblem::Audience { offered, accepted })
        } else {
            (!algorithms.is_empty() && !algorithms.iter().any(|known| known == ALGORITHM))
                .then_some(LoginProblem::Algorithm(algorithms))
        }
    }

    /// Only the two selectors of `nomad setup consul` are understood. Any other selector may match.
    fn may_match(&self, rule: &BindingRule) -> bool {
        match rule.selector.split_whitespace().collect::<Vec<_>>()[..] {
            ["\"nomad_service\"", "in", "value"] => self.is_service,
            ["\"nomad_service\"", "not", "in", "value"] => !self.is_service,
            _ => true,
        }
    }

    /// Fills in the claims in a bind name. `None` if the name uses other claims.
    fn interpolate(&self, bind_name: &str) -> Option<String> {
        let job = self.group.job_key();
        let own = if self.is_service { "${value.nomad_service}" } else { "${value.nomad_task}" };
        let name = in_namespace(bind_name, &job.namespace)
            .replace("${value.nomad_job_id}", &job.id)
            .replace(own, &self.name);
        (!name.contains("${")).then_some(name)
    }
}

fn method_name(link: Option<&ConsulLink>, is_service: bool) -> &str {
    let named = link.map(|link| {
        if is_service {
            &link.service_identity_auth_method
        } else {
            &link.task_identity_auth_method
        }
    });
    named.filter(|name| !name.is_empty()).map_or(DEFAULT_METHOD, String::as_str)
}

fn in_namespace(bind_name: &str, namespace: &str) -> String {
    bind_name.replace("${value.nomad_namespace}", namespace)
}

pub(super) fn prefetch(cluster: &Cluster) {
    let link = cluster.agent().ok().and_then(|agent| agent.config.consul());
    let namespaces = cluster.get(nomad::namespaces()).map_or(&[][..], Vec::as_slice);
    for method in [true, false].map(|is_service| method_name(link, is_service)) {
        cluster.find(consul::auth_method(method)).ok();
        let rules = cluster.get(consul::binding_rules(method)).into_iter().flatten();
        let roles = rules.filter(|rule| rule.bind_type == "role");
        let roles = roles.flat_map(|rule| {
            namespaces.iter().map(|namespace| in_namespace(&rule.bind_name, &namespace.name))
        });
        all_seen(
            roles.filter(|role| !role.contains("${")).map(|role| cluster.find(consul::role(&role))),
        )
        .ok();
    }
}
