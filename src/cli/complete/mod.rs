//! Tab completion. A shell script passes the line up to the cursor, and gets one candidate per
//! line.

mod names;
pub mod scripts;

use clap::{Arg, Command, CommandFactory, ValueHint};
use clap_complete::{ArgValueCompleter, CompletionCandidate};
use itertools::Itertools;

use super::Cli;
use crate::engine::settings::rule_names;

/// Holds the command line. An argument would show a token on that line in the process list.
pub const LINE_VARIABLE: &str = "NCLU_COMPLETE";
/// The exit code that tells a script to use the shell's own path completion.
const WANTS_PATH: u8 = 10;

/// The kind of value that an argument takes, when clap cannot list the values.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ValueKind {
    Path,
    Rule,
    Namespace,
    Node,
    Job,
    Service,
    Alloc,
    Plugin,
    Datacenter,
}

impl ValueKind {
    const ALL: [Self; 9] = [
        Self::Path,
        Self::Rule,
        Self::Namespace,
        Self::Node,
        Self::Job,
        Self::Service,
        Self::Alloc,
        Self::Plugin,
        Self::Datacenter,
    ];

    /// Reads the kinds from the value name in `--help`, such as `JOB|SERVICE`.
    fn of_arg(arg: &Arg) -> Vec<Self> {
        let names =
            arg.get_value_names().unwrap_or_default().iter().flat_map(|name| name.split('|'));
        let named = names.filter_map(|name| match name {
            "FILE" | "DIR" | "SNAPSHOT" => Some(Self::Path),
            _ => Self::ALL.into_iter().find(|wanted| wanted.tag().eq_ignore_ascii_case(name)),
        });
        match named.collect_vec() {
            _ if !arg.get_action().takes_values() => Vec::new(),
            none if none.is_empty() && arg.get_value_hint() == ValueHint::AnyPath => {
                vec![Self::Path]
            }
            named => named,
        }
    }

    fn tag(self) -> String {
        format!("{self:?}")
    }

    fn of(candidate: &CompletionCandidate) -> Option<Self> {
        let tag = candidate.get_tag()?.to_string();
        Self::ALL.into_iter().find(|wanted| wanted.tag() == tag)
    }
}

/// The lines for the script, and the exit code.
pub fn answer(line: &str) -> (String, u8) {
    let words = words(line);
    let Some((typed, before)) = words.split_last() else { return (String::new(), 0) };
    let arguments = words.iter().map(Into::into).collect();
    let offered = clap_complete::engine::complete(
        &mut with_markers(Cli::command()),
        arguments,
        before.len(),
        None,
    );
    let (markers, mut fixed): (Vec<_>, Vec<_>) = offered
        .unwrap_or_default()
        .into_iter()
        .partition(|candidate| ValueKind::of(candidate).is_some());
    let is_flag = |candidate: &CompletionCandidate| value(candidate).starts_with('-');
    let takes_a_value = !markers.is_empty() || !fixed.iter().all(is_flag);
    if takes_a_value && !typed.starts_with('-') {
        fixed.retain(|candidate| !is_flag(candidate));
    }
    // A marker's value is the text before the name in the word, such as `--job=` or `node-down,`.
    let prefix = markers.first().map(value).unwrap_or_default();
    let start = typed.strip_prefix(&prefix).unwrap_or(typed);
    let wanted =
        markers.iter().filter_map(ValueKind::of).filter(|_| !start.starts_with('-')).collect_vec();
    if wanted.contains(&ValueKind::Path) {
        return (String::new(), WANTS_PATH);
    }
    let names = match wanted[..] {
        [] => Vec::new(),
        [ValueKind::Rule] => {
            rule_names().map(|(name, title)| (name.to_owned(), title.to_owned())).collect()
        }
        _ => names::live(before.to_vec(), wanted, start.to_owned()),
    };
    let names = names.into_iter().filter(|(name, _)| name.starts_with(start));
    let help = |candidate: &CompletionCandidate| {
        candidate.get_help().map(ToString::to_string).unwrap_or_default()
    };
    let lines = (names.map(|(name, help)| (format!("{prefix}{name}"), help)))
        .chain(fixed.iter().map(|candidate| (value(candidate), help(candidate))))
        .unique_by(|(value, _)| value.clone())
        .map(|(value, help)| format!("{value}\t{}\n", help.lines().next().unwrap_or_default()));
    (lines.collect(), 0)
}

fn value(candidate: &CompletionCandidate) -> String {
    candidate.get_value().to_string_lossy().into_owned()
}

/// The last word is under the cursor, so it may be empty or have an unclosed quote.
fn words(line: &str) -> Vec<String> {
    let closed = ["''", "'", "\""].iter().find_map(|end| shlex::split(&format!("{line}{end}")));
    // Variables may be set before the command.
    closed.unwrap_or_default().into_iter().skip_while(|word| word.contains('=')).collect()
}

/// Makes each argument that takes a path or a name offer a marker: an empty, tagged candidate.
fn with_markers(command: Command) -> Command {
    command.mut_subcommands(with_markers).mut_args(|arg| match ValueKind::of_arg(&arg) {
        none if none.is_empty() => arg,
        wanted => arg.add(ArgValueCompleter::new(move |_: &std::ffi::OsStr| {
            wanted
                .iter()
                .map(|wanted| CompletionCandidate::new("").tag(Some(wanted.tag().into())))
                .collect()
        })),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidates(line: &str) -> Vec<String> {
        answer(line)
            .0
            .lines()
            .filter_map(|line| Some(line.split_once('\t')?.0.to_owned()))
            .collect()
    }

    #[test]
    fn completes_commands_flags_and_their_values() {
        assert_eq!(candidates("nclu doc"), ["doctor"]);
        assert_eq!(candidates("A=1 nclu doctor --write"), ["--write-baseline"]);
        assert_eq!(candidates("nclu doctor --format 's"), ["sarif"]);
        assert_eq!(candidates("nclu what-if dr"), ["drain"]);
        assert_eq!(candidates("nclu policy "), ["nomad", "consul", "vault"]);
    }

    #[test]
    fn completes_a_rule_in_the_middle_of_a_word() {
        assert_eq!(candidates("nclu doctor --ignore=csi,node-do"), ["--ignore=csi,node-down"]);
        assert!(candidates("nclu explain ").contains(&"node-down".to_owned()));
    }

    #[test]
    fn leaves_paths_to_the_shell_but_not_the_flags_beside_them() {
        assert_eq!(answer("nclu doctor --from=~/s").1, WANTS_PATH);
        assert_eq!(answer("nclu snapshot ").1, WANTS_PATH);
        assert_eq!(answer("nclu changes web --against ").1, WANTS_PATH);
        assert_eq!(candidates("nclu snapshot --verb"), ["--verbose"]);
    }

    #[test]
    fn every_positional_argument_says_what_it_takes() {
        let mut cli = Cli::command();
        cli.build();
        let verbs = cli.get_subcommands().flat_map(Command::get_subcommands);
        for command in cli.get_subcommands().chain(verbs) {
            for arg in command.get_positionals() {
                let is_known = !ValueKind::of_arg(arg).is_empty()
                    || !arg.get_possible_values().is_empty()
                    || arg.get::<clap_complete::ArgValueCandidates>().is_some();
                assert!(is_known, "nclu {command} {arg}");
            }
        }
    }
}
