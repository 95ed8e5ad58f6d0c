//! An error in the table's words, for a report and for a snapshot.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::ErrorKind::{self, *};
use super::{Error, Part, address, table};

/// These kinds say where an error happened, and not why.
const CONTEXTS: &[ErrorKind] = &[
    Failed,
    Disabled,
    ProbeResult,
    HttpAnswer,
    DialFailed,
    BindFailed,
    FromVault,
    RpcConnectionFailed,
    SharedConnectionFailed,
    StartFailed,
    JoinFailed,
    RpcFailed,
    OwnUpdateFailed,
    ConsulQueryFailed,
    ClientStateFailed,
    RaftStateFailed,
    AnonymousToken,
];

impl Error {
    /// Whether the table knows why the call failed.
    pub fn has_reason(&self) -> bool {
        self.kinds.iter().any(|(kind, _)| !CONTEXTS.contains(kind))
    }

    /// Why the caller refused a certificate, in Go's words, which an operator can search for.
    pub fn x509_reason(&self) -> Option<String> {
        let reason = match self.certificate_names() {
            _ if !self.is(BadCertificate) => return None,
            Some((names, wanted)) => {
                format!("certificate is valid for {}, not {wanted}", names.join(", "))
            }
            _ if self.is(UnknownAuthority) => "certificate signed by unknown authority".into(),
            _ if self.is(CertificateExpired) => {
                "certificate has expired or is not yet valid".into()
            }
            _ if self.is(NoIpInCertificate) => "certificate doesn't contain any IP SANs".into(),
            _ if self.is(NoNameInCertificate) => "certificate has no DNS SANs".into(),
            _ if self.is(CertificateForOtherName) => "certificate is for another name".into(),
            _ if self.is(CertificateForOtherUse) => "incompatible key usage".into(),
            _ => "certificate is not valid".into(),
        };
        Some(format!("x509: {reason}"))
    }

    /// The names that a refused certificate has, and the name that the caller wanted.
    pub fn certificate_names(&self) -> Option<(Vec<&str>, &str)> {
        // The host of an address follows the address, and is not from the certificate.
        let is_of_address =
            |at: usize| at > 0 && matches!(self.parts[at - 1].0, Part::Address | Part::Url);
        let hosts = self.parts.iter().enumerate();
        let hosts = hosts.filter(|(at, (part, _))| *part == Part::Host && !is_of_address(*at));
        let mut names = hosts.map(|(_, (_, name))| name.as_str()).collect_vec();
        let wanted = names.pop()?;
        (self.is(CertificateForOtherName) && !names.is_empty()).then_some((names, wanted))
    }
}

/// The reasons and the parts: `address already in use (0.0.0.0:8500)`.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(reason) = self.x509_reason() {
            return f.write_str(&reason);
        }
        let reasons = self.kinds.iter().filter(|(kind, _)| !CONTEXTS.contains(kind));
        let reasons = reasons.filter_map(|(kind, _)| table::ROWS.iter().find(|row| row.0 == *kind));
        let reasons = reasons.map(|(_, phrase)| phrase.replace("^ ", "").replace('*', "…"));
        let reasons = reasons.dedup().join(", ");
        f.write_str(if reasons.is_empty() { "an unknown error" } else { &reasons })?;
        let is_in_address = |host: &str| {
            let mut addresses = self.parts(Part::Address).chain(self.parts(Part::Url));
            addresses.any(|it| it != host && it.contains(address::host_name(host)))
        };
        let parts =
            self.parts.iter().filter(|(part, it)| *part != Part::Host || !is_in_address(it));
        let parts = parts.map(|(_, text)| text).unique().join(", ");
        if parts.is_empty() { Ok(()) } else { write!(f, " ({parts})") }
    }
}

/// A snapshot names the kinds, so that it does not depend on the table's wording.
#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    kinds: Vec<String>,
    parts: Vec<(Part, String)>,
}

impl From<Error> for Saved {
    fn from(Error { kinds, parts }: Error) -> Self {
        Self { kinds: kinds.iter().map(|(kind, _)| format!("{kind:?}")).collect(), parts }
    }
}

impl From<Saved> for Error {
    fn from(Saved { kinds, parts }: Saved) -> Self {
        let row = |name: &String| table::ROWS.iter().find(|(kind, _)| format!("{kind:?}") == *name);
        Self { kinds: kinds.iter().filter_map(row).copied().collect(), parts }
    }
}
