//! Consul Enterprise: which namespace and partition nclu reads. A service in any other would look
//! missing, so it is listed as not checked.

use std::rc::Rc;

use super::Consul;
use crate::facts::Seen;
use crate::snapshot::FailureKind;
use crate::snapshot::endpoints::consul;
use crate::snapshot::nomad::{ConsulBlock, Task};

const DEFAULT: &str = "default";

struct Place {
    namespace: String,
    partition: String,
}

impl Consul<'_> {
    /// Without a `consul` block, a group uses the default namespace.
    pub(super) fn require_block(self, block: Option<&ConsulBlock>) -> Seen<()> {
        let Some(block) = block else { return self.require_namespace(DEFAULT) };
        self.require_cluster(&block.cluster)?;
        self.require_namespace(or_default(&block.namespace))?;
        self.require_partition(block.partition.as_deref().unwrap_or_default())
    }

    /// A task inherits what its own `consul` block does not set.
    pub fn require_task_block(self, task: Option<&Task>) -> Seen<()> {
        let Some(block) = task.and_then(|task| task.consul.as_ref()) else { return Ok(()) };
        self.require_cluster(&block.cluster)?;
        self.require_namespace(&block.namespace)?;
        self.require_partition(block.partition.as_deref().unwrap_or_default())
    }

    pub(super) fn require_cluster(self, name: &str) -> Seen<()> {
        match or_default(name) {
            DEFAULT => Ok(()),
            _ => Err(self.not_read(
                &format!("cluster \"{name}\""),
                "check these services with the Consul CLI",
            )),
        }
    }

    /// An empty name is inherited, and so was checked before.
    pub fn require_namespace(self, name: &str) -> Seen<()> {
        if name.is_empty() || self.reads_namespace(name)? {
            return Ok(());
        }
        let remedy = format!("run nclu again with CONSUL_NAMESPACE={name}");
        Err(self.not_read(&format!("namespace \"{name}\""), &remedy))
    }

    /// An empty name is inherited, and so was checked before.
    pub fn require_partition(self, name: &str) -> Seen<()> {
        if name.is_empty() || self.place()?.partition == name {
            return Ok(());
        }
        let remedy = format!("run nclu again with CONSUL_PARTITION={name}");
        Err(self.not_read(&format!("partition \"{name}\""), &remedy))
    }

    pub fn reads_namespace(self, name: &str) -> Seen<bool> {
        Ok(self.place()?.namespace == name)
    }

    /// The operator's setting comes first, then the token's own place, then the agent's partition.
    fn place(self) -> Seen<Rc<Place>> {
        let (cluster, connection) = (self.cluster, &self.cluster.snapshot.connection);
        cluster.cached("the Consul namespace and partition", || {
            let has_token = self.is_enterprise() && self.has_acls();
            let token = match has_token.then(|| cluster.find(consul::token_place())) {
                // Consul denies the request if it has no token. An older snapshot has no answer.
                Some(Err(gap))
                    if ![FailureKind::Denied, FailureKind::NotRecorded]
                        .contains(&gap.failure().kind) =>
                {
                    return Err(gap);
                }
                answer => answer.and_then(Result::ok).flatten(),
            };
            let agent = cluster.consul_agent_if_read();
            let namespace =
                (connection.consul_namespace.as_deref()).or_else(|| token?.namespace.as_deref());
            let partition = (connection.consul_partition.as_deref())
                .or_else(|| token?.partition.as_deref())
                .or_else(|| agent?.config.partition.as_deref());
            let [namespace, partition] =
                [namespace, partition].map(|name| or_default(name.unwrap_or_default()).to_owned());
            Ok(Place { namespace, partition })
        })
    }

    /// A token outside the default namespace cannot read the agent, so Nomad's nodes also count.
    fn is_enterprise(self) -> bool {
        let agent = self.cluster.consul_agent_if_read();
        let nodes = self.sample_nodes().unwrap_or_default();
        agent.is_some_and(|agent| agent.config.version.contains("+ent"))
            || nodes.iter().any(|node| node.attribute("consul.sku") == Some("ent"))
    }
}

fn or_default(name: &str) -> &str {
    if name.is_empty() { DEFAULT } else { name }
}
