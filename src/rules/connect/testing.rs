//! The recordings that the mesh tests start from, and the edits that several of them make.
//!
//! No recording has a job that runs a gateway, `grpc_tls` or intention permissions.
//! Tests of those edit a recording to the shapes in Consul's documentation and source.

use serde_json::{Value, json};

use crate::rules::testing::Fixture;
use crate::snapshot::Outcome;
use crate::snapshot::endpoints::consul;

/// A recording, judged long after all its tasks started.
pub fn settled(name: &str) -> Fixture {
    Fixture::recorded(name).later(600)
}

/// Without ACLs, "storefront-web" of job "storefront" calls "payments-api" of job "payments".
pub fn working_mesh() -> Fixture {
    settled("mesh-2")
}

/// Nomad 1.11, and Consul denies by default. The sidecar of "dashboard" listens.
pub fn guarded_mesh() -> Fixture {
    settled("connect-proxy-start-2")
}

pub trait MeshEdits {
    /// Changes the first service of a job.
    fn service(self, job: &str, change: impl FnMut(&mut Value)) -> Self;
    fn upstream(self, key: &str, value: &str) -> Self;
    /// Makes the service of "storefront" an ingress gateway.
    fn gateway(self, listener: Value) -> Self;
    /// Replaces the upstream of "storefront" with a transparent proxy, and these DNS names.
    fn transparent(self, names: &[&str]) -> Self;
    /// Adds a passing mesh service "spare", whose intention for all sources has this action.
    fn with_spare(self, action: &str) -> Self;
    fn attribute(self, name: &str, value: &str) -> Self;
    /// Changes the Nomad client's `consul` block.
    fn link(self, key: &str, value: impl Into<Value>) -> Self;
    fn entry(self, kind: &str, entry: Value) -> Self;
    fn logging(self, complaint: Option<&str>) -> Self;
    /// Treats everything in the recording as just started.
    fn patient(self) -> Self;
    /// Judges a recorded job as a file that is not submitted.
    fn linting(self, job: &str) -> Self;
    /// Makes Nomad's jobs and Consul's services unreadable.
    fn offline(self) -> Self;
}

impl MeshEdits for Fixture {
    fn service(self, job: &str, mut change: impl FnMut(&mut Value)) -> Self {
        self.edit_group(job, |group| change(&mut group["Services"][0]))
    }

    fn upstream(self, key: &str, value: &str) -> Self {
        self.service("storefront", |service| {
            service["Connect"]["SidecarService"]["Proxy"]["Upstreams"][0][key] = value.into()
        })
    }

    fn gateway(self, listener: Value) -> Self {
        self.edit_group("storefront", |group| {
            group["Services"][0]["Connect"] =
                json!({"Gateway": {"Ingress": {"Listeners": [listener]}}});
            group["Tasks"][1]["Kind"] = "connect-ingress:storefront-web".into();
        })
    }

    fn transparent(self, names: &[&str]) -> Self {
        self.edit_group("storefront", |group| {
            group["Services"][0]["Connect"]["SidecarService"]["Proxy"] =
                json!({"TransparentProxy": {}});
            group["Tasks"][0]["ConsulNames"] = json!(names);
        })
    }

    fn with_spare(self, action: &str) -> Self {
        let proxy = json!({"Node": {"Node": "n"}, "Service": {"Service": "spare-sidecar-proxy"}});
        let intention = json!({"SourceName": "*", "DestinationName": "spare", "Action": action});
        self.answer(consul::mesh_instances("spare", ""), json!([proxy]))
            .answer(consul::intentions("spare", ""), json!({"spare": [intention]}))
    }

    fn attribute(self, name: &str, value: &str) -> Self {
        self.edit("nomad /v1/node/", |node| node["Attributes"][name] = value.into())
    }

    fn link(self, key: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        self.edit("nomad /v1/agent/self", |agent| {
            agent["config"]["Consuls"][0][key] = value.clone()
        })
    }

    fn entry(self, kind: &str, entry: Value) -> Self {
        self.answer(consul::config_entries(kind, ""), json!([entry]))
    }

    fn logging(self, complaint: Option<&str>) -> Self {
        self.edit("nomad /v1/client/fs/readat/", |log| log["Complaint"] = json!(complaint))
    }

    fn patient(mut self) -> Self {
        self.scope.settle = jiff::SignedDuration::from_hours(1);
        self
    }

    fn linting(self, job: &str) -> Self {
        let mut recorded = Value::Null;
        self.edit(&format!("nomad /v1/job/{job}?"), |job| recorded = job.clone())
            .proposing(recorded)
    }

    fn offline(self) -> Self {
        self.outcome(consul::services(""), Outcome::Absent)
            .deny(crate::snapshot::endpoints::nomad::jobs())
    }
}
