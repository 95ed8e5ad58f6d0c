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
        let has = |phrase| self.kinds.iter().any(|(_, matched)| *matched == phrase);
        let reason = match self.certificate_names() {
            _ if !self.is(BadCertificate) => return None,
            Some((names, wanted)) => {
                format!("certificate is valid for {}, not {wanted}", names.join(", "))
            }
            _ if has("signed by unknown authority") => {
                "certificate signed by unknown authority".into()
            }
            _ if self.is(CertificateExpired) => {
                "certificate has expired or is not yet valid".into()
            }
            _ if self.is(NoIpInCertificate) => "… doesn't contain any IP SANs".into(),
            _ if has("relies on legacy Common Name") => {
                "certificate relies on legacy Common Name field".into()
            }
            _ if self.is(NoNameInCertificate) => "certificate is not valid for any names".into(),
            _ if self.is(CertificateForOtherUse) => {
                "certificate specifies an incompatible key usage".into()
            }
            _ => {
                let phrase = self.phrase(UnknownAuthority).or(self.phrase(CertificateForOtherName));
                phrase.unwrap_or("…").into()
            }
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
        let reasons = reasons.unique_by(|(kind, _)| *kind);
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
    /// The phrases that matched, where a kind has several, so that a report quotes the right one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    phrases: Vec<String>,
    parts: Vec<(Part, String)>,
}

impl From<Error> for Saved {
    fn from(Error { mut kinds, parts }: Error) -> Self {
        // Only one phrase of a kind can be opened again.
        kinds.dedup_by_key(|(kind, _)| *kind);
        let is_first = |row: &&_| table::ROWS.iter().dedup_by(|a, b| a.0 == b.0).contains(row);
        let phrases = kinds.iter().filter(|row| !is_first(row) && !CONTEXTS.contains(&row.0));
        Self {
            phrases: phrases.map(|(_, phrase)| (*phrase).to_owned()).collect(),
            kinds: kinds.iter().map(|(kind, _)| format!("{kind:?}")).collect(),
            parts,
        }
    }
}

impl From<Saved> for Error {
    fn from(Saved { kinds, phrases, parts }: Saved) -> Self {
        let row = |name: &String| {
            let rows = table::ROWS.iter().filter(|(kind, _)| format!("{kind:?}") == *name);
            rows.min_by_key(|(_, phrase)| !phrases.iter().any(|saved| saved == phrase))
        };
        Self { kinds: kinds.iter().filter_map(row).copied().collect(), parts }
    }
}
