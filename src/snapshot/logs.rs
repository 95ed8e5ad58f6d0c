//! How much of the logs a run may use.

use super::host::agent::AgentLog;
use super::nomad::TaskLog;
use super::outcome::StoredAnswer;
use super::{Answer, Failure, FailureKind, Outcome, Snapshot, endpoints};

/// How the key of an agent's own log starts.
const AGENT_LOG: &str = "agent log?";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogUse {
    Nothing,
    /// Only the errors that nclu recognizes.
    Errors,
    /// Also the last lines, masked.
    Lines,
}

impl LogUse {
    pub fn skipped() -> Outcome {
        Outcome::Unknown(Failure::new(FailureKind::Skipped, "--logs never was given"))
    }
}

impl Snapshot {
    /// Removes from a saved snapshot what this run would not have read.
    pub fn limit_logs(&mut self, allowed: LogUse) {
        let logs = endpoints::nomad::ALL.iter().filter(|endpoint| endpoint.is_log);
        let routes: Vec<_> = logs.filter_map(|endpoint| endpoint.path.split('{').next()).collect();
        let is_log = |key: &str| {
            let path = key.strip_prefix("nomad ").unwrap_or_default();
            key.starts_with(AGENT_LOG) || routes.iter().any(|route| path.starts_with(route))
        };
        for (key, outcome) in self.reads.iter_mut().filter(|(key, _)| is_log(key)) {
            match (allowed, &*outcome) {
                (LogUse::Nothing, _) => *outcome = LogUse::skipped(),
                (LogUse::Errors, Outcome::Known(held)) if key.contains("/fs/logs/") => {
                    *outcome = edited(held, |log: &mut TaskLog| log.lines.clear());
                }
                (LogUse::Errors, Outcome::Known(held)) if key.starts_with(AGENT_LOG) => {
                    *outcome = edited(held, |log: &mut AgentLog| {
                        log.errors.iter_mut().for_each(|error| error.line = None)
                    });
                }
                _ => {}
            }
        }
    }
}

fn edited<T: Answer + Clone>(held: &StoredAnswer, edit: impl FnOnce(&mut T)) -> Outcome {
    let Some(mut log) = held.get::<T>().cloned() else { return Outcome::damaged() };
    edit(&mut log);
    Outcome::Known(StoredAnswer::new(log))
}
