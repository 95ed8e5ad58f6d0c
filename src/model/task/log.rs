//! What a task wrote to its log. Each look-up makes requests, so use them only for a suspect, and
//! for one or two of its allocations.

use crate::facts::{Cluster, Seen};
use crate::parse::error::log::LogError;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Alloc, TaskLog};

/// The end of a task's stderr or stdout.
#[derive(Clone, Copy)]
pub struct Log<'s> {
    pub alloc: &'s Alloc,
    task: &'s str,
    /// `stderr` or `stdout`.
    pub stream: &'static str,
    pub tail: &'s TaskLog,
}

impl<'s> Log<'s> {
    /// The task's stderr, or its stdout if that tells more. `None` if the task has never started,
    /// or the node has deleted the log. A log that is out of reach leaves the exit code alone.
    pub fn of(cluster: &Cluster<'s>, alloc: &'s Alloc, task: &str) -> Seen<Option<Self>> {
        let state = alloc.task_states.get_key_value(task);
        let Some((task, _)) = state.filter(|(_, state)| state.started_at.is_set()) else {
            return Ok(None);
        };
        let read = |stream| -> Seen<Option<Self>> {
            let read = nomad::task_log(&alloc.id, task, stream, &alloc.namespace);
            Ok(cluster.optionally(|| cluster.find(read))?.map(|tail| Self {
                alloc,
                task,
                stream,
                tail,
            }))
        };
        let Some(stderr) = read("stderr")? else { return Ok(None) };
        if stderr.last_error().is_some() {
            return Ok(Some(stderr));
        }
        let worth = |log: &Self| {
            (log.last_error().is_some(), !log.errors().is_empty(), !log.tail.lines.is_empty())
        };
        let stdout = read("stdout").ok().flatten().filter(|stdout| worth(stdout) > worth(&stderr));
        Ok(stdout.or(Some(stderr)))
    }

    /// Whether stdout gives another reason for the end. Nothing orders the lines of two streams.
    pub fn is_contradicted(self, cluster: &Cluster) -> bool {
        let read = nomad::task_log(&self.alloc.id, self.task, "stdout", &self.alloc.namespace);
        cluster.without_gaps(|| cluster.get(read)).is_some_and(|stdout| stdout.has_unknown_end)
    }

    /// The last few known errors, oldest first, including those that the task survived.
    pub fn errors(self) -> &'s [LogError] {
        &self.tail.errors
    }

    /// The error with which the log ends.
    pub fn last_error(self) -> Option<&'s LogError> {
        self.tail.last_error()
    }

    /// The source of evidence from this log.
    pub fn source(self) -> String {
        format!("{} of {}", self.stream, self.alloc.short_id())
    }

    fn command(self) -> String {
        let Alloc { namespace, .. } = self.alloc;
        let flags = [format!("-namespace={namespace}"), format!("-{}", self.stream)];
        let flags = flags.iter().map(String::as_str).skip((namespace == "default").into());
        let words = ["nomad", "alloc", "logs"].into_iter().chain(flags);
        shlex::try_join(words.chain([self.alloc.short_id(), self.task])).unwrap_or_default()
    }

    /// The last error and any quoted lines, as evidence.
    pub fn evidence(self) -> impl Iterator<Item = String> {
        let error = self.last_error().map(|error| match error.is_shortened() {
            true => format!(
                "ends with the error: {error}. A name that the job does not show could be a \
                 secret, and is left out (full text: {})",
                self.command()
            ),
            false => format!("ends with the error: {error}"),
        });
        error.into_iter().chain(self.tail.lines.iter().map(|line| format!("> {line}")))
    }
}
