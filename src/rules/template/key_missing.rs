use super::pointing::{at_call, blocking, correcting, each_task};
use crate::model::query::Call;
use crate::rules::prelude::*;
use crate::syntax::template::Function;

pub const RULE: Rule = Rule {
    id: "template-key-missing",
    title: "A template waits for a Consul key that does not exist",
    fault: "`key` blocks until its key exists, so the task stays pending with a `Missing: kv.block` \
        event. A task that already runs is not stopped when its key is deleted, but cannot start again.",
    not_a_fault: "`keyOrDefault`, a key behind `keyExists`, an empty value, a branch that is not \
        taken, and the old events of a task that has since started or been stopped.",
    fix: "Write the key, correct its path, or use `keyOrDefault`.",
    check: |cluster| {
        each_task(cluster, |renderer| each::of(&renderer.calls(|f| f == Function::Key), check))
    },
};

fn check(call: &Call) -> Seen<Option<Fault>> {
    if !call.is_needed() {
        return Ok(None);
    }
    let key = &call.target.name;
    let absent_from = || {
        Ok(match call.consul()? {
            Some(consul) if !consul.has_key(key)? => Some(consul),
            _ => None,
        })
    };
    let (severity, summary) = blocking(call, &format!("Consul key \"{key}\""));
    let fault = at_call(severity, call, summary);
    let consul = match absent_from() {
        Ok(Some(consul)) => consul,
        Ok(None) => return Ok(None),
        Err(_) if call.stall.is_some_and(|stall| !stall.is_fatal()) => {
            return Ok(Some(unconfirmed(fault, call)));
        }
        Err(unknown) => return Err(unknown),
    };
    let fault = fault.seen(consul::keys(consul.dc), format!("there is no key \"{key}\""));
    let keys = consul.keys().unwrap_or_default().iter().map(String::as_str);
    Ok(Some(match nearest(key, keys) {
        Some(meant) => correcting(fault, call, key, meant)
            .cause(format!("key blocks until the key exists; there is only \"{meant}\""))
            .fix(Risk::RestartsTasks, format!("ask for \"{meant}\", or write the key")),
        None => fault
            .cause("key blocks until the key exists")
            .fix(Risk::Safe, "write the key, or use keyOrDefault")
            .run(["consul", "kv", "put", key, "VALUE"]),
    }))
}

/// The event looks the same whether the key is absent or the request is refused.
fn unconfirmed(fault: Fault, call: &Call) -> Fault {
    fault
        .likely()
        .settling(call.has_just_stalled())
        .cause("the key does not exist, or the template's token may not read it")
        .fix(Risk::Safe, "look for the key; if it is there, give the template's token key:read")
        .run(["consul", "kv", "get", "-keys", &call.target.name])
}
