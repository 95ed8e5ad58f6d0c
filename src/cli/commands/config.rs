//! `nclu config`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueHint;
use itertools::Itertools;

use super::Common;
use crate::cli::files;
use crate::engine::Question;
use crate::facts::{Cluster, Scope};
use crate::rules::config;
use crate::snapshot::Product;
use crate::snapshot::endpoints::local;
use crate::views;

const EXAMPLES: &str = "\
Examples:
  nclu config                                   The agents that run on this host
  nclu config --agent consul                    Only Consul
  nclu config --offline --agent nomad deploy/   These files, before they are installed";

/// Which files does this agent load, where does each value come from, and is it running with it?
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files and folders, in the order of the agent's flags [default: those of the running agents]
    #[arg(value_name = "PATH", value_hint = ValueHint::AnyPath, conflicts_with_all = ["from", "demo"])]
    paths: Vec<PathBuf>,
    /// Whose configuration it is [default: both, or the one that the paths name]
    #[arg(long, value_parser = Product::ALL.map(Product::program))]
    agent: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(mut self) -> Result<u8> {
        let products = self.products()?;
        let source = &mut self.common.source;
        // A running agent's files keep the names that it knows them by.
        if source.offline {
            self.paths.iter_mut().for_each(|path| *path = files::name(path));
        }
        match products[0] {
            Product::Nomad => source.nomad_config.append(&mut self.paths),
            Product::Consul => source.consul_config.append(&mut self.paths),
        }
        let mut session = source.open()?;
        let scope = Scope {
            local_agents: products.clone(),
            namespace: None,
            ..self.common.scope.as_typed(&mut session)?
        };
        let any = session.ask(&scope, |cluster| {
            cluster
                .get(local::host())
                .is_ok_and(|host| host.agents.iter().any(|agent| products.contains(&agent.product)))
        });
        ensure!(
            any,
            "no {} agent was found on the host: name its files, as in `nclu config --agent {} PATH`",
            products.iter().join(" or "),
            products[0].program()
        );
        let view = &|cluster: &Cluster, _: &[_]| views::config::view(cluster);
        let question = Question { families: &[config::FAMILY], view, ..Question::about(scope) };
        self.common.answer(&mut session, &question)
    }

    fn products(&self) -> Result<Vec<Product>> {
        let named = |product: &Product| match &self.agent {
            Some(agent) => agent == product.program(),
            None => {
                self.paths.iter().all(|path| path.to_string_lossy().contains(product.program()))
            }
        };
        let products = Product::ALL.into_iter().filter(named).collect_vec();
        Some(products)
            .filter(|products| self.paths.is_empty() || products.len() == 1)
            .context("whose files are these? Add --agent nomad or --agent consul")
    }
}
