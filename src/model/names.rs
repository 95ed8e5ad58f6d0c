//! From what an operator typed to the thing meant. IDs take unique prefixes, as in Nomad's CLI.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{Cluster, JobKey, Seen};
use crate::syntax::near;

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

    /// The name of the one node that a name, an ID or a prefix of either means.
    pub fn node_named(&self, typed: &str) -> Seen<Result<String>> {
        let nodes = self.nodes()?;
        let mut found = matching(typed, nodes, |node| &node.name);
        if found.is_empty() {
            found = matching(typed, nodes, |node| &node.id);
        }
        let names = found.into_iter().map(|node| node.name.clone()).unique().collect();
        let known = nodes.iter().map(|node| node.name.as_str());
        Ok(only(typed, names, "type more of it")
            .and_then(|name| name.ok_or_else(|| no_match("node", typed, known))))
    }
}

/// At most one match. Several are an error that lists them.
pub fn only<T: std::fmt::Display>(
    typed: &str,
    mut found: Vec<T>,
    advice: &str,
) -> Result<Option<T>> {
    if found.len() > 1 {
        bail!("\"{typed}\" matches {}: {advice}", crate::syntax::prose::list(&found));
    }
    Ok(found.pop())
}
