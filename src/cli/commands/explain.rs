//! `nclu explain`

use anyhow::Result;

use crate::cli::terminal;
use crate::engine::settings::rule_names;
use crate::facts::names::no_match;
use crate::render::explanation;
use crate::rules::{self, FAMILIES};

const EXAMPLES: &str = "\
Examples:
  nclu explain                         List every rule
  nclu explain csi                     List the rules of one family
  nclu explain host-network-missing    Explain one rule: the fault, the exceptions and the fix";

/// Explain a rule, or list the rules
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A rule, or a family of rules
    rule: Option<String>,
    /// The output format
    #[arg(long, value_parser = ["text", "json"], default_value = "text")]
    format: String,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (typed, json, width) = (self.rule.as_deref(), self.format == "json", terminal::width());
        let families: Vec<_> =
            FAMILIES.iter().filter(|family| typed.is_none_or(|name| name == family.name)).collect();
        let text = match rules::all().find(|rule| Some(rule.id) == typed) {
            Some(rule) if json => explanation::json([rule]),
            Some(rule) => explanation::rule(rule, width),
            None if families.is_empty() => {
                let known = rule_names().map(|(name, _)| name);
                return Err(no_match("rule", typed.unwrap_or_default(), known));
            }
            None if json => explanation::json(families.iter().flat_map(|family| family.rules)),
            None => explanation::index(families, width),
        };
        terminal::print(&text).map(|()| 0)
    }
}
