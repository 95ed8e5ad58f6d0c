use super::for_each_suspect;
use crate::model::agent::Suspect;
use crate::model::config::Identity;
use crate::parse::error::ErrorKind::*;
use crate::parse::error::{Error, Part};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "agent-start-failed",
    title: "An agent on this host is not running, because its last start failed",
    fault: "No process of the agent runs, and the agent's log ends with the error that stopped the \
        start. nclu finds the log through `log_file` in the agent's files, or in the journal.",
    not_a_fault: "An agent that was stopped after it had started. An old failure of a product that \
        the cluster does not use. A mistake in the files, which `config-invalid` reports.",
    fix: "Fix what the error names, and start the agent.",
    check: |cluster| Ok(for_each_suspect(cluster, check)),
};

/// What stopped the start, the keys that decide it, and the change to make.
struct Reason {
    cause: String,
    keys: Vec<String>,
    edit: String,
}

fn check(_: &Cluster, agent: &Suspect) -> Option<Fault> {
    let logged = agent.failed_start()?;
    if agent.is_invalid() && !matches!(agent.identity, Identity::NotInCluster) {
        return None;
    }
    let fault = agent
        .fault(Severity::Error, "is not running, because its last start failed")
        .logged_by(agent, logged)
        .caused_by([State::AgentRefused(agent.product(), agent.name.clone())])
        .explains(agent.absence());
    if let Some(file) = agent.changed_since_stop() {
        let cause = format!("the agent has logged no start since {file} changed");
        return Some(fault.cause(cause).likely().fix(Risk::Safe, agent.restart_step()));
    }
    Some(match reason(agent, &logged.error) {
        Some(Reason { cause, keys, edit }) => fault
            .permanent()
            .cause(cause)
            .written_in(agent, keys)
            .fix_steps(Risk::Safe, [edit, agent.restart_step()]),
        None => fault
            .cause_not_found(
                format!("the start ended with {}", logged.error),
                ["an agent that nobody started"],
            )
            .fix(Risk::Safe, "read the whole error at the end of the log")
            .command(agent.log_command()),
    })
}

fn reason(agent: &Suspect, error: &Error) -> Option<Reason> {
    let (config, path) = (&agent.config, error.parts(Part::Path).next());
    let address = error.parts(Part::Address).next().unwrap_or("its address");
    let keys = |keys: &[&str]| keys.iter().map(ToString::to_string).collect();
    let (cause, keys, edit): (String, Vec<String>, &str) = match path {
        _ if error.is(KeyPairMismatch) => {
            let [cert, key] = ["cert_file", "key_file"].map(|name| config.rpc_tls_key(name));
            let cause =
                format!("{} is not the key of {}", agent.setting(&key), agent.setting(&cert));
            (cause, vec![cert, key], "use a certificate and a key that were issued together")
        }
        _ if error.is(AddressInUse) => (
            format!("another process listens on {address}"),
            keys_with(agent, |value| {
                error.socket().and_then(|it| it.1).is_some_and(|p| *value == p)
            }),
            "stop that process, or give the agent another port",
        ),
        _ if error.is(AddressNotAvailable) => (
            format!("the agent binds to {address}, which is not an address of this host"),
            keys(&["bind_addr", "client_addr", "addresses.http", "addresses.rpc"]),
            "bind to an address of this host",
        ),
        _ if error.is_any(&[SeveralPrivateAddresses, NoPrivateAddress]) => (
            "bind_addr names no single address, and this host does not have exactly one private \
             address"
                .into(),
            keys(&["bind_addr"]),
            "set bind_addr or advertise_addr to the address that other agents can reach",
        ),
        _ if error.is(GossipKeyInvalid) => (
            "the gossip key is not 16, 24 or 32 bytes long".into(),
            keys(&[config.encrypt_key()]),
            "copy the whole gossip key from another agent",
        ),
        _ if error.is(OfflineTooLong) => (
            "the server was off for longer than server_rejoin_age_max".into(),
            keys(&["server_rejoin_age_max", "data_dir"]),
            "if the data directory belongs to this cluster, raise server_rejoin_age_max",
        ),
        _ if error.is(DataDirInUse) => (
            format!("another Nomad process uses {}", agent.setting("data_dir")),
            keys(&["data_dir"]),
            "stop that process, or give each agent its own data_dir",
        ),
        Some(path) if error.is_any(&[PermissionDenied, NotPermitted, NoSuchFile]) => {
            let (cause, edit) = match error.is(NoSuchFile) {
                true => (format!("{path} does not exist"), "create the path, or fix the setting"),
                false => (
                    format!("the agent's user may not use {path}"),
                    "give the agent's user access to the path",
                ),
            };
            let names_it = |text: &str| text.len() > 1 && path.starts_with(text);
            (cause, keys_with(agent, |value| value.as_str().is_some_and(names_it)), edit)
        }
        _ if error.is(InterfaceUnknown) => (
            format!("this host has no interface for {}", agent.setting("client.network_interface")),
            keys(&["client.network_interface"]),
            "name an interface of this host",
        ),
        _ => return damaged_file(agent, error),
    };
    Some(Reason { cause, keys, edit: edit.to_owned() })
}

fn damaged_file(agent: &Suspect, error: &Error) -> Option<Reason> {
    let config = &agent.config;
    let file = match () {
        _ if error.is(KeyringUnusable) => config.keyring_file(),
        _ if error.is(NodeIdUnusable) && config.get("node_id").is_none() => {
            config.state_path("node-id")
        }
        _ if !error.is(DatabaseDamaged) => None,
        _ if error.is(ClientStateFailed) => config.client_state_path("state.db"),
        _ => config.state_path("raft/raft.db").filter(|_| error.is(RaftStateFailed)),
    }?;
    let (cause, edit) = (format!("{file} is damaged"), format!("move {file} to another place"));
    Some(Reason { cause, keys: vec!["data_dir".to_owned()], edit })
}

fn keys_with(agent: &Suspect, is_wanted: impl Fn(&serde_json::Value) -> bool) -> Vec<String> {
    let settings = agent.config.settings.iter().filter(|(_, setting)| is_wanted(&setting.value));
    settings.map(|(key, _)| key.to_string()).collect()
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::rules::testing::Fixture;

    fn ending_with(error: &str) -> Fixture {
        let entry = format!("agent: error starting agent: error=\"{error}\"");
        Fixture::recorded("start-failed-1").logging(&entry)
    }

    #[test]
    fn the_error_of_the_last_start_leads_to_its_setting() {
        Fixture::recorded("start-failed-1").fires(&RULE, &["tls.key_file", "/run/nomad.log"]);
        ending_with("open /run/nomad.log: permission denied")
            .fires(&RULE, &["may not use /run/nomad.log", "sets log_file"]);
    }

    #[test]
    fn each_known_error_has_a_cause_and_an_unknown_error_has_none() {
        for (error, cause) in [
            ("listen tcp 0.0.0.0:4646: bind: address already in use", "listens on 0.0.0.0:4646"),
            ("listen tcp 10.9.0.1:4647: bind: cannot assign requested address", "not an address"),
            ("Multiple private IPv4 addresses found", "exactly one private"),
            ("key size must be 16, 24 or 32 bytes", "gossip key"),
            ("refusing to rejoin cluster because server has been offline", "rejoin_age_max"),
            ("is another Nomad process accessing data_dir", "another Nomad process"),
            ("open /srv/a.pem: no such file or directory", "does not exist"),
            ("invalid interface name ens5", "has no interface"),
            ("something new", "not found"),
        ] {
            let faults = ending_with(error).ask(|cluster| RULE.run(cluster));
            assert!(faults[0].cause.contains(cause), "{}", faults[0].cause);
        }
    }

    /// Edited: the log was last written before the files changed.
    #[test]
    fn files_that_changed_after_the_failure_only_need_a_start() {
        Fixture::recorded("start-failed-1")
            .edit("agent log?", |log| log["last_written"] = "2020-01-01T00:00:00Z".into())
            .fires(&RULE, &["has logged no start since"]);
    }

    #[test]
    fn an_agent_that_was_stopped_is_no_fault() {
        let stopped = Fixture::recorded("start-failed-1").logging("client: heartbeat: EOF");
        assert!(stopped.faults(&RULE).is_empty());
    }

    /// Edited: the files also name the data directory.
    #[test]
    fn a_damaged_file_in_the_data_directory_is_named() {
        for (error, file) in [
            ("failed to open state database: invalid database", "/srv/client/state.db"),
            ("Failed to start Raft: checksum error", "/srv/server/raft/raft.db"),
            ("failed to configure keyring: unexpected end of JSON", "/srv/server/serf.keyring"),
        ] {
            let fixture = ending_with(error).with_file("/etc/nomad.d/z.hcl", "data_dir = \"/srv\"");
            let fixture = fixture.edit("agent log?", |log| log["last_written"] = None::<u8>.into());
            fixture.fires(&RULE, &[&format!("{file} is damaged")]);
        }
    }

    /// Edited: the log was last written before the files changed.
    #[test]
    fn the_errors_from_before_a_change_of_the_files_are_not_todays() {
        let refused = |last_written: &str| {
            let entry = "client: error registering: x509: certificate signed by unknown authority";
            let start = "\n2026-01-05T09:00:00.000Z [ERROR] agent: error starting agent: error=odd";
            Fixture::recorded("start-failed-1")
                .logging(&format!("{entry}{start}"))
                .edit("agent log?", |log| log["last_written"] = last_written.into())
                .ask(|cluster| super::super::tls_refused::RULE.run(cluster).len())
        };
        assert_eq!([refused("2100-01-01T00:00:00Z"), refused("2020-01-01T00:00:00Z")], [1, 0]);
    }
}
