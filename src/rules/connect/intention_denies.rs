use super::each_call;
use crate::model::mesh::{Access, Call};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "intention-denies-upstream",
    title: "Intentions deny a call that a job is set up to make",
    fault: "The destination's sidecar refuses the call, because of a deny intention, or because Consul \
        denies by default and no intention allows it. Every check passes all the same. The source is the \
        name of the calling service or ingress gateway, not that of its sidecar or job.",
    not_a_fault: "An intention whose permissions allow some HTTP requests. An intention for a peer's service of the same name.",
    fix: "Allow that one pair of services, or remove the upstream.",
    check: |cluster| each_call(cluster, check),
};

fn check(cluster: &Cluster, call: &Call) -> Seen<Option<Fault>> {
    let Some(Access::Denied(intention)) = call.access(cluster)? else { return Ok(None) };
    let (from, to) = (&call.from.name, &call.to);
    let (cause, seen) = match intention {
        None => (
            "Consul denies what no intention allows".into(),
            format!("none has \"{from}\" or \"*\" as its source"),
        ),
        Some(intention) => {
            let pair = format!("{} => {}", intention.source_name, intention.destination_name);
            let effect =
                if intention.permissions.is_empty() { "denies it" } else { "allows no request" };
            (
                format!("the intention {pair} {effect}, and no more specific one applies"),
                format!("{pair} {effect}"),
            )
        }
    };
    let is_exact = intention.is_some_and(|intention| {
        intention.source_name == *from && intention.destination_name == *to
    });
    let flags = is_exact.then_some("-replace").into_iter().chain(["-allow", from, to]);
    let fault = Fault::error(call, format!("\"{from}\" may not call \"{to}\""))
        .also([Subject::service(to)])
        .cause(cause)
        .seen(consul::intentions(to, ""), seen)
        .fix(Risk::Safe, "if the call is meant to be made, allow this one pair")
        .run(["consul", "intention", "create"].into_iter().chain(flags))
        .in_job(call.from.group().job, &call.path);
    Ok(Some(fault))
}
