#!/usr/bin/env bash
# Checks gpuhost on a GPU and times it beside PyTorch, from a checkout or an installed copy.
# The parts run one at a time: even compiling would disturb a timing, and a busy GPU misleads PyTorch's autotuner.
set -uo pipefail

usage() {
  cat <<'TEXT'
Usage: scripts/gpu_check.sh [options]

Times the deepest nanochat step, eager and as a graph, beside torch.compile's, and compares its losses. Then, as
far as the time goes, runs the self-test, the traced steps, the memory-bound kernels, eager PyTorch and the other
depths. Writes all results into one folder and prints the summary.

  --output FOLDER   a new or empty folder (default: gpuhost-runs/DATE-TIME-gpu_check)
  --archive FILE    also packs the results into this new .tar.gz, which stays under 16 MiB
  --device NAME     cuda, cuda:N or cpu (default: cuda)
  --depths LIST     the model's depths (default: 6,12)
  --gpuhost FILE    the binary (default: bin/gpuhost or build/gpuhost of this script's project)
  --python FILE     a Python with PyTorch, or "none" (default: python3, or the one that setup.sh installs)
  --seconds N       the time for all parts together (default: 450)
  --tiny            tiny sizes and no verdicts, to test this script; implied on the CPU and on the fake GPU

Exit code: 0 all is well; 1 a part failed or ran out of time, or losses differ; 2 wrong usage; 3 only an aim was
missed. Finding no PyTorch is reported, and is no failure.
TEXT
}

root=$(dirname "$(dirname "$(realpath -- "${BASH_SOURCE[0]}")")")
bench=$root/tests/bench
output=${GPUHOST_RUNS:-gpuhost-runs}/$(date +%Y%m%d-%H%M%S)-gpu_check
device=cuda depths=6,12 python='' archive='' most_archive_bytes=$((16 << 20)) seconds=450 is_tiny=false timed=30
child='' running='' started=0
gpuhost=$root/build/gpuhost
[[ $root != */share/gpuhost ]] || gpuhost=${root%/share/gpuhost}/bin/gpuhost

say() { echo "gpu_check: $*" >&2; }
refuse() {
  say "$*"
  exit 2
}

# note NAME STATUS SECONDS: a line of parts.tsv, from which the summary starts.
note() {
  printf '%s\t%s\t%s\n' "$@" >>"$output/parts.tsv"
  say "$1: $2 ($3 s)"
}

# part NAME ENDING LIMIT_S COMMAND...: its output goes to NAME.ENDING, and its errors to NAME.log.
part() {
  local name=$1 ending=$2 left=$((seconds - SECONDS)) code
  local limit=$(($3 < left ? $3 : left))
  started=$SECONDS
  shift 3
  if ((limit <= 0)); then
    note "$name" "no time left" 0
    return 1
  fi
  timeout --kill-after=5 "$limit" "$@" >>"$output/$name.$ending" 2>>"$output/$name.log" &
  child=$! running=$name
  wait "$child"
  code=$? child='' running=''
  if ((code == 0)); then
    note "$name" ok $((SECONDS - started))
  elif ((code == 124 || (code == 137 && SECONDS - started >= limit))); then
    note "$name" "out of time" $((SECONDS - started))
  else
    note "$name" "exit code $code" $((SECONDS - started))
  fi
  return "$code"
}

# Packs the results, without the largest files if that is needed to keep to the limit. left-out.txt names those.
pack() {
  local kept partial=$archive.partial bytes
  mapfile -t kept < <(cd "$output" && ls -S) # The names are this script's own.
  while tar -C "$(dirname "$output")" -czf - -- "${kept[@]/#/"${output##*/}/"}" >"$partial"; do
    bytes=$(stat -c %s "$partial") || break
    if ((bytes < most_archive_bytes)); then
      mv "$partial" "$archive" || break
      say "$archive has them in $bytes bytes"
      return
    fi
    [[ -e $output/left-out.txt ]] || kept+=(left-out.txt)
    echo "${kept[0]} ($(stat -c %s "$output/${kept[0]}") bytes) is left out of the archive, to keep it under 16 MiB" |
      tee -a "$output/left-out.txt" >&2
    kept=("${kept[@]:1}")
  done
  rm -f "$partial"
  say "cannot write $archive"
  return 1
}

# Summarises and packs what has run, and returns the script's exit code.
finish() {
  local code summary=(--folder "$output" --timed "$timed")
  ! $is_tiny || summary+=(--tiny)
  timeout --kill-after=5 15 "$gpuhost" run "$bench/summarize.lua" --device cpu --output "$output/summary.sqlite" \
    --format json "${summary[@]}" >"$output/summary.json"
  code=$?
  cat "$output/summary.txt"
  say "the results are in $output"
  [[ -z $archive ]] || pack || code=1
  return $((code == 0 || code == 3 ? code : 1))
}

# timeout puts a part in a process group of its own, which Ctrl-C does not reach.
# shellcheck disable=SC2317 # The traps call it.
stop() {
  trap - INT TERM
  [[ -z $child ]] || kill "$child" 2>/dev/null
  wait
  note "${running:-gpu_check}" interrupted $((SECONDS - started))
  finish
  exit "$1"
}

# experiment NAME SCRIPT [OPTION...]
experiment() {
  part "$1" json 40 "$gpuhost" run "$2" --device "$device" --format json --output "$output/$1.sqlite" "${@:3}"
}

# ours DEPTH SIDE [OPTION...]: without --trace, CUPTI is never loaded.
ours() {
  experiment "d$1-$2" profile_step.lua --with "$bench/keep_times.lua" --depth "$1" "${step[@]}" --steps 0 "${@:3}"
}

find_python() {
  local candidate
  for candidate in python3 "${XDG_CACHE_HOME:-${HOME:-}/.cache}/gpuhost/pytorch/bin/python"; do
    if timeout 5 "$candidate" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo none
}

# peer NAME LIMIT_S [OPTION...]
peer() {
  if [[ $python == none ]]; then
    note "$1" "no PyTorch" 0
  else
    part "$1" json "$2" "${peer_environment[@]}" "$python" -B "$bench/torch_step.py" --device "$peer_device" "${@:3}"
  fi
}

# against_compiled DEPTH
against_compiled() {
  ours "$1" eager
  ours "$1" graph --graph
  peer "d$1-torch-compiled" 300 --depth "$1" "${step[@]}" --compile
}

# traced DEPTH
traced() {
  ours "$1" eager-traced --trace
  ours "$1" graph-traced --graph --trace
}

while (($#)); do
  case $1 in
    -h | --help)
      usage
      exit 0
      ;;
    --tiny) is_tiny=true ;;
    --output | --archive | --device | --depths | --gpuhost | --python | --seconds)
      [[ -n ${2:-} ]] || refuse "$1 needs a value"
      printf -v "${1#--}" %s "$2"
      shift
      ;;
    *) refuse "unknown option '$1'; --help lists the options" ;;
  esac
  shift
done
[[ $device =~ ^(cpu|cuda(:[0-9]+)?)$ ]] || refuse "--device takes cuda, cuda:N or cpu, got '$device'"
[[ $depths =~ ^[1-9][0-9]*(,[1-9][0-9]*)*$ ]] || refuse "--depths takes a list such as 6,12, got '$depths'"
[[ $seconds =~ ^[1-9][0-9]{0,5}$ ]] || refuse "--seconds takes a positive whole number, got '$seconds'"
[[ -f $gpuhost && -x $gpuhost ]] || refuse "there is no $gpuhost; run scripts/setup.sh build, or name it in --gpuhost"
gpuhost=$(realpath -- "$gpuhost") output=$(realpath -m -- "$output")
mkdir -p "$output"
[[ -d $output && -w $output ]] || refuse "cannot write to $output"
[[ -z $(ls -A "$output") ]] || refuse "$output is not empty"
if [[ -n $archive ]]; then
  archive=$(realpath -m -- "$archive")
  [[ ! -e $archive ]] || refuse "$archive exists already"
  [[ -d $(dirname "$archive") && -w $(dirname "$archive") ]] || refuse "cannot write $archive"
fi
mapfile -t depth_list < <(tr , '\n' <<<"$depths" | sort -nru)
trap 'stop 130' INT
trap 'stop 143' TERM

part doctor json 30 "$gpuhost" doctor --format json
peer_device=$device peer_environment=(env)
if [[ $device == cpu ]]; then
  is_tiny=true
elif grep -q '"found": "Fake' "$output/doctor.json" 2>/dev/null; then
  # PyTorch cannot use the fake libraries, and must not load them.
  is_tiny=true peer_device=cpu peer_environment=(env -u LD_LIBRARY_PATH)
fi
[[ -n $python ]] || python=$(find_python)

# Both sides run `unsettled + timed` steps under the clock.
if $is_tiny; then
  unsettled=2 timed=2 checks=(--only transfers) tensors=(--rows 64 --classes 256 --repeats 1)
  sizes=(--batch-size 2 --seq-len 16 --vocab-size 64 --head-dim 16 --aspect-ratio 16)
else
  unsettled=5 checks=() tensors=()
  sizes=(--batch-size 16 --seq-len 1024)
fi
step=("${sizes[@]}" --dtype bf16 --warmup $((unsettled + timed)))

# The most important first, so that the time limit cuts the least important.
deepest=${depth_list[0]}
against_compiled "$deepest"
part selftest log 180 "$gpuhost" doctor --selftest --device "$device" "${checks[@]}"
traced "$deepest"
experiment bandwidth "$bench/bandwidth.lua" "${tensors[@]}"
peer "d$deepest-torch" 60 --depth "$deepest" "${step[@]}"
for depth in "${depth_list[@]:1}"; do
  against_compiled "$depth"
  traced "$depth"
  peer "d$depth-torch" 60 --depth "$depth" "${step[@]}"
done

trap - INT TERM
finish
