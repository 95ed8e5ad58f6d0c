use crate::model::config::{Local, Refusal, Stray};
use crate::rules::prelude::*;
use crate::snapshot::host::PathsFrom;
use crate::syntax::agent::keys::Guess;

pub const RULE: Rule = Rule {
    id: "config-invalid",
    title: "An agent would refuse its files at the next start",
    fault: "A file that the agent loads has a syntax error, a misspelt or misplaced key, a value of the \
        wrong type or a block that may not be repeated, or it names a host volume or certificate that does \
        not exist. A running agent carries on with what it read before, so nothing shows until it restarts.",
    not_a_fault: "A file that the agent does not load, or that it started with as it is now. A key that \
        nclu does not know, and that is no slip for one that it does, may belong to a newer version.",
    fix: "Correct the file before the agent next starts. `nomad config validate` and `consul validate` \
        give the agent's own verdict.",
    check: |cluster| super::each_agent(cluster, |local| Ok(check(local))),
};

fn check(local: &Local) -> Vec<Fault> {
    let (agent, config) = (local.agent, &local.config);
    let mut refusals: Vec<_> = config
        .refusals
        .iter()
        .filter(|refusal| !agent.started_with(&refusal.at.file))
        .cloned()
        .collect();
    if local.is_complete() {
        refusals.extend(config.startup_refusals(agent));
    }
    let strays =
        config.strays.iter().filter(|stray| stray.fatal && !agent.started_with(&stray.at.file));
    // An unknown key is worth a note only where a running agent has yet to meet it.
    let strays = strays.filter(|stray| stray.guess != Guess::Unknown || agent.process.is_some());
    refusals
        .iter()
        .map(|refusal| refused(local, refusal))
        .chain(strays.map(|stray| unknown_key(local, stray)))
        .collect()
}

fn refused(local: &Local, Refusal { message, at }: &Refusal) -> Fault {
    let fault = would_not_start(local, &at.file, message).cause(message);
    let fault = if at.line == 0 { fault.seen(&at.file, message) } else { fault.at(at, "") };
    mend(local, fault, "correct this")
}

fn unknown_key(local: &Local, stray: &Stray) -> Fault {
    let (product, place) = (local.agent.product, stray.place());
    let mut fault =
        would_not_start(local, &stray.at.file, &stray.block.join(&stray.name).to_string()).cause(
            format!("{product} refuses an unknown key {place}, and has no {} there", stray.name),
        );
    if stray.guess == Guess::Unknown {
        let summary = format!("{} may not start again with {}", local.who(), stray.at.file);
        fault = local
            .fault(Severity::Note, &stray.at.file, stray.block.join(&stray.name), summary)
            .cause(fault.cause)
            .likely();
    }
    let (fault, edit) = stray.point_out(fault);
    mend(local, fault, &edit)
}

fn would_not_start(local: &Local, file: &str, part: &str) -> Fault {
    let (severity, verb) = match local.agent.process {
        Some(_) => (Severity::Warning, "would not start again"),
        None => (Severity::Error, "cannot start"),
    };
    let fault = local.fault(severity, file, part, format!("{} {verb} with {file}", local.who()));
    if local.agent.paths_from == PathsFrom::Convention { fault.likely() } else { fault }
}

fn mend(local: &Local, fault: Fault, edit: &str) -> Fault {
    match local.agent.process {
        Some(_) => fault.fix(
            Risk::Safe,
            format!("{edit} before the next restart; the running agent keeps its old settings"),
        ),
        None => fault.fix(Risk::Safe, edit),
    }
}
