//! `nclu csi`

use anyhow::Result;

use super::Common;
use crate::engine::Question;
use crate::facts::Cluster;
use crate::facts::names::{matching, no_match, only};
use crate::finding::{Kind, Subject};
use crate::rules::csi;
use crate::snapshot::endpoints::nomad;
use crate::views;

const EXAMPLES: &str = "\
Examples:
  nclu csi            Every plugin's stored counts against the real ones, and every volume
  nclu csi aws-ebs    One plugin";

/// Do the stored CSI counts and claims match what runs?
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A plugin's ID, or the start of one
    plugin: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.source.open()?;
        let scope = self.common.scope.resolve(&mut session, &[], &[])?;
        let plugin = self
            .plugin
            .map(|typed| session.ask(&scope, |cluster| plugin_meant(cluster, &typed)))
            .transpose()?;
        let view = |cluster: &Cluster, _: &[_]| {
            // The plugins are this command's whole subject.
            let tables = views::csi::tables(cluster, plugin.as_deref())
                .inspect_err(|gap| cluster.require(gap));
            tables.unwrap_or_default().into()
        };
        let subject = plugin.as_ref().map(|plugin| Subject::new(Kind::Plugin, plugin));
        let question = Question { scope, families: &[csi::FAMILY], subject, view: &view };
        self.common.answer(&mut session, &question)
    }
}

fn plugin_meant(cluster: &Cluster, typed: &str) -> Result<String> {
    let Ok(plugins) = cluster.get(nomad::plugins()) else { return Ok(typed.to_owned()) };
    let found = matching(typed, plugins, |plugin| &plugin.id)
        .into_iter()
        .map(|plugin| plugin.id.clone())
        .collect();
    only(typed, found, "type more of it")?.ok_or_else(|| {
        no_match("CSI plugin", typed, plugins.iter().map(|plugin| plugin.id.as_str()))
    })
}
