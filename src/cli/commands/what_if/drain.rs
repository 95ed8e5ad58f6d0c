//! `nclu what-if drain`

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{Common, answer};
use crate::cli::usage::without_secrets;
use crate::facts::{Cluster, Outage, Scope, WhatIf};
use crate::snapshot::nomad::NodeStub;
use crate::text::prose::list;

const EXAMPLES: &str = "\
Examples:
  nclu what-if drain worker-3 worker-4    Drain both nodes at the same time
  nclu what-if drain \"$(hostname)\" && nomad node drain -enable -self";

/// Find what would break if these nodes were drained
#[derive(clap::Args)]
#[group(id = "drain")]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Client nodes, by name or ID
    #[arg(value_name = "NODE", required = true)]
    nodes: Vec<String>,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.open()?;
        let scope =
            Scope { is_about_nomad: true, ..self.common.scope.resolve(&mut session, &[], &[])? };
        let outage = session.ask(&scope, |cluster| -> Result<_> {
            let (mut nodes, mut names) = (Vec::new(), Vec::new());
            for typed in &self.nodes {
                let is_client =
                    cluster.nodes().is_ok_and(|all| all.iter().any(|it| it.name == *typed));
                ensure!(
                    is_client || cluster.ensure_not_server(typed).is_ok(),
                    "\"{typed}\" is a Nomad server, and only a client can be drained. To see \
                     whether the cluster can do without the server, run `nclu what-if lose`"
                );
                let (name, found) = clients(cluster, typed)?;
                names.push(name);
                nodes.extend(found);
            }
            let mut outage = Outage::drain(list(names.iter().unique()), &nodes);
            outage.arguments = as_arguments(&self.nodes);
            Ok(outage)
        })?;
        answer(&self.common, &mut session, scope, WhatIf::Outage(outage))
    }
}

/// The name and the nodes that a name or an ID refers to. If the nodes cannot be listed, there are
/// none, and the report has no verdict.
pub fn clients<'s>(cluster: &Cluster<'s>, typed: &str) -> Result<(String, Vec<&'s NodeStub>)> {
    let (Ok(name), Ok(nodes)) = (cluster.node_named(typed), cluster.nodes()) else {
        return Ok((without_secrets(typed), Vec::new()));
    };
    let name = name?;
    // Several nodes can have one name. An ID selects only one of them.
    let is_meant = |node: &&NodeStub| {
        node.name == name && (name.starts_with(typed) || node.id.starts_with(typed))
    };
    let found = nodes.iter().filter(is_meant).collect();
    Ok((name, found))
}

/// The names as words of a command, on which none is read as a flag.
pub fn as_arguments(names: &[String]) -> Vec<String> {
    let separator = names.iter().any(|name| name.starts_with('-')).then(|| "--".to_owned());
    separator.into_iter().chain(names.iter().map(|name| without_secrets(name))).collect()
}
