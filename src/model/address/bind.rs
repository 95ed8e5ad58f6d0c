//! A failing task, with the error that may say why it cannot open its port.

use itertools::Itertools;

use super::{TaskNetwork, local_nodes};
use crate::facts::{Cluster, Group, Seen};
use crate::model::task::failure::{TaskFailure, task_failures};
use crate::model::task::log::Log;
use crate::parse::error::{Error, ErrorKind, EventKind};
use crate::snapshot::nomad::Task;

pub struct BindFailure<'a> {
    pub group: Group<'a>,
    pub task: &'a Task,
    pub failure: TaskFailure<'a>,
    pub log: Option<Log<'a>>,
    /// The driver's error, or else the known error with which the task's log ends.
    pub error: Option<&'a Error>,
}

impl<'a> BindFailure<'a> {
    /// The latest failure of each task, on this host if the task has failed here.
    pub fn all(cluster: &Cluster<'a>, group: Group<'a>) -> Seen<Vec<Self>> {
        let is_local = |it: &TaskFailure| local_nodes(cluster).contains(&it.alloc.node_id);
        let failures = task_failures(cluster, group)?.into_iter();
        let latest = failures.sorted_by_key(|it| (is_local(it), it.last().time)).rev();
        let of = |failure: TaskFailure<'a>| {
            let event = failure.last();
            let (log, error) = match event.kind() {
                EventKind::StartFailed => (None, Some(event.message.error())),
                EventKind::Exited if !event.is_out_of_memory() => {
                    let log = Log::of(cluster, failure.alloc, failure.task).ok().flatten();
                    (log, log.and_then(Log::last_error).map(|last| &last.error))
                }
                _ => return None,
            };
            Some(Self { group, task: group.task(failure.task)?, failure, log, error })
        };
        Ok(latest.unique_by(|failure| failure.task).filter_map(of).collect())
    }

    pub fn is(&self, kind: ErrorKind) -> bool {
        self.error.is_some_and(|error| error.is(kind))
    }

    /// The port that the error names.
    pub fn port(&self) -> Option<i64> {
        self.error?.socket()?.1.map(i64::from)
    }

    /// Whether the port is the host's: the task's own, or one that Docker opens to publish it.
    pub fn is_on_host(&self) -> bool {
        match TaskNetwork::of(self.group, self.task) {
            TaskNetwork::Host => true,
            TaskNetwork::Container => self.failure.last().kind() == EventKind::StartFailed,
            _ => false,
        }
    }
}
