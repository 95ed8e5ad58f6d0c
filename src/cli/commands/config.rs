//! `nclu config`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueHint;
use itertools::Itertools;

use super::Common;
use crate::cli::files;
use crate::engine::Question;
use crate::facts::{Cluster, Scope};
use crate::parse::version::Version;
use crate::rules::config;
use crate::snapshot::Product;
use crate::snapshot::endpoints::local;
use crate::views;

const EXAMPLES: &str = "\
Examples:
  nclu config                                   Check the agents that run on this host
  nclu config --agent consul                    Check only the Consul agent
  nclu config --offline --agent nomad deploy/   Check files before you install them";

/// Show which files an agent loads, where each value comes from, and whether the agent runs with
/// that value
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Configuration files and directories, in the order of the agent's flags [default: the paths
    /// of the running agents]
    #[arg(value_name = "PATH", value_hint = ValueHint::AnyPath)]
    #[arg(conflicts_with_all = ["from", "demo"])]
    paths: Vec<PathBuf>,
    /// The agent that the configuration is for [default: both, or the agent that the paths name]
    #[arg(long, value_parser = Product::AGENTS.map(Product::program))]
    agent: Option<String>,
    /// The version of Nomad or Consul that will read the files [default: the version of the running
    /// agent, or else the newest version that nclu knows]
    #[arg(long, value_name = "VERSION", value_parser = version)]
    agent_version: Option<String>,
    #[command(flatten)]
    common: Common,
}

fn version(text: &str) -> Result<String> {
    let is_whole = Version::parse(text).is_some() && text.matches('.').count() >= 2;
    ensure!(is_whole, "use a version such as 1.11.3");
    Ok(text.to_owned())
}

impl Args {
    pub fn run(mut self) -> Result<u8> {
        let products = self.products()?;
        ensure!(
            self.agent_version.is_none() || products.len() == 1,
            "--agent-version is for one agent. Add --agent nomad or --agent consul"
        );
        let recheck_arguments = self.recheck_arguments();
        let source = &mut self.common.source;
        // Paths are left as typed for a running agent, which knows its files by those names.
        if source.offline {
            source.only_named_config = !self.paths.is_empty();
            self.paths.iter_mut().for_each(|path| *path = files::name(path));
        }
        match products[0] {
            Product::Nomad => source.nomad_config.append(&mut self.paths),
            _ => source.consul_config.append(&mut self.paths),
        }
        let mut session = source.open()?;
        let scope = Scope {
            local_agents: products.clone(),
            agent_version: self.agent_version.take(),
            namespace: None,
            recheck_arguments,
            ..self.common.scope.as_typed(&mut session)?
        };
        let has_agent = session.ask(&scope, |cluster| {
            cluster
                .get(local::host())
                .is_ok_and(|host| host.agents.iter().any(|agent| products.contains(&agent.product)))
        });
        ensure!(
            has_agent,
            "no {} agent was found on the host. Give the paths of the configuration files: \
             `nclu config --agent {} PATH`",
            products.iter().join(" or "),
            products[0].program()
        );
        let view = &|cluster: &Cluster, _: &[_]| views::config::view(cluster);
        let question = Question { families: &[config::FAMILY], view, ..Question::about(scope) };
        self.common.answer(&mut session, &question)
    }

    /// Without `--from` and `--demo`, because a snapshot keeps the files as they were.
    fn recheck_arguments(&self) -> Vec<String> {
        let offline = self.common.source.offline.then(|| "--offline".to_owned());
        let agent = self.agent.iter().map(|agent| format!("--agent={agent}"));
        let version = self.agent_version.iter().map(|it| format!("--agent-version={it}"));
        let paths = self.paths.iter().map(|path| path.display().to_string()).collect_vec();
        let separator = paths.iter().any(|path| path.starts_with('-')).then(|| "--".to_owned());
        offline.into_iter().chain(agent).chain(version).chain(separator).chain(paths).collect()
    }

    fn products(&self) -> Result<Vec<Product>> {
        let named = |product: &Product| match &self.agent {
            Some(agent) => agent == product.program(),
            None => {
                self.paths.iter().all(|path| path.to_string_lossy().contains(product.program()))
            }
        };
        let products = Product::AGENTS.into_iter().filter(named).collect_vec();
        Some(products).filter(|products| self.paths.is_empty() || products.len() == 1).context(
            "cannot tell which agent these files are for. Add --agent nomad or --agent consul",
        )
    }
}
