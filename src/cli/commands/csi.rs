//! `nclu csi`

use anyhow::Result;

use super::Common;
use crate::engine::Question;
use crate::facts::names::{matching, no_match, only};
use crate::facts::{Cluster, Scope};
use crate::finding::{Kind, Subject};
use crate::rules::csi;
use crate::snapshot::endpoints::nomad;
use crate::views;

const EXAMPLES: &str = "\
Examples:
  nclu csi            Check every plugin's stored counts, and every volume
  nclu csi aws-ebs    Check one plugin";

/// Compare the stored CSI counts and volume claims with what is running
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A plugin ID or ID prefix
    plugin: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.open()?;
        let scope = self.common.scope.resolve(&mut session, &[], &[])?;
        let plugin = self
            .plugin
            .map(|typed| session.ask(&scope, |cluster| resolve_plugin(cluster, &typed)))
            .transpose()?;
        let view = |cluster: &Cluster, _: &[_]| {
            // Without the plugins, this command has no verdict.
            let tables = views::csi::tables(cluster, plugin.as_deref())
                .inspect_err(|gap| cluster.require(gap));
            tables.unwrap_or_default().into()
        };
        let subject = plugin.as_ref().map(|plugin| Subject::new(Kind::Plugin, plugin));
        let scope = Scope { is_about_nomad: true, ..scope };
        let question = Question { scope, families: &[csi::FAMILY], subject, view: &view };
        self.common.answer(&mut session, &question)
    }
}

fn resolve_plugin(cluster: &Cluster, typed: &str) -> Result<String> {
    let Ok(plugins) = cluster.get(nomad::plugins()) else { return Ok(typed.to_owned()) };
    let found = matching(typed, plugins, |plugin| &plugin.id)
        .into_iter()
        .map(|plugin| plugin.id.clone())
        .collect();
    only(typed, found, "type a longer prefix")?.ok_or_else(|| {
        no_match("CSI plugin", typed, plugins.iter().map(|plugin| plugin.id.as_str()))
    })
}
