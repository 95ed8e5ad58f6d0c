//! Mistakes in how `command` and `args` are split. No driver passes them through a shell.

use super::local_node::is_whole;
use super::run::TaskRun;
use crate::parse::error::{DROPPED, Part, PublicWords};
use crate::snapshot::docker::Image;
use crate::snapshot::nomad::{SCRIPT_FLAGS, SHELL_OPERATORS, Task, is_shell};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mistake<'a> {
    /// The first word of this setting holds the program and its arguments.
    ArgumentsInProgram(&'static str),
    /// `sh -c echo hello`: the shell runs only `echo`.
    ScriptSplit,
    /// `sh "echo hello"`: the shell looks for a file with that name.
    ScriptWithoutFlag,
    /// An operator such as `&&`, although no shell runs.
    OperatorWithoutShell(&'a str),
    /// `"--port 80"` is one argument.
    FlagWithValue,
    /// `command` names the entrypoint's program, which gets its own name as an argument.
    RepeatsEntrypoint(&'a str),
}

impl Task {
    /// The setting that names the program. `None` if the image does.
    pub fn program_key(&self) -> Option<&'static str> {
        let is_set =
            |key: &&str| self.config_text(key).is_some() || !self.config_list(key).is_empty();
        ["entrypoint", "command", "args"].into_iter().find(is_set)
    }

    /// The first mistake in the task's command line.
    pub fn command_line_mistake(&self) -> Option<Mistake<'_>> {
        let drivers = ["docker", "podman", "exec", "exec2", "raw_exec"];
        let key = self.program_key().filter(|_| drivers.contains(&self.driver.as_str()))?;
        let command = Vec::from_iter(self.config_text("command"));
        let words = [self.config_list("entrypoint"), command, self.config_list("args")].concat();
        let has_spaces = |word: &str| word.ends_with(&format!(" {DROPPED}"));
        let is_script_flag = |word: &&str| SCRIPT_FLAGS.contains(word);
        if let Some(repeated) = self.repeats(&self.config_list("entrypoint")) {
            return Some(repeated);
        }
        Some(match words[..] {
            [first, ..] if has_spaces(first) && !first.starts_with('-') => {
                Mistake::ArgumentsInProgram(key)
            }
            [shell, flag, script, _, ..]
                if is_shell(shell) && is_script_flag(&flag) && !has_spaces(script) =>
            {
                Mistake::ScriptSplit
            }
            [shell, script, ..] if is_shell(shell) && has_spaces(script) => {
                Mistake::ScriptWithoutFlag
            }
            _ if words.iter().any(is_script_flag) => return None,
            _ => match words.iter().find(|word| SHELL_OPERATORS.contains(word)) {
                Some(operator) => Mistake::OperatorWithoutShell(operator),
                None => {
                    words.iter().find(|word| word.starts_with('-') && has_spaces(word))?;
                    Mistake::FlagWithValue
                }
            },
        })
    }

    fn repeats(&self, entrypoint: &[&str]) -> Option<Mistake<'_>> {
        let (program, command) = (entrypoint.first()?, self.config_text("command")?);
        let is_same = is_whole(command) && program.rsplit('/').next() == command.rsplit('/').next();
        (is_same && !runs_script(entrypoint)).then_some(Mistake::RepeatsEntrypoint(command))
    }
}

fn runs_script(entrypoint: &[&str]) -> bool {
    matches!(entrypoint, [shell, flag, ..] if is_shell(shell) && SCRIPT_FLAGS.contains(flag))
}

impl<'a> TaskRun<'a> {
    /// The first mistake in the command line. On the node, the image's entrypoint counts too.
    pub fn command_line_mistake(&self) -> Option<Mistake<'a>> {
        let task = self.task;
        let follows_image = matches!(task.program_key(), Some("command" | "args"));
        let image = follows_image.then(|| self.local_image()).flatten();
        let entrypoint = image.map(Image::entrypoint).unwrap_or_default();
        let mistake = task.repeats(&entrypoint).or_else(|| task.command_line_mistake());
        mistake.filter(|_| !runs_script(&entrypoint))
    }

    /// The program that an error names. What was dropped from its name is taken from the job or
    /// the image, if either has a name that fits.
    pub fn program(&self, reported: Option<&'a str>) -> &'a str {
        let reported = reported.unwrap_or(DROPPED);
        if is_whole(reported) {
            return reported;
        }
        let entrypoint = self.task.config_list("entrypoint").first().copied();
        let of_image = || {
            let is_used = |image: &&Image| {
                self.task.program_key().is_none() || !image.entrypoint().is_empty()
            };
            self.local_image().filter(is_used)?.program()
        };
        let fits = |name: &&str| {
            let common = |name| PublicWords::default().reduce(Part::Program, name);
            common(name) == common(reported)
        };
        let named = entrypoint.or_else(of_image).or(self.task.config_text("command"));
        named.filter(fits).unwrap_or(reported)
    }
}
