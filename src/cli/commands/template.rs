//! `nclu template`

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Common;
use crate::cli::connection::variable;
use crate::cli::files;
use crate::engine::Question;
use crate::facts::{Cluster, Overlay};
use crate::model::query::standalone;
use crate::parse::template::{Argument, Backend, Query, Scan, ScanError, scan};
use crate::rules::template;
use crate::views;

const MAX_TEMPLATE_MIB: u64 = 2;
const EXAMPLES: &str = "\
Examples:
  nclu template                             Check every template of every job
  nclu template proxy                       Check the templates of one job
  nclu template --file nginx.ctmpl          Check a file for a standalone consul-template
  nclu template --query 'service \"web\"'     Check one query";

/// Show what each template query returns, and which step drops instances
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Check only this job's templates
    #[arg(conflicts_with_all = ["file", "query"])]
    job: Option<String>,
    /// A template file outside any job, or - for standard input (repeatable). The `env` function
    /// reads this shell's variables
    #[arg(long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// A query as written in a template, such as 'service "web"' (repeatable)
    #[arg(long, value_name = "QUERY")]
    query: Vec<String>,
    /// The delimiter that opens an action in --file
    #[arg(long, value_name = "TEXT", default_value = "{{", requires = "file")]
    left_delimiter: String,
    /// The delimiter that closes an action in --file
    #[arg(long, value_name = "TEXT", default_value = "}}", requires = "file")]
    right_delimiter: String,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let templates = self.standalone_templates()?;
        if self.common.source.offline && templates.is_empty() {
            bail!("--offline needs --file or --query. For a job file, use `nclu lint --offline`");
        }
        let mut session = self.common.open()?;
        let mut scope = self.common.scope.resolve(&mut session, self.job.as_slice(), &[])?;
        let namespace = scope.namespace.clone().or(variable("NOMAD_NAMESPACE")).unwrap_or_default();
        let mut queries = templates.iter().flat_map(|(_, scan)| &scan.queries);
        scope.is_about_nomad =
            templates.is_empty() || queries.any(|query| query.function.backend() == Backend::Nomad);
        let jobs = templates.into_iter().map(|(name, scan)| standalone(&name, &namespace, scan));
        scope.overlay =
            Overlay { jobs: jobs.collect(), template_files: self.file.len(), ..Overlay::default() };
        let view = &|cluster: &Cluster, _: &[_]| views::template::view(cluster);
        let question = Question { families: &[template::FAMILY], view, ..Question::about(scope) };
        self.common.answer(&mut session, &question)
    }

    /// The templates of `--file` and `--query`, each with its name in the report.
    fn standalone_templates(&self) -> Result<Vec<(String, Scan)>> {
        let of_files = self.file.iter().map(|path| {
            let text = files::read(path, MAX_TEMPLATE_MIB)?;
            let scan = scan(&text, &self.left_delimiter, &self.right_delimiter, &variable);
            Ok((files::name(path).display().to_string(), scan))
        });
        let of_queries = self.query.iter().map(|text| Ok(("--query".to_owned(), query(text)?)));
        of_files.chain(of_queries).collect()
    }
}

/// A bare query, or an action copied from a template with or without its braces and `range`.
fn query(typed: &str) -> Result<Scan> {
    let bare =
        typed.trim().trim_start_matches("{{").trim_end_matches("}}").trim_matches(['-', ' ']);
    let bare =
        ["range ", "with ", "if "].iter().find_map(|word| bare.strip_prefix(word)).unwrap_or(bare);
    let scan = scan(&format!("{{{{ {bare} }}}}"), "", "", &variable);
    let is_known = |query: &Query| matches!(query.argument, Argument::Resolved(_));
    let why = match &scan.error {
        None if scan.queries.is_empty() => "the text does not query Consul, Nomad or Vault",
        None if scan.queries.iter().all(is_known) => return Ok(scan),
        None => "the argument must be in double quotes, or be a variable that is set",
        Some(ScanError::Syntax { message: why, .. } | ScanError::Unread { reason: why }) => why,
    };
    bail!("cannot use --query: {why}. Example: --query 'service \"web\"'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_may_be_pasted_from_a_template() {
        for typed in [r#"service "web""#, r#" {{- range service "web" -}} "#] {
            assert_eq!(query(typed).unwrap().queries[0].to_string(), r#"service "web""#);
        }
    }

    #[test]
    fn an_invalid_query_is_rejected_with_an_example() {
        for typed in ["web", "", "service web", r#"servce "web""#, r#"service "web"#] {
            assert!(query(typed).unwrap_err().to_string().contains("Example: --query"), "{typed}");
        }
    }
}
