use super::for_each_suspect;
use crate::model::agent::{Sign, Suspect};
use crate::parse::error::ErrorKind::{self, GossipKeyUnknown, GossipKeyUnset, PeerGossipsInPlain};
use crate::parse::error::agent_log::Activity::{Joining, Starting};
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "gossip-key-mismatch",
    title: "An agent does not have the gossip key of its cluster",
    fault: "Agents with different gossip keys cannot join each other. An agent copies `encrypt` to \
        a keyring file in its data directory at its first start. From then on the agent uses that \
        file and ignores `encrypt`, so a corrected key has no effect. nclu compares the keys, and \
        neither keeps nor shows them.",
    not_a_fault: "A member whose keyring has a newer key than `encrypt`, as after a key rotation.",
    fix: "Set the cluster's key in `encrypt`, remove the keyring file, and restart the agent.",
    check: |cluster| Ok(for_each_suspect(cluster, check)),
};

const KEY_ERRORS: &[ErrorKind] = &[GossipKeyUnknown, GossipKeyUnset, PeerGossipsInPlain];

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
    let set_key = format!("set {key} to the key that the members of the cluster use");
    let (cause, edit) = match keyring {
        _ if has(GossipKeyUnset) => (
            format!("{peer} encrypts its gossip, but this agent runs with no {key}"),
            Some(set_key),
        ),
        _ if has(PeerGossipsInPlain) => (
            format!("this agent encrypts its gossip, but {peer} has no gossip key"),
            Some(format!("remove {key}, unless {peer} is the agent that should get the key")),
        ),
        Some(keyring) if is_stale => {
            let path = &keyring.path;
            (format!("the agent ignores {key}, because {path} exists and has another key"), None)
        }
        Some(keyring) if agent.config.get(key).is_none() && agent.is_complete() => (
            format!("the agent uses a key in {} that {peer} does not have", keyring.path),
            Some(set_key),
        ),
        _ => (format!("{peer} has another gossip key than the key in {key}"), Some(set_key)),
    };
    let file = keyring.map(|keyring| keyring.path.clone()).or_else(|| agent.config.keyring_file());
    let remove = file.filter(|_| !has(GossipKeyUnset)).map(|file| format!("remove {file}"));
    let fault = agent
        .kept_out("does not have the gossip key of its cluster")
        .cause(cause)
        .with(keyring.filter(|_| is_stale), |fault, keyring| {
            fault.seen(&keyring.path, format!("does not have the key in {key}"))
        })
        .with(logged, |fault, logged| fault.logged_by(agent, logged))
        .written_in(agent, [key])
        .fix_steps(
            agent.restart_risk(),
            edit.into_iter().chain(remove).chain([agent.restart_step()]),
        );
    Some(if logged.is_some() { fault } else { Fault { is_permanent: false, ..fault.likely() } })
}
