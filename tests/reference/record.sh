#!/usr/bin/env bash
# record.sh PYTHON: compares gpuhost record with real nsys, and runs under a real mpirun. The build needs the target
# tests.
set -euo pipefail
python=$(realpath --no-symlinks "$(command -v "$1")")
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
gpuhost=$root/build/gpuhost
program=$root/build/tests/real_cuda/nvtx_program
nsys=${GPUHOST_NSYS:-nsys}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset GPUHOST_RUNS
"$python" -c 'import nvtx' 2>/dev/null || "$python" -m pip install --quiet nvtx

query() {
  "$gpuhost" sql "$1" "$2" --format csv | tail -n +2 | tr -d '\r'
}

# Each range and mark with its parent, on how many threads it was, and how often.
EVENTS="SELECT kind, e.name, p.name, count(DISTINCT e.thread), count(*)
  FROM (SELECT 'range' AS kind, name, parent_id, thread FROM ranges WHERE end_ns IS NOT NULL
        UNION ALL SELECT 'mark', name, range_id, thread FROM marks) AS e
  LEFT JOIN ranges AS p ON p.id = e.parent_id GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"

compare() {
  "$gpuhost" record --no-report --force -o ours.sqlite -- "$@"
  "$nsys" profile -t nvtx --sample=none --cpuctxsw=none -f true -o theirs --export=sqlite "$@" >nsys.log
  query ours.sqlite "$EVENTS" >ours.csv
  query theirs.sqlite "$EVENTS" | diff - ours.csv
  # Also by nsys's own reckoning, which does not go through our importer.
  "$nsys" stats -q -f csv -r nvtx_sum theirs.sqlite | tail -n +2 |
    awk -F , 'NF { sub(/^:/, "", $NF); print $NF "," $3 }' | LC_ALL=C sort >theirs.csv
  query ours.sqlite "SELECT name, count(*) FROM ranges GROUP BY name" | LC_ALL=C sort | diff theirs.csv -
  [[ -s theirs.csv ]]
  echo "the same $(query ours.sqlite 'SELECT count(*) FROM ranges') ranges and" \
    "$(query ours.sqlite 'SELECT count(*) FROM marks') marks"
}

echo "== a C program with four threads, beside nsys"
compare "$program" forms 600
echo "== Python's nvtx package, beside nsys"
compare "$python" "$root/tests/reference/nvtx_ranges.py"

# The second rank's only range must be the longer, and the report on the job's folder must name it.
check_job() {
  local files=("$1"/rank-*.sqlite) lengths=()
  [[ ${#files[@]} == 2 ]]
  for rank in 0 1; do
    [[ $(query "${files[rank]}" "SELECT value FROM run WHERE key IN ('host', 'local_rank', 'rank', 'world_size')
      ORDER BY key" | xargs) == "$(uname -n) $rank $rank 2" ]]
    lengths+=("$(query "${files[rank]}" "SELECT end_ns - start_ns FROM ranges WHERE name = 'work'")")
  done
  ((lengths[1] > lengths[0] + 200000000))
  "$gpuhost" report "$1" | grep 'rank 1 is the straggler'
}

# shellcheck source=tests/reference/mpirun.sh
source "$root/tests/reference/mpirun.sh"
echo "== gpuhost run under mpirun"
cat >slowed.lua <<'LUA'
local gh = require("gpuhost")
local rank = os.getenv("OMPI_COMM_WORLD_RANK") or os.getenv("PMI_RANK")
gh.range("work", function() os.execute("sleep " .. (rank == "1" and 0.6 or 0.1)) end)
LUA
mpirun -n 2 "$gpuhost" run slowed.lua --trace >table.txt
[[ $(grep -c '^File:' table.txt) == 1 ]]
check_job gpuhost-runs/*

echo "== gpuhost record under mpirun"
mpirun -n 2 "$gpuhost" record --no-report -o job -- "$python" -c '
import nvtx, os, time
with nvtx.annotate("work"):
    time.sleep(0.6 if os.getenv("OMPI_COMM_WORLD_RANK", os.getenv("PMI_RANK")) == "1" else 0.1)'
check_job job
