#!/usr/bin/env bash
# check.sh TARBALL [FAKE_CUDA_FOLDER]: shows that the tarball runs with nothing but glibc and a driver.
# Where namespaces are allowed, it runs read-only in a root that holds nothing else; the loader's own log is
# checked either way. The fake GPU's libraries default to those of build/.
set -euo pipefail
export LC_ALL=C

die() {
  echo "package check: $*" >&2
  exit 1
}

(($# == 1 || $# == 2)) || die "usage: tests/package/check.sh TARBALL [FAKE_CUDA_FOLDER]"
tarball=$1
fakes=${2:-$(dirname "${BASH_SOURCE[0]}")/../../build/fake_cuda}
[[ -f $fakes/libcuda.so.1 ]] || die "there is no fake GPU in $fakes; run scripts/setup.sh test first"
glibc_names=(ld-linux-x86-64.so.2 libc.so.6 libm.so.6 libmvec.so.1 libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1)
tiny=(--depth 2 --seq-len 16 --batch-size 2 --vocab-size 64 --head-dim 16)

scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf --one-file-system "$scratch"' EXIT
jail=$scratch/root
place="a folder/with spaces"
tree=$jail/$place
libraries=$tree/libexec/gpuhost licenses=$tree/share/doc/gpuhost/licenses
mkdir -p "$tree" "$jail"/{bin,fake,lib64,links,proc,tmp,lib/x86_64-linux-gnu}
tar -xzf "$tarball" -C "$tree" --strip-components=1
cp "$fakes"/*.so.* "$jail/fake/"
ln -s "../$place/bin/gpuhost" "$jail/links/gpuhost"

echo "== contents"
(($(stat -c %s "$tarball") < 64 << 20)) || die "the tarball is not under 64 MiB"
for library in "$libraries"/*; do
  name=${library##*/}
  [[ " ${glibc_names[*]} " != *" $name "* && ! $name =~ ^lib(cu|nv) ]] || die "$name may not be bundled"
  terms=$(grep -F "$name: " "$licenses/INDEX.txt" | sed 's/.*: \(.*\); .*/\1/') || die "$name has no licence"
  [[ -s $licenses/$terms ]] || die "licenses/$terms is missing"
done
newest=$(objdump -T "$tree/bin/gpuhost" "$libraries"/* | sed -n 's/.*GLIBC_\([0-9][0-9.]*\).*/\1/p' | sort -V | tail -1)
stated=$(sed -n 's/.*glibc \([0-9.]*\) or later.*/\1/p' "$tree/README.txt")
printf '%s\n' "$newest" "$stated" | sort -V -C || die "the README says glibc $stated, but $newest is needed"
[[ $(readelf -d "$tree/bin/gpuhost" "$libraries"/*) != *'(RPATH)'* ]] || die "an RPATH would override LD_LIBRARY_PATH"
for folder in "$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")" "$HOME/." /usr/local/cuda-1 /targets/x86_64-linux/include/; do
  ! grep -qF "$folder" "$tree/bin/gpuhost" || die "the binary names $folder of the machine that built it"
done

# The self-test starts its workers through /bin/sh.
glibc_folder=$(dirname "$(ldd /bin/sh | awk '$1 == "libc.so.6" { print $3 }')")
for name in "${glibc_names[@]}"; do
  cp "$glibc_folder/$name" "$jail/lib/x86_64-linux-gnu/"
done
cp /lib64/ld-linux-x86-64.so.2 "$jail/lib64/"
cp /bin/sh "$jail/bin/"

# shellcheck disable=SC2016 # The inner shell expands these.
enter=(unshare --map-root-user --mount sh -c '
  mount --rbind /proc "$1/proc" && mount --bind -o ro "$2" "$2" && root=$1 && shift 2 &&
    exec unshare --root="$root" --wd=/tmp "$@"' sh "$jail" "$tree")
if "${enter[@]}" /bin/sh -c : 2>/dev/null; then
  top=''
  echo "== in a root with only glibc, /bin/sh and /proc"
else
  top=$jail enter=(env -C "$jail/tmp")
  echo "== namespaces are not allowed here, so only the loader's log shows what is loaded"
fi

# inside LIBRARY_PATH PROGRAM [ARG...]: prints the output. Fails if the program does, or if any of its processes
# loads a library that is not the tarball's, glibc's or the fake's.
inside() {
  local loaded
  rm -f "$jail"/tmp/loader.*
  # shellcheck disable=SC2016
  env -i PATH="$PATH" timeout 300 "${enter[@]}" /bin/sh -c '
    export LD_DEBUG=libs LD_DEBUG_OUTPUT="$1/tmp/loader" GPUHOST_CUDA_PATH="$1/fake" LD_LIBRARY_PATH="$2"
    shift 2 && exec "$@"' sh "$top" "$@" >"$scratch/out" 2>&1 || die "${*:2} failed:"$'\n'"$(<"$scratch/out")"
  sed -n 's/.*calling init: //p' "$jail"/tmp/loader.* | sort -u >"$scratch/loaded"
  grep -qF "$top/$place/" "$scratch/loaded" || die "${*:2} loaded nothing from the tarball"
  while read -r loaded; do
    [[ $loaded == "$top/$place"/* || $loaded == "$top"/fake/* || " ${glibc_names[*]} " == *" ${loaded##*/} "* ]] ||
      die "${*:2} loaded $loaded"
  done <"$scratch/loaded"
}

expect() { grep -qE "$1" "$scratch/out" || die "expected /$1/ in:"$'\n'"$(<"$scratch/out")"; }

gpuhost=$top/$place/bin/gpuhost
echo "a step on the CPU"
inside '' "$gpuhost" run profile_step.lua --device cpu "${tiny[@]}"
expect '^loss: [0-9]'
for name in libstdc++.so.6 libgcc_s.so.1 libz.so.1; do
  grep -qF "/$name" "$scratch/loaded" || die "NVIDIA's libraries need $name, and it is not loaded"
done

echo "native stacks"
inside '' "$gpuhost" run profile_step.lua --device cpu --stacks native -o "$top/tmp/stacks.sqlite" "${tiny[@]}"
inside '' "$gpuhost" sql "$top/tmp/stacks.sqlite" "SELECT DISTINCT file FROM stacks WHERE is_inlined AND line > 0"
expect 'host/tensor/dispatch\.c'

echo "doctor, on the fake GPU"
inside "$top/fake" "$top/links/gpuhost" doctor --selftest --only transfers --only "launches against records"
expect '^cuda:0 +Fake'
expect '^2 passed, 0 failed'

echo "a step as a graph, on the fake GPU"
inside "$top/fake" "$gpuhost" run profile_step.lua --device cuda --graph "${tiny[@]}"
expect '^loss: [0-9]'

echo "== with the system's libraries on LD_LIBRARY_PATH, as in many containers"
LD_LIBRARY_PATH=$glibc_folder "$tree/bin/gpuhost" run profile_step.lua --device cpu -o "$scratch/system.sqlite" \
  "${tiny[@]}" >"$scratch/out" 2>&1 || die "a step failed:"$'\n'"$(<"$scratch/out")"
expect '^loss: [0-9]'

echo "== gpu_check.sh, on the fake GPU"
LD_LIBRARY_PATH=$jail/fake timeout 300 "$tree/scripts/gpu_check.sh" --depths 2 --python none --output "$scratch/run" \
  >"$scratch/out" 2>&1 || die "gpu_check.sh failed:"$'\n'"$(<"$scratch/out")"
expect '^Parts: 7 passed, 0 failed'
for file in bench/torch_step.py bench/torch_compiled.py reference/nanochat.py; do
  [[ -f $tree/share/gpuhost/tests/$file ]] || die "tests/$file is missing"
done
echo "The tarball needs glibc $stated or later, and runs."
