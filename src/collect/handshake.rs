//! Shows what Nomad makes of the certificate of its Consul or Vault.
//!
//! The handshake accepts any certificate and is judged afterwards, so that the server logs no
//! error. Nothing is sent after the handshake.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use rustls::ClientConnection;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{ServerName, UnixTime};

use super::transport::TransportError;
use super::{ApiConfig, tls};
use crate::snapshot::host::agent::{Handshake, TlsRefusal};
use crate::snapshot::tls::Certificate;
use crate::snapshot::{Failure, FailureKind, Product};

const TIMEOUT: Duration = Duration::from_millis(1500);

/// `ca` is a file or a directory, or empty for the system's CAs.
pub fn read(address: &str, name: &str, ca: &str) -> Result<Handshake, Failure> {
    shake_hands(address, name, ca).map_err(|error| {
        let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
        match kind == Some(io::ErrorKind::PermissionDenied) {
            true => Failure::new(FailureKind::Denied, "permission denied")
                .remedy("run nclu as root, or as the agent's user"),
            false => Failure::new(FailureKind::Other, format!("no TLS handshake with {address}")),
        }
    })
}

fn shake_hands(address: &str, name: &str, ca: &str) -> Result<Handshake> {
    let mut config = ApiConfig::new(Product::Consul, None, true)?;
    let ca = Some(PathBuf::from(ca)).filter(|_| !ca.is_empty());
    let is_folder = ca.as_ref().is_some_and(|ca| ca.is_dir());
    *if is_folder { &mut config.tls.ca_path } else { &mut config.tls.ca_cert } = ca;
    let (_, verifier) = tls::configure(&config, false)?;
    config.tls.skip_verify = true;
    let name = ServerName::try_from(name.to_owned())?;
    let mut session =
        ClientConnection::new(tls::configure(&config, false)?.0.into(), name.clone())?;

    let connect = |address| TcpStream::connect_timeout(&address, TIMEOUT).ok();
    let mut socket = address.to_socket_addrs()?.find_map(connect).context("no connection")?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    let ended = session.complete_io(&mut socket);
    let chain = session.peer_certificates().unwrap_or_default().to_vec();
    session.send_close_notify();
    session.write_tls(&mut socket).ok();

    let refused = match chain.split_first() {
        Some((leaf, rest)) => {
            let verified = verifier.verify_server_cert(leaf, rest, &name, &[], UnixTime::now());
            verified.err().map(|error| TransportError::of(&error))
        }
        None => ended.err().map(|error| TransportError::of(&error)),
    };
    let refusal = refused.and_then(|refused| match refused {
        TransportError::UnknownCa => Some(TlsRefusal::UnknownCa),
        TransportError::WrongName => Some(TlsRefusal::WrongName),
        TransportError::Expired => Some(TlsRefusal::Expired),
        TransportError::NotTls => Some(TlsRefusal::NotTls),
        _ => None,
    });
    let certificate = chain.first().and_then(|leaf| Certificate::from_der(leaf));
    Ok(Handshake { certificate, refusal })
}
