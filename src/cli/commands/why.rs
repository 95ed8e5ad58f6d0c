//! `nclu why`

use anyhow::Result;
use itertools::Itertools;

use super::{Common, address};
use crate::cli::job_files::JobFilesArgs;
use crate::cli::usage::{is_token, without_secrets};
use crate::cli::{scope, terminal};
use crate::engine::{Question, Session};
use crate::facts::{Cluster, Group, JobKey, Scope};
use crate::snapshot::endpoints::{consul, nomad};
use crate::text::prose::plain;
use crate::views;
use crate::views::why::member::Member;
use crate::views::why::node::Target as Node;

const EXAMPLES: &str = "\
Examples:
  nclu why web                Show the step at which the job stops, and the cause
  nclu why orders-api         Do the same for a service, or for the job that declares it
  nclu why worker-3           Show why the node takes no work
  nclu why --node web         Do the same for a node that has the name of a job or service
  nclu why web --jobs jobs/   Also show the lines of the job file";

/// Explain why a job does not run as written, why a service is down, or why a node takes no work
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A job, a service in Consul or Nomad, or a node by name or ID
    #[arg(value_name = "JOB|SERVICE|NODE", required_unless_present = "node")]
    target: Option<String>,
    /// A node by name or ID, even if a job or a service has the same name
    #[arg(long, value_name = "NODE", conflicts_with = "target")]
    node: Option<String>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    job_files: JobFilesArgs,
}

enum Target {
    Jobs(Vec<JobKey>),
    /// A service in Consul that no job declares.
    Service,
    Node(Node),
    /// A Consul agent on a host that is no Nomad node.
    Member(Member),
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.open()?;
        let scope = self.common.scope.resolve(&mut session, &[], &[])?;
        let scope = Scope { is_about_nomad: self.node.is_some(), ..scope };
        let typed = self.node.as_ref().or(self.target.as_ref()).map_or("", String::as_str);
        let target = session.ask(&scope, |cluster| match self.node {
            Some(_) => resolve_node(cluster, typed),
            None => resolve(cluster, typed),
        })?;
        match target {
            Target::Jobs(jobs) => self.of_jobs(&mut session, Scope { jobs, ..scope }, typed),
            Target::Service => {
                let steps = |cluster: &Cluster| views::why::service::table(cluster, typed).ok();
                address::of_undeclared_service(&self.common, &mut session, scope, typed, &steps)
            }
            Target::Member(member) => {
                let view = &|cluster: &Cluster, faults: &[_]| member.view(cluster, faults);
                let (subject, question) = (member.subject(), Question::about(member.scope(&scope)));
                self.common.answer(&mut session, &Question { view, subject, ..question })
            }
            Target::Node(node) => {
                let scope = session.ask(&scope, |cluster| node.scope(cluster));
                let scope = self.job_files.add_to(scope, &mut session)?;
                let view = &|cluster: &Cluster, faults: &[_]| {
                    views::why::node::view(cluster, &node, faults)
                };
                self.common.answer(&mut session, &Question { view, ..Question::about(scope) })
            }
        }
    }

    fn of_jobs(&self, session: &mut Session, scope: Scope, typed: &str) -> Result<u8> {
        let scope = self.job_files.add_to(scope, session)?;
        let view = |cluster: &Cluster, faults: &[_]| {
            let jobs = cluster.scope.jobs.iter();
            jobs.flat_map(|job| views::why::tables(cluster, job, faults))
                .flatten()
                .collect_vec()
                .into()
        };
        let question = Question { view: &view, ..Question::about(scope) };
        let code = self.common.answer(session, &question)?;
        // The list of nodes can be large, so this hint uses it only if a rule has read it.
        let cluster = Cluster::new(&session.snapshot, &question.scope);
        if cluster.nodes().unwrap_or_default().iter().any(|node| node.name == typed) {
            terminal::log(plain(format!("a node is also named {typed}: select it with --node")));
        }
        Ok(code)
    }
}

/// In order of precedence: a job's name, a declared service, a prefix of one job's name, any other
/// service, and a node.
fn resolve(cluster: &Cluster, typed: &str) -> Result<Target> {
    let Ok(stubs) = cluster.job_stubs() else {
        // An agent that has not joined cannot list the jobs.
        if let Some(agent) = agent_named(cluster, typed) {
            return Ok(agent);
        }
        return Ok(Target::Jobs(scope::job(cluster, typed)?.into_iter().collect()));
    };
    let job = scope::job(cluster, typed);
    if let Some(job) = job.as_ref().ok().and_then(Option::as_ref).filter(|job| job.id == typed) {
        return Ok(Target::Jobs(vec![job.clone()]));
    }
    let services = cluster.groups().flat_map(Group::all_services);
    let declaring = services.filter(|service| service.registered_name().as_deref() == Some(typed));
    let mut jobs = declaring.map(|service| service.group.job_key()).unique().collect_vec();
    if jobs.is_empty() {
        jobs.extend(job.as_ref().ok().and_then(Clone::clone));
    }
    if jobs.is_empty() {
        // The name is in several namespaces, and none of them is preferred.
        let named =
            stubs.iter().filter(|job| job.id == typed && is_in_scope(cluster, &job.namespace));
        jobs.extend(named.map(JobKey::from));
    }
    if jobs.is_empty() {
        let may_be_hidden = || {
            cluster.may_miss_a_service()
                && !is_token(typed)
                && agent_named(cluster, typed).is_none()
        };
        if is_in_consul(cluster, typed) || may_be_hidden() {
            return Ok(Target::Service);
        }
        jobs = registering_in_nomad(cluster, typed);
    }
    if !jobs.is_empty() {
        return Ok(Target::Jobs(jobs));
    }
    if let Some(agent) = agent_named(cluster, typed) {
        return Ok(agent);
    }
    job?;
    cluster.ensure_not_server(typed)?;
    let node = Node::named(cluster, typed)?;
    node.map(Target::Node).ok_or_else(|| no_match(cluster, typed))
}

/// The Nomad node or the Consul agent with exactly this name. A Nomad server is neither.
fn agent_named(cluster: &Cluster, typed: &str) -> Option<Target> {
    Node::exactly(cluster, typed).map(Target::Node).or_else(|| {
        cluster.ensure_not_server(typed).ok()?;
        Member::named(cluster, typed).map(Target::Member)
    })
}

/// If the list of nodes cannot be read, the report lists it as not checked.
fn resolve_node(cluster: &Cluster, typed: &str) -> Result<Target> {
    if let Some(agent) = agent_named(cluster, typed) {
        return Ok(agent);
    }
    cluster.ensure_not_server(typed)?;
    match (Node::named(cluster, typed)?, cluster.node_named(typed)) {
        (Some(node), _) => Ok(Target::Node(node)),
        (None, Ok(Err(no_match))) => Err(no_match),
        (None, _) => Ok(Target::Node(Node { name: without_secrets(typed), id: None })),
    }
}

fn no_match(cluster: &Cluster, typed: &str) -> anyhow::Error {
    let nodes = cluster.visible_nodes().unwrap_or_default().iter().map(|node| node.name.as_str());
    let services = cluster.get_some(consul::services("")).into_iter().flat_map(|it| it.0.keys());
    let others = nodes.chain(services.map(String::as_str));
    scope::no_job(cluster, "job, service or node", typed, others)
}

fn is_in_scope(cluster: &Cluster, namespace: &str) -> bool {
    cluster.scope.namespace.iter().all(|only| only == namespace)
}

/// The agent may have a service that it cannot add to the catalog.
fn is_in_consul(cluster: &Cluster, name: &str) -> bool {
    cluster.get_some(consul::services("")).is_ok_and(|names| names.0.contains_key(name))
        || (cluster.get_some(consul::agent_services()))
            .is_ok_and(|services| services.values().any(|service| service.name == name))
}

/// The jobs behind a name in Nomad's registry that no current job spells out.
fn registering_in_nomad(cluster: &Cluster, name: &str) -> Vec<JobKey> {
    let lists = cluster.get_some(nomad::services()).into_iter().flatten();
    let lists = lists.filter(|list| {
        is_in_scope(cluster, &list.namespace)
            && list.services.iter().any(|it| it.service_name == name)
    });
    let jobs = lists.flat_map(|list| {
        let entries = cluster.get_some(nomad::service(name, &list.namespace)).into_iter().flatten();
        entries.map(|entry| JobKey::new(&list.namespace, &entry.job_id))
    });
    jobs.unique().collect()
}
