//! Resolves the names that an operator types. As in Nomad's CLI, a unique prefix is enough.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{Cluster, JobKey, Seen};
use crate::snapshot::endpoints::nomad;
use crate::text::near;
use crate::text::prose::list;

/// The items with exactly this name, or else the items whose name starts with it.
pub fn matching<'a, T>(typed: &str, items: &'a [T], name: impl Fn(&T) -> &str) -> Vec<&'a T> {
    let exact: Vec<_> = items.iter().filter(|item| name(item) == typed).collect();
    if !exact.is_empty() || typed.is_empty() {
        return exact;
    }
    items.iter().filter(|item| name(item).starts_with(typed)).collect()
}

/// The error for a name that matches nothing. `kind` is a noun such as "job or service".
pub fn no_match<'a>(
    kind: &str,
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> anyhow::Error {
    match near::suggestions(typed, known).join(", ") {
        none if none.is_empty() => {
            anyhow::anyhow!("no {kind} matches \"{typed}\": nclu can see no {kind} at all")
        }
        nearest => anyhow::anyhow!("no {kind} matches \"{typed}\"; nearest: {nearest}"),
    }
}

impl Cluster<'_> {
    /// The job that a name or prefix refers to. If several namespaces have the job, `preferred`
    /// wins.
    pub fn job_named(&self, typed: &str, preferred: &str) -> Seen<Result<Option<JobKey>>> {
        let mut found = matching(typed, self.job_stubs()?, |job| &job.id);
        found.retain(|job| {
            self.scope.namespace.as_ref().is_none_or(|namespace| *namespace == job.namespace)
        });
        let parents: Vec<_> = found.iter().map(|job| job.id.as_str()).collect();
        found.retain(|job| !parents.contains(&job.parent_id.as_str()));
        if found.iter().map(|job| &job.id).all_equal()
            && found.iter().any(|job| job.namespace == preferred)
        {
            found.retain(|job| job.namespace == preferred);
        }
        Ok(only(
            typed,
            found.into_iter().map(JobKey::from).collect(),
            "type a longer prefix, or add --namespace",
        ))
    }

    /// A note on jobs with the same name in other namespaces, unless the scope names a namespace.
    pub fn same_name_note(&self, job: &JobKey) -> Option<String> {
        let stubs = self.already_read(nomad::jobs()).filter(|_| self.scope.namespace.is_none())?;
        let others =
            stubs.iter().filter(|other| other.id == job.id && !other.stop).map(JobKey::from);
        let others = others.filter(|other| other != job && !self.scope.jobs.contains(other));
        let others = others.map(|other| other.namespace).collect_vec();
        (!others.is_empty()).then(|| {
            format!(
                "This is job \"{}\" in namespace {}. A job with the same name is in {}. Choose a \
                 namespace with --namespace.",
                job.id,
                job.namespace,
                list(others)
            )
        })
    }

    /// The name of the node that a name, an ID or a prefix of either refers to.
    pub fn node_named(&self, typed: &str) -> Seen<Result<String>> {
        let nodes = self.nodes()?;
        if nodes.iter().all(|node| node.name != typed)
            && let Err(error) = self.ensure_not_server(typed)
        {
            return Ok(Err(error));
        }
        let mut found = matching(typed, nodes, |node| &node.name);
        if found.is_empty() {
            found = matching(typed, nodes, |node| &node.id);
        }
        let names = found.into_iter().map(|node| node.name.clone()).unique().collect();
        let known = nodes.iter().map(|node| node.name.as_str());
        Ok(only(typed, names, "type a longer prefix")
            .and_then(|name| name.ok_or_else(|| no_match("node", typed, known))))
    }

    /// A server matches as `NAME.REGION`, or as `NAME` alone.
    pub fn ensure_not_server(&self, typed: &str) -> Result<()> {
        let mut servers = self.get(nomad::members()).into_iter().flat_map(|pool| &pool.members);
        if servers.any(|it| it.name == typed || it.name == format!("{typed}.{}", it.tags.region)) {
            bail!(
                "\"{typed}\" is a Nomad server, and only a client is a node. To check the servers, \
                 run `nclu doctor` without --node"
            );
        }
        Ok(())
    }
}

/// The only match, if any. Several matches are an error that lists them.
pub fn only<T: std::fmt::Display>(
    typed: &str,
    mut found: Vec<T>,
    advice: &str,
) -> Result<Option<T>> {
    if found.len() > 1 {
        bail!("\"{typed}\" matches {}: {advice}", list(&found));
    }
    Ok(found.pop())
}

#[cfg(test)]
mod tests {
    use crate::rules::testing::Fixture;

    #[test]
    fn a_server_name_is_not_taken_for_a_prefix_of_a_client_name() {
        let named = |server: &str| {
            Fixture::recorded("workloads-1")
                .edit("nomad /v1/agent/members", |pool| {
                    pool["Members"][0]["Name"] = format!("{server}.global").into()
                })
                .ask(|cluster| cluster.node_named(server).unwrap().map_err(|e| e.to_string()))
        };
        assert!(named("node").unwrap_err().contains("is a Nomad server"));
        assert_eq!(named("node-1").unwrap(), "node-1");
    }
}
