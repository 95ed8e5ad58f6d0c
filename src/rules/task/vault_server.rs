//! Why the Vault server on this host does not answer, as far as its files show that.

use std::net::IpAddr;

use crate::model::config::choice;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::endpoints::local;
use crate::snapshot::host::vault::{VaultFile, VaultServer, VaultSetting};
use crate::text::host::is_loopback;

/// What a listener without an `address` listens on.
const DEFAULT_ADDRESS: &str = "127.0.0.1:8200";
const USUAL_STORAGE: [&str; 4] = ["raft", "file", "consul", "inmem"];

/// A setting, and the file that has it.
type Written<'a> = (&'a VaultFile, &'a VaultSetting);

struct Mistake {
    cause: String,
    fix: String,
    /// The file and the line.
    at: Option<String>,
}

impl Mistake {
    fn new(cause: impl ToString, fix: impl ToString) -> Self {
        Self { cause: cause.to_string(), fix: fix.to_string(), at: None }
    }

    fn at(self, (file, setting): Written) -> Self {
        Self { at: Some(format!("{}:{}", file.path, setting.line)), ..self }
    }
}

/// For a Vault at this host and port that gives no answer.
pub fn explain_silence(cluster: &Cluster, fault: Fault, (host, port): (&str, u16)) -> Fault {
    let Some((server, here)) = server_at(cluster, host) else { return fault };
    let mistake = match server.is_running {
        true => wrong_address(server, host, port),
        false => in_files(server).or_else(|| in_storage(server)).or_else(|| in_listeners(server)),
    };
    let log = Step::look(["journalctl", "-n", "50", "-t", "vault"]);
    let log = log.on(here.clone()).to("read the end of Vault's log");
    match mistake {
        Some(mistake) => with_fix(fault, server, mistake, here),
        None if server.is_running => fault.step(log),
        None => (fault.without_fix())
            .cause("no Vault server runs on this host")
            .fix(Risk::Safe, "start Vault, and unseal it")
            .step(log)
            .steps(start("start", here)),
    }
}

/// For a Vault at this host that says that it is not initialized.
pub fn explain_empty_storage(cluster: &Cluster, fault: Fault, host: &str) -> Fault {
    let Some((server, here)) = server_at(cluster, host) else { return fault };
    let path = blocks(server, "storage").find_map(|(file, it)| Some((file, it.get("path")?)));
    fault.with(path.filter(|(_, it)| it.value.is_some()), |fault, path| {
        let cause = format!("Vault finds no data at the path of its storage, {}", path.1.text());
        let fix = "set the path to the directory with Vault's data, or restore the data there";
        with_fix(fault, server, Mistake::new(cause, fix).at(path), here).likely()
    })
}

fn server_at<'s>(cluster: &Cluster<'s>, address: &str) -> Option<(&'s VaultServer, Place)> {
    let host = cluster.without_gaps(|| cluster.get(local::host()))?;
    let is_here = host.has_address(address) || address == "localhost";
    let server = is_here.then(|| cluster.if_recorded(|| cluster.find(local::vault_server())))?;
    Some((server.ok()??, Place::this_host(&host.name)))
}

fn with_fix(fault: Fault, server: &VaultServer, mistake: Mistake, here: Place) -> Fault {
    let Mistake { cause, fix, at } = mistake;
    let verb = if server.is_running { "restart" } else { "start" };
    let state = if server.is_running { "runs" } else { "does not run" };
    (fault.without_fix())
        .seen(at.unwrap_or_else(|| list(&server.paths)), format!("Vault {state} on this host"))
        .cause(cause)
        .fix(Risk::Safe, format!("{fix}. Then {verb} Vault, and unseal it"))
        .step(Step::by_hand(Risk::Safe, fix).on(here.clone()))
        .steps(start(verb, here))
}

pub fn unseal(address: Option<&str>) -> Step {
    let flag = address.map(|address| format!("-address={address}"));
    let words = ["vault", "operator", "unseal"].into_iter().chain(flag.as_deref());
    Step::run(Risk::Safe, words.chain(["<UNSEAL_KEY>"]))
        .to("unseal Vault, once for each key that it needs")
        .blank("<UNSEAL_KEY>", "an unseal key. Leave it out to type the key at a prompt")
}

fn start(verb: &str, here: Place) -> [Step; 2] {
    let risk = if verb == "start" { Risk::Safe } else { Risk::MayInterrupt };
    let command = Step::run(risk, ["systemctl", verb, "vault"]);
    [command.on(here).to(format!("{verb} Vault")), unseal(None)]
}

fn blocks<'a>(server: &'a VaultServer, key: &'a str) -> impl Iterator<Item = Written<'a>> {
    let all = server.files.iter().flat_map(|file| file.settings.iter().map(move |it| (file, it)));
    // `backend` is the old name of `storage`.
    all.filter(move |(_, it)| it.key == key || (key == "storage" && it.key == "backend"))
}

fn in_files(server: &VaultServer) -> Option<Mistake> {
    if let Some((file, line)) = server.files.iter().find_map(|it| Some((it, it.invalid_line?))) {
        let cause = format!("Vault cannot parse line {line} of {}", file.path);
        return Some(Mistake::new(cause, "correct that line"));
    }
    server.files.iter().all(|file| file.settings.is_empty()).then_some(())?;
    let usual = choice::usual_file(Product::Vault);
    let copy = server.skipped.iter().find(|file| file.starts_with(&usual));
    Some(match (server.files.first(), copy) {
        (Some(file), _) => Mistake::new(format!("{} is empty", file.path), "restore the file"),
        (_, Some(copy)) => Mistake::new(
            format!("Vault does not load {copy}, because the name does not end in .hcl or .json"),
            format!("rename the file to {usual}"),
        ),
        _ => Mistake::new(
            format!("{} has no config file", list(&server.paths)),
            format!("restore Vault's config file, which is usually {usual}"),
        ),
    })
}

/// A key that Vault needs. Vault passes over a misspelled key with only a warning.
fn missing(key: &str, what: &str, beside: &[VaultSetting]) -> Mistake {
    match nearest(key, beside.iter().map(|it| it.key.as_str())) {
        Some(typo) => Mistake::new(
            format!("{what} has {typo}, and no {key}"),
            format!("rename {typo} to {key}"),
        ),
        None => Mistake::new(format!("{what} has no {key}"), format!("add {key}")),
    }
}

fn missing_block(server: &VaultServer, key: &str) -> Mistake {
    let all: Vec<_> = server.files.iter().flat_map(|file| file.settings.clone()).collect();
    missing(key, "Vault's config", &all)
}

fn in_storage(server: &VaultServer) -> Option<Mistake> {
    let Some(written @ (_, storage)) = blocks(server, "storage").last() else {
        return Some(missing_block(server, "storage"));
    };
    let kind = storage.text();
    let has_no_path = storage.get("path").is_none_or(|path| path.text().is_empty());
    let mistake = match nearest(kind, USUAL_STORAGE) {
        _ if kind == "file" && has_no_path => missing("path", "Vault's storage", &storage.settings),
        Some(meant) if !USUAL_STORAGE.contains(&kind) => Mistake::new(
            format!("Vault has no storage of the type \"{kind}\""),
            format!("change the type to \"{meant}\""),
        ),
        _ => return None,
    };
    Some(mistake.at(written))
}

fn in_listeners(server: &VaultServer) -> Option<Mistake> {
    if blocks(server, "listener").next().is_none() {
        return Some(missing_block(server, "listener"));
    }
    blocks(server, "listener").find_map(|written @ (file, listener)| match listener.text() {
        "unix" => None,
        "tcp" => in_address(file, listener).or_else(|| in_tls(file, listener)),
        other => {
            let cause = format!("Vault has no listener of the type \"{other}\"");
            Some(Mistake::new(cause, "change the type to \"tcp\"").at(written))
        }
    })
}

fn in_address(file: &VaultFile, listener: &VaultSetting) -> Option<Mistake> {
    let address = listener.get("address").filter(|it| !it.text().is_empty())?;
    let (host, port) = address.text().rsplit_once(':').unwrap_or_default();
    let is_template = host.contains("{{");
    let is_bad = !is_template && (port.parse::<u16>().is_err() || !is_ip_or_name(host));
    let cause = format!("the listener's address, {}, is not HOST:PORT", address.text());
    is_bad.then(|| Mistake::new(cause, "correct the listener's address").at((file, address)))
}

/// The last part of a name is never a number.
fn is_ip_or_name(host: &str) -> bool {
    let last = host.rsplit('.').next().unwrap_or_default();
    host.is_empty()
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || last.contains(char::is_alphabetic)
}

fn in_tls(file: &VaultFile, listener: &VaultSetting) -> Option<Mistake> {
    let is_off =
        listener.get("tls_disable").is_some_and(|it| !["", "0", "false"].contains(&it.text()));
    let keys = (!is_off).then_some(["tls_cert_file", "tls_key_file"])?;
    let unusable = keys.iter().find_map(|key| {
        let Some(setting) = listener.get(key).filter(|it| !it.text().is_empty()) else {
            let others: Vec<_> =
                listener.settings.iter().filter(|it| !keys.contains(&&*it.key)).cloned().collect();
            return Some(missing(key, "Vault's listener", &others).at((file, listener)));
        };
        let state = match setting.file_size {
            None => "does not exist",
            Some(0) => "is empty",
            Some(_) => return None,
        };
        let cause = format!("{key} of Vault's listener is {}, which {state}", setting.text());
        Some(Mistake::new(cause, format!("restore the file, or correct {key}")).at((file, setting)))
    });
    // One file may hold both, so this is the last suspect.
    unusable.or_else(|| {
        let [cert, key] = keys.map(|key| listener.get(key));
        let (cert, key) = cert.zip(key).filter(|(cert, key)| cert.value == key.value)?;
        let cause =
            format!("tls_cert_file and tls_key_file of Vault's listener are both {}", cert.text());
        let fix = "unless the file has the certificate and the key, name the other file too";
        Some(Mistake::new(cause, fix).at((file, key)))
    })
}

/// Whether no listener takes the connections to the address that Nomad uses.
fn wrong_address(server: &VaultServer, host: &str, port: u16) -> Option<Mistake> {
    let address = |listener: &VaultSetting| {
        let written = listener.get("address").map(VaultSetting::text).filter(|it| !it.is_empty());
        written.unwrap_or(DEFAULT_ADDRESS).to_owned()
    };
    let may_take_it = |(_, listener): Written| {
        let address = address(listener);
        let (own_host, own_port) = address.rsplit_once(':').unwrap_or_default();
        let own_host = own_host.trim_matches(['[', ']']);
        let is_other_host = match own_host.parse::<IpAddr>() {
            Ok(ip) => {
                !ip.is_unspecified() && own_host != host && !(ip.is_loopback() && is_loopback(host))
            }
            Err(_) => false,
        };
        own_port.parse().ok().is_none_or(|own: u16| own == port) && !is_other_host
    };
    let Some(first @ (_, listener)) = blocks(server, "listener").next() else {
        return Some(missing_block(server, "listener"));
    };
    if blocks(server, "listener").any(may_take_it) {
        return None;
    }
    let mistake = match listener.get("address") {
        Some(_) => Mistake::new(
            format!("Vault listens only on {}, the address of its listener", address(listener)),
            format!("let the listener's address include {host} and port {port}"),
        ),
        None => {
            let Mistake { cause, fix, .. } =
                missing("address", "Vault's listener", &listener.settings);
            Mistake::new(format!("{cause}, so it listens only on {DEFAULT_ADDRESS}"), fix)
        }
    };
    Some(mistake.at(first))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::super::vault_unavailable::RULE;
    use super::*;
    use crate::rules::testing::Fixture;

    /// Vault runs, and its listener has an empty `address`.
    fn cause(change: impl FnMut(&mut Value)) -> String {
        let fixture = Fixture::recorded("sweep-a80d4817").about("smoke").edit("host vault", change);
        fixture.ask(|cluster| RULE.run(cluster)).remove(0).cause
    }

    #[test]
    fn a_running_server_is_blamed_only_if_no_listener_takes_nomads_address() {
        let with_address = |address: &str| {
            cause(|it| it["files"][0]["settings"][3]["settings"][0]["value"] = address.into())
        };
        for wrong in ["", "127.0.0.1:8200", "10.0.0.2:8201"] {
            assert!(with_address(wrong).contains("listens only on"), "{wrong}");
        }
        for right in ["0.0.0.0:8200", "[::]:8200", "10.0.0.2:8200", "{{ GetPrivateIP }}:8200"] {
            assert!(with_address(right).contains("cannot be reached"), "{right}");
        }
    }

    /// Edited: no server runs, and one value of its files is changed.
    #[test]
    fn the_files_show_why_a_server_does_not_start() {
        const LISTENER: &str = "/files/0/settings/3";
        for (place, value, expected) in [
            ("/files".into(), json!([]), "/etc/vault.d has no config file"),
            ("/files/0/settings".into(), json!([]), "vault.hcl is empty"),
            ("/files/0/invalid_line".into(), json!(4), "cannot parse line 4"),
            ("/files/0/settings/2/key".into(), json!("storge"), "has storge, and no storage"),
            ("/files/0/settings/2/value".into(), json!("fil"), "storage of the type \"fil\""),
            ("/files/0/settings/2/settings".into(), json!([]), "storage has no path"),
            (format!("{LISTENER}/value"), json!("tpc"), "listener of the type"),
            (format!("{LISTENER}/settings/0/value"), json!("0.0.0:8200"), "is not HOST:PORT"),
            (format!("{LISTENER}/settings/1/file_size"), json!(null), "vault.pem, which does not"),
            (format!("{LISTENER}/settings/2/file_size"), json!(0), "key.pem, which is empty"),
            (format!("{LISTENER}/settings/2/key"), json!("tls_key_fle"), "has tls_key_fle, and no"),
            (format!("{LISTENER}/settings/0/value"), json!("v1.example:8200"), "no Vault server"),
            ("/files/0/settings/2/value".into(), json!("postgresql"), "no Vault server runs"),
        ] {
            let cause = cause(|server| {
                server["is_running"] = false.into();
                *server.pointer_mut(&place).unwrap() = value.clone();
            });
            assert!(cause.contains(expected), "{place}: {cause}");
        }
    }
}
