//! TLS from a Nomad client to Consul and to Vault.

use crate::model::agent::{Sign, Suspect, evidence};
use crate::parse::error::ErrorKind::{self, *};
use crate::parse::error::agent_log::Activity;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::endpoints::local;
use crate::snapshot::host::agent::{Handshake, TlsRefusal};

const TLS_ERRORS: &[ErrorKind] = &[
    BadCertificate,
    ClientCertificateRefused,
    ClientCertificateDemanded,
    HttpsToPlain,
    PlainToHttps,
];

pub fn check<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Vec<Fault> {
    let missing = agent.signs.iter().filter_map(|sign| match sign {
        Sign::NotDetected(product) => check_link(cluster, agent, *product),
        _ => None,
    });
    missing.collect()
}

fn check_link<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>, product: Product) -> Option<Fault> {
    let key = |name: &str| format!("{}.{name}", product.program());
    let activity = if product == Product::Vault { Activity::Vault } else { Activity::Consul };
    let logged = agent.error(&[activity], TLS_ERRORS);
    let has = |kinds: &[ErrorKind]| logged.is_some_and(|logged| logged.error.is_any(kinds));
    let (address, ca) = (key("address"), key("ca_file"));
    let target = Target::of(agent, product);
    // Nomad logs nothing about Vault, and its error for an address does not list the names.
    let needs_handshake = logged.is_none() || has(&[NoIpInCertificate]);
    let handshake =
        target.as_ref().filter(|_| needs_handshake).and_then(|it| it.handshake(cluster));
    let is = |refusal| handshake.is_some_and(|handshake| handshake.refusal == Some(refusal));
    let served = handshake.and_then(|handshake| handshake.certificate.as_ref());

    let steps = agent.steps();
    let (cause, key, text, edits) = match () {
        _ if has(&[CertificateForOtherName]) || is(TlsRefusal::WrongName) => {
            let in_log = logged.and_then(|logged| logged.error.certificate_names());
            let names = served.map(|it| list(&it.names)).or(in_log.map(|(names, _)| list(names)));
            let name = target.as_ref().map_or("the host in its address", |target| target.name);
            let cause = format!(
                "Nomad verifies {name}, but {product}'s certificate is only for {}",
                names.as_deref().unwrap_or("other names")
            );
            let known = served.map(|it| it.names.iter().map(String::as_str).collect());
            let known = known.or(logged.and_then(|it| Some(it.error.certificate_names()?.0)));
            let (text, edit) = use_other_name(agent, product, name, &known.unwrap_or_default());
            let text = format!("issue {product} a certificate that also has {name}. Or {text}");
            (cause, address, text, vec![edit])
        }
        _ if has(&[UnknownAuthority]) || is(TlsRefusal::UnknownCa) => {
            let cause = match agent.config.get(&ca) {
                Some(_) => {
                    format!("{product}'s certificate is not from the CA in {}", agent.setting(&ca))
                }
                None => format!(
                    "Nomad has no {ca}, and does not know the CA of {product}'s certificate"
                ),
            };
            let meaning = format!("the CA that has signed {product}'s certificate");
            let edit = steps.ask(&ca, "<CA_FILE>", &meaning);
            (cause, ca.clone(), format!("set {ca} to {meaning}"), vec![edit])
        }
        _ if has(&[BadCertificate]) || is(TlsRefusal::Expired) => {
            let reason =
                logged.map_or("the certificate has expired".into(), |it| it.error.to_string());
            let text = format!("give {product} a new certificate, reload {product}");
            let edit = Step::by_hand(Risk::Safe, &text);
            (format!("{product}'s certificate is not valid: {reason}"), address, text, vec![edit])
        }
        _ if has(&[HttpsToPlain, PlainToHttps]) || is(TlsRefusal::NotTls) => {
            let side = if has(&[PlainToHttps]) { product } else { Product::Nomad };
            let text = format!("make the scheme and the port in {address} agree with {product}'s");
            let edits = use_scheme(agent, product, side == product);
            (format!("only {side} uses TLS at {}", agent.setting(&address)), address, text, edits)
        }
        _ if logged.is_some() => {
            let cert = key("cert_file");
            let meaning = format!("a client certificate from {product}'s CA");
            let cause = format!(
                "{product} demands a client certificate, and {cert} has none that it accepts"
            );
            let edits = steps.ask_for_certificate(&cert, &meaning).into();
            (cause, cert.clone(), format!("set {cert} to {meaning}"), edits)
        }
        _ => return None,
    };
    let subject = Subject::node(&agent.name).part("nomad").part(product.program());
    let fault = Fault::warning(subject, format!("{} cannot use {product} over TLS", agent.title()))
        .permanent()
        .cause(cause)
        .with(logged, |fault, logged| fault.logged_by(agent, logged))
        .with(served, |fault, served| {
            let issuer = served.issuer_name();
            let text = format!("the certificate is from {issuer}, for {}", list(&served.names));
            fault.seen("TLS handshake", text)
        })
        .written_in(agent, [key])
        .fix_and_restart(agent, text, edits)
        .explains(agent.without(product));
    // Nomad may have a CA from its environment, which nclu does not read.
    let is_guess = logged.is_none() && is(TlsRefusal::UnknownCa) && target?.ca.is_empty();
    Some(if is_guess { fault.likely() } else { fault })
}

/// The change that makes Nomad verify one of the certificate's `names` instead of `wrong`.
fn use_other_name(
    agent: &Suspect,
    product: Product,
    wrong: &str,
    names: &[&str],
) -> (String, Step) {
    let (steps, key) = (agent.steps(), format!("{}.address", product.program()));
    let is_loopback = |name: &&&str| ["127.0.0.1", "localhost"].contains(name);
    let is_here = wrong.parse().is_ok_and(|ip| agent.is_own(ip));
    let written = agent.config.text(&key).filter(|written| written.contains(wrong));
    match (written, names.iter().find(is_loopback), names.first()) {
        (_, _, Some(name)) if product == Product::Vault => (
            format!("set vault.tls_server_name to {name}"),
            steps.set("vault.tls_server_name", *name),
        ),
        (Some(written), Some(name), _) if is_here => {
            (format!("use {name} in {key}"), steps.set(&key, written.replacen(wrong, name, 1)))
        }
        _ => (
            format!("use a name from the certificate in {key}"),
            steps.ask(&key, "<ADDRESS>", format!("{product}'s address, with such a name")),
        ),
    }
}

fn use_scheme(agent: &Suspect, product: Product, has_tls: bool) -> Vec<Step> {
    let (steps, key) = (agent.steps(), format!("{}.address", product.program()));
    let scheme = if has_tls { "https" } else { "http" };
    let rest = agent.config.text(&key).and_then(|written| written.split_once("://"));
    let address = rest.map(|(_, rest)| steps.set(&key, format!("{scheme}://{rest}")));
    let switch = (product == Product::Consul).then(|| steps.set("consul.ssl", has_tls));
    address.into_iter().chain(switch).collect()
}

/// Where Nomad connects with TLS, and what Nomad verifies there.
struct Target<'a> {
    address: &'a str,
    name: &'a str,
    ca: &'a str,
}

impl<'a> Target<'a> {
    fn of(agent: &'a Suspect, product: Product) -> Option<Self> {
        let config = &agent.config;
        let text = |name: &str| config.text(&format!("{}.{name}", product.program()));
        let written = text("address")?.trim_end_matches('/');
        let uses_ssl = product == Product::Consul && config.is_on("consul.ssl");
        let address = written.strip_prefix("https://").or(uses_ssl.then_some(written))?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let verifies = match product {
            Product::Vault => !config.is_on("vault.tls_skip_verify"),
            _ => config.get("consul.verify_ssl").is_none_or(|setting| setting.value == true),
        };
        // In a container, the agent has other files and another network than nclu.
        let is_reproducible = !agent.agent.process.as_ref()?.in_container;
        (verifies && is_reproducible).then(|| Self {
            address,
            name: text("tls_server_name").unwrap_or(host.trim_matches(['[', ']'])),
            ca: text("ca_file").or(text("ca_path")).unwrap_or_default(),
        })
    }

    fn handshake<'s>(&self, cluster: &Cluster<'s>) -> Option<&'s Handshake> {
        let has_port = self.address.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
        let address = format!("{}{}", self.address, if has_port { "" } else { ":443" });
        evidence(cluster, || local::handshake(&address, self.name, self.ca)).ok()?
    }
}
