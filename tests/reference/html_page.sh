#!/usr/bin/env bash
# html_page.sh PYTHON: the HTML export in real Chromium, which is installed if it is missing, as is Playwright.
# scripts/setup.sh test-full runs it.
set -euo pipefail
python=$1
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
tools=${XDG_CACHE_HOME:-$HOME/.cache}/gpuhost/browser
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if ! command -v chromium >/dev/null; then
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium \
    fonts-dejavu-core >/dev/null
fi
if ! "$tools/bin/python" -c 'import playwright' 2>/dev/null; then
  "$python" -m venv "$tools"
  "$tools/bin/pip" install --quiet playwright==1.66.1
fi

echo "== the HTML page in Chromium"
build/gpuhost run tests/reference/page_sources.lua --device cpu --no-report --folder "$scratch"
"$tools/bin/python" tests/reference/html_page.py "$(command -v chromium)" "$scratch"
