#!/usr/bin/env bash
# Installs what is missing on Debian or Ubuntu, builds build/gpuhost, and goes on with a command.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: scripts/setup.sh COMMAND

  build              build build/gpuhost, for every x86-64 processor
  run ARGS...        build, at first only for this processor, then gpuhost run ARGS...
  compiler           install NVIDIA's wheels of NVRTC, nvcc and nvdisasm, for those that are missing
  fake-gpu ARGS...   build, then gpuhost ARGS... on an emulated GPU, whose timings mean nothing
  package            make a wheel and a tarball, for every GPU and processor
  test               build, then run the tests
  test-slow          the few tests that test leaves out for their time
  test-full          all those, the slow checks, and comparisons with PyTorch and Nsight (downloads of several GB)
  bench [PART...]    time gpuhost beside nsys, PyTorch and others (the same downloads); tests/bench/all.sh names the parts
  sanitize           run the tests under AddressSanitizer and UndefinedBehaviorSanitizer
  lint               run the linters and the type checkers

A build has machine code for this machine's GPUs, and PTX for any other. GPUHOST_CUDA_ARCHITECTURES chooses otherwise:
numbers such as "80;90", all, ptx or native.
TEXT
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gpuhost
mapfile -t build_packages <"$root/packaging/debian-packages.txt"
test_packages=(libcmocka-dev libmpfr-dev lua-busted lua-dkjson sqlite3 locales)
package_packages=(binutils patchelf)
lint_packages=(clang-format clang-tidy libomp-dev lua-check shellcheck git)
installing_packages=(debootstrap git man-db zsh fish)
compiler_packages=(nvidia-{cuda-nvrtc,cuda-nvcc,nvvm,cuda-crt,cuda-runtime,cuda-cccl}'==13.0.*')
disassembler_package='nvidia-cuda-nvdisasm==13.*'
onednn_version=3.13 # For the packages. From 3.11.2 on, a signal cannot harm its products.
python_packages=(torch==2.13.0 torchvision==0.28.0 numpy safetensors transformers timm gguf)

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

need_pip() { python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip; }

# Reads a build's output. On a terminal it rewrites one line; elsewhere it prints a line for each tenth.
show_progress() {
  local line percent shown=-1 step='^\[ *([0-9]+)%\] (Building|Generating|Linking)'
  while IFS= read -r line; do
    [[ $line =~ $step ]] || continue
    percent=${BASH_REMATCH[1]}
    if [[ -t 2 ]]; then
      line=${line##*[ /]}
      printf '\r\033[Ksetup: built %d%%, %d s, %s' "$percent" "$SECONDS" "${line%.o}" >&2
    elif ((percent / 10 > shown / 10)); then
      say "built $percent%, $SECONDS s"
    fi
    shown=$percent
  done
  [[ ! -t 2 ]] || ((shown < 0)) || printf '\r\033[K' >&2
}

# build FOLDER TARGET [CMAKE OPTION...]: a folder keeps the options that it was last given.
build() {
  local folder=$root/$1 target=$2
  local log=$folder/setup.log
  shift 2
  mkdir -p "$folder"
  cmake -S "$root" -B "$folder" ${GPUHOST_CUDA_ARCHITECTURES:+"-DGPUHOST_CUDA_ARCHITECTURES=$GPUHOST_CUDA_ARCHITECTURES"} \
    "$@" >"$log" 2>&1 || build_failed "$log"
  [[ -x $folder/gpuhost ]] ||
    say "building $folder/gpuhost$(sed -n 's/^-- \(.PU kernels: .*\)/; \1/p' "$log" | tr -d '\n')"
  NINJA_STATUS='[%p] ' cmake --build "$folder" --parallel "$(nproc)" --target "$target" 2>&1 | tee -a "$log" |
    show_progress || build_failed "$log"
}

build_failed() {
  tail -n 40 "$1" >&2
  die "the build failed; the whole log is $1"
}

has_cuda() { [[ $("$root/${1:-build}/gpuhost" --version) == *"built with CUDA"* ]]; }

# finds FOLDER EXPRESSION: whether that build of gpuhost finds a part of the toolkit.
finds() {
  local modules='local nvrtc, toolchain = require("gpuhost.kernel.nvrtc"), require("gpuhost.kernel.toolchain")'
  [[ $("$root/$1/gpuhost" repl --device cpu <<<"$modules; print(($2) ~= nil)" 2>/dev/null) == true ]]
}

# install_compiler FOLDER [all]: what users' kernels need where there is no toolkit. Without `all`, only a missing
# NVRTC is a reason to install anything.
install_compiler() {
  local wheels=() is_enough='nvrtc.find()'
  [[ -z ${2:-} ]] || is_enough='nvrtc.find() and toolchain.find("nvcc") and toolchain.find_headers()'
  finds "$1" "$is_enough" || wheels=("${compiler_packages[@]}")
  [[ -z ${2:-} ]] || finds "$1" 'toolchain.find("nvdisasm")' || wheels+=("$disassembler_package")
  ((${#wheels[@]})) || return 0
  need_pip
  say "installing with pip into $cache/compiler: ${wheels[*]}"
  # pip replaces a target's folders whole, and all these wheels share one.
  local staged
  staged=$(mktemp -d)
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --no-deps --target "$staged" "${wheels[@]}" >&2 &&
    mkdir -p "$cache/compiler" && cp -r "$staged/nvidia" "$cache/compiler/"
  local status=$?
  rm -rf "$staged"
  return $status
}

# build_gpuhost [CMAKE OPTION...]. The build succeeds without the toolkit, which on a GPU machine is rarely what was meant.
build_gpuhost() {
  install_packages "${build_packages[@]}"
  build build gpuhost "$@"
  (install_compiler build) || say "NVRTC could not be installed; only kernels of your own need it"
  if ! has_cuda && { [[ -e /proc/driver/nvidia/version ]] || command -v nvidia-smi >/dev/null; }; then
    say "this machine has an NVIDIA driver, but $("$root/build/gpuhost" doctor | sed -n 's/^ *PROBLEM: //p')"
    sed -n '/^CMake Warning/,/^$/ { /^  /p; }' "$root/build/setup.log" >&2
  fi
}

# conda_install NAME PACKAGE...: into $cache/NAME.
conda_install() {
  command -v micromamba >/dev/null || die "micromamba is needed to fetch these from conda-forge: ${*:2}"
  say "installing from conda-forge into $cache/$1: ${*:2}"
  micromamba create --quiet --yes --prefix "$cache/$1" --channel conda-forge "${@:2}" >&2
}

# find_nsight [fetch]: exports the paths of nsys and ncu for the tests. conda-forge's Nsight Compute has both.
find_nsight() {
  local nsys="$cache/nsight/nsight-compute-*/host/target-linux-x64/nsys" ncu=$cache/nsight/bin/ncu
  GPUHOST_NSYS=${GPUHOST_NSYS:-$(command -v nsys || compgen -G "$nsys" | tail -n 1 || true)}
  GPUHOST_NCU=${GPUHOST_NCU:-$(command -v ncu || compgen -G "$ncu" || true)}
  if [[ -n ${1:-} && (-z $GPUHOST_NSYS || -z $GPUHOST_NCU) ]]; then
    conda_install nsight nsight-compute=2026.1
    find_nsight
  fi
  [[ -z $GPUHOST_NSYS ]] || export GPUHOST_NSYS
  [[ -z $GPUHOST_NCU ]] || export GPUHOST_NCU
}

# Prints the paths of the tarball and the wheel.
make_package() {
  install_packages "${build_packages[@]}" "${package_packages[@]}"
  need_pip
  local runtime=''
  if command -v micromamba >/dev/null; then
    local name=onednn-$onednn_version
    [[ -e $cache/$name/lib/libdnnl.so ]] || conda_install "$name" "onednn=$onednn_version=omp*"
    # Through a link in the build folder, the binary's run path names no folder of this machine.
    runtime=$root/build-package/$name
    mkdir -p "$root/build-package"
    ln -sfn "$cache/$name" "$runtime"
  else
    say "there is no micromamba, so the packages get this system's oneDNN and libstdc++, and may need a newer glibc"
  fi
  GPUHOST_CUDA_ARCHITECTURES=all build build-package gpuhost "-DGPUHOST_ONEDNN=$runtime" -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON
  "$root/scripts/package.sh" "$root/build-package"
}

# run_tests FOLDER [CMAKE OPTION...]: those that the options of ctest in $chosen_tests choose.
chosen_tests=()
run_tests() {
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  # The tests run the kernels of each instruction set, and the fake GPU is an sm_90.
  GPUHOST_CUDA_ARCHITECTURES=${GPUHOST_CUDA_ARCHITECTURES:-native;90} build "$1" tests -DGPUHOST_CPU_ISA=all "${@:2}"
  install_compiler "$1" all || die "the tests need NVRTC, nvcc and nvdisasm"
  ctest --test-dir "$root/$1" --parallel "$(nproc)" --output-on-failure --no-tests=error "${chosen_tests[@]}"
  if ! has_cuda "$1"; then
    [[ -z ${GPUHOST_SKIPS_FAIL:-} ]] || die "the cuda device was not tested, for want of the CUDA toolkit"
    echo "Skipped: everything about the cuda device, for want of the CUDA toolkit"
  fi
  sed -n '/^Pending/ { n; s/^/Skipped: /p; n; s/^[^ ]* /  /p; }' "$root/$1/Testing/Temporary/LastTest.log"
}

install_pytorch() {
  python=$cache/pytorch/bin/python
  if ! "$python" -c 'import gguf, numpy, safetensors, timm, torch, transformers' 2>/dev/null; then
    install_packages python3-venv
    say "installing with pip into $cache/pytorch: ${python_packages[*]}"
    python3 -m venv "$cache/pytorch"
    "$python" -m pip install --quiet "${python_packages[@]}" >&2
  fi
}

# A build without CUDA, which gpuhost record follows in another way than pip's.
install_pytorch_cpu() {
  cpu_python=$cache/pytorch-cpu/bin/python
  "$cpu_python" -c 'import torch, transformers' 2>/dev/null || conda_install pytorch-cpu pytorch-cpu=2.13 transformers
}

# Debian 12 lacks these, or has them too old.
install_conda_linters() {
  PATH=$cache/linters/bin:$PATH
  command -v lua-language-server >/dev/null && command -v ruff >/dev/null && command -v mypy >/dev/null && return
  conda_install linters lua-language-server=3.17 ruff mypy
}

command=${1:-}
(($#)) && shift
case $command in
  build)
    build_gpuhost -DGPUHOST_CPU_ISA=all
    say "$root/build/gpuhost is ready"
    ;;
  run)
    options=()
    [[ -e $root/build/CMakeCache.txt ]] || options=(-DGPUHOST_CPU_ISA=native)
    build_gpuhost "${options[@]}"
    exec "$root/build/gpuhost" run "$@"
    ;;
  compiler)
    install_packages "${build_packages[@]}"
    build build gpuhost
    install_compiler build all || die "pip could not install NVIDIA's wheels"
    ;;
  fake-gpu)
    build_gpuhost
    has_cuda || die "the fake GPU needs the CUDA toolkit's compiler and headers; build/gpuhost doctor says more"
    build build fake_cuda
    say "this GPU is emulated on the CPU, so its timings mean nothing"
    # Arguments that start with a script, or with an option, are those of gpuhost run.
    [[ ${1:-} != -* || $1 =~ ^(-h|--help|--version)$ ]] || set -- run "$@"
    LD_LIBRARY_PATH=$root/build/fake_cuda${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$root/build/gpuhost" "$@"
    ;;
  package)
    make_package
    ;;
  test | test-slow)
    chosen_tests=(--label-exclude slow)
    [[ $command == test ]] || chosen_tests=(--label-regex slow)
    find_nsight "${GPUHOST_SKIPS_FAIL:-}"
    run_tests build
    ;;
  test-full)
    find_nsight fetch
    run_tests build
    install_pytorch
    for check in compare gpt2 llama vision chrome_trace html_page ranks; do
      "$root/tests/reference/$check.sh" "$python"
    done
    "$python" "$root/tests/reference/flops.py" "$root/build/gpuhost"
    "$python" "$root/tests/reference/exported_cases.py" "$root/build/gpuhost"
    "$python" "$root/tests/reference/triton_kernels.py" "$root/build/gpuhost"
    "$root/tests/survival/full.sh"
    install_packages "${installing_packages[@]}"
    install_conda_linters
    "$root/tests/package/install.sh" "$root/build"
    "$root/tests/package/bare_debian.sh"
    if has_cuda; then
      "$root/tests/reference/record.sh" "$python"
      install_pytorch_cpu
      "$python" "$root/tests/reference/record_torch.py"
      "$cpu_python" "$root/tests/reference/record_torch.py"
      packages=$(make_package)
      "$root/tests/package/check.sh" "$(grep '\.tar\.gz$' <<<"$packages")"
      "$root/tests/package/wheel.sh" "$(grep '\.whl$' <<<"$packages")"
      "$root/tests/gpu/slow_checks.sh"
    fi
    ;;
  bench)
    build_gpuhost
    install_pytorch
    find_nsight fetch
    if (($# == 0)) || [[ " $* " == *" decode "* ]]; then
      export GPUHOST_LLAMA_BENCH=$cache/llama-cpp/bin/llama-bench
      [[ -x $GPUHOST_LLAMA_BENCH ]] || conda_install llama-cpp 'llama.cpp=*=cpu*'
    fi
    build build matmul_loop
    if has_cuda; then
      build build nvtx_program
      build build fake_cuda
    fi
    "$root/tests/bench/all.sh" "$python" "$@"
    ;;
  sanitize)
    # A finding must not pass for the exit code 1 that some tests expect.
    # Before GCC 14, LeakSanitizer can misread a loaded library's thread-local block and crash. It still finds the
    # block through the loader when it does not intercept the call.
    export ASAN_OPTIONS=exitcode=99:intercept_tls_get_addr=0 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
    find_nsight "${GPUHOST_SKIPS_FAIL:-}"
    GPUHOST_CUDA_ARCHITECTURES=90 run_tests build-sanitize -DGPUHOST_SANITIZE=ON
    ;;
  lint)
    install_packages "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}"
    install_conda_linters
    GPUHOST_CUDA_ARCHITECTURES=all build build-lint tests -DGPUHOST_WERROR=ON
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
