"""Builds an earlier commit of gpuhost, as a benchmark's peer."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def build(commit: str) -> Path:
    folder = ROOT / "build" / "earlier" / commit
    if not (folder / "build" / "gpuhost").exists():
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "x"], cwd=folder, input=archive, check=True)
        for command in (["-B", "build", "-DGPUHOST_CUDA=OFF"], ["--build", "build", "-j", str(os.cpu_count())]):
            subprocess.run(["cmake", *command], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder / "build" / "gpuhost"
