//! What a task event means, from its type and its message.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ErrorKind, Message};

/// Nomad's name for a kind of task event, such as `Driver Failure`. Match on [`EventKind`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EventType(String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// The task was received, or its directory is being prepared.
    Preparing,
    /// An artifact is being downloaded, or the driver is at work, for example on an image.
    Downloading,
    WaitingForTemplate,
    /// A driver, a hook, an artifact or the task's validation failed.
    StartFailed,
    Started,
    Exited,
    /// Nomad waits for the delay of the restart policy.
    Restarting,
    /// `check_restart` asked for a restart.
    RestartByCheck,
    RestartByTemplate,
    /// An operator or a new token asked for a restart.
    RestartByRequest,
    /// Nomad kills the task because something failed, such as a template or a token.
    KillingForFailure,
    /// The allocation has run for its `max_run_duration`.
    KillingForTimeout,
    Killing,
    /// Nomad sent a signal, for a template, a new token or an operator.
    Signalled,
    /// The leader task or the main tasks have ended.
    GroupEnded,
    SiblingFailed,
    RestoreFailed,
    AllocUnhealthy,
    Other,
}

impl EventType {
    /// Parses the message only where the type leaves the meaning open.
    pub fn classify(&self, message: &Message) -> EventKind {
        use EventKind::*;
        match self.0.as_str() {
            "Received" | "Task Setup" => Preparing,
            "Driver" | "Downloading Artifacts" => Downloading,
            "Template" if message.is(ErrorKind::TemplateWaiting) => WaitingForTemplate,
            "Driver Failure"
            | "Setup Failure"
            | "Failed Artifact Download"
            | "Failed Validation"
            | "Task hook failed" => StartFailed,
            "Started" => Started,
            "Terminated" => Exited,
            "Restarting" => Restarting,
            "Restart Signaled" if message.is(ErrorKind::CheckRestart) => RestartByCheck,
            "Restart Signaled" if message.is(ErrorKind::TemplateRestart) => RestartByTemplate,
            "Restart Signaled" => RestartByRequest,
            "Killing" if message.is(ErrorKind::RanTooLong) => KillingForTimeout,
            "Killing" if message.is(ErrorKind::Failed) => KillingForFailure,
            "Killing" => Killing,
            "Signaling" => Signalled,
            "Leader Task Dead" | "Main Tasks Dead" => GroupEnded,
            "Sibling Task Failed" => SiblingFailed,
            "Failed Restoring Task" => RestoreFailed,
            "Alloc Unhealthy" => AllocUnhealthy,
            _ => Other,
        }
    }
}

impl fmt::Display for EventType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
