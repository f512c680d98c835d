#!/usr/bin/env bash
# install_hta.sh PYTHON: installs Holistic Trace Analysis if it is missing, and prints the Python that has it.
set -euo pipefail
venv=${XDG_CACHE_HOME:-$HOME/.cache}/gpuhost/trace-viewers/hta
if ! "$venv/bin/python" -c 'import hta.trace_analysis' 2>/dev/null; then
  "$1" -m venv "$venv"
  # Without its own list of dependencies, which has all of JupyterLab.
  "$venv/bin/pip" install --quiet 'pandas<3' networkx plotly pydot psutil pyyaml >&2
  "$venv/bin/pip" install --quiet --no-deps HolisticTraceAnalysis==0.5.0 >&2
fi
echo "$venv/bin/python"
