//! Why a connection failed, for an image, an artifact or the task itself.

use crate::parse::error::{Error, ErrorKind::*, Part};

pub struct Failure {
    pub cause: String,
    pub fix: String,
}

/// `caller` connects to `host`. `trust` says how to make the caller trust another CA.
pub fn failure(error: &Error, caller: &str, host: &str, trust: &str) -> Option<Failure> {
    let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
    let resolver = error.parts(Part::Address).find(|address| address.ends_with(":53"));
    let resolver = resolver.map_or("its resolver".into(), |it| format!("its resolver, {it},"));
    let (cause, fix) = match () {
        _ if error.is(NoSuchHost) => (
            format!("{caller} cannot resolve {name}: {resolver} does not know the name"),
            format!("correct the name {name}, or add the name to DNS or to /etc/hosts"),
        ),
        _ if error.is(LookupFailed) => (
            format!("{caller} cannot resolve {name}: {resolver} does not answer"),
            format!("give {caller} a DNS server that works and knows {name}"),
        ),
        _ if error.is(UnknownAuthority) => (
            format!("{caller} does not trust the CA that signed the certificate of {host}"),
            trust.to_owned(),
        ),
        _ if error.is(CertificateExpired) => (
            format!("the certificate of {host} is not valid at the time on {caller}"),
            format!("renew the certificate of {host}. If it is valid, set the clock of {caller}"),
        ),
        _ if error.is(CertificateForOtherName) => (
            format!("the certificate of {host} is for another name"),
            format!("use a name that the certificate lists, or reissue it for {name}"),
        ),
        _ if error.is(HttpsToPlain) => (
            format!("{caller} uses HTTPS, but {host} answers in plain HTTP"),
            format!("use http:// for {host}, or turn on TLS at {host}"),
        ),
        _ if error.is(PlainToHttps) => (
            format!("{caller} uses plain HTTP, but {host} requires HTTPS"),
            format!("use https:// for {host}"),
        ),
        _ if error.is(ConnectionRefused) => (
            format!("{host} refuses the connection from {caller}"),
            format!("start the server at {host}, or correct the address"),
        ),
        _ if error.is_any(&[NoRoute, Timeout]) => (
            format!("{caller} gets no answer from {host}"),
            format!("open the route and the firewall from {caller} to {host}, or set a proxy"),
        ),
        _ => return None,
    };
    Some(Failure { cause, fix })
}
