//! `nclu what-if lose`

use anyhow::Result;
use itertools::Itertools;

use super::drain::{as_arguments, clients};
use super::{Common, answer};
use crate::cli::usage::without_secrets;
use crate::facts::names::no_match;
use crate::facts::{Cluster, Outage, WhatIf};
use crate::model::quorum::without_region;
use crate::snapshot::endpoints::{consul, nomad};
use crate::text::prose::list;

const EXAMPLES: &str = "\
Examples:
  nclu what-if lose worker-3 server-1     Lose both machines, with all their agents
  nclu what-if lose --datacenter dc2      Lose all Nomad clients and servers of a datacenter
  nclu what-if lose --each                Find the nodes that the cluster cannot afford to lose";

/// Find what would break if these machines failed
#[derive(clap::Args)]
#[group(id = "lose")]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Client nodes by name or ID, or servers of Nomad or Consul by name
    #[arg(value_name = "NODE", required_unless_present_any = ["datacenter", "each"])]
    nodes: Vec<String>,
    /// Lose every Nomad client and server of this datacenter (repeatable)
    #[arg(long, value_name = "DATACENTER")]
    datacenter: Vec<String>,
    /// Lose each machine in turn, and check only the quorum and whether the work can move
    #[arg(long, conflicts_with_all = ["nodes", "datacenter"])]
    each: bool,
    #[command(flatten)]
    common: Common,
}

/// A Nomad server, or any Consul agent.
struct Agent<'s> {
    name: &'s str,
    /// With the region, for a Nomad server.
    full_name: &'s str,
    ip: &'s str,
    /// Only Nomad's datacenters are places. One Consul datacenter may span several of them.
    datacenter: Option<&'s str>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.open()?;
        let scope = self.common.scope.resolve(&mut session, &[], &[])?;
        let step = match self.each {
            true => WhatIf::LoseEach,
            false => WhatIf::Outage(session.ask(&scope, |cluster| self.outage(cluster))?),
        };
        answer(&self.common, &mut session, scope, step)
    }

    fn outage(&self, cluster: &Cluster) -> Result<Outage> {
        let (all_agents, all_nodes) = (agents(cluster), cluster.nodes().unwrap_or_default());
        let (mut names, mut nodes, mut agents) = (Vec::new(), Vec::new(), Vec::new());
        for typed in &self.datacenter {
            let found = (nodes.len(), agents.len());
            nodes.extend(all_nodes.iter().filter(|node| node.datacenter == *typed));
            agents.extend(all_agents.iter().filter(|agent| agent.datacenter == Some(typed)));
            if found == (nodes.len(), agents.len()) && cluster.nodes().is_ok() {
                let known = all_nodes.iter().map(|node| node.datacenter.as_str());
                let known = known.chain(all_agents.iter().filter_map(|agent| agent.datacenter));
                return Err(no_match("datacenter", typed, known.unique()));
            }
            names.push(format!("datacenter {}", without_secrets(typed)));
        }
        for typed in &self.nodes {
            let named =
                all_agents.iter().filter(|it| [it.name, it.full_name].contains(&typed.as_str()));
            let named = named.collect_vec();
            if named.is_empty() || all_nodes.iter().any(|node| node.name == *typed) {
                let known = all_nodes.iter().map(|node| node.name.as_str());
                let known = known.chain(all_agents.iter().map(|agent| agent.name)).unique();
                let is_prefix = all_nodes
                    .iter()
                    .any(|it| it.name.starts_with(typed) || it.id.starts_with(typed));
                let (name, found) = clients(cluster, typed).map_err(|error| {
                    if is_prefix { error } else { no_match("node or server", typed, known) }
                })?;
                names.push(name);
                nodes.extend(found);
            } else {
                names.push(typed.clone());
                agents.extend(named);
            }
        }
        let mut outage = Outage::loss(list(names.iter().unique()), &nodes);
        agents.iter().for_each(|agent| outage.add_agent(agent.name, agent.ip, all_nodes));
        let flags =
            self.datacenter.iter().map(|dc| format!("--datacenter={}", without_secrets(dc)));
        outage.arguments = flags.chain(as_arguments(&self.nodes)).collect();
        outage.is_datacenter = !self.datacenter.is_empty();
        Ok(outage)
    }
}

fn agents<'s>(cluster: &Cluster<'s>) -> Vec<Agent<'s>> {
    let region = cluster.region().unwrap_or_default();
    let servers = cluster.get(nomad::members()).into_iter().flat_map(|pool| &pool.members);
    let servers =
        servers.filter(|it| it.tags.region == region && it.status != "left").map(|it| Agent {
            name: without_region(it),
            full_name: &it.name,
            ip: &it.addr,
            datacenter: it.tags.datacenter.as_deref(),
        });
    let members = cluster.consul().and_then(|_| cluster.get_some(consul::members()));
    let members = members.into_iter().flatten();
    let members = members.map(|it| Agent {
        name: &it.name,
        full_name: &it.name,
        ip: &it.addr,
        datacenter: None,
    });
    servers.chain(members).collect()
}
