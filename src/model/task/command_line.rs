//! Mistakes in how `command` and `args` are split. No driver passes them through a shell.

use crate::parse::error::DROPPED;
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
}
