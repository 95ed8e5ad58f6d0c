//! Why a request failed, and how to fix the failure.

use itertools::Itertools;

use super::ApiConfig;
use super::transport::{self, TransportError};
use crate::parse::error::{Error, ErrorKind};
use crate::snapshot::FailureKind::{Denied, Failed, Filtered, Malformed, Unreachable};
use crate::snapshot::{Failure, FailureKind, Limit, Product, Request};

/// The errors that a failure may quote. The rest of a body could contain anything, even the token.
const KNOWN_ERRORS: &[ErrorKind] = &[
    ErrorKind::UnknownToken,
    ErrorKind::AclsDisabled,
    ErrorKind::PlainToHttps,
    ErrorKind::NoLeader,
    ErrorKind::NoServers,
    ErrorKind::NoPath,
    ErrorKind::UnknownAllocation,
    ErrorKind::UnknownNode,
    ErrorKind::PermissionDenied,
    ErrorKind::TooManyConnections,
    ErrorKind::RateLimited,
    ErrorKind::NotReadyForReads,
    ErrorKind::ConnectDisabled,
    ErrorKind::RpcConnectionFailed,
    ErrorKind::NoSuchFile,
    ErrorKind::Timeout,
];

/// One request to one product. The wording of a failure depends on both.
pub struct Call<'a> {
    pub config: &'a ApiConfig,
    pub request: &'a Request,
    /// Whether credentials are sent with the request.
    pub trusted: bool,
    /// Whether the leader must answer, even if the request's path has `stale`.
    pub needs_leader: bool,
}

impl Call<'_> {
    /// The failure for a request that got no response. Only `Failed` is worth a retry.
    pub fn transport_failure(
        &self,
        error: &(dyn std::error::Error + 'static),
        out_of_time: bool,
    ) -> Failure {
        let variables = self.config.product.variables();
        let (class, cause) = (TransportError::of(error), transport::root_cause(error));
        let address = variables.address;
        let (what, remedy) = match class {
            TransportError::TimedOut if out_of_time => return self.out_of_time(),
            TransportError::TimedOut => (
                "did not answer in time".into(),
                format!("check {address}, the network and the agent's load"),
            ),
            TransportError::Proxy => (
                format!("could not be reached through the proxy ({cause})"),
                "check HTTPS_PROXY, HTTP_PROXY and NO_PROXY".into(),
            ),
            TransportError::Refused => (
                "refused the connection".into(),
                format!("start the agent, or set {address} to a running agent"),
            ),
            TransportError::UnknownCa if self.config.product == Product::Consul => (
                "has a certificate from an unknown CA".into(),
                format!(
                    "set {} to the cluster's CA certificate. An agent with auto_encrypt needs the \
                     mesh CA instead, which a server gives at /v1/connect/ca/roots?pem=true",
                    variables.ca_cert
                ),
            ),
            TransportError::UnknownCa => (
                "has a certificate from an unknown CA".into(),
                format!("set {} to the cluster's CA certificate", variables.ca_cert),
            ),
            TransportError::WrongName => {
                let name = variables.tls_server_name;
                let detail = cause.trim_start_matches("invalid peer certificate: ");
                (
                    format!("has a certificate for another name ({detail})"),
                    format!("set {name} to a name in the certificate"),
                )
            }
            TransportError::Expired => {
                ("has an expired certificate".into(), "reissue the agent's certificate".into())
            }
            TransportError::NoCertificate => (
                "has no certificate for this address".into(),
                "set cert_file and key_file in the agent's config".into(),
            ),
            TransportError::TlsAlert => (
                format!("requires a valid client certificate ({cause})"),
                format!("set {} and {}", variables.client_cert, variables.client_key),
            ),
            TransportError::NotTls => {
                ("does not use TLS".into(), format!("use http:// in {address}"))
            }
            TransportError::Unreachable => (
                format!("could not be reached ({cause})"),
                format!("check {address} and the network"),
            ),
            TransportError::Interrupted => (
                "closed the connection early".into(),
                format!(
                    "run nclu again. If the error repeats, check the scheme and port in {address}"
                ),
            ),
        };
        let kind = if class == TransportError::Interrupted { Failed } else { Unreachable };
        let (no_answer, refused) =
            (transport::got_no_answer(error), class == TransportError::Refused);
        Failure { no_answer, refused, ..self.failure(kind, &what, remedy) }
    }

    pub fn out_of_time(&self) -> Failure {
        self.failure(
            Unreachable,
            "did not answer before --timeout expired",
            "raise --timeout".into(),
        )
    }

    pub fn too_large(&self, than: &str) -> Failure {
        let remedy =
            "select jobs with --job, and check that the address points directly to the agent";
        self.failure(
            Malformed,
            &format!("sent an answer that is larger than {than}"),
            remedy.into(),
        )
    }

    /// The failure for a response with this error status.
    pub fn status_failure(&self, status: u16, error: &Error) -> Failure {
        let (config, variables) = (self.config, self.config.product.variables());
        let message = KNOWN_ERRORS.iter().find_map(|&kind| error.phrase(kind)).unwrap_or_default();
        let message = error.x509_reason().unwrap_or_else(|| message.to_owned());
        let address = variables.address;
        let token = variables.token;
        // Nomad denies a request for a log with status 500.
        let is_denied = self.request.endpoint.is_log && error.is(ErrorKind::PermissionDenied);
        // An agent that cannot ask its servers about a token denies the request.
        let status = if error.is(ErrorKind::BadCertificate) { status.max(500) } else { status };
        match if is_denied { 403 } else { status } {
            400 if error.is(ErrorKind::PlainToHttps) => self.failure(
                Unreachable,
                "requires HTTPS, but nclu sent HTTP",
                format!("use https:// in {address}"),
            ),
            300..400 => self.failure(
                Failed,
                "redirected the request",
                format!("set {address} to the agent's own address"),
            ),
            401 => {
                let login = variables.http_auth;
                self.failure(
                    Denied,
                    "requires basic authentication (401)",
                    format!("set {login} to user:password"),
                )
            }
            403 if error.is(ErrorKind::EndpointBlocked) => self.failure(
                Denied,
                "blocks this endpoint with http_config.block_endpoints",
                format!("set {address} to an agent that does not block the endpoint"),
            ),
            _ if error.is(ErrorKind::DatacenterUnavailable) => self.failure(
                Failed,
                "cannot reach any server of the other datacenter",
                "check that datacenter's servers with `consul members -wan`".into(),
            ),
            403 if !self.trusted && config.token.is_some() => {
                let reason = format!(
                    "the {} agents on the nodes require a token, but nclu sends a token to those \
                     agents only over TLS with your own CA",
                    config.product
                );
                Failure::new(Denied, reason)
                    .remedy("run nclu on the node itself, or add --trust-agents")
            }
            403 if config.token.is_none() => Failure::new(
                Denied,
                format!("{} has ACLs enabled, but no token is set", config.product),
            )
            .remedy(self.use_token()),
            _ if error.is(ErrorKind::UnknownToken) && config.token.is_some() => {
                Failure::new(Denied, format!("{} does not recognise the token", config.product))
                    .remedy(format!("check {token}"))
            }
            403 => {
                let reason = format!(
                    "{} denied the request: the token does not have {}, or the token is unknown",
                    config.product,
                    self.grants()
                );
                Failure::new(Denied, reason).remedy(self.use_token())
            }
            _ if error.is_any(&[ErrorKind::TooManyConnections, ErrorKind::RateLimited]) => {
                let (limit, key) = match error.is(ErrorKind::RateLimited) {
                    true => (Limit::Rate, "limits.rpc_rate and limits.request_limits"),
                    false => (Limit::Connections, "limits.http_max_conns_per_client"),
                };
                let remedy = format!("run nclu on that agent's host, to check {key}");
                let failure = self.failure(Failed, &format!("answered {status} {message}"), remedy);
                Failure { limit: Some(limit), ..failure }
            }
            _ => {
                let what = format!("answered {status} {message}");
                let remedy = "run nclu again, or read the agent's log".into();
                let limit = (status == 429).then_some(Limit::Unnamed);
                Failure { limit, ..self.failure(Failed, what.trim(), remedy) }
            }
        }
    }

    pub fn filtered(&self) -> Failure {
        let reason = format!("the {} token cannot see all of the entries", self.config.product);
        Failure::new(Filtered, reason).remedy(self.use_token())
    }

    pub fn paged(&self) -> Failure {
        let remedy = "check that no proxy adds per_page to requests";
        self.failure(Malformed, "sent only one page of a list", remedy.into())
    }

    pub fn outdated(&self) -> Failure {
        let address = self.config.product.variables().address;
        self.failure(
            Failed,
            "answered with old data, from a server that has lost contact with the leader",
            format!("restore the leader, or set {address} to a server that has a leader"),
        )
    }

    fn grants(&self) -> String {
        match self.request.endpoint.grants {
            [] => "access".to_owned(),
            grants => grants.iter().map(|grant| grant.name()).join(" or "),
        }
    }

    fn use_token(&self) -> String {
        let token = self.config.product.variables().token;
        let deep = if self.request.endpoint.grants.iter().any(|grant| grant.is_deep()) {
            " --deep"
        } else {
            ""
        };
        format!(
            "set {token} to a token with the policy from `nclu policy {}{deep}`",
            self.config.product.program()
        )
    }

    fn failure(&self, kind: FailureKind, what: &str, remedy: String) -> Failure {
        let product = self.config.product;
        match &self.request.agent {
            Some(address) if self.request.endpoint.anonymous => {
                Failure::new(kind, format!("{product} at {address} {what}"))
                    .remedy("run nclu on a Nomad client, with the CA that the client uses")
            }
            Some(agent) => Failure::new(kind, format!("the {product} agent at {agent} {what}"))
                .remedy(format!("run nclu on the host of {agent}")),
            None => {
                Failure::new(kind, format!("{product} at {} {what}", self.config)).remedy(remedy)
            }
        }
    }
}

#[cfg(test)]
mod consul_tests {
    use super::*;
    use crate::snapshot::endpoints::consul;

    fn reason(status: u16, body: &str) -> String {
        let config = ApiConfig::new(Product::Consul, None, false).unwrap();
        let request = consul::members().request;
        let call = Call { config: &config, request: &request, trusted: true, needs_leader: false };
        call.status_failure(status, &Error::parse(body)).reason
    }

    #[test]
    fn a_blocked_endpoint_is_not_blamed_on_the_token() {
        let blocked = reason(403, "Endpoint is blocked by agent configuration");
        assert!(blocked.contains("block_endpoints") && !blocked.contains("token"), "{blocked}");
        assert!(reason(403, "Permission denied").contains("token"));
    }

    #[test]
    fn an_x509_reason_is_kept() {
        let body = "rpc error: failed to get conn: x509: certificate is valid for a.b, c, not d.e";
        assert!(reason(500, body).ends_with("x509: certificate is valid for a.b, c, not d.e"));
        assert!(reason(403, "x509: certificate signed by unknown authority").contains("authority"));
    }

    #[test]
    fn a_datacenter_without_a_reachable_server_is_named() {
        let body = "rpc error making call: Remote DC has no server currently reachable";
        assert!(reason(500, body).contains("any server of the other datacenter"));
    }
}
