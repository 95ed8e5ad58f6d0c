//! Resolves a name through Consul's DNS port, or through this host's resolver.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use tokio::net::{UdpSocket, lookup_host};
use tokio::time::timeout;

use crate::snapshot::dns::Resolution;
use crate::snapshot::{Failure, FailureKind};

const TIMEOUT: Duration = Duration::from_millis(1500);

/// An empty `server` is this host's resolver.
pub async fn resolve(name: &str, server: &str) -> Result<Resolution, Failure> {
    // The final dot keeps a resolver from trying its search domains.
    let name = format!("{name}.");
    let (resolver, answer) = match server {
        "" => ("this host's resolver".to_owned(), timeout(TIMEOUT, ask_resolver(&name)).await),
        _ => {
            (format!("Consul's DNS at {server}"), timeout(TIMEOUT, ask_server(&name, server)).await)
        }
    };
    answer.context("timed out").flatten().map_err(|error| {
        Failure::new(FailureKind::Unreachable, format!("{resolver} did not answer ({error})"))
            .remedy("resolve the name with `getent hosts` on the job's node")
    })
}

/// Resolves the name as any program would, so that nsswitch.conf and systemd-resolved apply.
async fn ask_resolver(name: &str) -> Result<Resolution> {
    let found = lookup_host((name, 0)).await;
    let resolver_failed = Some(found.as_ref().is_err_and(|error| !means_no_address(error)));
    let answers = found.map_or(0, Iterator::count);
    Ok(Resolution { answers, no_such_name: false, resolver_failed })
}

/// Matches the words of glibc, musl and macOS for `EAI_NONAME` and `EAI_NODATA`, because the
/// standard library drops the error code.
fn means_no_address(error: &std::io::Error) -> bool {
    let text = error.to_string();
    ["not known", "No address associated", "does not resolve", "no usable address"]
        .iter()
        .any(|words| text.contains(words))
}

async fn ask_server(name: &str, server: &str) -> Result<Resolution> {
    let server: SocketAddr = server.parse()?;
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;

    // Unlike an A record, an SRV record exists for an instance with any kind of address.
    let mut query = Message::query();
    query.add_query(Query::query(Name::from_ascii(name)?, RecordType::SRV));
    socket.send(&query.to_vec()?).await?;
    let mut buffer = [0; 4096];
    let length = socket.recv(&mut buffer).await?;
    let reply = Message::from_vec(&buffer[..length])?;
    ensure!(reply.metadata.id == query.metadata.id, "the reply has the wrong query ID");
    let code = reply.metadata.response_code;
    let no_such_name = code == ResponseCode::NXDomain;
    let has_failed = code == ResponseCode::ServFail;
    ensure!(no_such_name || has_failed || code == ResponseCode::NoError, "{code}");
    Ok(Resolution { answers: reply.answers.len(), no_such_name, resolver_failed: Some(has_failed) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(name: &str, server: &str) -> Result<Resolution, Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(super::resolve(name, server))
    }

    #[test]
    fn a_server_given_by_name_is_rejected() {
        assert!(resolve("web.service.consul", "example.org:53").is_err());
    }

    fn answered_with(code: ResponseCode) -> Result<Resolution, Failure> {
        let server = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            let mut buffer = [0; 512];
            let (length, client) = server.recv_from(&mut buffer).unwrap();
            let mut reply = Message::from_vec(&buffer[..length]).unwrap().into_response();
            reply.metadata.response_code = code;
            server.send_to(&reply.to_vec().unwrap(), client).unwrap();
        });
        resolve("web.service.consul", &address)
    }

    #[test]
    fn nxdomain_and_a_server_failure_are_answers_and_a_refusal_is_not() {
        assert!(answered_with(ResponseCode::NXDomain).unwrap().no_such_name);
        assert_eq!(answered_with(ResponseCode::ServFail).unwrap().resolver_failed, Some(true));
        assert!(answered_with(ResponseCode::Refused).is_err());
    }

    #[test]
    fn a_temporary_failure_does_not_mean_that_there_is_no_address() {
        let means = |text: &str| means_no_address(&std::io::Error::other(text));
        assert!(means("failed to lookup address information: Name or service not known"));
        assert!(!means("Temporary failure in name resolution"));
    }
}
