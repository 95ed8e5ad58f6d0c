//! The `connect` block of a service, and the errors that its proxy logs.

use serde::{Deserialize, Serialize};

use super::log::TAIL_BYTES;
use super::{ConsulLink, Present};
use crate::parse::error::{Error, ErrorKind};
use crate::snapshot::Answer;
use crate::text::secret;

kept! {
    pub struct Connect {
        pub native: bool,
        pub sidecar_service: Option<SidecarService>,
        pub gateway: Option<Gateway>,
    }

    pub struct SidecarService {
        pub tags: Vec<String>,
        #[serde(rename = "DisableDefaultTCPCheck")]
        pub disable_default_tcp_check: bool,
        pub proxy: SidecarProxy,
    }

    pub struct SidecarProxy {
        pub local_service_address: String,
        pub local_service_port: i64,
        pub upstreams: Vec<Upstream>,
        pub transparent_proxy: Option<Present>,
    }

    pub struct Upstream {
        pub destination_name: String,
        pub destination_namespace: String,
        pub destination_partition: String,
        pub destination_peer: String,
        /// Empty, `service` or `prepared_query`.
        pub destination_type: String,
        pub datacenter: String,
        pub local_bind_address: String,
        pub local_bind_port: i64,
    }

    pub struct Gateway {
        pub ingress: Option<Ingress>,
        pub terminating: Option<Terminating>,
        pub mesh: Option<Present>,
    }

    pub struct Ingress {
        pub listeners: Vec<Listener>,
    }

    /// The same in a job and in Consul's config entry.
    pub struct Listener {
        pub port: i64,
        pub protocol: String,
        pub services: Vec<Backend>,
    }

    pub struct Terminating {
        pub services: Vec<Backend>,
    }

    pub struct Backend {
        /// `*` is every service.
        pub name: String,
        pub hosts: Vec<String>,
    }

    /// The log of Envoy, or of the command that writes its bootstrap file. No text is kept.
    pub struct SidecarLog {
        /// The last error, unless Envoy has received its configuration since.
        pub complaint: Option<Complaint>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Complaint {
    UnknownToken,
    Denied,
    UnsupportedEnvoy,
    ClientCertificateDemanded,
    PlainToHttps,
    HttpsToPlain,
    UntrustedCertificate,
    TlsFailed,
    NotRegistered,
    Unreachable,
}

impl Complaint {
    /// If one line has several errors, the most specific error counts.
    fn of(error: &Error) -> Option<Self> {
        use ErrorKind::*;
        Some(match () {
            _ if error.is(UnknownToken) => Self::UnknownToken,
            _ if error.is(StreamDenied) || error.status() == Some(403) => Self::Denied,
            _ if error.is(EnvoyUnsupported) => Self::UnsupportedEnvoy,
            _ if error.is(ClientCertificateDemanded) => Self::ClientCertificateDemanded,
            _ if error.is(PlainToHttps) => Self::PlainToHttps,
            _ if error.is(HttpsToPlain) => Self::HttpsToPlain,
            _ if error.is(BadCertificate) => Self::UntrustedCertificate,
            _ if error.is(StreamTlsFailed) => Self::TlsFailed,
            _ if error.is(ProxyNotRegistered) => Self::NotRegistered,
            _ if error.is_any(&[StreamUnavailable, DialFailed]) => Self::Unreachable,
            _ => return None,
        })
    }

    /// What the log says, in short.
    pub fn text(self) -> &'static str {
        match self {
            Self::UnknownToken => "Consul does not know the token (ACL not found)",
            Self::Denied => "Consul answers \"permission denied\"",
            Self::UnsupportedEnvoy => "Consul does not support this version of Envoy",
            Self::ClientCertificateDemanded => "Consul requires a client certificate",
            Self::PlainToHttps => "a plain HTTP request was sent to an HTTPS port",
            Self::HttpsToPlain => "an HTTPS request was sent to a plain HTTP port",
            Self::UntrustedCertificate => "Consul's certificate is not trusted",
            Self::TlsFailed => "the TLS handshake with Consul fails",
            Self::NotRegistered => "the Consul agent does not know the proxy's service",
            Self::Unreachable => "the connection to Consul fails",
        }
    }
}

impl ConsulLink {
    pub fn uses_https(&self) -> bool {
        self.ssl || self.addr.starts_with("https://")
    }
}

impl Connect {
    pub(super) fn scrub(&mut self) {
        if let Some(sidecar) = &mut self.sidecar_service {
            secret::mask_tags(&mut sidecar.tags);
        }
    }
}

impl Answer for SidecarLog {
    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        // The request asks for no more, but the response may have more.
        let text = String::from_utf8_lossy(&body[body.len().saturating_sub(TAIL_BYTES)..]);
        let errors = text.lines().rev().map(Error::parse);
        let mut current = errors.take_while(|error| !error.is(ErrorKind::EnvoyConfigured));
        Some((Self { complaint: current.find_map(|error| Complaint::of(&error)) }, 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(log: &str) -> Option<Complaint> {
        SidecarLog::decode(log.as_bytes()).unwrap().0.complaint
    }

    #[test]
    fn the_status_and_reason_of_a_closed_stream_tell_the_faults_apart() {
        let closed = "[warning][config] DeltaAggregatedResources gRPC config stream to local_agent \
            closed since 42s ago";
        let cases = [
            ("7, permission denied", Complaint::Denied),
            ("16, unauthenticated: ACL not found", Complaint::UnknownToken),
            ("14, reset reason: connection termination", Complaint::Unreachable),
            ("14, TLS error: SSLV3_ALERT_BAD_CERTIFICATE", Complaint::ClientCertificateDemanded),
            ("14, TLS_error: WRONG_VERSION_NUMBER", Complaint::TlsFailed),
        ];
        for (reason, expected) in cases {
            assert_eq!(complaint(&format!("{closed}: {reason}\n")), Some(expected), "{reason}");
        }
    }

    #[test]
    fn only_the_end_of_a_long_log_is_read() {
        let denied = "gRPC config stream closed: 7, permission denied\n";
        let rest = "\n".repeat(TAIL_BYTES);
        assert_eq!(complaint(&format!("{denied}{rest}")), None);
        assert_eq!(complaint(&format!("{rest}{denied}")), Some(Complaint::Denied));
    }

    #[test]
    fn an_error_is_ignored_once_envoy_has_its_listeners() {
        let denied = "gRPC config stream closed: 7, permission denied\n";
        assert_eq!(complaint(&format!("{denied}[info] lds: add/update listener 'public'")), None);
        assert_eq!(complaint(&format!("{denied}[info] draining")), Some(Complaint::Denied));
    }
}
