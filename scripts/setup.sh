#!/usr/bin/env bash
# Installs what is missing on Debian or Ubuntu, builds build/gpuhost, and goes on with a command.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: scripts/setup.sh COMMAND

  build         build build/gpuhost
  run ARGS...   build, then gpuhost run ARGS...
  test          build, then run the tests
  test-full     also compare with PyTorch itself (a download of several GB)
  bench         time a training step beside PyTorch (the same download)
  sanitize      run the tests under AddressSanitizer and UndefinedBehaviorSanitizer
  lint          run the linters and the type checker
TEXT
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gpuhost
build_packages=(g++ make cmake libluajit-5.1-dev lua-argparse libsqlite3-dev libdnnl-dev libyajl-dev)
test_packages=(libcmocka-dev lua-busted lua-dkjson)
lint_packages=(clang-format clang-tidy libomp-dev lua-check shellcheck git)
python_packages=(torch==2.13.0 numpy safetensors)

say() { echo "setup: $*" >&2; }
die() {
  say "$*"
  exit 1
}

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu, so nothing is installed; have your system's equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2 || say "apt-get update failed; trying with the package lists at hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" \
    >/dev/null || die "apt-get could not install: ${missing[*]}"
}

# build FOLDER TARGET [CMAKE OPTION...]: quiet unless it fails.
build() {
  local folder=$root/$1 target=$2
  shift 2
  mkdir -p "$folder"
  [[ -x $folder/gpuhost ]] || say "building $folder/gpuhost"
  {
    cmake -S "$root" -B "$folder" "$@" && cmake --build "$folder" --parallel "$(nproc)" --target "$target"
  } >"$folder/setup.log" 2>&1 || {
    tail -n 40 "$folder/setup.log" >&2
    die "the build failed; the whole log is $folder/setup.log"
  }
}

# run_tests FOLDER [CMAKE OPTION...]
run_tests() {
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  build "$1" tests "${@:2}"
  ctest --test-dir "$root/$1" --output-on-failure --no-tests=error
  sed -n '/^Pending/ { n; s/^/Skipped: /p; n; s/^[^ ]* /  /p; }' "$root/$1/Testing/Temporary/LastTest.log"
}

install_pytorch() {
  python=$cache/pytorch/bin/python
  if ! "$python" -c 'import numpy, safetensors, torch' 2>/dev/null; then
    install_packages python3-venv
    say "installing with pip into $cache/pytorch: ${python_packages[*]}"
    python3 -m venv "$cache/pytorch"
    "$python" -m pip install --quiet "${python_packages[@]}" >&2
  fi
}

# Debian 12 has neither of these.
install_conda_linters() {
  PATH=$cache/linters/bin:$PATH
  command -v lua-language-server >/dev/null && command -v ruff >/dev/null && return
  command -v micromamba >/dev/null || die "put lua-language-server and ruff on the PATH, or micromamba to fetch them"
  say "installing from conda-forge into $cache/linters: lua-language-server ruff"
  micromamba create --quiet --yes --prefix "$cache/linters" --channel conda-forge lua-language-server=3.17 ruff >&2
}

command=${1:-}
(($#)) && shift
case $command in
  build | run)
    install_packages "${build_packages[@]}"
    build build gpuhost
    [[ $command == build ]] || exec "$root/build/gpuhost" run "$@"
    say "$root/build/gpuhost is ready"
    ;;
  test)
    run_tests build
    ;;
  test-full)
    run_tests build
    install_pytorch
    "$root/tests/reference/compare.sh" "$python"
    ;;
  bench)
    install_packages "${build_packages[@]}"
    build build gpuhost
    install_pytorch
    "$python" "$root/tests/bench/step.py" "$@"
    ;;
  sanitize)
    # A finding must not pass for the exit code 1 that some tests expect.
    export ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
    run_tests build-sanitize -DGPUHOST_SANITIZE=ON
    ;;
  lint)
    install_packages "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}"
    install_conda_linters
    build build-lint tests -DGPUHOST_WERROR=ON
    "$root/.ci/lint" "$root/build-lint"
    ;;
  -h | --help)
    usage
    ;;
  *)
    [[ -z $command ]] || say "unknown command '$command'"
    usage >&2
    exit 2
    ;;
esac
