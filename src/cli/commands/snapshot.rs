//! `nclu snapshot`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::cli::source::{MAX_SNAPSHOT_MIB, SourceArgs, ensure_not_input};
use crate::cli::written::Kind;
use crate::cli::{files, terminal};
use crate::engine::Source;
use crate::engine::snapshot::Completeness;
use crate::facts::Scope;
use crate::snapshot::Snapshot;
use crate::text::prose::{count, plain};

const EXAMPLES: &str = "\
Examples:
  nclu snapshot prod.json                  Save the cluster as it is now
  nclu doctor --from prod.json             Check the snapshot later, or on another machine
  nclu lint --from prod.json jobs/         Lint in CI with no access to the cluster";

/// Save the data that any nclu command needs to a file, without secrets
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The file to write, or - for standard output
    file: PathBuf,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        Kind::Snapshot.ensure_may_replace(&self.file)?;
        let mut session = self.source.open()?;
        let (completeness, gaps) =
            session.ask(&Scope::default(), |cluster| (Completeness::of(cluster), cluster.gaps()));
        let mut core_failures: Vec<_> = gaps
            .iter()
            .filter(|(gap, _)| gap.is_core())
            .map(|(gap, _)| &gap.failure.reason)
            .collect();
        core_failures.dedup();
        core_failures.iter().for_each(|reason| {
            terminal::log(format!("warning: the snapshot is incomplete: {}", plain(reason)))
        });
        ensure_not_input(&session, &self.file)?;
        let earlier = || Ok(Snapshot::from_json(files::peek(&self.file, MAX_SNAPSHOT_MIB)?).ok());
        if session.source == Source::Demo && files::would_replace(&self.file) {
            let is_demo = earlier()?.is_some_and(|it| it.taken == session.snapshot.taken);
            let file = self.file.display();
            ensure!(is_demo, "cannot write {file}: the demo would replace a real snapshot");
        }
        if files::would_replace(&self.file) && completeness.is_below(&session.snapshot, earlier)? {
            terminal::log(format!(
                "warning: {} was not replaced: the existing snapshot is more complete than the \
                 new snapshot. To save the new snapshot, choose another file name",
                self.file.display()
            ));
            return Ok(3);
        }
        files::write(&self.file, |out| session.snapshot.write_json(out))?;
        terminal::log(format!(
            "saved {} to {}",
            count(session.snapshot.reads.len(), "response"),
            self.file.display()
        ));
        Ok(if core_failures.is_empty() { 0 } else { 3 })
    }
}
