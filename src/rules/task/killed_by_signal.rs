use jiff::SignedDuration;

use super::steps::TaskBlock;
use crate::model::task::failure::task_failures;
use crate::parse::error::{ErrorKind, EventKind};
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Identity, Task, TaskEvent, TaskState};

pub const RULE: Rule = Rule {
    id: "task-killed-by-signal",
    title: "The signal that should reload a task kills it",
    fault: "With `change_mode = \"signal\"`, Nomad signals the task when a template, its Vault \
        token or a workload identity changes. A program or a wrapper script that does not handle \
        the signal exits. Nomad counts that exit as a failure, so a few changes fail the \
        allocation.",
    not_a_fault: "A task that survives the signal, and a signal from an operator. An exit from \
        before the job's current version.",
    fix: "Use the program's reload signal, start the program with `exec` in a wrapper script, or \
        set `change_mode = \"restart\"`.",
    check: |cluster| for_each::group(cluster, check),
};

/// An exit this soon after a signal comes from the signal.
const AT_ONCE: SignedDuration = SignedDuration::from_secs(3);

fn check(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    let signalled = |task: &&Task| {
        task.vault.is_some()
            || task.identities.iter().any(has_signal)
            || task.templates.iter().any(|it| it.change_mode == "signal")
    };
    for_each::of(group.tasks.iter().filter(signalled), |task| {
        let allocs = cluster.allocs_of(group)?.into_iter();
        let kills = allocs
            .filter(|it| it.job_version == group.job.version)
            .filter_map(|alloc| Some((alloc, last_signal(alloc.task_states.get(&task.name)?)?)));
        let latest = kills.max_by_key(|(_, (signal, _))| signal.time);
        let Some((alloc, (signal, Some(exit)))) = latest else { return Ok(None) };
        let Some(Sender { change, block, setting, name }) = Sender::of(task, signal) else {
            return Ok(None);
        };
        let name = name.unwrap_or("the signal");
        let is_down = task_failures(cluster, group)?.iter().any(|it| it.last().time == exit.time);
        let summary = format!("task \"{}\" of {group} exits when {change} changes", task.name);
        let of_task = TaskBlock { group, task };
        let mode = Edit::replace("signal", "restart");
        let mut edits = vec![of_task.edit(&format!("{setting}/ChangeMode"), mode)];
        // Nomad refuses an identity that has a signal and another mode.
        if block == "identity" {
            edits.push(of_task.remove(&format!("{setting}/ChangeSignal")));
        }
        let fault = Fault::warning(Subject::from(group).part(&task.name), summary)
            .also([Subject::node(&alloc.node_name)])
            .cause(format!("Nomad sends {name} for a change, and the program does not handle it"))
            .seen(
                nomad::allocs(),
                format!(
                    "{} on {}, {} ago: {}, then exit code {}",
                    alloc.short_id(),
                    alloc.node_name,
                    duration(cluster.age(exit.time)),
                    signal.r#type,
                    exit.exit_code
                ),
            )
            .in_job_file(
                group.job,
                format!("{}/Tasks/{}/{setting}/ChangeMode", group.path(), task.name),
            )
            .fix_in_job(group, format!(
                "set change_mode = \"restart\" in the {block} block, or set change_signal to the \
                 program's reload signal. A wrapper script must start the program with exec"
            ), edits)
            .explains(is_down.then(|| State::TasksCannotRun(group.into())));
        Ok(Some(fault))
    })
}

/// The block whose change made Nomad send a signal.
struct Sender<'a> {
    /// What changed, for a sentence.
    change: String,
    block: &'static str,
    /// The block, as a path in the task.
    setting: String,
    name: Option<&'a str>,
}

impl<'a> Sender<'a> {
    fn of(task: &'a Task, signal: &TaskEvent) -> Option<Self> {
        let (change, block, setting, name) = if signal.message.is(ErrorKind::TemplateSignal) {
            let mut templates = task.templates.iter().enumerate();
            let (at, it) = templates.find(|(_, it)| it.change_mode == "signal")?;
            (it.dest_path.clone(), "template", format!("Templates/{at}"), &it.change_signal)
        } else if signal.message.is(ErrorKind::IdentitySignal) {
            let it = task.identities.iter().find(|it| has_signal(it))?;
            let change = format!("its identity \"{}\"", it.name);
            (change, "identity", format!("Identities/{}", it.name), &it.change_signal)
        } else {
            ("its Vault token".into(), "vault", "Vault".into(), &task.vault.as_ref()?.change_signal)
        };
        Some(Self { change, block, setting, name: name.as_deref() })
    }
}

fn has_signal(identity: &Identity) -> bool {
    identity.change_signal.as_ref().is_some_and(|name| !name.is_empty())
}

/// The last signal that Nomad sent by itself, and the exit if one followed at once.
fn last_signal(state: &TaskState) -> Option<(&TaskEvent, Option<&TaskEvent>)> {
    let (at, signal) = state.events.iter().enumerate().rfind(|(_, event)| {
        use ErrorKind::{FromVault, IdentitySignal, TemplateSignal};
        event.kind() == EventKind::Signalled
            && event.message.error().is_any(&[TemplateSignal, IdentitySignal, FromVault])
    })?;
    let exit = state
        .events
        .get(at + 1)
        .filter(|next| next.kind() == EventKind::Exited && next.time.since(signal.time) < AT_ONCE);
    Some((signal, exit))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::recorded;

    #[test]
    fn a_task_that_exits_on_its_reload_signal_is_reported() {
        recorded("task-stopped", "no-handler").fires(&RULE, &["SIGHUP", "local/app.conf"]);
        recorded("task-stopped", "reloads").silent(&RULE);
    }

    #[test]
    fn the_block_that_sent_the_signal_is_named() {
        let job = |name| recorded("task-signals", name);
        job("identity-dies").fires(&RULE, &["SIGUSR1", "identity \"api\"", "identity block"]);
        job("vault-dies").fires(&RULE, &["SIGUSR2", "vault block"]);
        job("identity-lives").silent(&RULE);
        job("vault-lives").silent(&RULE);
    }
}
