//! What a task asks of its driver, and whether the driver's plugin config on a node allows it. The
//! scheduler checks none of this.

use itertools::Itertools;
use serde_json::Value;

use crate::facts::{Cluster, Seen};
use crate::model::upgrade::change;
use crate::parse::error::ErrorKind;
use crate::parse::glob;
use crate::parse::version::Version;
use crate::snapshot::nomad::{Node, Task};
use crate::snapshot::{Failure, FailureKind};

const DEFAULT_CAPABILITIES: &str = "audit_write chown dac_override fowner fsetid kill mknod \
    net_bind_service setfcap setgid setpcap setuid sys_chroot";
const DEFAULT_RUNTIMES: &str = "runc nvidia";
pub const NAMESPACE_MODES: [&str; 4] = ["pid_mode", "ipc_mode", "uts_mode", "userns_mode"];

impl Task {
    /// A text in the task's `config` block, unless it is empty.
    pub fn config_text(&self, key: &str) -> Option<&str> {
        self.config.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn config_list(&self, key: &str) -> Vec<&str> {
        texts(self.config.get(key))
    }

    pub fn config_is_on(&self, key: &str) -> bool {
        self.config.get(key).is_some_and(|on| *on == true || *on == "true")
    }

    /// The blocks with this name in the task's `config` block.
    pub fn config_blocks(&self, key: &str) -> &[Value] {
        self.config.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}

fn texts(list: Option<&Value>) -> Vec<&str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
}

/// A setting of a task that a driver's plugin config must allow.
pub struct Feature<'a> {
    pub kind: FeatureKind,
    /// The key in the task's `config` block.
    pub key: &'static str,
    /// Empty if the setting is a switch, or was not recorded.
    pub values: Vec<&'a str>,
    plugin: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FeatureKind {
    Volumes,
    Privileged,
    NamespaceMode,
    Capabilities,
    Runtime,
}

impl<'a> Feature<'a> {
    /// The features that the task uses. `refused` says which errors the driver has reported, which
    /// counts even where nclu cannot read the task's setting.
    pub fn all_of(task: &'a Task, refused: impl Fn(ErrorKind) -> bool) -> Vec<Self> {
        use FeatureKind::*;
        let feature = |kind, key, values| Self { kind, key, values, plugin: &task.driver };
        let mut features = Vec::new();
        if task.driver == "docker" {
            let (key, sources) = outside_sources(task);
            let is_refused = refused(ErrorKind::DockerVolumesDisabled);
            features.extend(
                (is_refused || !sources.is_empty()).then(|| feature(Volumes, key, sources)),
            );
            let is_privileged =
                task.config_is_on("privileged") || refused(ErrorKind::DockerPrivilegedDisabled);
            features.extend(is_privileged.then(|| feature(Privileged, "privileged", Vec::new())));
            let keys = NAMESPACE_MODES.map(|key| (NamespaceMode, key));
            for (kind, key) in keys.into_iter().chain([(Runtime, "runtime")]) {
                features.extend(task.config_text(key).map(|value| feature(kind, key, vec![value])));
            }
        }
        let added = task.config_list("cap_add");
        if ["docker", "exec", "java"].contains(&task.driver.as_str()) && !added.is_empty() {
            features.push(feature(Capabilities, "cap_add", added));
        }
        features
    }

    /// The driver's error when the feature is not allowed.
    pub fn refusal(&self) -> ErrorKind {
        match self.kind {
            FeatureKind::Volumes => ErrorKind::DockerVolumesDisabled,
            FeatureKind::Privileged => ErrorKind::DockerPrivilegedDisabled,
            FeatureKind::NamespaceMode => ErrorKind::NamespaceModeRefused,
            FeatureKind::Capabilities => ErrorKind::CapabilityRefused,
            FeatureKind::Runtime => ErrorKind::RuntimeRefused,
        }
    }

    /// The key in the plugin's `config` block that allows the feature.
    pub fn plugin_key(&self) -> String {
        match self.kind {
            FeatureKind::Volumes => "volumes.enabled".into(),
            FeatureKind::Privileged => "allow_privileged".into(),
            FeatureKind::NamespaceMode => {
                format!("allowed_modes.{}", self.key.trim_end_matches("_mode"))
            }
            FeatureKind::Capabilities => "allow_caps".into(),
            FeatureKind::Runtime => "allow_runtimes".into(),
        }
    }

    /// The node attribute that shows the plugin's setting, for the two switches.
    pub fn attribute(&self) -> Option<&'static str> {
        match self.kind {
            FeatureKind::Volumes => Some("driver.docker.volumes.enabled"),
            FeatureKind::Privileged => Some("driver.docker.privileged.enabled"),
            _ => None,
        }
    }

    /// For a list in the plugin's config, this connects to the node's agent.
    pub fn is_allowed(&self, cluster: &Cluster, node: &Node) -> Seen<bool> {
        let is_on = |attribute| node.attribute(attribute) == Some("true");
        if let Some(attribute) = self.attribute() {
            return Ok(is_on(attribute));
        }
        let is_unchecked = is_on("driver.docker.privileged.enabled") || !checks_modes(node);
        if self.kind == FeatureKind::NamespaceMode && is_unchecked {
            return Ok(true);
        }
        Ok(self.missing_from(&self.allowed_on(cluster, node)?).is_empty())
    }

    /// The plugin's list of allowed values on the node.
    pub fn allowed_on(&self, cluster: &Cluster, node: &Node) -> Seen<Vec<String>> {
        let key = format!("plugin.{}.config.{}", self.plugin, self.plugin_key());
        Ok(match client_setting(cluster, node, &key)? {
            Some(list) => texts(Some(list)).into_iter().map(|it| self.normalize(it)).collect(),
            None => self.allowed_by_default(),
        })
    }

    pub fn allowed_by_default(&self) -> Vec<String> {
        let words = match self.kind {
            FeatureKind::Capabilities => DEFAULT_CAPABILITIES,
            FeatureKind::Runtime => DEFAULT_RUNTIMES,
            _ => "",
        };
        words.split_whitespace().map(String::from).collect()
    }

    /// The task's values that the list does not allow.
    pub fn missing_from(&self, allowed: &[String]) -> Vec<String> {
        let allows = |pattern: &String, value: &str| match self.kind {
            FeatureKind::Capabilities => pattern == "all" || pattern == value,
            _ => glob::matches(pattern, value),
        };
        let values = self.values.iter().filter(|value| !value.contains("${"));
        let values = values.map(|value| self.normalize(value));
        values.filter(|value| !allowed.iter().any(|it| allows(it, value))).unique().collect()
    }

    fn normalize(&self, value: &str) -> String {
        match self.kind {
            FeatureKind::Capabilities => value.to_lowercase().trim_start_matches("cap_").into(),
            _ => value.into(),
        }
    }
}

/// What the task mounts from outside its allocation's directory, and the first key that does so.
fn outside_sources(task: &Task) -> (&'static str, Vec<&str>) {
    // A relative path starts in the task's directory, which is one level below the allocation's.
    let is_outside = |path: &&str| path.starts_with('/') || path.starts_with("../..");
    let sources = task.config_list("volumes").into_iter().filter_map(|it| it.split(':').next());
    let has_driver = task.config_text("volume_driver").is_some();
    let of_volumes = sources.filter(|it| has_driver || is_outside(it)).map(|it| ("volumes", it));
    let of_mounts = ["mount", "mounts"].into_iter().flat_map(|key| {
        task.config_blocks(key).iter().filter_map(move |mount| {
            let source = mount["source"].as_str().unwrap_or("an unnamed volume");
            match mount["type"].as_str() {
                Some("bind") => is_outside(&source).then_some((key, source)),
                None | Some("volume") => Some((key, source)),
                Some(_) => None,
            }
        })
    });
    let (keys, sources): (Vec<_>, _) = of_volumes.chain(of_mounts).unzip();
    (keys.first().copied().unwrap_or("volumes"), sources)
}

fn checks_modes(node: &Node) -> bool {
    let version = node.attribute("nomad.version").and_then(Version::parse);
    version.is_some_and(|version| change("docker-namespace-modes").is_in(version.first_three()))
}

/// A setting that a node's agent runs with, by its dotted key. This connects to the agent, so call
/// it only for a few suspect nodes.
pub fn client_setting<'s>(
    cluster: &Cluster<'s>,
    node: &Node,
    key: &str,
) -> Seen<Option<&'s Value>> {
    cluster.optionally(|| {
        let settings = cluster.client_agent(node)?.settings.as_ref().ok_or_else(|| {
            let failure = Failure::new(FailureKind::NotRecorded, "the snapshot does not have them");
            cluster.mark_not_checked("the Nomad agent's settings", failure)
        })?;
        Ok(settings.values.get(key).filter(|value| !value.is_null()))
    })
}
