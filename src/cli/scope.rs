//! Turns the names on the command line into a scope.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use itertools::Itertools;

use super::connection::{NOT_SHOWN, is_name, variable};
use super::source::duration;
use super::terminal;
use super::usage::{is_token, without_secrets};
use crate::engine::Session;
use crate::facts::names::no_match;
use crate::facts::{Cluster, JobKey, Scope};
use crate::snapshot::endpoints::nomad;
use crate::text::prose::plain;

#[derive(Args, Clone)]
#[command(next_help_heading = "Scope")]
pub struct ScopeArgs {
    /// Check only this Nomad namespace [default: all]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    /// How long something that has just started may fail before nclu reports a problem
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    settle: Duration,
}

impl ScopeArgs {
    /// The scope of these jobs and nodes. A name that matches nothing is an error.
    pub fn resolve(
        &self,
        session: &mut Session,
        jobs: &[String],
        nodes: &[String],
    ) -> Result<Scope> {
        let mut scope = self.as_typed(session)?;
        scope.is_about_nomad = !(jobs.is_empty() && nodes.is_empty());
        if self.namespace.is_none() && jobs.is_empty() && nodes.is_empty() {
            scope.namespace = namespace_of_token(session);
        }
        let (jobs, nodes) = session.ask(&scope, |cluster| -> Result<_> {
            check_namespace(cluster)?;
            let jobs = jobs
                .iter()
                .map(|typed| job(cluster, typed)?.ok_or_else(|| no_job(cluster, "job", typed, [])));
            // If the node list cannot be read, the report lists it as not checked.
            let nodes = nodes.iter().map(|typed| {
                cluster.node_named(typed).unwrap_or_else(|_| Ok(without_secrets(typed)))
            });
            Ok((jobs.try_collect()?, nodes.try_collect()?))
        })?;
        let scope = Scope { jobs, nodes, ..scope };
        log_same_named_jobs(session, &scope);
        Ok(scope)
    }

    /// The scope with the namespace as typed. A name that looks like a token must exist.
    pub fn as_typed(&self, session: &mut Session) -> Result<Scope> {
        let typed =
            [("--namespace", &self.namespace), ("NOMAD_NAMESPACE", &variable("NOMAD_NAMESPACE"))];
        for (setting, name) in typed {
            let Some(name) = name.as_deref().filter(|name| !is_name(name)) else { continue };
            let exists = session.ask(&Scope::default(), |cluster| {
                cluster
                    .get(nomad::namespaces())
                    .is_ok_and(|all| all.iter().any(|it| it.name == name))
            });
            anyhow::ensure!(
                exists,
                "{setting} does not match any namespace that nclu can see. {NOT_SHOWN}"
            );
        }
        self.unchecked()
    }

    /// The scope with the namespace as typed, without a request to the cluster.
    pub fn unchecked(&self) -> Result<Scope> {
        let namespace = self.namespace.clone().filter(|namespace| namespace != "*");
        Ok(Scope { namespace, settle: self.settle.try_into()?, ..Scope::default() })
    }
}

/// NOMAD_NAMESPACE, if the token cannot see every namespace. Otherwise the variable must not narrow
/// the scope, because a forgotten variable would hide the nodes and the other namespaces.
fn namespace_of_token(session: &mut Session) -> Option<String> {
    // In a task, Nomad sets the variable, so it is not the operator's choice.
    let is_chosen = |name: &String| name != "*" && variable("NOMAD_ALLOC_ID").is_none();
    let name = variable("NOMAD_NAMESPACE").filter(is_chosen)?;
    session.ask(&Scope::default(), |cluster| cluster.is_limited_to(&name)).then(|| {
        terminal::log(plain(format!(
            "checking only namespace {name} from NOMAD_NAMESPACE, because the Nomad token cannot \
             see every namespace"
        )));
        name
    })
}

/// Warns of jobs with the same name in other namespaces, which the verdict does not cover.
pub fn log_same_named_jobs(session: &Session, scope: &Scope) {
    let cluster = Cluster::new(&session.snapshot, scope);
    let notes = scope.jobs.iter().filter_map(|job| cluster.same_name_note(job));
    notes.for_each(|note| terminal::log(plain(note)));
}

/// The job that a name refers to. If the job list cannot be read, the name is used as typed.
pub fn job(cluster: &Cluster, typed: &str) -> Result<Option<JobKey>> {
    let preferred =
        cluster.scope.namespace.clone().or(variable("NOMAD_NAMESPACE")).unwrap_or("default".into());
    cluster.job_named(typed, &preferred).unwrap_or_else(|gap| {
        let why = &gap.failure().reason;
        anyhow::ensure!(!is_token(typed), "cannot look up the job: {why}. {NOT_SHOWN}");
        Ok(Some(JobKey::new(&preferred, typed)))
    })
}

/// `others` are further names that the operator may have meant.
pub fn no_job<'s>(
    cluster: &Cluster<'s>,
    kind: &str,
    typed: &str,
    others: impl IntoIterator<Item = &'s str>,
) -> anyhow::Error {
    let jobs = cluster.job_stubs().unwrap_or_default().iter().map(|job| job.id.as_str());
    let error = no_match(kind, typed, jobs.chain(others).unique());
    match cluster.sees_namespace(cluster.scope.namespace.as_deref()) {
        Err(gap) if !cluster.is_consul_alone() => {
            anyhow::anyhow!("{error} ({})", gap.failure().reason)
        }
        _ => error,
    }
}

/// Nomad answers for an unknown namespace with empty lists, which would read as "no problems".
fn check_namespace(cluster: &Cluster) -> Result<()> {
    let Some(typed) = cluster.scope.namespace.as_deref() else { return Ok(()) };
    match (cluster.get(nomad::namespaces()), cluster.sees_namespace(Some(typed))) {
        (Ok(known), Ok(())) if known.iter().all(|namespace| namespace.name != typed) => {
            Err(no_match("namespace", typed, known.iter().map(|namespace| namespace.name.as_str())))
        }
        _ => Ok(()),
    }
}
