//! TLS with a private CA and a server name. The verifier also records the agent's certificate.

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, bail};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::ApiConfig;
use crate::snapshot::tls::Certificate;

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

pub fn configure(config: &ApiConfig, for_agents: bool) -> Result<(ClientConfig, Arc<Verifier>)> {
    let files = &config.tls;
    let roots = OnceLock::new();
    if let Some(named) = files.ca_cert.as_ref().or(files.ca_path.as_ref()) {
        let folder = files.ca_path.as_deref().filter(|_| files.ca_cert.is_none());
        let found = rustls_native_certs::load_certs_from_paths(files.ca_cert.as_deref(), folder);
        if found.certs.is_empty() {
            let why = found
                .errors
                .first()
                .map_or("no PEM certificate was found".into(), ToString::to_string);
            bail!("cannot read the CA in {}: {why}", named.display());
        }
        roots.get_or_init(|| found.certs);
    }
    let server_name = files.server_name.as_deref().map(|name| {
        let name = name
            .rsplit_once(':')
            .filter(|(host, _)| !host.contains(':'))
            .map_or(name, |(host, _port)| host);
        ServerName::try_from(name.to_owned())
            .with_context(|| format!("\"{name}\" is not a valid TLS server name"))
    });
    #[allow(deprecated, reason = "it lacks only post-quantum key exchange, and builds anywhere")]
    let provider = Arc::new(crypto::ring::default_provider());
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
            let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect);
            let chain = chain.with_context(|| {
                format!("cannot read the client certificate {}", cert.display())
            })?;
            // The parser's own message can quote a line of the key.
            std::fs::File::open(key)
                .with_context(|| format!("cannot read the client key {}", key.display()))?;
            let Ok(key) = PrivateKeyDer::from_pem_file(key) else {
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
