#!/usr/bin/env bash
# wheel.sh WHEEL: in a minimal Debian root with only Python, a user who is not root installs the wheel in each way and
# uses it. Then the root gets the build's packages, and the user installs the checkout's last commit from its git URL.
# Needs root, and downloads about 3 GB of NVIDIA's wheels.
set -euo pipefail
(($# == 1)) || {
  echo "Usage: tests/package/wheel.sh WHEEL" >&2
  exit 2
}
# shellcheck source=tests/package/debian_root.sh
source "$(dirname "${BASH_SOURCE[0]}")/debian_root.sh"

echo "== a minimal Debian 12 with Python"
make_root /srv/gpuhost python3,python3-venv,python3-pip
cp "$1" "$checkout/tests/package/wheel_user.sh" "$root/srv/"
# A real trace where the reference data is at hand, and otherwise a small one in PyTorch's format.
trace=$checkout/../shared/traces/kineto/2025-h100-qwen.json.gz
if [[ -f $trace ]]; then
  gzip -dc "$trace" >"$root/srv/trace.json"
else
  cp "$checkout/tests/fixtures/format6/trace.json" "$root/srv/"
fi
in_root root /root useradd --create-home user
in_root root /root chown -R user /srv
in_root user /home/user bash /srv/wheel_user.sh wheel

echo "== with git, but not the build's packages"
apt_install() { in_root root /root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null; }
apt_install git
in_root user /home/user bash /srv/wheel_user.sh git-refused

echo "== with the build's packages, and no CUDA toolkit"
mapfile -t build_packages <"$checkout/packaging/debian-packages.txt"
apt_install "${build_packages[@]}"
in_root user /home/user bash /srv/wheel_user.sh git
echo "The wheel and the git URL install, and run."
