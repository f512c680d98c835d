#!/usr/bin/env bash
# package.sh BUILD_FOLDER: packs that build, and every library it needs but glibc's and NVIDIA's, into a relocatable
# tarball and a wheel in the same folder, and prints their paths. Needs patchelf, binutils, pip, and dpkg for the licences.
# If GPUHOST_ONEDNN was a conda prefix, GCC's libraries come from there too: Debian 12's libstdc++ would shut out
# Ubuntu 22.04, which rented machines run.
set -euo pipefail
export LC_ALL=C

most_bytes=$((64 << 20))
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
glibc_names='^(ld-linux-x86-64|lib(c|m|mvec|dl|pthread|rt|util|resolv))\.so\.'
nvidia_names='^lib(cu|nv)'

die() {
  echo "package: $*" >&2
  exit 1
}

# The Debian package that holds a file. dpkg may know it by its name from before /lib became /usr/lib.
owner_of() {
  local file owner
  file=$(realpath "$1")
  owner=$(dpkg-query -S "$file" 2>/dev/null || dpkg-query -S "${file#/usr}" 2>/dev/null) ||
    die "no Debian package holds $file, so its licence is unknown"
  echo "${owner%%: *}"
}

# add_licence WHAT FILE: the terms of the package that holds FILE, with the common licences that they refer to.
add_licence() {
  local package terms common
  package=$(owner_of "$2")
  terms=/usr/share/doc/${package%%:*}/copyright
  [[ -f $terms ]] || die "$terms is missing; reinstall $package with its documentation"
  cp "$terms" "$licenses/${package%%:*}.txt"
  for common in /usr/share/common-licenses/*; do
    if grep -qF "$common" "$terms"; then
      cp "$common" "$licenses/common/"
    fi
  done
  printf '%s: %s.txt; source package %s\n' "$1" "${package%%:*}" \
    "$(dpkg-query -W -f '${source:Package} ${source:Version}' "$package")" >>"$licenses/INDEX.txt"
}

# add_conda_licence WHAT FILE: likewise for oneDNN and GCC's libraries from conda-forge.
add_conda_licence() {
  local file package
  file=$(realpath "$2")
  package=$(grep -lF "\"lib/${file##*/}\"" "$conda"/conda-meta/*.json) || die "no conda package holds $file"
  package=$(basename "$package" .json)
  case $package in
    onednn-*) cat "$conda"/share/doc/dnnl/{LICENSE,THIRD-PARTY-PROGRAMS} ;;
    libgcc-* | libgomp-* | libstdcxx-*)
      cat "$conda/share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION" /usr/share/common-licenses/GPL-3
      ;;
    *) die "the licence of $package is unknown" ;;
  esac >"$licenses/${package%%-*}.txt"
  echo "$1: ${package%%-*}.txt; conda-forge's $package" >>"$licenses/INDEX.txt"
}

add_libraries() {
  local listing name path
  listing=$(env -u LD_LIBRARY_PATH -u LD_PRELOAD ldd "$build/gpuhost")
  while read -r name path; do
    [[ $name =~ $glibc_names ]] && continue
    [[ $name =~ $nvidia_names ]] && die "gpuhost is linked to NVIDIA's $name, which may not be bundled"
    [[ -f $path ]] || die "$name was not found"
    if [[ -n $conda && $(realpath "$path") == "$(realpath "$conda")"/* ]]; then
      strip --strip-unneeded -o "$libraries/$name" "$path"
      add_conda_licence "$name" "$path"
    else
      install -m 644 "$path" "$libraries/$name"
      add_licence "$name" "$path"
    fi
  done < <(grep -F ' => ' <<<"$listing" | sed -E 's/ => (.*) \(0x[0-9a-f]+\)$/ \1/')
}

# Run paths are DT_RUNPATH, which yields to LD_LIBRARY_PATH and does not apply to NVIDIA's libraries. Nor is it
# inherited, so each bundled library that needs another gets its own.
# shellcheck disable=SC2016 # $ORIGIN is the loader's.
set_run_paths() {
  local library
  patchelf --set-rpath '$ORIGIN/../libexec/gpuhost' "$tree/bin/gpuhost"
  # That oneDNN needs a newer libstdc++ than a system's folder on LD_LIBRARY_PATH would give it.
  [[ -z $conda ]] || patchelf --add-needed '$ORIGIN/../libexec/gpuhost/libstdc++.so.6' "$tree/bin/gpuhost"
  for library in "$libraries"/*; do
    if [[ $(patchelf --print-needed "$library" | grep -cvE "$glibc_names") != 0 ]]; then
      patchelf --set-rpath '$ORIGIN' "$library"
    else
      patchelf --remove-rpath "$library"
    fi
  done
}

# The oldest that loads the binary and the bundled libraries.
oldest_glibc() {
  find "$tree/bin" "$libraries" -type f -exec readelf --version-info --wide {} + |
    sed -n -E 's/.*Name: GLIBC_ABI_DT_RELR.*/2.36/p; s/.*Name: GLIBC_([0-9.]+) .*/\1/p' | sort -V | tail -n 1
}

write_readme() {
  cat >"$tree/README.txt" <<TEXT
gpuhost $version: a GPU profiling host. It runs from any folder, with no root and no installs.

    bin/gpuhost doctor                  what this machine has, and the remedy for what it lacks
    bin/gpuhost run profile_step.lua    profile a nanochat training step
    scripts/gpu_check.sh                the self-test, and timings beside PyTorch if it is installed

It needs x86-64 Linux with glibc $glibc or later. On a GPU it also needs a driver for CUDA ${cuda%%.*}
and NVIDIA's cuBLASLt, with CUPTI for traces and cuDNN 9 and NVRTC for fused attention. It finds them in a CUDA
toolkit, a conda environment or PyTorch's pip wheels; GPUHOST_CUDA_PATH names any other folder.

Built with $build_line.

Keep bin/ and libexec/ together; a symbolic link to bin/gpuhost works. share/ has the manual (doc/gpuhost/README.md), the
terms of what is bundled (doc/gpuhost/licenses), the man page, shell completion, and the annotated library for editors.
TEXT
}

if (($# != 1)) || [[ $1 == -* ]]; then
  echo "Usage: scripts/package.sh BUILD_FOLDER" >&2
  exit 2
fi
[[ -x $1/gpuhost ]] || die "there is no $1/gpuhost; build it first"
build=$(realpath -- "$1")
for tool in python3 patchelf readelf strip dpkg-query; do
  command -v "$tool" >/dev/null || die "$tool is missing; scripts/setup.sh package installs what is needed"
done
cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }
version=$(cached CMAKE_PROJECT_VERSION) conda=$(cached GPUHOST_ONEDNN)
[[ $(cached GPUHOST_CPU_ISA) == all ]] || die "$build is only for this processor; scripts/setup.sh package builds for all"
findings=$("$build/gpuhost" doctor --format json) || true # This machine's own problems do not matter.
build_line=$(sed -n 's/.*"subject": "build", "found": "\([^"]*\)".*/\1/p' <<<"$findings")
[[ $build_line =~ ^CUDA\ ([0-9.]+) ]] || die "$build/gpuhost has no cuda device; build it with the CUDA toolkit"
cuda=${BASH_REMATCH[1]}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
name=gpuhost-$version-linux-x86_64
tree=$stage/$name
# An environment's lib/ has other packages' libraries, and pip's --target leaves that folder out.
libraries=$tree/libexec/gpuhost licenses=$tree/share/doc/gpuhost/licenses
mkdir -p "$libraries" "$licenses/common"

cmake --install "$build" --prefix "$tree" >/dev/null # With debug information, for --stacks native.
add_libraries
set_run_paths
# NVIDIA's libraries need these and cannot see our run path, so gpuhost has them loaded already.
for library in libstdc++.so.6 libgcc_s.so.1 libz.so.1; do
  [[ $(patchelf --print-needed "$tree/bin/gpuhost") == *"$library"* ]] ||
    patchelf --add-needed "$library" "$tree/bin/gpuhost"
done
add_licence "argparse.lua, in bin/gpuhost" "$(cached ARGPARSE_FILE)"
sed '/\*\//q' "$(cached nvtx3_nvToolsExt_h_DIR)/nvtx3/nvToolsExt.h" >"$licenses/nvtx.txt"
cp /usr/share/common-licenses/Apache-2.0 "$licenses/common/"
echo "NVTX's headers, in bin/gpuhost: nvtx.txt" >>"$licenses/INDEX.txt"
echo "The texts that these cite from /usr/share/common-licenses are in common/." >>"$licenses/INDEX.txt"

ln -s share/gpuhost/scripts "$tree/scripts"
glibc=$(oldest_glibc)
write_readme

tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go=rX -c "$name" |
  gzip -n >"$stage/$name.tar.gz"
GPUHOST_WHEEL_TREE=$tree GPUHOST_WHEEL_PLATFORM=manylinux_${glibc/./_}_x86_64 \
  python3 -m pip wheel --quiet --no-deps --wheel-dir "$stage" "$root" >&2 || die "pip could not make the wheel"
rm -f "$build"/gpuhost-*.whl # So that the pattern names one file.
for package in "$stage"/*.tar.gz "$stage"/*.whl; do
  bytes=$(stat -c %s "$package")
  ((bytes < most_bytes)) || die "${package##*/} has $bytes bytes, and must have fewer than $most_bytes"
  mv "$package" "$build/"
  echo "$build/${package##*/}"
done
