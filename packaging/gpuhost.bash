# shellcheck shell=bash
# Completion of gpuhost's commands, options and ready scripts in bash.
_gpuhost() {
  local candidate words=() word
  # bash splits --flag=value at the sign.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word == = ]] || words+=("$word")
  done
  word=${COMP_WORDS[COMP_CWORD]#=}
  COMPREPLY=()
  while IFS= read -r candidate; do
    if [[ $candidate == :files ]]; then
      compopt -o filenames 2>/dev/null
      mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$word")
    else
      COMPREPLY+=("$candidate")
    fi
  done < <("${COMP_WORDS[0]/#\~/$HOME}" --complete "${words[@]}" "$word" 2>/dev/null)
}
complete -F _gpuhost gpuhost
