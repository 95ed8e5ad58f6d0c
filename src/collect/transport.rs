//! Classifies the HTTP client's errors for a request that got no response.

use std::error::Error;
use std::io::{self, ErrorKind};

use rustls::CertificateError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransportError {
    TimedOut,
    Proxy,
    Refused,
    UnknownCa,
    WrongName,
    Expired,
    /// The agent has no certificate to offer.
    NoCertificate,
    /// The agent ended the TLS handshake for another reason.
    TlsAlert,
    NotTls,
    /// The connection failed for any other permanent reason.
    Unreachable,
    /// A reset, a truncated response, or a response that is not HTTP.
    Interrupted,
}

impl TransportError {
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        causes(error).find_map(Self::of_cause).unwrap_or(Self::Interrupted)
    }

    fn of_cause(cause: &(dyn Error + 'static)) -> Option<Self> {
        if let Some(error) = cause.downcast_ref::<reqwest::Error>() {
            match error {
                _ if error.is_timeout() => Some(Self::TimedOut),
                _ if causes(error).any(is_from_proxy) => Some(Self::Proxy),
                _ => error.is_dns().then_some(Self::Unreachable),
            }
        } else if let Some(error) = cause.downcast_ref::<io::Error>() {
            Self::of_io(error.kind())
        } else {
            Self::of_tls(cause.downcast_ref()?)
        }
    }

    fn of_io(kind: ErrorKind) -> Option<Self> {
        match kind {
            ErrorKind::TimedOut => Some(Self::TimedOut),
            // `NotFound` means that a unix socket does not exist.
            ErrorKind::ConnectionRefused | ErrorKind::NotFound => Some(Self::Refused),
            ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable
            | ErrorKind::NetworkDown
            | ErrorKind::AddrNotAvailable
            | ErrorKind::PermissionDenied => Some(Self::Unreachable),
            _ => None,
        }
    }

    fn of_tls(error: &rustls::Error) -> Option<Self> {
        use CertificateError::*;
        match error {
            rustls::Error::InvalidCertificate(error) => Some(match error {
                UnknownIssuer | BadSignature => Self::UnknownCa,
                NotValidForName | NotValidForNameContext { .. } => Self::WrongName,
                Expired | ExpiredContext { .. } => Self::Expired,
                _ => Self::Unreachable,
            }),
            rustls::Error::AlertReceived(rustls::AlertDescription::UnrecognisedName) => {
                Some(Self::NoCertificate)
            }
            rustls::Error::AlertReceived(_) => Some(Self::TlsAlert),
            rustls::Error::InvalidMessage(_) => Some(Self::NotTls),
            _ => None,
        }
    }
}

/// Whether the network or the agent failed, and not nclu's TLS settings or a proxy.
pub fn got_no_answer(error: &(dyn Error + 'static)) -> bool {
    use TransportError::*;
    match TransportError::of(error) {
        NoCertificate => true,
        Refused | TimedOut | Unreachable => !causes(error).any(|it| it.is::<rustls::Error>()),
        _ => false,
    }
}

/// The message of the innermost cause.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// The error and all that it wraps. `io::Error::source` would skip the error directly inside.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// Matches on the message, because reqwest and hyper keep these error types private.
fn is_from_proxy(cause: &(dyn Error + 'static)) -> bool {
    let text = cause.to_string();
    text.starts_with("tunnel error") || text.contains("socks proxy")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tls_error_is_found_inside_io_errors() {
        let wrapped = |error: rustls::Error| {
            TransportError::of(&io::Error::other(io::Error::new(ErrorKind::InvalidData, error)))
        };
        assert_eq!(wrapped(CertificateError::Expired.into()), TransportError::Expired);
        assert_eq!(wrapped(CertificateError::Revoked.into()), TransportError::Unreachable);
        let alert = rustls::Error::AlertReceived(rustls::AlertDescription::CertificateExpired);
        assert_eq!(wrapped(alert), TransportError::TlsAlert);
        let alert = rustls::Error::AlertReceived(rustls::AlertDescription::UnrecognisedName);
        assert_eq!(wrapped(alert), TransportError::NoCertificate);
    }

    #[test]
    fn the_kind_counts_and_not_the_text() {
        let error = io::Error::new(ErrorKind::ConnectionReset, "Connection refused: timed out");
        assert_eq!(TransportError::of(&error), TransportError::Interrupted);
        let error = io::Error::from(ErrorKind::HostUnreachable);
        assert_eq!(TransportError::of(&error), TransportError::Unreachable);
    }
}
