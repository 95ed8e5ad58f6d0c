//! A task of a job. Its environment, driver settings and templates may contain secrets.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::launch::{Artifact, VolumeMount, reduce_config};
use super::task_text;
use super::{Constraint, ConsulBlock, Job, Network, Service, TaskGroup, Template, mask_meta};
use crate::parse::error::Part;
use crate::text::prose::duration;
use crate::text::secret;

kept! {
    pub struct Task {
        pub name: String,
        pub driver: String,
        /// Such as `connect-proxy:NAME`.
        pub kind: String,
        /// Only what `reduce_config` keeps. If `user` is `None`, only the settings for networks,
        /// `volumes` and `privileged` were recorded.
        pub config: Map<String, Value>,
        pub user: Option<String>,
        pub artifacts: Option<Vec<Artifact>>,
        pub volume_mounts: Option<Vec<VolumeMount>>,
        /// The names only: every value is empty.
        pub env: BTreeMap<String, String>,
        pub meta: BTreeMap<String, String>,
        pub constraints: Vec<Constraint>,
        pub resources: Resources,
        pub lifecycle: Option<Lifecycle>,
        /// In nanoseconds.
        pub kill_timeout: Option<i64>,
        pub restart_policy: Option<RestartPolicy>,
        pub services: Vec<Service>,
        pub templates: Vec<Template>,
        pub identities: Vec<Identity>,
        pub consul: Option<ConsulBlock>,
        pub vault: Option<VaultBlock>,
        #[serde(rename = "CSIPluginConfig")]
        pub csi_plugin: Option<PluginTask>,
        /// The `*.consul` names in the task's environment, driver settings and templates.
        pub consul_names: BTreeSet<String>,
        /// The names of the same form in other domains, because Consul's domain is a setting.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub other_dns_names: Option<BTreeSet<String>>,
        /// Traefik's `connectByDefault`, if the task configures Traefik's Consul provider.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub traefik_connects_by_default: Option<bool>,
        /// The built-in node attributes that the environment, driver settings and templates name.
        pub node_attributes: Option<BTreeSet<String>>,
    }

    pub struct Resources {
        #[serde(rename = "CPU")]
        pub cpu: i64,
        pub cores: i64,
        #[serde(rename = "MemoryMB")]
        pub memory_mb: i64,
        #[serde(rename = "MemoryMaxMB")]
        pub memory_max_mb: i64,
        #[serde(rename = "SecretsMB")]
        pub secrets_mb: i64,
        pub networks: Vec<Network>,
        pub devices: Vec<DeviceRequest>,
    }

    pub struct DeviceRequest {
        pub name: String,
        pub count: usize,
        pub constraints: Vec<Constraint>,
    }

    pub struct Lifecycle {
        pub hook: String,
        pub sidecar: bool,
    }

    pub struct RestartPolicy {
        pub attempts: i64,
        /// In nanoseconds, like `delay`.
        pub interval: i64,
        pub delay: i64,
        pub mode: String,
    }

    pub struct Identity {
        pub name: String,
        pub audience: Vec<String>,
        /// In nanoseconds. 0 for an identity without an expiry time.
        #[serde(rename = "TTL")]
        pub ttl: Option<i64>,
        pub change_signal: Option<String>,
    }

    pub struct VaultBlock {
        pub cluster: String,
        pub role: String,
        pub namespace: Option<String>,
        pub allow_token_expiration: Option<bool>,
        pub change_signal: Option<String>,
    }

    pub struct PluginTask {
        #[serde(rename = "ID")]
        pub id: String,
        /// `controller`, `node` or `monolith`.
        pub r#type: String,
        pub mount_dir: Option<String>,
        pub stage_publish_base_dir: Option<String>,
    }
}

impl Identity {
    pub(super) fn scrub(&mut self) {
        self.ttl.get_or_insert_default();
    }
}

impl std::fmt::Display for RestartPolicy {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [interval, delay] = [self.interval, self.delay].map(jiff::SignedDuration::from_nanos);
        write!(
            f,
            "attempts = {} in an interval of {}, a delay of {}, and mode = \"{}\"",
            self.attempts,
            duration(interval),
            duration(delay),
            self.mode
        )
    }
}

impl VaultBlock {
    pub fn lets_token_expire(&self) -> bool {
        self.allow_token_expiration == Some(true)
    }

    pub fn cluster_name(&self) -> &str {
        if self.cluster.is_empty() { "default" } else { &self.cluster }
    }

    /// The name of the identity with which the task logs in.
    pub fn identity_name(&self) -> String {
        format!("vault_{}", self.cluster_name())
    }
}

impl Task {
    /// The value of a variable for this task, if the job alone determines it on every node.
    pub fn variable<'a>(
        &'a self,
        job: &'a Job,
        group: &'a TaskGroup,
        name: &str,
    ) -> Option<&'a str> {
        match name {
            "NOMAD_TASK_NAME" => Some(self.name.as_str()),
            _ => name
                .strip_prefix("NOMAD_META_")
                .and_then(|key| self.meta.get(key))
                .map(String::as_str),
        }
        .or_else(|| group.variable(job, name))
        .filter(|value| !secret::is_masked(value))
    }

    pub(super) fn scrub(&mut self, job: &Job, group: &TaskGroup) {
        (self.consul_names, self.other_dns_names) = task_text::dns_names(self);
        self.traefik_connects_by_default = task_text::traefik_connects_by_default(self);
        self.node_attributes = Some(task_text::node_attributes(self));
        self.kill_timeout.get_or_insert_default();

        mask_meta(&mut self.meta);
        let mut templates = std::mem::take(&mut self.templates);
        let env = |name: &str| match self.env.get(name) {
            Some(value) => {
                let is_plain =
                    !secret::looks_secret(name) && secret::mask_label(name, value) == *value;
                (is_plain && !value.contains("${")).then(|| value.clone())
            }
            None => self.variable(job, group, name).map(str::to_owned),
        };
        templates.iter_mut().for_each(|template| template.scrub(&env));
        self.templates = templates;

        self.env.values_mut().for_each(|value| *value = String::new());
        self.config = reduce_config(std::mem::take(&mut self.config));
        self.user.get_or_insert_default();
        self.volume_mounts.get_or_insert_default();
        for artifact in self.artifacts.get_or_insert_default() {
            artifact.source = Part::Url.reduce(&artifact.source);
        }
        self.constraints.iter_mut().for_each(Constraint::scrub);
        self.services.iter_mut().for_each(Service::scrub);
        self.identities.iter_mut().for_each(Identity::scrub);
    }
}

impl TaskGroup {
    /// The value of a variable for this group, if the job alone determines it on every node.
    pub fn variable<'a>(&'a self, job: &'a Job, name: &str) -> Option<&'a str> {
        let value = match name {
            "NOMAD_JOB_ID" => &job.id,
            "NOMAD_JOB_NAME" => &job.name,
            "NOMAD_NAMESPACE" => &job.namespace,
            "NOMAD_REGION" => &job.region,
            "NOMAD_GROUP_NAME" => &self.name,
            _ => {
                let key = name.strip_prefix("NOMAD_META_")?;
                self.meta.get(key).or_else(|| job.meta.get(key))?
            }
        };
        // A parent's children get other IDs, names and meta.
        let differs_in_children = name.starts_with("NOMAD_JOB_") || name.starts_with("NOMAD_META_");
        (!(secret::is_masked(value) || job.is_parent() && differs_in_children)).then_some(value)
    }
}
