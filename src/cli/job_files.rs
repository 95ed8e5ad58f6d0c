//! Finding and reading job files, with their variables.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use itertools::Itertools;
use regex::Regex;

use super::connection::{is_name, variable};
use super::files;
use crate::engine::Session;
use crate::facts::{Scope, Submission};
use crate::model::job_file::Destination;
use crate::parse::job;
use crate::parse::job::{Inputs, JobFile};
use crate::text::secret::pattern;

const MAX_FILE_MIB: u64 = 8;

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
            job_files: submit(self.variables.read(&self.folders)?, session, &scope),
            ..scope
        })
    }
}

impl VariableArgs {
    /// The jobs in these files and directories, each with its file name.
    pub fn read(&self, paths: &[PathBuf]) -> Result<Vec<(String, JobFile)>> {
        // After `--var NAME VALUE`, the value is among the paths and must not be printed as one.
        let mut inputs = self.inputs()?;
        let mut texts = Vec::new();
        for path in paths {
            let before = texts.len();
            collect_job_files(path, &mut HashSet::new(), &mut texts)?;
            ensure!(
                texts.len() > before,
                "{} contains no job file (*.nomad, or *.hcl or *.json with a job)",
                path.display()
            );
        }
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
        Ok(texts.into_iter().map(read).collect())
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

fn collect_job_files(
    path: &Path,
    visited: &mut HashSet<PathBuf>,
    texts: &mut Vec<(PathBuf, Vec<u8>)>,
) -> Result<()> {
    if !path.is_dir() {
        texts.push((path.to_owned(), bytes(path)?));
        return Ok(());
    }
    // Symbolic links may form a loop.
    if !visited.insert(path.canonicalize().unwrap_or(path.to_owned())) {
        return Ok(());
    }
    let entries: Vec<_> = (path.read_dir().and_then(Iterator::collect))
        .with_context(|| format!("cannot read {}", path.display()))?;
    for entry in entries.iter().sorted_by_key(|entry| entry.file_name()) {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        // A broken link may have been a job file, so it must cause an error.
        let is_file = path.is_file() || !path.exists();
        let is_named = |endings: &[&str]| is_file && endings.iter().any(|end| name.ends_with(end));
        if !name.starts_with('.')
            && (path.is_dir()
                || is_named(&[".nomad", ".nomad.hcl", ".nomad.json"])
                || is_named(&[".hcl", ".json"]) && contains_job(&path)?)
        {
            collect_job_files(&path, visited, texts)?;
        }
    }
    Ok(())
}

/// Whether a file is meant to be a job, even if Nomad or nclu cannot read the file.
fn contains_job(path: &Path) -> Result<bool> {
    static JOB: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?m)^[\s\x{feff}\x{fffd}]*job[^\S\n]+("|[\w-]+\s*\{|[^\w\s=].*\{)"#)
    });
    static WRAPPED_JSON: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\s*\{\s*"Job"\s*:"#));
    let limit = MAX_FILE_MIB << 20;
    let bytes = files::head(path, limit + 1)?;
    // NUL bytes must not hide a job: the job is then reported as not UTF-8.
    let text = String::from_utf8_lossy(&bytes).replace('\0', "");
    // The start of a large snapshot has the keys of a job too.
    let is_cut = bytes.len() as u64 > limit;
    Ok(JOB.is_match(&text)
        || if is_cut { WRAPPED_JSON.is_match(&text) } else { job::is_json_job(&text) })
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
