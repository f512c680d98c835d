"""Fills the wheel with an installed tree: bin/gpuhost as a script, and the rest as data beside it.

scripts/package.sh names its tree in GPUHOST_WHEEL_TREE, and the tree's platform tag in GPUHOST_WHEEL_PLATFORM.
Without them, as when pip installs from git, the tree is built here and uses this machine's libraries.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The compiler and the headers of the cuda device. 13.0's machine code and PTX suit every driver for CUDA 13.
TOOLKIT_WHEELS = [
    "nvidia-cublas==13.*",
    "nvidia-cuda-cccl==13.0.*",
    "nvidia-cuda-crt==13.0.*",
    "nvidia-cuda-cupti==13.0.*",
    "nvidia-cuda-nvcc==13.0.*",
    "nvidia-cuda-nvrtc==13.0.*",
    "nvidia-cuda-profiler-api==13.0.*",
    "nvidia-cuda-runtime==13.0.*",
    "nvidia-cudnn-cu13>=9.10.2,<10",
    "nvidia-nvtx==13.0.*",
    "nvidia-nvvm==13.0.*",
]


def missing_packages(source: Path, problem: str) -> SystemExit:
    packages = " ".join((source / "packaging/debian-packages.txt").read_text().split())
    return SystemExit(
        f"gpuhost cannot be built from its source here: {problem.strip()}\n\n"
        f"On Debian or Ubuntu, this installs what the build needs:\n\n    sudo apt-get install {packages}\n\n"
        "A ready wheel, which scripts/setup.sh package makes on another machine, needs none of these."
    )


def configure(source: Path, build: Path, options: list[str]) -> bool:
    """Returns whether the build lacks only a complete CUDA toolkit."""
    if not shutil.which("cmake"):
        raise missing_packages(source, "cmake was not found.")
    options = ["-DBUILD_TESTING=OFF", *options, *shlex.split(os.environ.get("CMAKE_ARGS", ""))]
    if architectures := os.environ.get("GPUHOST_CUDA_ARCHITECTURES"):
        options.append(f"-DGPUHOST_CUDA_ARCHITECTURES={architectures}")
    result = subprocess.run(["cmake", "-S", str(source), "-B", str(build), *options], capture_output=True, text=True)
    if result.returncode != 0:
        raise missing_packages(source, result.stderr)
    return "has no cuda device" in result.stdout + result.stderr


def run_cmake(*arguments: str) -> None:
    if subprocess.run(["cmake", *arguments]).returncode != 0:
        raise SystemExit(f"gpuhost was not built: cmake {shlex.join(arguments)} failed, as shown above.")


def build_tree(source: Path, scratch: Path) -> Path:
    build, tree = scratch / "build", scratch / "tree"
    if configure(source, build, []):
        compilers = [path for folder in sys.path for path in Path(folder).glob("nvidia/cu13/bin/nvcc")]
        shutil.rmtree(build)  # Its cache may hold another toolkit's headers.
        if not compilers or configure(source, build, [f"-DGPUHOST_NVCC={compilers[0]}"]):
            raise SystemExit(
                "gpuhost found neither a complete CUDA toolkit nor these wheels, which pip brings unless it is given "
                f"--no-build-isolation: {' '.join(TOOLKIT_WHEELS)}\n"
                "CMAKE_ARGS=-DGPUHOST_CUDA=OFF builds it without the cuda device and gpuhost record."
            )
    run_cmake("--build", str(build), "--parallel", str(len(os.sched_getaffinity(0))))
    run_cmake("--install", str(build), "--prefix", str(tree))
    return tree


class WheelHook(BuildHookInterface):  # type: ignore[misc]
    scratch: tempfile.TemporaryDirectory[str] | None = None  # Removed at exit, once the wheel is written.

    def dependencies(self) -> list[str]:
        if "GPUHOST_WHEEL_TREE" in os.environ:
            return []
        with tempfile.TemporaryDirectory() as build:
            return TOOLKIT_WHEELS if configure(Path(self.root), Path(build), []) else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if "GPUHOST_WHEEL_TREE" in os.environ:
            tree, platform = Path(os.environ["GPUHOST_WHEEL_TREE"]), os.environ["GPUHOST_WHEEL_PLATFORM"]
        else:
            self.scratch = tempfile.TemporaryDirectory()
            tree, platform = build_tree(Path(self.root), Path(self.scratch.name)), "linux_x86_64"
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False
        build_data["shared_scripts"] = {str(tree / "bin/gpuhost"): "gpuhost"}
        # File by file: with bypass-selection, hatchling leaves out whatever it finds in a folder.
        data = [path for folder in ("libexec", "share") for path in (tree / folder).rglob("*") if path.is_file()]
        build_data["shared_data"] = {str(path): str(path.relative_to(tree)) for path in data}
