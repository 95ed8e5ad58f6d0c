use super::for_each_suspect;
use crate::model::agent::Suspect;
use crate::model::config::{Identity, choice};
use crate::parse::error::ErrorKind::*;
use crate::parse::error::agent_log::AgentError;
use crate::parse::error::{Error, Part};
use crate::rules::prelude::*;
use crate::snapshot::host::{ConfigFile, Content};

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

/// What stopped the start, the keys that decide it, and the change to make before the next start.
struct Reason {
    cause: String,
    keys: Vec<String>,
    fix: String,
    steps: Vec<Step>,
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
        let fix = format!("start {}", agent.product());
        return Some(fault.cause(cause).likely().fix(Risk::Safe, fix).step(agent.restart()));
    }
    let known = reason(agent, &logged.error);
    let fault = if known.is_none() && !logged.settings.is_empty() { fault.likely() } else { fault };
    Some(match known.or_else(|| named_setting(agent, logged)) {
        Some(Reason { cause, keys, fix, steps }) => fault
            .permanent()
            .cause(cause)
            .written_in(agent, keys)
            .fix_and_restart(agent, fix, steps),
        None => fault
            .cause_not_found(
                format!("the start ended with {}", logged.error),
                ["an agent that nobody started"],
            )
            .fix(Risk::Safe, "read the whole error at the end of the log")
            .step(agent.show_log()),
    })
}

impl Reason {
    fn new(cause: impl ToString, fix: impl ToString, steps: impl Into<Vec<Step>>) -> Self {
        Self {
            cause: cause.to_string(),
            keys: Vec::new(),
            fix: fix.to_string(),
            steps: steps.into(),
        }
    }

    fn keys(self, keys: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { keys: keys.into_iter().map(|key| key.to_string()).collect(), ..self }
    }
}

fn reason(agent: &Suspect, error: &Error) -> Option<Reason> {
    let finders = [in_network, in_settings, missing_setting, in_path, damaged_file];
    finders.iter().find_map(|find| find(agent, error))
}

/// For an error that nclu does not know.
fn named_setting(agent: &Suspect, logged: &AgentError) -> Option<Reason> {
    let keys = Some(&logged.settings).filter(|keys| !keys.is_empty())?;
    let settings = list(keys.iter().map(|key| agent.setting(key)));
    let fix = format!("read the error at the end of the log, and correct {}", list(keys));
    let correct = Step::by_hand(Risk::Safe, format!("correct {}", list(keys)));
    let steps = [agent.show_log(), correct.on(agent.steps().place)];
    Some(
        Reason::new(format!("the error that ended the start names {settings}"), fix, steps)
            .keys(keys),
    )
}

fn missing_setting(agent: &Suspect, error: &Error) -> Option<Reason> {
    let missing = error.is(SettingRequired).then(|| agent.config.missing_settings(agent.agent))?;
    let first = missing.first()?;
    let needs = list(missing.iter().map(|it| &it.need));
    let cause = format!("the agent needs {needs}, which its files do not give");
    // With an example's path, the agent would start without its data.
    let settings = missing.iter().map(|it| match it.key {
        "data_dir" => "data_dir (for an agent that has run before, the directory with its data)",
        _ => &it.setting,
    });
    let (cause, fix) = match lost_file(agent) {
        Some(lost) => (
            format!("{cause}. {lost}"),
            format!("restore the agent's config file. Or set {}", list(settings)),
        ),
        None => (cause, format!("set {}", list(settings))),
    };
    let step = Step::by_hand(Risk::Safe, &fix).on(agent.steps().place);
    Some(Reason::new(cause, fix, [step]).keys([first.key]))
}

/// Where the missing settings may have gone.
fn lost_file(agent: &Suspect) -> Option<String> {
    let (local, usual) = (agent.agent, choice::usual_file(agent.product()));
    let skipped = local.files.iter().filter(|file| file.skipped.is_some());
    let is_empty =
        |file: &&ConfigFile| matches!(&file.content, Content::Parsed(it) if it.items.is_empty());
    let [skipped, empty] = [skipped.collect::<Vec<_>>(), local.loaded().filter(is_empty).collect()]
        .map(|files| list(files.iter().map(|file| &file.path)));
    let lacks_usual = local.paths.iter().any(|path| usual.starts_with(path))
        && local.files.iter().all(|file| file.path != usual);
    match () {
        _ if local.files.iter().any(|file| file.skipped.is_some()) => {
            Some(format!("The agent does not load {skipped}"))
        }
        _ if local.loaded().any(|file| is_empty(&file)) => {
            Some(format!("There is no setting in {empty}"))
        }
        _ => lacks_usual.then(|| format!("The usual file, {usual}, does not exist")),
    }
}

fn in_network(agent: &Suspect, error: &Error) -> Option<Reason> {
    const INTERFACE: &str = "client.network_interface";
    let (steps, reachable) = (agent.steps(), agent.reachable_address());
    let address = error.parts(Part::Address).next().unwrap_or("its address");
    let (host, port) = error.socket().unzip();
    let set_address = |key: &str| steps.set_address(key, reachable.map(|it| it.ip));
    Some(match () {
        _ if error.is(AddressInUse) => {
            let keys = keys_with(agent, |value| port.flatten().is_some_and(|port| *value == port));
            if let [first, _, ..] = &keys[..] {
                let cause = format!("{} are the same port", list(&keys));
                let fix = "give each of them a port of its own";
                return Some(Reason::new(cause, fix, [ask_for_port(agent, first)]).keys(keys));
            }
            let find = agent.look(["ss", "-ltunp"]).to("find the process that has the port");
            let (fix, change) = match keys.first() {
                Some(key) => ("stop that process, or change the port", ask_for_port(agent, key)),
                None => ("stop that process", stop_other_process(agent)),
            };
            Reason::new(format!("another process listens on {address}"), fix, [find, change])
                .keys(keys)
        }
        _ if error.is(AddressNotAvailable) => {
            let keys = keys_with(agent, |value| host.is_some_and(|host| *value == host));
            let cause =
                format!("the agent binds to {address}, which is not an address of this host");
            let keys = if keys.is_empty() { vec!["bind_addr".to_owned()] } else { keys };
            let edits = keys.iter().map(|key| set_address(key)).collect::<Vec<_>>();
            Reason::new(cause, "bind to an address of this host", edits).keys(keys)
        }
        _ if error.is_any(&[SeveralPrivateAddresses, NoPrivateAddress]) => Reason::new(
            "bind_addr names no single address, and this host does not have exactly one private \
             address",
            "set bind_addr to the address that other agents can reach",
            [set_address("bind_addr")],
        )
        .keys(["bind_addr"]),
        _ if error.is(InterfaceUnknown) => Reason::new(
            format!("this host has no interface for {}", agent.setting(INTERFACE)),
            "name an interface of this host",
            [match reachable {
                Some(address) => steps.set(INTERFACE, address.interface.as_str()),
                None => steps.ask(INTERFACE, "<INTERFACE>", "the interface for the tasks' ports"),
            }],
        )
        .keys([INTERFACE]),
        _ => return None,
    })
}

fn ask_for_port(agent: &Suspect, key: &str) -> Step {
    let mut step = agent.steps().ask(key, "<PORT>", "a free port, which its callers must use too");
    // Consul refuses a number in quotes.
    step.edit.iter_mut().for_each(|edit| edit.text = edit.text.replace("\"<PORT>\"", "<PORT>"));
    step
}

fn stop_other_process(agent: &Suspect) -> Step {
    agent.run(Risk::MayInterrupt, ["kill", "<PID>"]).blank("<PID>", "the ID of that process")
}

fn in_settings(agent: &Suspect, error: &Error) -> Option<Reason> {
    const REJOIN: &str = "server_rejoin_age_max";
    let (config, steps) = (&agent.config, agent.steps());
    Some(match () {
        _ if error.is(KeyPairMismatch) => {
            let [cert, key] = ["cert_file", "key_file"].map(|name| config.rpc_tls_key(name));
            Reason::new(
                format!("{} is not the key of {}", agent.setting(&key), agent.setting(&cert)),
                "use a certificate and a key that were issued together",
                [steps.ask(&key, "<KEY_FILE>", format!("the key of {}", agent.setting(&cert)))],
            )
            .keys([cert, key])
        }
        _ if error.is_any(&[NoCertificateInFile, NoKeyInFile]) => {
            let (name, what) = match error.is(NoKeyInFile) {
                true => ("key_file", "private key"),
                false => ("cert_file", "certificate"),
            };
            let key = config.rpc_tls_key(name);
            Reason::new(
                format!("{} has no {what} in PEM form", agent.setting(&key)),
                format!("put the agent's {what} in that file, or correct {key}"),
                [steps.ask(&key, "<FILE>", format!("a file with the agent's {what}"))],
            )
            .keys([key])
        }
        _ if error.is(GossipKeyInvalid) => Reason::new(
            "the gossip key is not 16, 24 or 32 bytes long",
            "copy the whole gossip key from another agent",
            [steps.ask(config.encrypt_key(), "<GOSSIP_KEY>", "the key that the members use")],
        )
        .keys([config.encrypt_key()]),
        _ if error.is(OfflineTooLong) => Reason::new(
            format!("the server was off for longer than {REJOIN}"),
            format!("if the data directory belongs to this cluster, raise {REJOIN}"),
            [steps.ask(REJOIN, "<DURATION>", "longer than the server was off, such as 720h")],
        )
        .keys([REJOIN, "data_dir"]),
        _ if error.is(DataDirInUse) => Reason::new(
            format!("another Nomad process uses {}", agent.setting("data_dir")),
            "give each agent its own data_dir, or stop that process",
            [agent.look(["pgrep", "-a", "nomad"]).to("find it"), stop_other_process(agent)],
        )
        .keys(["data_dir"]),
        _ => return None,
    })
}

fn in_path(agent: &Suspect, error: &Error) -> Option<Reason> {
    let path = error.parts(Part::Path).next()?;
    let names_it = |text: &str| text.len() > 1 && path.starts_with(text);
    let keys = keys_with(agent, |value| value.as_str().is_some_and(names_it));
    let reason = if error.is(NoSuchFile) {
        let step = match keys.iter().find(|key| agent.config.text(key) == Some(path)) {
            Some(key) => agent.steps().ask(key, "<PATH>", "the right path"),
            None => Step::by_hand(Risk::Safe, format!("create {path}")).on(agent.steps().place),
        };
        Reason::new(format!("{path} does not exist"), "create the path, or fix the setting", [step])
    } else {
        error.is_any(&[PermissionDenied, NotPermitted]).then_some(())?;
        let give = agent.run(Risk::MayInterrupt, ["chown", "<USER>", path]);
        Reason::new(
            format!("the agent's user may not use {path}"),
            "give the agent's user access to the path",
            [agent.look(["namei", "-l", path]), give.blank("<USER>", "the agent's user")],
        )
    };
    Some(reason.keys(keys))
}

fn damaged_file(agent: &Suspect, error: &Error) -> Option<Reason> {
    let config = &agent.config;
    let (file, risk, condition) = match () {
        _ if error.is(KeyringUnusable) => {
            let condition = format!("check that {} has the cluster's key, ", config.encrypt_key());
            (config.keyring_file(), Risk::MayInterrupt, condition)
        }
        _ if error.is(NodeIdUnusable) && config.get("node_id").is_none() => {
            (config.state_path("node-id"), Risk::MayInterrupt, String::new())
        }
        _ if !error.is(DatabaseDamaged) => return None,
        _ if error.is(ClientStateFailed) => {
            (config.client_state_path("state.db"), Risk::RestartsTasks, String::new())
        }
        _ => (
            config.state_path("raft/raft.db").filter(|_| error.is(RaftStateFailed)),
            Risk::RisksData,
            "only if the other servers have a leader, ".to_owned(),
        ),
    };
    let file = file?;
    let step = agent.steps().move_away(risk, Some(file.clone()), "the damaged file");
    let fix = format!("{condition}move {file} to another place");
    Some(Reason::new(format!("{file} is damaged"), fix, [step]).keys(["data_dir"]))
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
            ("tls: failed to find any PEM data in certificate input", "has no certificate in PEM"),
            ("tls: found a certificate rather than a key in the PEM for", "has no private key"),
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

    /// The file gives the HTTPS port the number of the gossip port.
    #[test]
    fn an_agent_is_found_although_its_files_name_another_port_than_nclus_address() {
        Fixture::recorded("sweep-c1c5ed55")
            .fires(&RULE, &["ports.https and ports.serf_lan are the same port"]);
    }

    /// The only file was removed. Edited in the second case: a copy with another ending is left.
    #[test]
    fn a_setting_that_the_agent_asks_for_is_named() {
        let fixture = Fixture::recorded("sweep-3f20fa8c");
        fixture.fires(&RULE, &["needs a data_dir", "/etc/nomad.d/nomad.hcl, does not exist"]);
        let content = json!({"parsed": {"items": []}});
        let copy = json!({"path": "/etc/a.bak", "skipped": "extension", "content": content});
        let fixture =
            fixture.edit("host agents", |host| host["agents"][0]["files"] = json!([copy]));
        fixture.fires(&RULE, &["does not load /etc/a.bak"]);
    }

    /// Edited: the error is unknown, and has the value of a setting.
    #[test]
    fn an_unknown_error_leads_to_the_setting_that_it_names() {
        let fault = ending_with("something new")
            .edit("agent log?", |log| log["errors"][0]["settings"] = json!(["tls.key_file"]))
            .fires(&RULE, &["names tls.key_file", "correct tls.key_file"]);
        assert_eq!(fault.confidence, crate::finding::Confidence::Likely);
    }
}
