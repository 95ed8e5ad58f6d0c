//! Each shell's script. The scripts name no command or flag, so they still work after an upgrade.

use super::{LINE_VARIABLE, WANTS_PATH};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Shell {
    pub fn script(self) -> String {
        let script = match self {
            Self::Bash => BASH,
            Self::Zsh => ZSH,
            Self::Fish => FISH,
        };
        script
            .replace("LINE_VARIABLE", LINE_VARIABLE)
            .replace("WANTS_PATH", &WANTS_PATH.to_string())
    }
}

const BASH: &str = r#"# bash completion for nclu, from `nclu completions bash`
_nclu() {
  local line=${COMP_LINE:0:COMP_POINT} answer value
  COMPREPLY=()
  answer=$(LINE_VARIABLE=$line "${1/#\~/$HOME}" 2>/dev/null)
  if [[ $? == WANTS_PATH ]]; then
    compopt -o default 2>/dev/null
    return
  fi
  # Bash replaces only what follows the last "=" or ":" of the word.
  local before=${line%"$2"}
  local kept=${before##* }
  while IFS=$'\t' read -r value _; do
    value=${value#"$kept"}
    [[ $value =~ ^[[:alnum:]_.,:/=@+-]*$ ]] || printf -v value %q "$value"
    [[ $value ]] && COMPREPLY+=("$value")
  done <<<"$answer"
}
complete -F _nclu nclu
"#;

const ZSH: &str = r#"#compdef nclu
# zsh completion for nclu, from `nclu completions zsh`
_nclu() {
  local answer entry
  local -a described
  answer=$(LINE_VARIABLE="${words[1,CURRENT-1]} $QIPREFIX$PREFIX" ${~words[1]} 2>/dev/null)
  if (( $? == WANTS_PATH )); then
    compset -P '--[^=]#='
    _files
    return
  fi
  for entry in ${(f)answer}; do
    described+=("${${${entry%%$'\t'*}//\\/\\\\}//:/\\:}:${entry#*$'\t'}")
  done
  _describe nclu described
}
if [[ $funcstack[1] == _nclu ]]; then
  _nclu "$@"
else
  compdef _nclu nclu
fi
"#;

const FISH: &str = r#"# fish completion for nclu, from `nclu completions fish`
function __nclu
    set -l program (commandline --current-process --tokenize | string match --invert '*=*')[1]
    set -lx LINE_VARIABLE (commandline --current-process --cut-at-cursor | string collect)
    set program (string replace --regex '^~' $HOME -- $program)
    $program 2>/dev/null
    if test $status -eq WANTS_PATH
        # A command that has no completions of its own gets paths.
        complete --do-complete "__nclu_paths "(commandline --current-token --cut-at-cursor)
    end
end
complete --command nclu --no-files --keep-order --arguments '(__nclu)'
"#;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_saved_scripts_are_current() {
        for (shell, file) in
            [(Shell::Bash, "nclu.bash"), (Shell::Zsh, "_nclu"), (Shell::Fish, "nclu.fish")]
        {
            crate::generated::assert_current(&format!("completions/{file}"), &shell.script());
        }
    }
}
