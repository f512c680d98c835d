#!/usr/bin/env bash
# ranks.sh PYTHON: under real mpirun, on the CPU, a report names the rank that was slowed. scripts/setup.sh test-full
# runs it.
set -euo pipefail
python=$1
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# shellcheck source=tests/reference/mpirun.sh
source tests/reference/mpirun.sh

cat >"$scratch/steps.lua" <<'LUA'
local gh = require("gpuhost")
local opts = gh.options({ slow = { default = 0, help = "the rank that does four times the work" } })
local rank = tonumber(os.getenv("OMPI_COMM_WORLD_RANK") or os.getenv("PMI_RANK"))
local x = gh.randn({ 256, 256 })
x:matmul(x)
gh.trace.start()
for _ = 1, 10 do
  gh.trace.step()
  for _ = 1, rank == opts.slow and 80 or 20 do
    x:matmul(x):free()
  end
end
gh.trace.stop()
LUA

for slow in 1 0; do
  echo "== rank $slow of two is slowed"
  job=$scratch/job-$slow
  mpirun -n 2 build/gpuhost run "$scratch/steps.lua" --slow "$slow" --device cpu --threads 1 --no-report --output "$job"
  build/gpuhost report "$job"
  named=$(build/gpuhost report "$job" --format json |
    "$python" -c 'import json, sys; print(json.load(sys.stdin)["job"]["straggler"])')
  if [[ $named != "$slow" ]]; then
    echo "MISS the straggler was rank $slow, and the report names $named" >&2
    exit 1
  fi
done
