//! The flags that say where the facts come from: the cluster, a snapshot, the demo, or files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;

use super::connection::{ConsulArgs, NomadArgs, VaultArgs};
use super::{files, terminal};
use crate::collect::{ApiConfig, HostOptions, Observer, Options, Reader, UNUSABLE};
use crate::engine::{Session, Source};
use crate::facts::{Cluster, Scope};
use crate::snapshot::endpoints::local;
use crate::snapshot::{LogUse, Outcome, Product, Snapshot};
use crate::text::prose::count;

const DEMO: &str = include_str!("../demo.json");
pub const MAX_SNAPSHOT_MIB: u64 = 1024;
const OFFLINE: &str = "--offline was given";

#[derive(Args, Clone)]
#[command(next_help_heading = "Source")]
pub struct SourceArgs {
    /// Read a file that `nclu snapshot` saved, instead of the cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["demo", "offline"])]
    from: Option<PathBuf>,
    /// Read a built-in recording of a real, broken cluster
    #[arg(long, conflicts_with = "offline")]
    demo: bool,
    /// Read only files, and do not contact the cluster
    #[arg(long)]
    pub offline: bool,
    /// A -config path of the local Nomad agent, instead of the paths of the running process
    /// (repeatable)
    #[arg(long, value_name = "PATH", hide_short_help = true, conflicts_with_all = ["from", "demo"])]
    pub nomad_config: Vec<PathBuf>,
    /// A configuration file or directory of the local Consul agent, instead of the paths of the
    /// running process (repeatable)
    #[arg(long, value_name = "PATH", hide_short_help = true, conflicts_with_all = ["from", "demo"])]
    pub consul_config: Vec<PathBuf>,
    /// Set by a command that is only about the named configuration paths.
    #[arg(skip)]
    pub only_named_config: bool,
    /// Whether to read the end of a failing task's or agent's log, and to quote its lines
    #[arg(long, value_name = "WHEN", value_enum, default_value_t)]
    logs: Logs,
    /// Send tokens to the agents on the nodes even without verified TLS
    #[arg(long, hide_short_help = true)]
    trust_agents: bool,
    /// Stop reading after this long. Anything not yet read is listed as not checked
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    pub timeout: Duration,
    /// Print each request and its duration to standard error
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    nomad: NomadArgs,
    #[command(flatten)]
    consul: ConsulArgs,
    #[command(flatten)]
    vault: VaultArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Logs {
    /// Keep only known errors. Quote masked lines only in a text report on a terminal
    #[default]
    Auto,
    /// Also quote masked lines in every format, and save them in a snapshot
    Always,
    /// Read no log
    Never,
}

pub fn duration(text: &str) -> Result<Duration> {
    let duration =
        humantime::parse_duration(text).context("use a duration such as 30s, 5m or 1h")?;
    anyhow::ensure!(duration.as_secs() < 1 << 30, "the duration is too long");
    Ok(duration)
}

pub fn read_snapshot(path: &Path) -> Result<Snapshot> {
    let snapshot = Snapshot::from_json(files::read_bytes(path, MAX_SNAPSHOT_MIB)?);
    snapshot.with_context(|| format!("cannot read {}", path.display()))
}

impl SourceArgs {
    /// The flag that chose another source than the live cluster.
    pub fn flag(&self) -> Option<String> {
        let from = self.from.as_ref().map(|path| format!("--from={}", path.display()));
        from.or(self.demo.then(|| "--demo".into())).or(self.offline.then(|| "--offline".into()))
    }

    pub fn open(&self) -> Result<Session> {
        self.open_for(false)
    }

    /// `is_for_terminal` says whether the only output is a text report on a terminal.
    pub fn open_for(&self, is_for_terminal: bool) -> Result<Session> {
        let began = Instant::now();
        let logs = match self.logs {
            Logs::Never => LogUse::Nothing,
            Logs::Auto if !is_for_terminal => LogUse::Errors,
            Logs::Auto | Logs::Always => LogUse::Lines,
        };
        let saved = |source, mut snapshot: Snapshot| {
            snapshot.limit_logs(logs);
            Session { source, snapshot, reader: None, began }
        };
        if let Some(path) = &self.from {
            return Ok(saved(Source::Snapshot, read_snapshot(path)?));
        }
        if self.demo {
            return Ok(saved(Source::Demo, Snapshot::from_json(DEMO)?));
        }
        let config_paths = BTreeMap::from([
            (Product::Nomad, self.nomad_config.clone()),
            (Product::Consul, self.consul_config.clone()),
        ]);
        for path in config_paths.values().flatten() {
            let kind =
                path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            // A file's name decides how an agent reads the file, and nclu may read the file twice.
            anyhow::ensure!(
                kind.is_file() || kind.is_dir(),
                "{} is a pipe or a device. Save the configuration as a .hcl or .json file",
                path.display()
            );
        }
        let apis = Product::APIS.into_iter().map(|product| Ok((product, self.api(product)?)));
        let options = Options {
            apis: apis.collect::<Result<_>>()?,
            host: HostOptions { config_paths, only_named: self.only_named_config },
            logs,
            trust_agents: self.trust_agents,
        };
        let reader = Reader::new(options, self.timeout, self.observer())?;
        let snapshot = Snapshot { connection: reader.connection(), ..Snapshot::default() };
        let source = if self.offline { Source::Offline } else { Source::Live };
        Ok(Session { source, snapshot, reader: Some(reader), began })
    }

    /// How to reach a product, or why nclu must not contact the product.
    fn api(&self, product: Product) -> Result<Result<ApiConfig, &'static str>> {
        Ok(match product {
            _ if self.offline => Err(OFFLINE),
            Product::Nomad => Ok(self.nomad.config()?),
            Product::Consul if self.consul.no_consul => Err("--no-consul was given"),
            Product::Consul => Ok(self.consul.config()?),
            Product::Vault if self.vault.no_vault => Err("--no-vault was given"),
            Product::Vault => self.vault.config().map_err(|_| UNUSABLE),
        })
    }

    fn observer(&self) -> Observer {
        let verbose = self.verbose;
        let reads = AtomicUsize::new(0);
        terminal::progress("reading");
        Box::new(move |request, outcome, time| {
            let done = count(reads.fetch_add(1, Ordering::Relaxed) + 1, "read");
            terminal::progress(format_args!("{done} done (latest: {})", request.endpoint.what));
            let result = match outcome {
                Outcome::Known(_) => "ok",
                Outcome::Absent => "absent",
                Outcome::Partial(_, failure) | Outcome::Unknown(failure) => &failure.reason,
            };
            if verbose {
                terminal::log(format!("{:5} ms  {}  {result}", time.as_millis(), request.key()));
            }
        })
    }
}

/// Rejects an output path that this run has read, as an agent's file or as any other input.
pub fn ensure_not_input(session: &Session, path: &Path) -> Result<()> {
    let scope = Scope::default();
    let host = Cluster::new(&session.snapshot, &scope).already_read(local::host());
    for agent in host.iter().filter(|_| session.reader.is_some()).flat_map(|host| &host.agents) {
        agent.loaded().for_each(|file| files::record_input(file.path.as_ref()));
    }
    files::ensure_not_input(path)
}
