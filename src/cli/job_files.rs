//! Reading job files, with their variables.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use itertools::Itertools;

use super::connection::{is_name, variable};
use super::files;
use super::job_search::{self, MAX_FILE_MIB};
use crate::engine::Session;
use crate::facts::{Scope, Submission};
use crate::model::job_file::Destination;
use crate::parse::job;
use crate::parse::job::{Inputs, JobFile};

#[derive(Args, Clone)]
#[command(next_help_heading = "Job files")]
pub struct VariableArgs {
    /// Set a job variable. Overrides --var-file and NOMAD_VAR_NAME (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE")]
    vars: Vec<String>,
    /// A file of job variables, in HCL or JSON (repeatable; a later file overrides an earlier file)
    #[arg(long = "var-file", value_name = "FILE", value_hint = ValueHint::FilePath)]
    var_files: Vec<PathBuf>,
}

// For the commands that check running jobs.
#[derive(Args, Clone)]
#[command(next_help_heading = "Job files")]
pub struct JobFilesArgs {
    /// Show the lines that findings refer to, from the job files in this directory (repeatable)
    #[arg(long = "jobs", value_name = "DIR", value_hint = ValueHint::AnyPath)]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    variables: VariableArgs,
}

impl JobFilesArgs {
    pub fn add_to(&self, scope: Scope, session: &mut Session) -> Result<Scope> {
        if self.folders.is_empty() {
            return Ok(scope);
        }
        Ok(Scope {
            job_files: submit(self.variables.read(&self.folders)?.files, session, &scope),
            ..scope
        })
    }
}

pub struct JobFiles {
    /// Each job, with its file name.
    pub files: Vec<(String, JobFile)>,
    /// The files in the directories that seem to hold a job, and were not read.
    pub skipped: Vec<String>,
}

impl VariableArgs {
    /// The jobs in these files and directories.
    pub fn read(&self, paths: &[PathBuf]) -> Result<JobFiles> {
        // After `--var NAME VALUE`, the value is among the paths and must not be printed as one.
        let mut inputs = self.inputs()?;
        let (mut texts, mut skipped) = (Vec::new(), Vec::new());
        for path in paths {
            let found = job_search::search(path)?;
            let hint = found.skipped.first().map(|other| {
                format!(". To check {}, name that file. Render a template first", name(other))
            });
            ensure!(
                !found.jobs.is_empty(),
                "{} contains no job file (*.nomad, or *.hcl or *.json with a job){}",
                path.display(),
                hint.unwrap_or_default()
            );
            for job in found.jobs {
                texts.push((job.clone(), bytes(&job)?));
            }
            skipped.extend(found.skipped.iter().map(|path| name(path)));
        }
        skipped.retain(|skipped| texts.iter().all(|(path, _)| name(path) != *skipped));
        let texts = texts
            .into_iter()
            .unique_by(|(path, _)| path.canonicalize().unwrap_or(path.clone()))
            .collect_vec();
        if texts.len() > 1 && !(self.vars.is_empty() && self.var_files.is_empty()) {
            let declared = texts.iter().flat_map(|(_, text)| job::declared_variables(text));
            inputs.shared = declared.unique().collect();
        }
        let read = |(path, text): (PathBuf, Vec<u8>)| {
            let name = name(&path);
            let file = job::read(&name, &text, &inputs, &read_included);
            (name, file)
        };
        Ok(JobFiles { files: texts.into_iter().map(read).collect(), skipped })
    }

    fn inputs(&self) -> Result<Inputs> {
        // This is not a clap value parser, because clap's error would print a value that may be
        // secret.
        let vars = self.vars.iter().map(|var| {
            var.split_once('=')
                .filter(|(name, _)| is_name(name))
                .context("write --var as NAME=VALUE")
        });
        let vars =
            vars.map_ok(|(name, value)| (name.to_owned(), value.to_owned())).try_collect()?;
        let var_files = self.var_files.iter().map(|path| Ok((name(path), bytes(path)?)));
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.to_str()?.strip_prefix("NOMAD_VAR_")?.to_owned(), value.into_string().ok()?))
        });
        Ok(Inputs {
            environment: environment.collect(),
            var_files: var_files.collect::<Result<_>>()?,
            vars,
            shared: Vec::new(),
        })
    }
}

/// The jobs as the servers would store them. Nothing is sent to the cluster.
pub fn submit(
    files: Vec<(String, JobFile)>,
    session: &mut Session,
    scope: &Scope,
) -> Vec<Arc<Submission>> {
    let to = session.ask(scope, Destination::of);
    let namespace =
        scope.namespace.clone().or(variable("NOMAD_NAMESPACE")).filter(|name| name != "*");
    let to = Destination { namespace: namespace.unwrap_or(to.namespace), ..to };
    files.into_iter().map(|(name, file)| Arc::new(Submission::new(&name, file, &to))).collect()
}

fn name(path: &Path) -> String {
    if path == "-" { "stdin".into() } else { files::name(path).display().to_string() }
}

fn bytes(path: &Path) -> Result<Vec<u8>> {
    files::read_bytes(path, MAX_FILE_MIB)
}

/// For `file()`. A job must not make nclu wait on a pipe or a device.
fn read_included(path: &str) -> Result<String, String> {
    let path = Path::new(".").join(path);
    match path.metadata() {
        Ok(found) if found.is_file() => bytes(&path)
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .map_err(|error| error.root_cause().to_string()),
        Ok(_) => Err("the path is not a regular file".into()),
        Err(error) => Err(error.to_string()),
    }
}
