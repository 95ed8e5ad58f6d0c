# fish completion for nclu, from `nclu completions fish`
function __nclu
    set -l program (commandline --current-process --tokenize | string match --invert '*=*')[1]
    set -lx NCLU_COMPLETE (commandline --current-process --cut-at-cursor | string collect)
    set program (string replace --regex '^~' $HOME -- $program)
    $program 2>/dev/null
    if test $status -eq 10
        # A command that has no completions of its own gets paths.
        complete --do-complete "__nclu_paths "(commandline --current-token --cut-at-cursor)
    end
end
complete --command nclu --no-files --keep-order --arguments '(__nclu)'
