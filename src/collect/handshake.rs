//! Checks a server's certificate in a TLS handshake of its own.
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

const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);
const READ_TIMEOUT: Duration = Duration::from_millis(1500);

/// What Nomad makes of its Consul or Vault. `ca` is a file or a directory, or empty for the
/// system's CAs.
pub fn read(address: &str, name: &str, ca: &str) -> Result<Handshake, Failure> {
    as_nomad(address, name, ca).map_err(|error| {
        let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
        match kind == Some(io::ErrorKind::PermissionDenied) {
            true => Failure::new(FailureKind::Denied, "permission denied")
                .remedy("run nclu as root, or as the agent's user"),
            false => Failure::new(FailureKind::Other, format!("no TLS handshake with {address}")),
        }
    })
}

fn as_nomad(address: &str, name: &str, ca: &str) -> Result<Handshake> {
    let mut config = ApiConfig::new(Product::Consul, None, true)?;
    let ca = Some(PathBuf::from(ca)).filter(|_| !ca.is_empty());
    let is_folder = ca.as_ref().is_some_and(|ca| ca.is_dir());
    *if is_folder { &mut config.tls.ca_path } else { &mut config.tls.ca_cert } = ca;
    let (certificate, error) = shake_hands(config, false, address, name)?;
    let refusal = error.and_then(|error| match TransportError::of(&error) {
        TransportError::UnknownCa => Some(TlsRefusal::UnknownCa),
        TransportError::WrongName => Some(TlsRefusal::WrongName),
        TransportError::Expired => Some(TlsRefusal::Expired),
        TransportError::NotTls => Some(TlsRefusal::NotTls),
        _ => None,
    });
    Ok(Handshake { certificate, refusal })
}

/// Why nclu would refuse the certificate of the agent at this URL, which the cluster has named.
pub fn refusal_of_agent(config: ApiConfig, url: &str) -> Option<io::Error> {
    const PROXIES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
    if config.tls.skip_verify || PROXIES.iter().any(|name| std::env::var_os(name).is_some()) {
        return None;
    }
    let url = reqwest::Url::parse(url).ok().filter(|url| url.scheme() == "https")?;
    let (host, port) = (url.host_str()?, url.port_or_known_default()?);
    let name = host.trim_matches(['[', ']']);
    let (certificate, error) = shake_hands(config, true, &format!("{host}:{port}"), name).ok()?;
    certificate.and(error)
}

/// The server's certificate, and the error that a handshake with these settings would end with.
fn shake_hands(
    mut config: ApiConfig,
    for_agents: bool,
    address: &str,
    name: &str,
) -> Result<(Option<Certificate>, Option<io::Error>)> {
    let (_, verifier) = tls::configure(&config, for_agents)?;
    config.tls.skip_verify = true;
    let (accepting, _) = tls::configure(&config, for_agents)?;
    let name = ServerName::try_from(name.to_owned())?;
    let mut session = ClientConnection::new(accepting.into(), name.clone())?;

    let connect = |address| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT).ok();
    let mut socket = address.to_socket_addrs()?.find_map(connect).context("no connection")?;
    socket.set_read_timeout(Some(READ_TIMEOUT))?;
    let ended = session.complete_io(&mut socket);
    let chain = session.peer_certificates().unwrap_or_default().to_vec();
    session.send_close_notify();
    session.write_tls(&mut socket).ok();

    let Some((leaf, rest)) = chain.split_first() else { return Ok((None, ended.err())) };
    let verified = verifier.verify_server_cert(leaf, rest, &name, &[], UnixTime::now());
    Ok((Certificate::from_der(leaf), verified.err().map(io::Error::other)))
}
