//! The public facts of a certificate.

use super::{Answer, Time};

kept! {
    pub struct Certificate {
        /// The certificate's DNS names and IP addresses.
        pub names: Vec<String>,
        pub issuer: String,
        pub not_before: Time,
        pub not_after: Time,
        /// Whether Consul's mesh CA issued it to an agent, for `auto_encrypt` or `auto_config`.
        pub is_from_mesh_ca: Option<bool>,
    }
}

impl Answer for Certificate {}

impl Certificate {
    /// The issuer's common name, if it has one.
    pub fn issuer_name(&self) -> &str {
        let name = self.issuer.split(", ").find_map(|part| part.strip_prefix("CN="));
        name.unwrap_or(&self.issuer)
    }

    pub fn from_der(der: &[u8]) -> Option<Self> {
        use x509_parser::prelude::GeneralName;

        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
        let alternatives = parsed.subject_alternative_name().ok().flatten();
        let names = alternatives.iter().flat_map(|found| &found.value.general_names);
        // Such a certificate has the name `spiffe://ID.consul/agent/client/…`.
        let is_agent = |uri: &str| uri.contains(".consul/") && uri.contains("/agent/");
        let is_from_mesh_ca =
            names.clone().any(|name| matches!(name, GeneralName::URI(uri) if is_agent(uri)));
        let names = names.filter_map(|name| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(&[a, b, c, d]) => Some(format!("{a}.{b}.{c}.{d}")),
            _ => None,
        });
        let time = |seconds| jiff::Timestamp::from_second(seconds).ok().map(Time);
        Some(Self {
            names: names.collect(),
            is_from_mesh_ca: Some(is_from_mesh_ca),
            issuer: parsed.issuer().to_string(),
            not_before: time(parsed.validity().not_before.timestamp())?,
            not_after: time(parsed.validity().not_after.timestamp())?,
        })
    }
}
