//! From what an operator typed to the thing meant. IDs take unique prefixes, as in Nomad's CLI.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{Cluster, JobKey, Seen};
use crate::snapshot::endpoints::nomad;
use crate::text::near;
use crate::text::prose::list;

/// The items with this name, or else the one name that starts with it.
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
            anyhow::anyhow!("no {kind} matches \"{typed}\": there is none to be seen")
        }
        nearest => anyhow::anyhow!("no {kind} matches \"{typed}\"; nearest: {nearest}"),
    }
}

impl Cluster<'_> {
    /// The one job that a name or prefix means. Among namesakes, `preferred` namespace wins.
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
            "type more of it, or add --namespace",
        ))
    }

    /// A sentence on the jobs of the same name that were passed over, unless a namespace was named.
    pub fn namesakes(&self, job: &JobKey) -> Option<String> {
        let stubs = self.already_read(nomad::jobs()).filter(|_| self.scope.namespace.is_none())?;
        let others =
            stubs.iter().filter(|other| other.id == job.id && !other.stop).map(JobKey::from);
        let others = others.filter(|other| other != job && !self.scope.jobs.contains(other));
        let others = others.map(|other| other.namespace).collect_vec();
        (!others.is_empty()).then(|| {
            format!(
                "This is job \"{}\" in namespace {}. There is also one in {}: choose with --namespace.",
                job.id,
                job.namespace,
                list(others)
            )
        })
    }

    /// The name of the one node that a name, an ID or a prefix of either means.
    pub fn node_named(&self, typed: &str) -> Seen<Result<String>> {
        let nodes = self.nodes()?;
        if nodes.iter().all(|node| node.name != typed) && self.is_server(typed) {
            return Ok(Err(anyhow::anyhow!(
                "\"{typed}\" is a Nomad server, and --node takes client nodes; `nclu doctor` without it checks the servers"
            )));
        }
        let mut found = matching(typed, nodes, |node| &node.name);
        if found.is_empty() {
            found = matching(typed, nodes, |node| &node.id);
        }
        let names = found.into_iter().map(|node| node.name.clone()).unique().collect();
        let known = nodes.iter().map(|node| node.name.as_str());
        Ok(only(typed, names, "type more of it")
            .and_then(|name| name.ok_or_else(|| no_match("node", typed, known))))
    }

    /// A server goes by `NAME.REGION`, or by its name alone.
    fn is_server(&self, typed: &str) -> bool {
        let mut servers = self.get(nomad::members()).into_iter().flat_map(|pool| &pool.members);
        servers.any(|server| {
            server.name == typed || server.name == format!("{typed}.{}", server.tags.region)
        })
    }
}

/// At most one match. Several are an error that lists them.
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
    fn a_server_is_no_node_even_where_a_clients_name_starts_with_its_own() {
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
