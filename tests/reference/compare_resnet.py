"""Compares timm's released ResNets in gpuhost and in PyTorch: logits, and one training step.

python tests/reference/compare_resnet.py build/gpuhost
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import timm
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).parents[2]
FAKE_GPU = ROOT / "build" / "fake_cuda"
LIMITS = {
    "logits": 1e-4,
    "loss": 2e-4,  # It is the difference of two terms, and each has the logits' error.
    "running": 1e-5,
    "classifier": 1e-4,
    "stepped": 1e-5,
    # Rounding moves a few inputs of ReLU across zero, and each changes the gradients of all earlier layers. So these
    # limits are wide, and timm's own error in f32 is shown beside them.
    "median gradient": 0.01,
    "worst gradient": 0.03,
}


def pytorch_outputs(name: str, inputs: dict[str, torch.Tensor], dtype: torch.dtype) -> dict[str, torch.Tensor]:
    model, images = timm.create_model(name, pretrained=True).to(dtype), inputs["images"].to(dtype)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-4)
    outputs = {"logits": model.eval()(images)}
    outputs["loss"] = torch.nn.functional.cross_entropy(model.train()(images), inputs["labels"])
    outputs["loss"].backward()
    optimizer.step()
    outputs |= {f"grad.{key}": parameter.grad for key, parameter in model.named_parameters()}
    outputs |= {f"state.{key}": value for key, value in model.state_dict().items()}
    return {key: value.detach() for key, value in outputs.items()}


def gpuhost_outputs(folder: str, inputs: dict[str, torch.Tensor], device: str) -> dict[str, torch.Tensor]:
    with tempfile.TemporaryDirectory() as scratch:
        save_file(inputs, f"{scratch}/in.safetensors")
        command = [sys.argv[1], "run", Path(__file__).with_name("resnet_outputs.lua"), "--device", device]
        command += ["--weights", folder, "--inputs", f"{scratch}/in.safetensors", "--outputs", f"{scratch}/out"]
        subprocess.run(command, check=True, env=os.environ | {"LD_LIBRARY_PATH": str(FAKE_GPU)})
        return {key: value.clone() for key, value in load_file(f"{scratch}/out").items()}


def errors_of(got: dict[str, torch.Tensor], exact: dict[str, torch.Tensor]) -> dict[str, float]:
    """Logits and loss by the largest difference, and the others by the norm of the difference over their own."""
    assert got.keys() == exact.keys(), got.keys() ^ exact.keys()
    assert all(got[key] == exact[key] for key in exact if key.endswith("num_batches_tracked"))

    def relative(part: str) -> torch.Tensor:
        return torch.stack([(got[key] - exact[key]).norm() / exact[key].norm() for key in exact if part in key])

    errors = {key: (got[key] - exact[key]).abs().max() for key in ("logits", "loss")}
    errors |= {"running": relative(".running_").max(), "classifier": relative("grad.fc.").max()}
    errors |= {"median gradient": relative("grad.").median(), "worst gradient": relative("grad.").max()}
    errors["stepped"] = relative("state.fc.").max()
    return {key: error.item() for key, error in errors.items()}


def main() -> None:
    runs = [("resnet18", "cpu", (4, 3, 224, 224)), ("resnet18", "cpu", (3, 3, 75, 101))]
    runs += [("resnet50", "cpu", (2, 3, 224, 224))] + [("resnet18", "cuda", (2, 3, 64, 64))] * FAKE_GPU.is_dir()
    misses = []
    for architecture, device, shape in runs:
        name = f"{architecture}.a1_in1k"
        folder = snapshot_download(f"timm/{name}", allow_patterns=["config.json", "model.safetensors"])
        torch.manual_seed(0)
        inputs = {"images": torch.randn(shape), "labels": torch.randint(1000, shape[:1])}
        exact = pytorch_outputs(name, inputs, torch.float64)
        ours = errors_of(gpuhost_outputs(folder, inputs, device), exact)
        theirs = errors_of(pytorch_outputs(name, inputs, torch.float32), exact)
        print(f"{name} on {'the fake GPU' if device == 'cuda' else device}, {shape}, against timm in f64:")
        for key, limit in LIMITS.items():
            print(f"  {key:<16} {ours[key]:.1e} (limit {limit:.0e}; timm in f32: {theirs[key]:.1e})")
            misses += [] if ours[key] <= limit else [f"{name} {key}"]
    sys.exit(f"MISS: {', '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()
