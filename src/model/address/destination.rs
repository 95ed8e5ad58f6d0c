//! Where a connection to an allocation's address ends on this host, and what listens there.
//!
//! A forwarded port often has no socket on the host, only an iptables rule. And Docker's proxy has
//! one whether or not the task listens. So only the sockets at the end of the route count.

use std::net::IpAddr;

use itertools::Itertools;

use super::{Choice, Number, Place, Placed, Route, TaskNetwork};
use crate::facts::Group;
use crate::snapshot::host::sockets::{Listener, Network, Protocol, Sockets};
use crate::snapshot::nomad::{Alloc, Port, Reservation, Task};

/// Programs through which a task starts a server that is not one of the task's processes.
const LAUNCHERS: [&str; 6] =
    ["docker", "docker-compose", "podman", "nerdctl", "systemctl", "systemd-run"];
/// Programs that do nothing, and the shells and init programs that start them.
const IDLERS: [&str; 4] = ["sleep", "tail", "cat", "pause"];
const STARTERS: [&str; 7] = ["sh", "bash", "dash", "ash", "tini", "dumb-init", "docker-init"];

/// An allocation on this host.
#[derive(Clone, Copy)]
pub struct LocalAlloc<'a> {
    pub alloc: &'a Alloc,
    pub group: Group<'a>,
    pub reservation: &'a Reservation,
    pub sockets: &'a Sockets,
}

pub struct Destination<'a> {
    pub local: LocalAlloc<'a>,
    pub network: &'a Network,
    /// `None` inside a task's network, where any address but loopback will do.
    pub ip: Option<IpAddr>,
    pub port: i64,
    /// The task that should listen, if the job says which.
    task: Option<&'a Task>,
    /// The group's port that leads here.
    declared: Option<&'a Port>,
}

pub enum Listening<'a> {
    Yes(&'a Listener),
    /// The task has the right port, but on loopback or on another address.
    OtherAddress(&'a Listener),
    OnlyUdp(&'a Listener),
    /// This task has the right port, but in a network into which the port is not forwarded.
    OtherNetwork(&'a Task, &'a Listener),
    /// The task's TCP listeners on ports that the group does not declare. Never empty.
    OtherPorts(Vec<&'a Listener>),
    Nothing,
}

impl<'a> LocalAlloc<'a> {
    /// Where a port of the host leads. `None` if nclu cannot follow the route.
    pub fn behind(self, port: &'a Port) -> Option<Destination<'a>> {
        let (host, number) = self.reservation.host_port(&port.label)?;
        let inside = self.inner_port(port)?;
        let destination = match Route::of(self.group, port) {
            Route::Group => self.in_group(inside)?,
            Route::Docker(task) => {
                let inside = task.mapped_port(&port.label).unwrap_or(inside);
                self.in_container(task, inside)?
            }
            Route::Nowhere(_) if self.group.has_own_network() => return None,
            Route::Direct | Route::Nowhere(_) => self.on_host(host, number)?,
            Route::Unknown => return None,
        };
        Some(Destination { declared: Some(port), ..destination })
    }

    /// Where the address of a service or a check leads.
    pub fn destination(self, placed: &Placed<'a>, choice: &Choice<'a>) -> Option<Destination<'a>> {
        let number = match choice.number {
            Number::None => return None,
            Number::Reserved => self.reservation.host_port(choice.label)?.1,
            Number::Fixed(number) => number,
        };
        let task = placed.service.task;
        let destination = match choice.place {
            Place::Host => self.behind(choice.port?)?,
            Place::Alloc | Place::AllocIpv6 => self.in_group(number)?,
            Place::Driver if placed.driver.is_own() => self.in_container(task?, number)?,
            Place::Unset if !placed.is_isolated() => {
                self.on_host(placed.listing?.host(), number)?
            }
            Place::Driver | Place::Unset | Place::Written(_) => return None,
        };
        Some(Destination { task: destination.task.or(task), declared: choice.port, ..destination })
    }

    /// A port in the group's bridge or CNI network.
    pub fn in_group(self, port: i64) -> Option<Destination<'a>> {
        self.inside(self.group_network()?, port)
    }

    /// A port in a task's own Docker network.
    pub fn in_container(self, task: &'a Task, port: i64) -> Option<Destination<'a>> {
        let network = self.sockets.of_task(&self.alloc.id, &task.name)?;
        Some(Destination { task: Some(task), ..self.inside(network, port)? })
    }

    /// The names of the allocation's processes.
    pub fn programs(self) -> Vec<&'a str> {
        let processes = self.sockets.networks.iter().flat_map(|network| &network.processes);
        let own = processes.filter(|process| process.task_in(&self.alloc.id).is_some());
        own.map(|process| process.name.as_str()).unique().collect()
    }

    /// Whether the tasks only wait, as in a job that exists to register a service.
    pub fn is_idle(self) -> bool {
        let programs = self.programs();
        programs.iter().any(|name| IDLERS.contains(name))
            && programs.iter().all(|name| IDLERS.contains(name) || STARTERS.contains(name))
    }

    /// The allocation's sockets, in all its networks.
    pub fn listeners(self) -> impl Iterator<Item = &'a Listener> {
        let all = self.sockets.networks.iter().flat_map(|network| &network.listeners);
        all.filter(move |listener| listener.task_in(&self.alloc.id).is_some())
    }

    pub fn group_network(self) -> Option<&'a Network> {
        let tasks = self.group.tasks.iter();
        let mut joined = tasks.filter(|it| TaskNetwork::of(self.group, it) == TaskNetwork::Group);
        joined.find_map(|task| self.sockets.of_task(&self.alloc.id, &task.name))
    }

    fn on_host(self, host: &str, port: i64) -> Option<Destination<'a>> {
        let ip = host.parse().ok()?;
        let network = self.sockets.of_host().filter(|network| network.has_address(ip))?;
        let programs = self.programs();
        let is_visible = !programs.is_empty() && !programs.iter().any(|it| LAUNCHERS.contains(it));
        let (ip, task, declared) = (Some(ip), None, None);
        is_visible.then_some(Destination { local: self, network, ip, port, task, declared })
    }

    /// A sandbox such as gVisor keeps its addresses and sockets out of the kernel's sight.
    fn inside(self, network: &'a Network, port: i64) -> Option<Destination<'a>> {
        let (ip, task, declared) = (None, None, None);
        let is_visible = !network.addresses.is_empty() && !network.is_host;
        is_visible.then_some(Destination { local: self, network, ip, port, task, declared })
    }

    /// The number that Nomad gives the task as `NOMAD_PORT_<label>`.
    fn inner_port(self, port: &Port) -> Option<i64> {
        if port.to > 0 { Some(port.to) } else { Some(self.reservation.host_port(&port.label)?.1) }
    }
}

impl<'a> Destination<'a> {
    /// A check needs TCP. A service alone does not say which protocol its callers use.
    pub fn listening(&self, needs_tcp: bool) -> Listening<'a> {
        let (local, id) = (self.local, &self.local.alloc.id);
        let on_port = || self.network.listeners.iter().filter(|it| it.port() == self.port);
        let reached = on_port().filter(|it| match self.ip {
            Some(ip) => it.accepts(ip),
            None => !it.address.ip().is_loopback(),
        });
        let reached = reached.min_by_key(|listener| listener.protocol);
        if let Some(listener) = reached.filter(|it| it.protocol == Protocol::Tcp || !needs_tcp) {
            return Listening::Yes(listener);
        }
        let is_own = |listener: &&Listener| listener.task_in(id).is_some();
        match on_port().filter(is_own).min_by_key(|listener| listener.protocol) {
            Some(listener) if listener.protocol == Protocol::Udp && needs_tcp => {
                return Listening::OnlyUdp(listener);
            }
            Some(listener) => return Listening::OtherAddress(listener),
            None => {}
        }
        let inner = self.declared.and_then(|port| local.inner_port(port));
        let cut_off =
            local.listeners().filter(|it| Some(it.port()) == inner).find_map(|listener| {
                let task = local.group.task(listener.task_in(id)?)?;
                let is_here =
                    self.network.processes.iter().any(|it| it.task_in(id) == Some(&task.name));
                (!is_here && self.should_listen(task)).then_some((task, listener))
            });
        if let Some((task, listener)) = cut_off {
            return Listening::OtherNetwork(task, listener);
        }
        let others = self.network.listeners.iter().filter(|listener| {
            let task = listener.task_in(id).and_then(|name| local.group.task(name));
            listener.protocol == Protocol::Tcp
                && task.is_some_and(|task| self.should_listen(task))
                && !self.is_for_another_port(listener)
        });
        match others.unique_by(|listener| listener.port()).collect_vec() {
            none if none.is_empty() => Listening::Nothing,
            others => Listening::OtherPorts(others),
        }
    }

    /// The tasks that may be the one to answer.
    pub fn tasks(&self) -> impl Iterator<Item = &'a Task> {
        self.local.group.spec.tasks.iter().filter(|task| self.should_listen(task))
    }

    fn should_listen(&self, task: &Task) -> bool {
        self.task.map_or(task.lifecycle.is_none(), |own| own.name == task.name)
    }

    fn is_for_another_port(&self, listener: &Listener) -> bool {
        let group = self.local.group;
        let mut ports =
            group.ports().filter(|port| self.declared.is_none_or(|own| own.label != port.label));
        let mut numbers = group.all_services().filter_map(|it| it.port_label.parse::<i64>().ok());
        numbers.contains(&listener.port())
            || ports.any(|port| {
                let on_host = self.local.reservation.host_port(&port.label).map(|(_, it)| it);
                [self.local.inner_port(port), on_host].contains(&Some(listener.port()))
            })
    }
}
