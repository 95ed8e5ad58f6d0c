use super::for_each_suspect;
use crate::model::agent::{Sign, Suspect};
use crate::parse::error::ErrorKind::{self, GossipKeyUnknown, GossipKeyUnset, PeerGossipsInPlain};
use crate::parse::error::agent_log::Activity::{Incoming, Joining, Starting};
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "gossip-key-mismatch",
    title: "An agent does not have the gossip key of its cluster",
    fault: "Agents with different gossip keys cannot join each other. An agent copies `encrypt` to \
        a keyring file in its data directory at its first start. From then on the agent uses that \
        file and ignores `encrypt`, so a corrected key has no effect. nclu compares the keys, and \
        neither keeps nor shows them. A Consul agent with `encrypt_verify_outgoing = false` does \
        not use its key, so a cluster that demands encryption refuses the agent.",
    not_a_fault: "A member whose keyring has a newer key than `encrypt`, as after a key rotation.",
    fix: "Set the cluster's key in `encrypt`, remove the keyring file, and restart the agent.",
    check: |cluster| Ok(for_each_suspect(cluster, check)),
};

const KEY_ERRORS: &[ErrorKind] = &[GossipKeyUnknown, GossipKeyUnset, PeerGossipsInPlain];
/// Consul's switches for turning on encryption in a running cluster.
const VERIFY_INCOMING: &str = "encrypt_verify_incoming";
const VERIFY_OUTGOING: &str = "encrypt_verify_outgoing";

fn check<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    let gossips = agent.product() == Product::Consul || agent.config.is_server();
    if !gossips || !agent.is_cut_off() {
        return None;
    }
    let logged = agent.error(&[Joining, Starting], KEY_ERRORS);
    let logged = logged.or_else(|| agent.error_from_peer(cluster, KEY_ERRORS));
    let keyring = agent.files(cluster).and_then(|files| files.keyring.as_ref());
    let is_stale = keyring.is_some_and(|keyring| keyring.has_configured_key == Some(false));
    let is_outside = agent.has(Sign::NotJoined) || agent.has(Sign::Alone);
    if logged.is_none() && !(is_stale && is_outside && agent.log.is_none()) {
        return None;
    }
    let (key, has) =
        (agent.config.encrypt_key(), |kind| logged.is_some_and(|it| it.error.is(kind)));
    let peer = logged.and_then(|it| it.error.socket()).map_or("its peer", |(host, _)| host);
    if let Some(logged) = logged.filter(|it| it.activity != Incoming && has(PeerGossipsInPlain))
        && is_off(agent, VERIFY_OUTGOING)
    {
        return Some(sends_plain(agent, peer).logged_by(agent, logged));
    }
    // An agent that accepts plain gossip logs the error that its peer has sent back.
    let has_key = keyring.is_some() || agent.config.get(key).is_some();
    let peer_has_no_key = has(GossipKeyUnset) && has_key && is_off(agent, VERIFY_INCOMING);
    let has_no_key = has(GossipKeyUnset) && !peer_has_no_key;
    let set_key = || {
        let step = agent.steps().ask(key, "<GOSSIP_KEY>", "the key that the members use");
        (format!("set {key} to the cluster's key"), Some(step))
    };
    let (cause, (text, edit)) = match keyring {
        _ if has_no_key => {
            (format!("{peer} encrypts its gossip, but this agent runs with no {key}"), set_key())
        }
        _ if has(PeerGossipsInPlain) || peer_has_no_key => (
            match agent.product() == Product::Consul && !peer_has_no_key {
                true => format!(
                    "this agent encrypts its gossip, but {peer} does not. That agent has no \
                     gossip key, or has {VERIFY_OUTGOING} = false"
                ),
                false => format!("this agent encrypts its gossip, but {peer} has no gossip key"),
            },
            (
                format!("either give {peer} the same key, or remove {key} here"),
                agent.config.get(key).map(|_| agent.steps().remove(key)),
            ),
        ),
        Some(keyring) if is_stale => (
            format!("the agent ignores {key}, because {} exists and has another key", keyring.path),
            (format!("check that {key} has the cluster's key"), None),
        ),
        Some(keyring) if agent.config.get(key).is_none() && agent.is_complete() => (
            format!("the agent uses a key in {} that {peer} does not have", keyring.path),
            set_key(),
        ),
        _ => (format!("{peer} has another gossip key than the key in {key}"), set_key()),
    };
    let file = keyring.map(|keyring| keyring.path.clone()).or_else(|| agent.config.keyring_file());
    let file = file.filter(|_| !has_no_key);
    let text = file.iter().fold(text, |text, file| format!("{text}, remove {file}"));
    let remove = file.map(|file| {
        agent.run(Risk::MayInterrupt, ["rm", "-f", &file]).to("remove the keyring with the old key")
    });
    let fault = agent
        .kept_out("does not have the gossip key of its cluster")
        .cause(cause)
        .with(keyring.filter(|_| is_stale), |fault, keyring| {
            fault.seen(&keyring.path, format!("the keyring does not have the key that {key} sets"))
        })
        .with(logged, |fault, logged| fault.logged_by(agent, logged))
        .written_in(agent, [key])
        .fix_and_restart(agent, text, edit.into_iter().chain(remove));
    // An error in a peer's connection does not show which of the two has the wrong key.
    let is_proven = logged.is_some_and(|logged| logged.activity != Incoming);
    Some(if is_proven { fault } else { Fault { is_permanent: false, ..fault.likely() } })
}

fn is_off(agent: &Suspect, key: &str) -> bool {
    agent.config.get(key).is_some_and(|setting| setting.value == false)
}

/// The error in the agent's log is the peer's answer, and is about this agent's gossip.
fn sends_plain(agent: &Suspect, peer: &str) -> Fault {
    let keys = [VERIFY_OUTGOING, VERIFY_INCOMING].into_iter().filter(|key| is_off(agent, key));
    let keys = Vec::from_iter(keys);
    let edits = keys.iter().map(|key| agent.steps().set(key, true));
    let fault = agent
        .kept_out("does not encrypt its gossip, which its cluster demands")
        .cause(format!(
            "{VERIFY_OUTGOING} is false, so the agent sends its gossip unencrypted. {peer} \
             accepts only encrypted gossip"
        ))
        .written_in(agent, &keys)
        .fix_and_restart(agent, format!("set {} to true", list(&keys)), edits);
    // An agent that verifies incoming gossip logs the same error for a peer without a key.
    if is_off(agent, VERIFY_INCOMING) { fault } else { fault.likely() }
}

#[cfg(test)]
mod tests {
    use super::super::testing::consul_client;
    use super::*;
    use crate::finding::Confidence;
    use crate::rules::testing::Fixture;
    use crate::snapshot::LogUse;

    #[test]
    fn a_keyring_without_the_configured_key_explains_the_failed_join() {
        consul_client().fires(&RULE, &["ignores encrypt", "remove /run/consul/serf/local.keyring"]);
        let findings = consul_client().findings();
        assert_eq!((findings[0].rule, findings[0].effects[0].rule), (RULE.id, "agent-not-joined"));
    }

    /// Edited: the keyring has the configured key.
    #[test]
    fn the_error_shows_which_side_has_a_key() {
        let own = consul_client()
            .edit("agent data?", |it| it["keyring"]["has_configured_key"] = true.into());
        own.fires(&RULE, &["10.0.0.2 has another gossip key"]);
        for (error, cause) in [
            ("encryption is not configured", "runs with no encrypt"),
            ("remote state is not encrypted", "has no gossip key"),
        ] {
            let entry = format!("agent: Failed to join 10.0.0.2: {error}");
            own.clone().logging(&entry).fires(&RULE, &[cause]);
        }
    }

    /// After a key rotation, every member's keyring differs from `encrypt`.
    #[test]
    fn an_old_keyring_is_not_blamed_for_another_error() {
        let refused = consul_client().logging("agent: Failed to join 10.0.0.2: connection refused");
        assert!(refused.faults(&RULE).is_empty());
    }

    #[test]
    fn without_the_log_an_old_keyring_is_the_likely_cause() {
        let mut snapshot = consul_client().snapshot();
        snapshot.limit_logs(LogUse::Nothing);
        let faults = RULE.run(&Cluster::new(&snapshot, &Default::default()));
        assert_eq!(faults[0].confidence, Confidence::Likely);
    }

    #[test]
    fn only_another_server_counts_as_a_caller_with_the_wrong_key() {
        let called_by = |ip: &str| {
            let entry =
                format!("nomad: memberlist: no installed keys could decrypt from={ip}:4000");
            Fixture::recorded("joining-servers-8").logging(&entry)
        };
        called_by("10.0.0.2").fires(&RULE, &["10.0.0.2 has another gossip key"]);
        assert!(called_by("10.9.0.1").faults(&RULE).is_empty());
    }

    /// Edited: the agent has the configured key, and these settings.
    #[test]
    fn an_agent_that_does_not_verify_gossip_logs_the_error_of_its_peer() {
        let with = |settings: &str, error: &str| {
            consul_client()
                .edit("agent data?", |it| it["keyring"]["has_configured_key"] = true.into())
                .with_file("/etc/consul.d/z.hcl", settings)
                .logging(&format!("agent: Failed to join 10.0.0.2: remote error: {error}"))
        };
        let both = "encrypt_verify_outgoing = false\nencrypt_verify_incoming = false";
        let fault = with(both, "remote state is not encrypted")
            .fires(&RULE, &["encrypt_verify_outgoing is false", "z.hcl:1"]);
        assert!(!fault.fix.text.contains("remove"));
        with("encrypt_verify_outgoing = true", "remote state is not encrypted")
            .fires(&RULE, &["10.0.0.2 does not"]);
        with("encrypt_verify_incoming = false", "encryption is not configured")
            .fires(&RULE, &["10.0.0.2 has no gossip key"]);
    }
}
