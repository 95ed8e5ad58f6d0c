//! TLS with a private CA and a server name. The verifier also records the agent's certificate.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::ApiConfig;
use crate::snapshot::tls::Certificate;

/// Many times the size of a bundle of all public CAs.
const MAX_PEM_BYTES: u64 = 16 << 20;

#[derive(Debug)]
pub struct Verifier {
    provider: Arc<CryptoProvider>,
    /// The system's roots are loaded when first needed: most runs use no TLS, or a private CA.
    roots: OnceLock<Vec<CertificateDer<'static>>>,
    server_name: Option<ServerName<'static>>,
    /// Set for agents on the nodes. As in `nomad`, `client.REGION.nomad` is valid for any address.
    agent_domain: Option<&'static str>,
    skip: bool,
    pub served: Mutex<Option<Certificate>>,
}

#[allow(deprecated, reason = "it lacks only post-quantum key exchange, and builds anywhere")]
pub fn provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

pub fn configure(config: &ApiConfig, for_agents: bool) -> Result<(ClientConfig, Arc<Verifier>)> {
    let files = &config.tls;
    let roots = OnceLock::new();
    if let Some(named) = files.ca_cert.as_ref().or(files.ca_path.as_ref()) {
        let found = read_ca(named, files.ca_cert.is_none())
            .with_context(|| format!("cannot read the CA in {}", named.display()))?;
        roots.get_or_init(|| found);
    }
    let server_name = files.server_name.as_deref().map(|name| {
        let name = name
            .rsplit_once(':')
            .filter(|(host, _)| !host.contains(':'))
            .map_or(name, |(host, _port)| host);
        ServerName::try_from(name.to_owned())
            .with_context(|| format!("\"{name}\" is not a valid TLS server name"))
    });
    let provider = Arc::new(provider());
    let verifier = Arc::new(Verifier {
        provider: provider.clone(),
        roots,
        server_name: server_name.transpose()?,
        agent_domain: for_agents.then_some(config.product.program()),
        skip: files.skip_verify,
        served: Mutex::new(None),
    });
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier.clone());
    let tls_config = match (&files.client_cert, &files.client_key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(cert), Some(key)) => {
            let chain = read_pem(cert)
                .map_err(pem::Error::Io)
                .and_then(|text| CertificateDer::pem_slice_iter(text.as_bytes()).collect());
            let chain = chain.with_context(|| {
                format!("cannot read the client certificate {}", cert.display())
            })?;
            let text = read_pem(key)
                .with_context(|| format!("cannot read the client key {}", key.display()))?;
            // The parser's own message can quote a line of the key.
            let Ok(key) = PrivateKeyDer::from_pem_slice(text.as_bytes()) else {
                bail!("{} contains no PEM key", key.display())
            };
            builder
                .with_client_auth_cert(chain, key)
                .context("the client certificate does not match the client key")?
        }
        _ => bail!(
            "set both {} and {}, or neither",
            config.product.variables().client_cert,
            config.product.variables().client_key
        ),
    };
    Ok((tls_config, verifier))
}

/// Drops byte order marks, which some editors write. A bundle can have one before each certificate.
fn read_pem(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_PEM_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', ""))
}

fn read_ca(path: &Path, is_directory: bool) -> Result<Vec<CertificateDer<'static>>> {
    let text = match is_directory {
        true => {
            let files = path.read_dir()?.flatten().map(|entry| entry.path());
            files.filter(|file| file.is_file()).flat_map(|file| read_pem(&file)).join("\n")
        }
        false => read_pem(path)?,
    };
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect_vec();
    ensure!(!found.is_empty(), "no PEM certificate was found");
    Ok(found)
}

/// Checks a certificate that is itself trusted, and so needs no issuer. Go and curl accept such a
/// certificate, but webpki rejects the CA flag that `openssl req -x509` sets.
fn verify_trusted(leaf: &CertificateDer, name: &ServerName, now: UnixTime) -> Result<(), Error> {
    let dates = Certificate::from_der(leaf).ok_or(CertificateError::BadEncoding)?;
    match i64::try_from(now.as_secs()).unwrap_or(i64::MAX) {
        now if now < dates.not_before.0.as_second() => Err(CertificateError::NotValidYet.into()),
        now if now > dates.not_after.0.as_second() => Err(CertificateError::Expired.into()),
        _ => rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf)?, name),
    }
}

impl Verifier {
    fn role_name(&self, certificate: &Certificate) -> Option<ServerName<'static>> {
        let domain = self.agent_domain?;
        let is_role = |name: &&String| {
            let labels: Vec<_> = name.split('.').collect();
            matches!(labels[..], ["client" | "server", _, end] if end == domain)
        };
        ServerName::try_from(certificate.names.iter().find(is_role)?.clone()).ok()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        requested_name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = Certificate::from_der(leaf);
        let role = certificate.as_ref().and_then(|certificate| self.role_name(certificate));
        if let Ok(mut served) = self.served.lock() {
            *served = certificate;
        }
        if self.skip {
            return Ok(ServerCertVerified::assertion());
        }
        let name = role.as_ref().or(self.server_name.as_ref()).unwrap_or(requested_name);
        let roots = self.roots.get_or_init(|| rustls_native_certs::load_native_certs().certs);
        if roots.iter().any(|root| root.as_ref() == leaf.as_ref()) {
            return verify_trusted(leaf, name, now).map(|()| ServerCertVerified::assertion());
        }
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let verifier =
            WebPkiServerVerifier::builder_with_provider(store.into(), self.provider.clone())
                .build();
        verifier.map_err(|_| CertificateError::UnknownIssuer)?.verify_server_cert(
            leaf,
            intermediates,
            name,
            ocsp,
            now,
        )
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::snapshot::Product;

    /// From `openssl req -x509`, for `nomad.example`, valid for 100 years.
    const SELF_SIGNED: &str = include_str!("../../tests/safety/tls/self-signed.pem");
    const OTHER_CA: &str = include_str!("../../tests/safety/tls/ca.pem");

    fn accepts(ca: &str, name: &str, year: u64) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("ca.pem");
        std::fs::write(&file, ca).unwrap();
        let leaf = CertificateDer::from_pem_slice(SELF_SIGNED.as_bytes()).unwrap();
        let now = UnixTime::since_unix_epoch(Duration::from_secs((year - 1970) * 365 * 86_400));
        let verify = |ca_cert, ca_path| {
            let mut config = ApiConfig::new(Product::Nomad, None, false).unwrap();
            (config.tls.ca_cert, config.tls.ca_path) = (ca_cert, ca_path);
            let verifier = configure(&config, false).unwrap().1;
            verifier.verify_server_cert(&leaf, &[], &name.try_into().unwrap(), &[], now).is_ok()
        };
        let by_file = verify(Some(file), None);
        assert_eq!(by_file, verify(None, Some(folder.path().into())));
        by_file
    }

    #[test]
    fn a_self_signed_certificate_needs_trust_its_name_and_its_dates() {
        assert!(accepts(SELF_SIGNED, "nomad.example", 2050));
        assert!(!accepts(OTHER_CA, "nomad.example", 2050));
        assert!(!accepts(SELF_SIGNED, "other.example", 2050));
        assert!(!accepts(SELF_SIGNED, "nomad.example", 2000));
        assert!(!accepts(SELF_SIGNED, "nomad.example", 2200));
    }

    #[test]
    fn byte_order_marks_are_ignored() {
        assert!(accepts(
            &format!("\u{feff}{OTHER_CA}\u{feff}{SELF_SIGNED}"),
            "nomad.example",
            2050
        ));
    }
}
