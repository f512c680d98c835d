#!/usr/bin/env bash
# full.sh [exhaustive]: the long forms of the survival tests, on build/. `exhaustive` also fails each of the many
# allocations that SQLite makes while it parses.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
GPUHOST_SWEEPS=${1:-full} ctest --test-dir build --tests-regex '^survival/' --parallel "$(nproc)" \
  --output-on-failure --no-tests=error
