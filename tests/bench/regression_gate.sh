#!/usr/bin/env bash
# regression_gate.sh [GPUHOST [PAIRS [OPTION...]]]: how often diff --fail-above 10% is wrong on this machine.
#
# Compares PAIRS (20) identical pairs, and as many in which B does 25% more work, with three alternating runs a
# side, on one thread unless the options, which go to gpuhost run, say otherwise. Exits with 1 if over 5% of the
# first are called a regression, or under 90% of the second. KEEP=FOLDER keeps the runs there.
set -euo pipefail
gpuhost=${1:-build/gpuhost}
pairs=${2:-20}
options=(--threads 1 "${@:3}")
script=$(dirname "${BASH_SOURCE[0]}")/regression_gate.lua
runs=${KEEP:-$(mktemp -d)}
[[ -n ${KEEP:-} ]] || trap 'rm -rf "$runs"' EXIT

measure() { "$gpuhost" run "$script" "${options[@]}" --products "$1" -o "$2" --force --no-report -l error; }

# compare NAME PRODUCTS_IN_B: prints the row, and succeeds if it is a regression.
compare() {
  local folder=$runs/$1 code=0 run
  mkdir -p "$folder/a" "$folder/b"
  for run in 1 2 3; do
    measure 4 "$folder/a/$run.sqlite" && measure "$2" "$folder/b/$run.sqlite" || exit
  done
  "$gpuhost" diff "$folder/a" "$folder/b" --fail-above 10% >"$folder/diff.txt" || code=$?
  if ((code != 0 && code != 3)); then
    cat "$folder/diff.txt" >&2
    exit "$code"
  fi
  printf '%-13s%s\n' "$1" "$(sed -n 's/^products *//p' "$folder/diff.txt")"
  ((code == 3))
}

false_alarms=0 caught=0
for ((pair = 1; pair <= pairs; pair++)); do
  if compare "identical-$pair" 4; then ((++false_alarms)); fi
  if compare "planted-$pair" 5; then ((++caught)); fi
done
echo "Called a regression: $false_alarms of $pairs identical pairs, and $caught of $pairs with 25% more work, in $SECONDS s"
((20 * false_alarms <= pairs && 10 * caught >= 9 * pairs))
