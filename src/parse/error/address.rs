//! URLs and addresses without a login, a query or a token in the path.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::shape::{DROPPED, fits, is_plain, reduce_path};
use super::words;

/// A URL, a `host:port` or a URL's path from a setting. Decoding reduces it, also from a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct Address(String);

impl From<String> for Address {
    fn from(text: String) -> Self {
        let reduced = url(&text, is_route).or_else(|| without_scheme(&text, is_route));
        Self(reduced.unwrap_or_else(|| DROPPED.into()))
    }
}

impl Deref for Address {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self)
    }
}

/// Whether a segment of a path is made of words, as in `/v2/healthz`.
pub(super) fn is_route(segment: &str) -> bool {
    let is_word = |piece| fits!(piece, r"^([A-Z]?[a-z]{0,12}|v?[0-9]{1,2})$");
    segment.split(['-', '_', '.']).all(is_word)
}

/// Whether a segment is made of known words, or names a download. Other segments may be tokens.
pub(super) fn is_known_route(segment: &str) -> bool {
    let is_download = fits!(segment, r"\.(t?gz|t?xz|bz2|zst|tar|zip|jar|git|sh|json|ya?ml)$");
    (is_download && is_plain(segment))
        || segment.split(['-', '_', '.']).all(|piece| piece.is_empty() || words::is_known(piece))
}

/// The scheme, the host and the segments of the path that `keep` allows.
pub(super) fn url(text: &str, keep: fn(&str) -> bool) -> Option<String> {
    let (scheme, rest) = text.split_once("://")?;
    if !fits!(scheme, r"^((git|hg|s3|gcs)::)?[a-z][a-z0-9+]{1,11}$") {
        return None;
    }
    let rest = match scheme {
        "unix" | "file" => Some(reduce_path(rest, is_plain)),
        _ => without_scheme(rest, keep),
    };
    Some(format!("{scheme}://{}", rest.as_deref().unwrap_or(DROPPED)))
}

/// The host of `git@HOST:PATH`.
pub(super) fn git(text: &str) -> Option<String> {
    let (host, _) = text.trim_start_matches("git::").strip_prefix("git@")?.split_once(':')?;
    is_domain(host).then(|| format!("git@{host}:{DROPPED}"))
}

fn without_scheme(text: &str, keep: fn(&str) -> bool) -> Option<String> {
    // A password may hold any character, so the login ends at the last `@`.
    let start = text.split('/').next()?;
    let has_no_login = start.is_empty() || (is_domain(start) && !start.contains(':'));
    let (login, rest) = text.rsplit_once('@').filter(|_| !has_no_login).unzip();
    let rest = rest.unwrap_or(text).split(['?', '#']).next()?;
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    // An `@` in a query or a path is not followed by the host.
    let is_login = |login: &str| {
        let is_surely_host = is_socket(host) || is_domain(host) || is_route(host_name(host));
        is_surely_host && !login.contains(['?', '#']) && !is_socket(start)
    };
    let is_valid = (host.is_empty() || is_host(host)) && login.is_none_or(is_login);
    is_valid.then(|| host.to_owned() + &reduce_path(path, keep))
}

/// A name or an IP address, with or without a port.
pub(super) fn is_host(text: &str) -> bool {
    is_socket(text) || fits!(text, r"^(\[[0-9a-f:]+\]|(\*\.)?[[:word:].-]{1,253})(:[0-9]{1,5})?$")
}

fn is_domain(text: &str) -> bool {
    fits!(text, r"^([a-z0-9_-]+\.)+[a-z]{2,12}(:[0-9]{1,5})?$")
}

/// Whether the text can only be an address, whatever its context.
pub(super) fn is_socket(text: &str) -> bool {
    let is_single = |text: &str| {
        text.parse::<SocketAddr>().is_ok()
            || text.parse::<IpAddr>().is_ok()
            || text.parse::<ipnet::IpNet>().is_ok()
            || fits!(text, r"^(localhost)?:[0-9]{1,5}$")
            || (is_domain(text) && (text.contains(':') || text.ends_with(".consul")))
    };
    let is_range = || text.split('-').all(|end| end.parse::<IpAddr>().is_ok());
    text.contains(['.', ':']) && (text.split("->").all(is_single) || is_range())
}

/// `host:port` without its port.
pub(super) fn host_name(address: &str) -> &str {
    match address.rsplit_once(':') {
        Some((host, _)) if host.ends_with(']') || !host.contains(':') => host,
        _ => address,
    }
}
