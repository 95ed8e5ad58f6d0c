//! Reads an agent's data directory and TLS files. Keys and tokens never leave this module.

use std::io::ErrorKind;

use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;
use serde_json::Value as Json;

use super::{Found, files};
use crate::collect::tls;
use crate::collect::transport::TransportError;
use crate::model::config::{self, Config};
use crate::parse::agent as syntax;
use crate::snapshot::host::agent::{AgentFiles, Keyring, OwnCertificate};
use crate::snapshot::tls::Certificate;

struct Reader<'a> {
    found: &'a Found,
    config: &'a Config,
    unreadable: Vec<String>,
}

pub(super) fn read(found: &Found) -> AgentFiles {
    let config = &config::load(&found.agent);
    let mut reader = Reader { found, config, unreadable: Vec::new() };
    AgentFiles {
        keyring: reader.keyring(),
        saved_token_file: reader.saved_token_file(),
        certificate: reader.certificate(),
        changed: reader.changed_tls_files(),
        unreadable: reader.unreadable,
    }
}

impl Reader<'_> {
    fn read(&mut self, path: &str) -> Option<Vec<u8>> {
        let content = self.found.root.read(path);
        if content.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            self.unreadable.push(path.to_owned());
        }
        content.ok()
    }

    fn keyring(&mut self) -> Option<Keyring> {
        let path = self.config.keyring_file()?;
        let keys: Vec<String> = serde_json::from_slice(&self.read(&path)?).ok()?;
        let has_configured_key = self.configured_key().map(|key| keys.contains(&key));
        Some(Keyring { path, has_configured_key })
    }

    /// The settings are masked, so the file that sets the key is read again.
    fn configured_key(&mut self) -> Option<String> {
        let key = self.config.encrypt_key();
        let setting = self.config.get(key)?;
        if setting.is_flag() {
            return self.found.encrypt_flag.clone();
        }
        let document = syntax::parse_bytes(&setting.at.file, &self.read(&setting.at.file)?).ok()?;
        let config = config::read_alone(self.config.product, &document);
        config.text(key).map(str::trim).filter(|key| !key.is_empty()).map(String::from)
    }

    fn saved_token_file(&mut self) -> Option<String> {
        let is_used = self.config.is_on("acl.enable_token_persistence");
        let path = self.config.state_path("acl-tokens.json").filter(|_| is_used)?;
        let tokens: Json = serde_json::from_slice(&self.read(&path)?).ok()?;
        tokens["agent"].as_str().is_some_and(|token| !token.is_empty()).then_some(path)
    }

    fn pem_file(&mut self, name: &str) -> Option<Vec<CertificateDer<'static>>> {
        let config = self.config;
        let pem = self.read(config.text(&config.rpc_tls_key(name))?)?;
        Some(CertificateDer::pem_slice_iter(&pem).flatten().collect())
    }

    fn certificate(&mut self) -> Option<OwnCertificate> {
        let (chain, cas) = (self.pem_file("cert_file")?, self.pem_file("ca_file"));
        let leaf = chain.first()?;
        let (_, parsed) = x509_parser::parse_x509_certificate(leaf).ok()?;
        let usage = parsed.extended_key_usage().ok().flatten();
        Some(OwnCertificate {
            certificate: Certificate::from_der(leaf)?,
            is_from_own_ca: cas.and_then(|cas| is_signed_by(&chain, cas)),
            allows_client: usage.is_none_or(|usage| usage.value.any || usage.value.client_auth),
        })
    }

    fn changed_tls_files(&self) -> Vec<String> {
        let started = self.found.agent.process.as_ref().and_then(|process| process.started);
        let is_newer = |path: &&str| {
            let metadata = self.found.root.resolve(path).and_then(std::fs::metadata).ok();
            let changed = metadata.and_then(|it| files::change_time(&it));
            changed.zip(started).is_some_and(|(changed, at)| changed.since(at).as_secs() > 0)
        };
        let keys = ["ca_file", "cert_file"].map(|name| self.config.rpc_tls_key(name));
        let paths = keys.iter().filter_map(|key| self.config.text(key));
        paths.filter(is_newer).map(String::from).collect()
    }
}

/// `None` if the chain is refused for another reason, such as its dates.
fn is_signed_by(chain: &[CertificateDer], cas: Vec<CertificateDer>) -> Option<bool> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(cas);
    let verified = rustls::client::verify_server_cert_signed_by_trust_anchor(
        &ParsedCertificate::try_from(chain.first()?).ok()?,
        &roots,
        &chain[1..],
        UnixTime::now(),
        tls::provider().signature_verification_algorithms.all,
    );
    match verified {
        Ok(()) => Some(true),
        Err(error) => (TransportError::of(&error) == TransportError::UnknownCa).then_some(false),
    }
}
