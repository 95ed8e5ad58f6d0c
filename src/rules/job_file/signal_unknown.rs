use crate::parse::job::Node;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-signal-unknown",
    title: "A job file names a signal that does not exist",
    fault: "The servers accept any `kill_signal` or `change_signal`, but place the group only on a \
        node that has each of those signals. A signal's name starts with `SIG`.",
    not_a_fault: "A `change_signal` without `change_mode = \"signal\"`. If nclu can read the \
        cluster's nodes, it compares the name with their signals.",
    fix: "Write a name such as `SIGHUP` or `SIGTERM`.",
    check: |cluster| {
        super::each_group(cluster, |group, written| {
            let faults = written.blocks("Tasks").flat_map(|task| check(group, task));
            faults.filter(|_| cluster.nodes().is_err()).collect()
        })
    },
};

/// Every name that a node lists in `os.signals`. Older releases have SIGCHLD and SIGURG.
const SIGNALS: &str = "SIGABRT SIGALRM SIGBUS SIGCHLD SIGCONT SIGFPE SIGHUP SIGILL SIGINT SIGIO \
    SIGIOT SIGKILL SIGNULL SIGPIPE SIGPROF SIGQUIT SIGSEGV SIGSTOP SIGSYS SIGTERM SIGTRAP SIGTSTP \
    SIGTTIN SIGTTOU SIGURG SIGUSR1 SIGUSR2 SIGWINCH SIGXCPU SIGXFSZ";

fn check(group: Group, task: &Node) -> Vec<Fault> {
    let templates = task.blocks("Templates").enumerate();
    let templates = templates.map(|(index, block)| (format!("Templates/{index}"), block));
    let changing = templates.chain(task.get("Vault").map(|block| ("Vault".into(), block)));
    let signalling = changing.filter(|(_, block)| block.text("ChangeMode") == "signal");
    let signals = signalling
        .map(|(path, block)| (format!("{path}/ChangeSignal"), block.get("ChangeSignal")))
        .chain([("KillSignal".into(), task.get("KillSignal"))]);
    signals.filter_map(|(path, it)| fault(group, task.name()?, &path, it?.as_text()?)).collect()
}

fn fault(group: Group, task: &str, path: &str, signal: &str) -> Option<Fault> {
    let (name, known) = (signal.to_uppercase(), SIGNALS.split(' '));
    if name.is_empty() || name.contains("${") || known.clone().any(|it| it == name) {
        return None;
    }
    let with_prefix = known.clone().find(|it| it.strip_prefix("SIG") == Some(&name));
    let meant = with_prefix.or_else(|| nearest(&name, known));
    let summary = format!("task \"{task}\" of {group} names the unknown signal \"{signal}\"");
    let fault = Fault::error(Subject::from(group).part(task).part(signal), summary)
        .cause("no node has a signal with this name, so the group is never placed")
        .in_job_file(group.job, format!("{}/Tasks/{task}/{path}", group.path()))
        .underlining(signal, meant)
        .fix(
            Risk::Safe,
            format!("write a signal's name, such as \"{}\"", meant.unwrap_or("SIGHUP")),
        )
        .replacing_underlined_or(group.job, "the name of the signal that the program expects");
    Some(fault)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, on_release, only};
    use super::*;

    fn job(setting: &str) -> String {
        in_group(&format!("task \"u\" {{\ndriver = \"docker\"\n{setting}\n}}"))
    }

    fn template(mode: &str, signal: &str) -> String {
        job(&format!(
            "template {{\nchange_signal = \"{signal}\"\nchange_mode = \"{mode}\"\n\
             data = \"a\"\ndestination = \"a\"\n}}"
        ))
    }

    #[test]
    fn a_signal_that_no_node_can_have_is_found_without_a_cluster() {
        let misspelled = job("kill_signal = \"SIGTREM\"");
        let (line, said) = only(&RULE, &misspelled);
        assert!(line == 5 && said.contains("\"SIGTERM\""), "{line}: {said}");
        let (line, said) = only(&RULE, &template("signal", "USR1"));
        assert!(line == 6 && said.contains("\"SIGUSR1\""), "{line}: {said}");

        for text in [template("signal", "sighup"), template("restart", "USR1"), job("")] {
            assert!(lint([&RULE], &text).is_empty(), "{text}");
        }
        on_release("1.11.3", &misspelled).silent(&RULE);
    }
}
