//! Services as a job declares them, and as Nomad's own registry holds them.

use super::{Connect, Identity};
use crate::parse::error::{Address, Message};
use crate::snapshot::Answer;
use crate::text::secret;

kept! {
    pub struct Service {
        pub name: String,
        /// Empty before 1.3, which means Consul.
        pub provider: String,
        pub cluster: String,
        pub port_label: String,
        pub address_mode: String,
        pub address: String,
        pub task_name: String,
        pub tags: Vec<String>,
        pub canary_tags: Vec<String>,
        pub checks: Vec<ServiceCheck>,
        pub connect: Option<Connect>,
        pub identity: Option<Identity>,
    }

    pub struct ServiceCheck {
        pub name: String,
        pub r#type: String,
        pub path: Address,
        pub port_label: String,
        pub address_mode: String,
        pub expose: bool,
        #[serde(rename = "TLSSkipVerify")]
        pub tls_skip_verify: Option<bool>,
        /// In nanoseconds.
        pub interval: i64,
        pub check_restart: Option<CheckRestart>,
    }

    pub struct ServiceNames {
        pub namespace: String,
        pub services: Vec<ServiceName>,
    }

    pub struct ServiceName {
        pub service_name: String,
    }

    pub struct Registration {
        #[serde(rename = "ID")]
        pub id: String,
        pub service_name: String,
        #[serde(rename = "AllocID")]
        pub alloc_id: String,
        #[serde(rename = "JobID")]
        pub job_id: String,
        #[serde(rename = "NodeID")]
        pub node_id: String,
        pub address: String,
        pub port: i64,
        pub tags: Vec<String>,
    }

    /// The last result of a check that Nomad runs itself.
    pub struct CheckResult {
        pub check: String,
        pub service: String,
        pub status: String,
        pub status_code: i64,
        pub output: Message,
    }
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct CheckRestart {
    #[serde(deserialize_with = "crate::snapshot::answer::nullable")]
    pub limit: i32,
    /// In nanoseconds.
    #[serde(deserialize_with = "crate::snapshot::answer::nullable")]
    pub grace: i64,
}

impl Service {
    pub fn is_in_consul(&self) -> bool {
        self.provider != "nomad"
    }

    pub(super) fn scrub(&mut self) {
        secret::mask_tags(&mut self.tags);
        secret::mask_tags(&mut self.canary_tags);
        self.connect.iter_mut().for_each(Connect::scrub);
        self.identity.iter_mut().for_each(Identity::scrub);
    }
}

impl Answer for ServiceNames {}

impl Answer for Registration {
    fn scrub(&mut self) {
        secret::mask_tags(&mut self.tags);
    }
}

impl Answer for CheckResult {
    fn scrub(&mut self) {
        // With a status code, the output is the response's body.
        if self.status_code != 0 {
            self.output = self.output.as_rejection();
        }
    }
}
