//! The operator's own token, without its secret.

use crate::snapshot::Answer;

kept! {
    pub struct Token {
        #[serde(rename = "AccessorID")]
        pub accessor: String,
        pub r#type: String,
        pub policies: Vec<String>,
        pub roles: Vec<Link>,
    }

    pub struct Link {
        #[serde(rename = "ID")]
        pub id: String,
        pub name: String,
    }

    pub struct Role {
        pub policies: Vec<Link>,
    }

    pub struct PolicyStub {
        pub name: String,
        /// The job to which the policy is attached.
        #[serde(rename = "JobACL")]
        pub job: PolicyJob,
    }

    pub struct PolicyJob {
        pub namespace: String,
        #[serde(rename = "JobID")]
        pub id: String,
    }

    pub struct Policy {
        /// HCL 1 or JSON.
        pub rules: String,
    }
}

impl Token {
    pub const ACLS_OFF: &str = "acls-disabled";
    pub const ANONYMOUS: &str = "anonymous";
}

impl Answer for Token {
    fn scrub(&mut self) {
        if ![Self::ACLS_OFF, Self::ANONYMOUS].contains(&self.accessor.as_str()) {
            self.accessor.clear();
        }
    }
}

impl Answer for Link {}
impl Answer for PolicyStub {}
impl Answer for Role {}
impl Answer for Policy {}
