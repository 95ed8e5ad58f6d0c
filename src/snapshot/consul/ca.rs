//! The mesh's certificate authority. Only names and dates are kept.

use serde::Deserialize;
use x509_parser::pem::parse_x509_pem;

use crate::snapshot::{Answer, Time};

kept! {
    /// Empty if the CA has no active root.
    pub struct MeshCa {
        pub root: Option<CaCertificate>,
        /// The certificate that signs the leaves, unless the root does.
        pub intermediate: Option<CaCertificate>,
    }

    pub struct CaCertificate {
        pub not_before: Time,
        pub not_after: Time,
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Roots {
    #[serde(deserialize_with = "crate::snapshot::answer::nullable")]
    roots: Vec<Root>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Root {
    active: bool,
    root_cert: String,
    intermediate_certs: Option<Vec<String>>,
}

impl Answer for MeshCa {
    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        let Roots { roots } = serde_json::from_slice(body).ok()?;
        let Some(active) = roots.iter().find(|root| root.active) else {
            return Some((Self::default(), 0));
        };
        let (root, root_key) = parse(&active.root_cert)?;
        // After a rotation, the list also has the root's own key, which the old root signed.
        let newest_first = active.intermediate_certs.iter().flatten().rev();
        let signer = newest_first.filter_map(|pem| parse(pem)).find(|(_, key)| *key != root_key);
        Some((Self { root: Some(root), intermediate: signer.map(|(dates, _)| dates) }, 0))
    }
}

/// The dates and the public key of the first certificate.
fn parse(pem: &str) -> Option<(CaCertificate, Vec<u8>)> {
    let (_, pem) = parse_x509_pem(pem.as_bytes()).ok()?;
    let dates = crate::snapshot::tls::Certificate::from_der(&pem.contents)?;
    let key = pem.parse_x509().ok()?.public_key().raw.to_vec();
    Some((CaCertificate { not_before: dates.not_before, not_after: dates.not_after }, key))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The sample has the root and the signing certificate of a secondary datacenter of Consul 1.8.
    #[test]
    fn a_certificate_for_the_roots_own_key_is_not_the_signing_certificate() {
        let (root, signer) = include_str!("ca_sample.pem").split_once("\n\n").unwrap();
        let days = |intermediates: &[&str]| {
            let old = json!({"Active": false, "RootCert": signer, "IntermediateCerts": null});
            let new = json!({"Active": true, "RootCert": root, "IntermediateCerts": intermediates});
            let (ca, _) = MeshCa::decode(json!({"Roots": [old, new]}).to_string().as_bytes())?;
            ca.intermediate.map(|it| it.not_after.since(it.not_before).as_hours() / 24)
        };
        assert_eq!([days(&[signer, root]), days(&[root])], [Some(365), None]);
    }
}
