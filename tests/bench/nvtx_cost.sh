#!/usr/bin/env bash
# nvtx_cost.sh [BUILD [PAIRS [TURNS]]]: what an NVTX push and pop cost the calling thread under gpuhost record and
# under nsys, run in turn. The goal is a ratio of 0.25 or less. BUILD needs the target nvtx_program.
set -euo pipefail
build=$(realpath "${1:-$(dirname "${BASH_SOURCE[0]}")/../../build}")
pairs=${2:-1000000}
turns=${3:-5}
nsys=${GPUHOST_NSYS:-$(command -v nsys)} || {
  echo "nvtx_cost.sh: there is no nsys on the PATH or in GPUHOST_NSYS" >&2
  exit 1
}
program=("$build/tests/real_cuda/nvtx_program" pairs "$pairs")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

for ((turn = 0; turn < turns; turn++)); do
  "$build/gpuhost" record --no-report --force -o run.sqlite -- "${program[@]}" >>ours
  kept=$("$build/gpuhost" sql run.sqlite 'SELECT count(end_ns) FROM ranges' --format csv | tail -n 1 | tr -d '\r')
  [[ $kept == "$pairs" ]] || {
    echo "nvtx_cost.sh: gpuhost record kept $kept of $pairs ranges" >&2
    exit 1
  }
  "$nsys" profile -t nvtx --sample=none --cpuctxsw=none -f true -o report "${program[@]}" |
    grep -E '^[0-9.]+ [0-9.]+$' >>theirs
done

median() {
  cut -d ' ' -f "$2" "$1" | LC_ALL=C sort -n | sed -n "$(((turns + 1) / 2))p"
}
echo "An NVTX pair, in ns: the median of $turns runs of $pairs pairs"
printf '%-12s %15s %8s %7s\n' '' 'gpuhost record' nsys ratio
column=0
for clock in 'thread CPU' wall; do
  column=$((column + 1))
  LC_ALL=C awk -v clock="$clock" -v ours="$(median ours $column)" -v theirs="$(median theirs $column)" \
    'BEGIN { printf "%-12s %15.1f %8.1f %7.3f\n", clock, ours, theirs, ours / theirs }'
done
