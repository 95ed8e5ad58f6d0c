//! What a finding is about, named so that the name survives restarts and rescheduling.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::facts::{Group, JobKey};
use crate::snapshot::Product;
use crate::snapshot::nomad::{Job, Node, NodeStub};
use crate::text::prose::plain;

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Subject {
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// A periodic or dispatched job has its parent's name.
    pub name: String,
    /// The group, task, key or query within the subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Nomad or Consul as a whole, on which everything in any scope depends.
    Cluster,
    Server,
    Node,
    Job,
    Service,
    Plugin,
    Volume,
    File,
}

impl Kind {
    pub fn is_workload(self) -> bool {
        matches!(self, Self::Job | Self::Service)
    }

    pub fn noun(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Subject {
    pub fn new(kind: Kind, name: impl fmt::Display) -> Self {
        Self { kind, namespace: None, name: plain(name), part: None }
    }

    pub fn cluster(product: Product) -> Self {
        Self::new(Kind::Cluster, product.program())
    }

    pub fn node(name: &str) -> Self {
        Self::new(Kind::Node, name)
    }

    pub fn service(name: &str) -> Self {
        Self::new(Kind::Service, name)
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(plain(namespace)), ..self }
    }

    /// Narrows the subject, so that two faults of one rule in one job or node stay separate.
    pub fn part(self, part: impl fmt::Display) -> Self {
        let parts = self.part.into_iter().chain([plain(part)]).collect::<Vec<_>>();
        Self { part: Some(parts.join("/")), ..self }
    }

    /// The job, node or file, without the part within it.
    pub fn whole(&self) -> Self {
        Self { part: None, ..self.clone() }
    }

    /// The job that the subject is, or is a part of.
    pub fn job(&self) -> Option<JobKey> {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        (self.kind == Kind::Job).then(|| JobKey::new(namespace, &self.name))
    }

    /// For a list in a sentence: `web`, with its namespace unless that is the default.
    pub fn label(&self) -> String {
        match self.namespace.as_deref() {
            None | Some("default") => self.name.clone(),
            Some(namespace) => format!("{} ({namespace})", self.name),
        }
    }

    pub fn fingerprint(&self, rule: &str) -> String {
        format!("{rule}:{self}")
    }
}

/// `job:default/web#app`, `node:worker-1`.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:", self.kind.noun())?;
        self.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)?;
        self.part.iter().try_for_each(|part| write!(f, "#{part}"))
    }
}

impl From<&Job> for Subject {
    fn from(job: &Job) -> Self {
        let key = JobKey::origin(job);
        Self::new(Kind::Job, key.id).in_namespace(&key.namespace)
    }
}

impl From<Group<'_>> for Subject {
    fn from(group: Group) -> Self {
        Self::from(group.job).part(&group.name)
    }
}

impl From<&NodeStub> for Subject {
    fn from(node: &NodeStub) -> Self {
        Self::node(&node.name)
    }
}

impl From<&Node> for Subject {
    fn from(node: &Node) -> Self {
        Self::node(&node.name)
    }
}
