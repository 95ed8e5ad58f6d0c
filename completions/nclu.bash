# bash completion for nclu, from `nclu completions bash`
_nclu() {
  local line=${COMP_LINE:0:COMP_POINT} answer value
  COMPREPLY=()
  answer=$(NCLU_COMPLETE=$line "${1/#\~/$HOME}" 2>/dev/null)
  if [[ $? == 10 ]]; then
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
