//! The files, users and Docker daemon of a node, which nclu can see only from the node itself.
//!
//! Each look-up is `None` where nclu cannot see, which leaves the exit code alone.

use crate::facts::{Cluster, Seen};
use crate::model::config::{Local, local_agents};
use crate::parse::error::DROPPED;
use crate::snapshot::docker::{Container, Daemon, Image, Network};
use crate::snapshot::endpoints::{docker, local};
use crate::snapshot::host::files::{PathInfo, User};
use crate::snapshot::nomad::{Alloc, Task};
use crate::snapshot::{Answer, Read};
use crate::text::secret::is_masked;

const DOCKER_SOCKET: &str = "/var/run/docker.sock";

pub struct LocalNode<'a> {
    cluster: &'a Cluster<'a>,
    pub local: Local<'a>,
}

impl<'a> LocalNode<'a> {
    /// `None` unless the node's client is shown to run on this host, and sees the same files.
    pub fn of(cluster: &'a Cluster<'a>, node_id: &str) -> Option<Self> {
        let agents = cluster.optionally(|| local_agents(cluster)).ok()?;
        let local = agents.into_iter().find(|local| local.node_id() == Some(node_id))?;
        (!local.agent.process.as_ref()?.in_container).then_some(Self { cluster, local })
    }

    pub fn path(&self, path: &str) -> Option<&'a PathInfo> {
        (path.starts_with('/') && is_whole(path)).then(|| self.find(local::path(path)).ok()?)?
    }

    pub fn user(&self, name_or_id: &str) -> Option<&'a User> {
        self.find(local::user(name_or_id)).ok()?
    }

    /// The user that the Nomad agent runs as.
    pub fn agent_user(&self) -> Option<&'a User> {
        let process = self.path(&format!("/proc/{}", self.local.agent.process.as_ref()?.pid))?;
        self.user(&process.entry()?.uid.to_string())
    }

    pub fn task_dir(&self, alloc: &Alloc, task: &Task) -> Option<String> {
        let config = &self.local.config;
        let default = || Some(format!("{}/alloc", config.text("data_dir")?.trim_end_matches('/')));
        let allocs = config.text("client.alloc_dir").map(String::from).or_else(default)?;
        Some(format!("{allocs}/{}/{}", alloc.id, task.name))
    }

    /// Whether this host's resolver has an address for the name.
    pub fn resolves(&self, name: &str) -> Option<bool> {
        Some(self.find(local::resolve(name, "")).ok()??.answers > 0)
    }

    /// `None` if the plugin connects to a daemon over the network.
    pub fn docker_socket(&self) -> Option<&str> {
        match self.local.config.text("plugin.docker.config.endpoint") {
            Some(endpoint) => endpoint.strip_prefix("unix://"),
            None => Some(DOCKER_SOCKET),
        }
    }

    /// The inner `None` means that nothing listens on the socket.
    pub fn daemon(&self) -> Option<Option<&'a Daemon>> {
        self.find(docker::daemon(self.docker_socket()?)).ok()
    }

    /// Whether the daemon takes a connection, and then does not answer.
    pub fn daemon_hangs(&self) -> bool {
        let asked = self.docker_socket().map(|socket| self.find(docker::daemon(socket)));
        asked.is_some_and(|asked| asked.is_err_and(|unknown| unknown.failure().no_answer))
    }

    pub fn image(&self, task: &Task) -> Option<&'a Image> {
        let name =
            task.config_text("image").filter(|it| task.driver == "docker" && is_whole(it))?;
        self.find(docker::image(name, self.docker_socket()?)).ok()?
    }

    /// By default, Nomad removes a container as soon as it exits.
    pub fn container(&self, alloc: &Alloc, task: &Task) -> Option<&'a Container> {
        let socket = self.docker_socket().filter(|_| task.driver == "docker")?;
        self.find(docker::container(&container_name(alloc, task), socket)).ok()?
    }

    /// Whether Docker has frozen the task's container. One request answers this for all tasks.
    pub fn is_paused(&self, alloc: &Alloc, task: &Task) -> Option<bool> {
        let paused = self.find(docker::paused(self.docker_socket()?)).ok()??;
        let name = format!("/{}", container_name(alloc, task));
        Some(paused.iter().any(|container| container.names.contains(&name)))
    }

    pub fn docker_networks(&self) -> Option<&'a [Network]> {
        Some(self.find(docker::networks(self.docker_socket()?)).ok()??)
    }

    /// A file of the task's image, from the topmost layer that has it.
    pub fn file_in_image(&self, task: &Task, path: &str) -> Option<&'a PathInfo> {
        let layers = self.image(task)?.layers().filter(|_| path.starts_with('/'));
        let found: Vec<_> = layers.map(|it| (it, self.path(&format!("{it}{path}")))).collect();
        let (layer, info) =
            found.into_iter().find(|(_, it)| it.is_none_or(|it| it.exists != Some(false)))?;
        // A link in a layer may lead to one of the host's own files.
        info.filter(|info| info.entry().is_some_and(|entry| entry.path.starts_with(layer)))
    }

    fn find<T: Answer>(&self, read: Read<T>) -> Seen<Option<&'a T>> {
        self.cluster.optionally(|| self.cluster.find(read))
    }
}

pub fn container_name(alloc: &Alloc, task: &Task) -> String {
    format!("{}-{}", task.name.replace('/', "_"), alloc.id)
}

/// Whether no part of a name was dropped, masked or left to interpolation.
pub fn is_whole(name: &str) -> bool {
    !name.contains(DROPPED) && !name.contains("${") && !is_masked(name)
}
