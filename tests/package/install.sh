#!/usr/bin/env bash
# install.sh BUILD_FOLDER: installs the build under a new prefix, and tries all that is there from another folder.
# Needs man, zsh, fish and lua-language-server.
set -euo pipefail
build=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix="$scratch/a prefix"
cmake --install "$build" --prefix "$prefix" >/dev/null
mkdir "$scratch/work"
cd "$scratch/work"
export PATH=$prefix/bin:$PATH HOME=$scratch
unset GPUHOST_RUNS MANPATH

expect() {
  local printed
  printed=$("${@:2}" 2>&1) || true
  grep -qE -e "$1" <<<"$printed" || {
    echo "install check: expected /$1/ from ${*:2}, which printed:"$'\n'"$printed" >&2
    exit 1
  }
}

echo "== the installed program"
expect '^linear_backward ' gpuhost run profile_step.lua --phase bwd --depth 1 --seq-len 8 --vocab-size 50 -d cpu
printf '#!/usr/bin/env gpuhost\nprint(require("gpuhost").ones({ 7 }):sum():item())\n' >script
chmod +x script
expect '^7$' ./script

echo "== the man page"
expect '--fail-above N%' man gpuhost
[[ -z $(man --warnings gpuhost 2>&1 >/dev/null) ]] || man --warnings gpuhost 2>&1 >/dev/null | (cat >&2 && false)

echo "== completion"
# shellcheck disable=SC2016 # The inner shells expand these.
expect '^--phase$' zsh -c 'fpath=($1); autoload _gpuhost; compadd() { print -l -- ${@:2} }
  words=(gpuhost run profile_step.lua --pha) CURRENT=4; _gpuhost' zsh "$prefix/share/zsh/site-functions"
expect '^bwd$' env XDG_DATA_DIRS="$prefix/share" fish -c 'complete -C "gpuhost run profile_step.lua --phase b"'
expect '_gpuhost gpuhost' bash -c "source '$prefix/share/bash-completion/completions/gpuhost' && complete -p"

echo "== an editor's view of a user's script"
echo "{ \"runtime.version\": \"LuaJIT\", \"workspace.library\": [\"$prefix/share/gpuhost/lua\"] }" >.luarc.json
printf 'local gh = require("gpuhost")\ngh.randn({ 2, 2 }):relu():sum():item()\ngh.randn({ 2 }):relu():sofmax()\n' >user.lua
lua-language-server --check . --logpath="$scratch/log" --metapath="$scratch/meta" >"$scratch/checked" || true
expect 'user.lua:3:.*Undefined field .sofmax' cat "$scratch/checked"
expect ' 1 problems found' cat "$scratch/checked"
