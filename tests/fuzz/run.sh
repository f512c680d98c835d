#!/usr/bin/env bash
# Fuzzes the readers with libFuzzer, all at once: tests/fuzz/run.sh [SECONDS] [TARGET...]
# The target ptx has a harness of its own: build/fuzz/ptx/harness FILE repeats what that finds.
# It needs build/, clang and libclang-rt-dev. Each target's corpus, log and findings stay in build/fuzz/TARGET.
# To repeat a finding: GPUHOST_FUZZ_TARGET=TARGET build/fuzz/harness FILE, which leaves what it read in TARGET/work.
set -euo pipefail
cd "$(dirname "$0")/../.."

seconds=${1:-600}
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || targets=(safetensors tokens checkpoint llmc_weights bpe tokenizer_json llmc_tokenizer kineto chrome graphs ncu_csv ncu_text param nsys run_file ptx)
out=build/fuzz
sanitize=("-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all)

# Compiles the caller's array `stale`, which has three words for each source. The arguments are further flags.
compile() {
  [ ${#stale[@]} -eq 0 ] || printf '%s\n' "${stale[@]}" | xargs -n 3 -P "$(nproc)" \
    clang -c -O1 -gline-tables-only -std=gnu17 -D_GNU_SOURCE -I. -Ihost "${sanitize[@]}" "$@"
}

# Links what gpuhost does, but with instrumented copies of the readers and the harness for its main.
build() {
  cmake --build build --target gpuhost -j "$(nproc)" >/dev/null
  mkdir -p $out/objects
  local words word source object inputs=() stale=()
  read -ra words <build/CMakeFiles/gpuhost.dir/link.txt
  for word in "${words[@]//\"/}"; do
    source=${word#CMakeFiles/*.dir/} source=${source%.o}
    case $source in
    host/vm/main.c | host/base/json*.c | host/base/torch_names.c | host/store/forwards.c | host/data/*.c | host/store/import/*.c | host/store/dependencies/*.c | host/store/query/*.c)
      [ "$source" != host/vm/main.c ] || source=tests/fuzz/harness.c
      object=$out/objects/${source##*/}.o
      [[ $object -nt build/$word && $object -nt $source ]] || stale+=("$source" -o "$object")
      inputs+=("$object")
      ;;
    *) case $word in *.o) inputs+=("build/$word") ;; /*.so | -l*) inputs+=("$word") ;; esac ;;
    esac
  done
  local flags
  read -ra flags <<<"$(pkg-config --cflags luajit)"
  compile "${flags[@]}"
  clang++ "${sanitize[@]}" -rdynamic "${inputs[@]}" -o $out/harness
}

# The seeds are the modules that the executor's tests generate, and with nvcc also our own kernels. The dictionary has
# the words of the executor's strings.
build_ptx() {
  local folder=$out/ptx source object objects=() stale=()
  mkdir -p $folder/objects $folder/seeds
  for source in host/device/ptx/*.c host/base/{clock,intern,status}.c tests/fuzz/ptx*.c; do
    object=$folder/objects/${source##*/}.o
    [[ -e $object && -z $(find "$source" host/device/ptx/*.h -newer "$object") ]] || stale+=("$source" -o "$object")
    objects+=("$object")
  done
  compile -fno-strict-aliasing -ffp-contract=off -fno-sanitize-coverage=trace-cmp
  clang "${sanitize[@]}" "${objects[@]}" -lxxhash -lm -o $folder/harness
  grep -ho '"[^"]*"' host/device/ptx/*.c | grep -oE '[.%]?[A-Za-z][A-Za-z0-9_:.]+' | sort -u | sed 's/.*/"&"\n".&"/' \
    >$folder/dictionary
  [ -z "$(ls $folder/seeds)" ] || return 0
  cmake --build build --target ptx_test >/dev/null
  GPUHOST_PTX_SEEDS=$folder/seeds build/tests/ptx_test >/dev/null 2>&1
  command -v nvcc >/dev/null || return 0
  for source in tests/support/*.cu tests/support/styles/*.cu; do
    nvcc -w -ptx -lineinfo -arch=sm_90 -DTILE=8 "$source" -o - |
      awk -v stem="$folder/seeds/${source##*/}" '/\.entry/ { n++ } n == 0 { head = head $0 "\n"; next }
        { file = stem n ".ptx"; if (!seen[n]++) printf "%s", head >file; print >file }'
  done
}

# Prints one row of the table, and fails if the target found anything.
fuzz() {
  local folder=$out/$1 status=0 wall user system executions findings TIMEFORMAT='%R %U %S'
  local command=("$out/harness" -timeout=60 -rss_limit_mb=1500 -malloc_limit_mb=256)
  # A module may have 1 GiB of variables, and a block as much of stack.
  [ "$1" != ptx ] || command=("$folder/harness" -timeout=10 -rss_limit_mb=3000 -malloc_limit_mb=1100 -max_len=8192
    -len_control=0 -dict="$folder/dictionary")
  rm -rf "$folder/findings"
  mkdir -p "$folder/corpus" "$folder/findings"
  { time GPUHOST_FUZZ_TARGET=$1 "${command[@]}" "$folder/corpus" "$folder/seeds" -max_total_time="$seconds" \
    -close_fd_mask=3 -print_final_stats=1 -report_slow_units=30 \
    -artifact_prefix="$folder/findings/" >"$folder/log" 2>&1; } 2>"$folder/time" || status=$?
  read -r wall user system < <(tail -n 1 "$folder/time")
  executions=$(sed -n 's/^stat::number_of_executed_units: *//p' "$folder/log")
  findings=$(find "$folder/findings" -type f ! -name '*.txt' | wc -l)
  awk "BEGIN { printf \"%-16s %8.0f %8.0f %12d %9d %5d\n\", \"$1\", $wall, $user + $system, ${executions:-0}, $findings, $status }"
  [ "$status" -eq 0 ] && [ "$findings" -eq 0 ]
}

export CUDA_VISIBLE_DEVICES=-1 OMP_NUM_THREADS=1 LC_ALL=C ASAN_OPTIONS=detect_leaks=0:quarantine_size_mb=32
[[ " ${targets[*]} " != *" ptx "* ]] || build_ptx
if [ "${targets[*]}" != ptx ]; then
  build
  [[ -d $out/run_file/seeds && $out/seeding.sqlite -nt tests/fuzz/seeds.lua ]] ||
    build/gpuhost run tests/fuzz/seeds.lua -o $out/seeding.sqlite --force -l error >/dev/null
fi
for target in "${targets[@]}"; do
  [ -d "$out/$target/seeds" ] || { echo "there is no target '$target'" >&2 && exit 2; }
done

printf '%-16s %8s %8s %12s %9s %5s\n' target 'wall, s' 'CPU, s' executions findings exit
jobs=() failed=0
for target in "${targets[@]}"; do
  fuzz "$target" &
  jobs+=($!)
done
for job in "${jobs[@]}"; do
  wait "$job" || failed=1
done
exit $failed
