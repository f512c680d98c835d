#!/usr/bin/env bash
# wheel_user.sh wheel|git-refused|git: what the user does inside the root of wheel.sh. No environment is activated.
set -euo pipefail
wheel=$(echo /srv/gpuhost-*.whl)
url='gpuhost[cuda] @ git+file://localhost/srv/gpuhost' # Debian 12's pip wants a host here.

die() {
  echo "wheel check: $*" >&2
  exit 1
}

# expect PATTERN COMMAND...: it succeeds and prints that.
expect() {
  local printed
  printed=$("${@:2}" 2>&1) || die "${*:2} failed:"$'\n'"$printed"
  grep -E -m 1 -e "$1" <<<"$printed" || die "expected /$1/ from ${*:2}, which printed:"$'\n'"$printed"
}

# refused PATTERN COMMAND...: it fails and prints that.
refused() {
  local printed
  ! printed=$("${@:2}" 2>&1) || die "${*:2} did not fail"
  grep -E -m 1 -e "$1" <<<"$printed" || die "expected /$1/ from ${*:2}, which printed:"$'\n'"$printed"
}

cat >kernel.lua <<'LUA'
local gh = require("gpuhost")
local total = gh.kernel([[
#include <cub/block/block_reduce.cuh>
#include <cuda_bf16.h>
__global__ void total(const __nv_bfloat16 *x, float *sum) {
  using Reduce = cub::BlockReduce<float, 64>;
  __shared__ Reduce::TempStorage storage;
  float value = Reduce(storage).Sum(__bfloat162float(x[threadIdx.x]));
  if (threadIdx.x == 0) *sum = value;
}]], "total")
local sum = gh.zeros({ 1 })
total:launch({ grid = 1, block = 64 }, gh.full({ 64 }, 3, { dtype = "bf16" }), sum)
print("sum " .. sum:item())
LUA
printf 'import nvtx\nfor _ in range(7):\n    with nvtx.annotate("a step"):\n        pass\n' >annotated.py

# check_uses ENVIRONMENT: what needs none of NVIDIA's libraries.
check_uses() {
  local gpuhost=$1/bin/gpuhost
  [[ $(head -c 4 "$gpuhost") == $'\x7fELF' ]] || die "$gpuhost is not the binary itself"
  expect '^linear_backward ' "$gpuhost" run profile_step.lua --phase bwd
  expect '^42$' "$gpuhost" <<<'gh.full({ 7 }, 6):sum():item()'
  expect '^aten::mm ' "$gpuhost" report /srv/trace.json
  "$1/bin/pip" install --quiet nvtx
  "$gpuhost" record --force --no-report -o recorded.sqlite -- "$1/bin/python" annotated.py
  expect '^7' "$gpuhost" sql recorded.sqlite "SELECT count(*) FROM ranges WHERE name = 'a step'" --format csv
}

# check_extra FOLDER COMMAND...: that gpuhost takes NVIDIA's libraries from below the folder, and compiles with them.
check_extra() {
  local library findings
  findings=$("${@:2}" doctor --format json)
  for library in cublasLt cupti cudnn nvrtc; do
    grep -qE "\"$1/[^\"]*/nvidia/[^\"]*/lib$library\.so" <<<"$findings" || die "lib$library is not from $1: $findings"
  done
  rm -rf .cache/gpuhost/kernels
  expect '^sum 192$' "${@:2}" run kernel.lua
}

check_wheel() {
  ! command -v cc gcc g++ nvcc || die "this root has a compiler"
  echo "== pip, into a virtual environment"
  python3 -m venv "an env"
  "an env/bin/pip" install --quiet "$wheel"
  check_uses "$HOME/an env"
  refused 'libnvrtc.* was not found.*pip install' "an env/bin/gpuhost" run kernel.lua
  expect '^Parts: [0-9]+ passed, 0 failed' "an env/share/gpuhost/scripts/gpu_check.sh" --device cpu --depths 2 --python none

  echo "== the extra"
  "an env/bin/pip" install --quiet "${wheel}[cuda]"
  check_extra "$HOME/an env" "an env/bin/gpuhost"
  "an env/bin/pip" uninstall --quiet --yes gpuhost
  [[ -z $(find "an env" -type f -path '*gpuhost*') ]] || die "pip uninstall left files behind"
  rm -r "an env"

  echo "== uvx and pipx"
  python3 -m venv tools
  tools/bin/pip install --quiet uv pipx
  check_extra "$HOME/.cache/uv" tools/bin/uvx --quiet --from "${wheel}[cuda]" gpuhost
  tools/bin/pipx install --quiet "$wheel" >/dev/null 2>&1
  expect '^42$' .local/bin/gpuhost <<<'gh.full({ 7 }, 6):sum():item()'
  rm -r .cache/uv .local

  echo "== pip --user, beside the versions that PyTorch 2.13 pins"
  local pip=(python3 -m pip install --quiet --user --break-system-packages --no-warn-script-location)
  "${pip[@]}" 'cuda-toolkit[cublas,cudart,cupti,nvrtc]==13.0.3' nvidia-cudnn-cu13==9.20.0.48
  python3 -m pip freeze --user >pinned.txt
  "${pip[@]}" "${wheel}[cuda]"
  ! grep -vxFf <(python3 -m pip freeze --user) pinned.txt || die "the extra replaced these"
  check_extra "$HOME/.local" .local/bin/gpuhost
  rm -r .local
}

case $1 in
  wheel)
    check_wheel
    ;;
  git-refused)
    python3 -m venv from-git
    refused 'sudo apt-get install g\+\+ make cmake' from-git/bin/pip install "$url"
    ;;
  git)
    from-git/bin/pip install --quiet "$url"
    check_uses "$HOME/from-git"
    check_extra "$HOME/from-git" from-git/bin/gpuhost
    ;;
esac
