//! How a connection to a port of the host reaches a task, as far as the job alone says.

use super::DriverNetwork;
use crate::facts::Group;
use crate::snapshot::nomad::{Port, Task};

#[derive(Clone, Copy)]
pub enum Route<'a> {
    /// A task binds the port itself, in the host's network.
    Direct,
    /// Nomad's bridge or a CNI network forwards the port into the group's network.
    Group,
    /// Docker publishes the port into this task's container.
    Docker(&'a Task),
    /// Nothing forwards the port to any task. This is the first of the tasks.
    Nowhere(&'a Task),
    /// A driver or a `network_mode` that nclu cannot follow.
    Unknown,
}

/// The network in which a task's sockets are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TaskNetwork {
    Host,
    Group,
    /// One of Docker's networks.
    Container,
    /// `network_mode = "none"`.
    None,
    Unknown,
}

impl<'a> Route<'a> {
    pub fn of(group: Group<'a>, port: &Port) -> Self {
        let tasks = || group.spec.tasks.iter().filter(|task| !task.is_one_off());
        let any_in = |network| tasks().any(|task| TaskNetwork::of(group, task) == network);
        let publisher = tasks().find(|task| {
            TaskNetwork::of(group, task) == TaskNetwork::Container && task.publishes(&port.label)
        });
        match publisher {
            Some(task) => Self::Docker(task),
            None if any_in(TaskNetwork::Unknown) => Self::Unknown,
            None if any_in(TaskNetwork::Group) => Self::Group,
            // A bridge takes the port's connections away from a task in the host's network.
            None if any_in(TaskNetwork::Host) && !group.has_own_network() => Self::Direct,
            None => {
                let main = tasks().min_by_key(|task| task.lifecycle.is_some());
                main.map_or(Self::Unknown, Self::Nowhere)
            }
        }
    }
}

impl TaskNetwork {
    pub fn of(group: Group, task: &Task) -> Self {
        match (DriverNetwork::of(group, Some(task)), task.network_mode()) {
            (DriverNetwork::Unknown, _) => Self::Unknown,
            (DriverNetwork::Private | DriverNetwork::Advertised, _) => Self::Container,
            (_, "host") => Self::Host,
            (_, "none") => Self::None,
            (_, "") if group.has_own_network() => Self::Group,
            (_, "") if group.network_mode() == "host" => Self::Host,
            _ => Self::Unknown,
        }
    }
}

impl Port {
    /// Whether `to` asks for a port other than the host's.
    pub fn is_mapped(&self) -> bool {
        self.to > 0 && self.to != self.value
    }

    /// The port's path in its job, for a fault that points into a job file.
    pub fn path(&self, group: Group) -> String {
        let list = if self.value > 0 { "ReservedPorts" } else { "DynamicPorts" };
        format!("{}/Networks/0/{list}/{}", group.path(), self.label)
    }
}
