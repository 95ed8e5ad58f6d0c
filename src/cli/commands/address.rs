//! `nclu address`

use anyhow::Result;
use itertools::Itertools;

use super::Common;
use crate::cli::scope;
use crate::cli::usage::is_token;
use crate::engine::{Question, Session};
use crate::facts::names::{matching, no_match, only};
use crate::facts::{Cluster, Group, JobKey, Scope};
use crate::finding::{Fault, Subject, Table};
use crate::rules::{Family, address, node, registry};
use crate::views::address::{Focus, registered, tables};

const FAMILIES: &[Family] = &[address::FAMILY, registry::FAMILY];

const EXAMPLES: &str = "\
Examples:
  nclu address web          Show each port of a job, for a few of its allocations
  nclu address 5b3f09a1     Show one allocation, by an ID prefix
  nclu address orders-api   Show one Consul or Nomad service";

/// Compare the addresses that the scheduler, the network, the registry and each check use
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A job, an allocation or a service
    #[arg(value_name = "JOB|ALLOC|SERVICE")]
    target: String,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.open()?;
        let scope = self.common.scope.resolve(&mut session, &[], &[])?;
        let (jobs, focus) = session.ask(&scope, |cluster| resolve(cluster, &self.target))?;
        if let Some(name) = focus.service.as_deref().filter(|_| jobs.is_empty()) {
            return of_undeclared_service(&self.common, &mut session, scope, name, &|_| None);
        }
        let view = |cluster: &Cluster, _: &[Fault]| tables(cluster, &focus).into();
        let scope = Scope { jobs, ..scope };
        if focus.service.is_none() && focus.alloc.is_none() {
            scope::log_same_named_jobs(&session, &scope);
        }
        let question = Question { scope, families: FAMILIES, subject: None, view: &view };
        self.common.answer(&mut session, &question)
    }
}

/// Reports on a service in Consul that no job declares. `more` gives a further table.
pub(super) fn of_undeclared_service(
    common: &Common,
    session: &mut Session,
    scope: Scope,
    name: &str,
    more: &dyn Fn(&Cluster) -> Option<Table>,
) -> Result<u8> {
    // The service is in no Nomad namespace, so a namespace in the scope would hide its faults.
    let scope = Scope { namespace: None, ..scope };
    let view = |cluster: &Cluster, _: &[Fault]| {
        [registered(cluster, name)].into_iter().chain(more(cluster)).collect_vec().into()
    };
    let subject = Some(Subject::service(name));
    // No check fails for an instance whose agent is outside the cluster.
    let outside = Family { rules: &[node::agent_not_joined::RULE], ..node::FAMILY };
    let families = &[address::FAMILY, registry::FAMILY, outside];
    common.answer(session, &Question { scope, families, subject, view: &view })
}

/// The jobs that a name refers to. An exact match takes precedence over a prefix.
fn resolve(cluster: &Cluster, typed: &str) -> Result<(Vec<JobKey>, Focus)> {
    let is_job = cluster.job_stubs().map_or(true, |jobs| jobs.iter().any(|job| job.id == typed));
    if let Some(job) = is_job.then(|| scope::job(cluster, typed)).transpose()?.flatten() {
        return Ok((vec![job], Focus::default()));
    }
    let services = cluster.groups().flat_map(Group::all_services);
    let declared = services
        .filter_map(|service| Some((service.registered_name()?, service.group.job_key())))
        .collect_vec();
    let in_consul =
        cluster.consul().and_then(|consul| consul.service_names()).into_iter().flatten();
    let names =
        declared.iter().map(|(name, _)| name.as_str()).chain(in_consul).unique().collect_vec();
    let of_service = |name: &str| {
        let jobs = declared.iter().filter(|(own, _)| own == name).map(|(_, job)| job.clone());
        (jobs.unique().collect(), Focus { service: Some(name.to_owned()), alloc: None })
    };
    if names.contains(&typed) || (cluster.may_miss_a_service() && !is_token(typed)) {
        return Ok(of_service(typed));
    }
    if let Some(job) = scope::job(cluster, typed)? {
        return Ok((vec![job], Focus::default()));
    }
    let allocs = matching(typed, cluster.allocs().unwrap_or_default(), |alloc| &alloc.id);
    if only(typed, allocs.iter().map(|alloc| alloc.short_id()).collect(), "type a longer prefix")?
        .is_some()
    {
        return Ok((
            vec![allocs[0].into()],
            Focus { alloc: Some(allocs[0].id.clone()), service: None },
        ));
    }
    let jobs = cluster.job_stubs().unwrap_or_default().iter().map(|job| job.id.as_str());
    let service = only(typed, matching(typed, &names, |name| name), "type a longer prefix")?;
    service.map(|name| of_service(name)).ok_or_else(|| {
        no_match("job, allocation or service", typed, jobs.chain(names.iter().copied()))
    })
}
