//! The values that an agent rejects although they have the right type, by the key table's limits.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use ipnet::IpNet;
use regex::Regex;
use serde_json::Value as Json;

use super::merged::{Config, Refusal, Setting, is_zero};
use super::scalar::{expectation, nanoseconds};
use crate::parse::agent::keys::{Form, Kind};
use crate::snapshot::Product;
use crate::text::prose::list;
use crate::text::secret::{is_masked, pattern};

/// Nomad's own limit, which is one more than the highest port.
pub(super) const MAX_PORT: i64 = 65536;

impl Config {
    pub(super) fn broken_limits(&self) -> Vec<Refusal> {
        let refusals = self.settings.iter().filter_map(|(path, setting)| {
            let limit = &setting.key.limit;
            let is_read = limit.role.as_ref().is_none_or(|role| self.may_run_as(role));
            let rule = match &setting.value {
                _ if !is_read => None,
                Json::Array(all) => all.iter().find_map(|each| self.broken_rule(setting, each)),
                value => self.broken_rule(setting, value),
            };
            let refusal = Refusal::new(format!("{path} {}", rule?), &setting.at);
            match limit.checked {
                Some(first) => self.since(first, refusal),
                None => Some(refusal),
            }
        });
        refusals.collect()
    }

    /// Completes a `Refusal::message`, so these texts must not change.
    fn broken_rule(&self, setting: &Setting, value: &Json) -> Option<String> {
        let (key, limit) = (setting.key, &setting.key.limit);
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        let is_consul = self.product == Product::Consul;
        let is_duration = key.kind == Kind::Duration;
        let is_filled = limit.filled || is_consul && is_duration;
        let means_unset = match value {
            Json::String(text) => text.is_empty() && !is_filled,
            _ => is_zero(value) && (limit.zero || !is_consul && !key.resets),
        };
        if means_unset || is_masked(&text) {
            return None;
        }
        let form = limit.form.or(is_duration.then_some(Form::Duration));
        if let Some(form) = form.filter(|form| !has_form(&text, *form)) {
            return Some(form_rule(form));
        }
        if text.is_empty() {
            return Some("cannot be empty".into());
        }
        // A newer release may allow more words.
        let knows_words = !self.release.is_some_and(|release| release.is_newer_than_table());
        if knows_words && !limit.words.is_empty() && !limit.words.contains(&text) {
            let one_of = if limit.words.len() > 1 { "one of " } else { "" };
            return Some(format!("must be {one_of}{}", list(&limit.words)));
        }
        let size = |text: &str| if is_duration { nanoseconds(text) } else { text.parse().ok() };
        let broken = |bound: &Option<String>, words, holds: fn(&f64, &f64) -> bool| {
            let bound = bound.as_ref()?;
            (!holds(&size(&text)?, &size(bound)?)).then(|| format!("must be {words} {bound}"))
        };
        broken(&limit.min, "at least", f64::ge)
            .or_else(|| broken(&limit.above, "more than", f64::gt))
            .or_else(|| broken(&limit.max, "at most", f64::le))
    }
}

fn has_form(text: &str, form: Form) -> bool {
    static SIZE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[0-9,]*\.?[0-9,]+\.?\s*(?i-u:[kmgtpe]i?)?[bB]?\s*$"));
    // A path on Windows may start with a drive letter.
    static ABSOLUTE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([A-Za-z]:)?[/\\]"));
    static URL_PATH: LazyLock<Regex> = LazyLock::new(|| pattern("^[A-Za-z0-9/_-]+$"));
    static API_PATH: LazyLock<Regex> = LazyLock::new(|| pattern("^/*v[0-9]+/*$"));
    // Only the agent's host can evaluate a go-sockaddr template.
    let is_template = text.contains("{{");
    let is_ip = |word: &str| word == "[::]" || word.parse::<IpAddr>().is_ok();
    let network = || text.trim().parse::<IpNet>();
    match form {
        Form::Cidr => network().is_ok(),
        Form::Cidr4 => matches!(network(), Ok(IpNet::V4(_))),
        Form::Cidr6 => matches!(network(), Ok(IpNet::V6(_))),
        Form::Duration => nanoseconds(text).is_some(),
        Form::Ip => is_template || is_ip(text.trim()),
        Form::Ipv4 => is_template || text.trim().parse::<Ipv4Addr>().is_ok(),
        Form::Ipv6 => is_template || text.trim().parse::<Ipv6Addr>().is_ok(),
        Form::Ips => is_template || text.split_whitespace().all(is_ip),
        Form::Listeners => {
            is_template || text.split_whitespace().all(|it| is_ip(it) || it.starts_with("unix://"))
        }
        Form::Path => ABSOLUTE.is_match(text),
        Form::Port => text.parse::<u16>().is_ok(),
        Form::Ports => text.split(',').all(|range| is_port_range(range.trim())),
        Form::Size => SIZE.is_match(text),
        Form::Url => ["http:", "https:"].iter().any(|it| text.to_lowercase().starts_with(it)),
        Form::UrlPath => URL_PATH.is_match(text) && !API_PATH.is_match(text),
    }
}

fn is_port_range(text: &str) -> bool {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let port = |text: &str| text.parse().ok().filter(|port| (1..=MAX_PORT).contains(port));
    port(first).zip(port(last)).is_some_and(|(first, last)| first <= last)
}

fn form_rule(form: Form) -> String {
    let what = match form {
        Form::Cidr => r#"a CIDR range, such as "10.0.0.0/8""#,
        Form::Cidr4 => r#"an IPv4 CIDR range, such as "172.26.64.0/20""#,
        Form::Cidr6 => r#"an IPv6 CIDR range, such as "fd00:a110:c8::/80""#,
        Form::Duration => expectation(Kind::Duration),
        Form::Ip => "one IP address, without a port",
        Form::Ipv4 => "one IPv4 address, without a port",
        Form::Ipv6 => "one IPv6 address, without a port",
        Form::Ips => "IP addresses without ports, separated by spaces",
        Form::Listeners => "IP addresses without ports or unix:// paths, separated by spaces",
        Form::Path => "an absolute path",
        Form::Port => "a port number",
        Form::Ports => return r#"must list ports and ranges, as in "22,8500-8600""#.into(),
        Form::Size => r#"a size such as "100MB""#,
        Form::Url => "a URL that starts with http:// or https://",
        Form::UrlPath => "a path of letters, digits, /, - and _, other than an API version",
    };
    format!("must be {what}")
}

pub(super) fn is_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

pub(super) const NAME_RULE: &str = "may have only letters, digits, - and _";
