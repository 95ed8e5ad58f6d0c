//! Consul's side of the service mesh: proxies, intentions, config entries and logins.

use crate::snapshot::Answer;

kept! {
    pub struct Proxy {
        pub destination_service_name: String,
        pub local_service_port: i64,
    }

    pub struct ConfigEntry {
        pub name: String,
    }

    pub struct Intention {}

    pub struct Verdict {
        pub allowed: Option<bool>,
    }

    pub struct AuthMethod {}

    pub struct BindingRule {}
}

impl Answer for ConfigEntry {}
impl Answer for Intention {}
impl Answer for Verdict {}
impl Answer for AuthMethod {}
impl Answer for BindingRule {}
