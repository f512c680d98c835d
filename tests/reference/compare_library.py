"""Has gpuhost take optimizer steps on tensors that the safetensors library wrote, and checks what it saves."""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

SCRIPT = """
local gh = require("gpuhost")
local tensors = gh.load("in.safetensors")
local METHODS = {
  { "SGD", { lr = 0.1 } },
  { "SGD", { lr = 0.1, momentum = 0.9, weight_decay = 0.01 } },
  { "SGD", { lr = 0.1, momentum = 0.9, nesterov = true } },
  { "Adam", { lr = 0.1, weight_decay = 0.1 } },
  { "AdamW", { lr = 0.1, betas = { 0.8, 0.9 }, eps = 1e-3 } },
}
for i, method in ipairs(METHODS) do
  local parameter = tensors.start:clone():requires_grad_()
  local optimizer = gh.optim[method[1]]({ parameter }, method[2])
  for step = 0, tensors.grads:size(0) - 1 do
    parameter.grad = tensors.grads:select(0, step)
    optimizer:step()
  end
  tensors["end" .. i] = parameter
end
gh.save("out.safetensors", tensors)
"""
METHODS = [
    (torch.optim.SGD, {"lr": 0.1}),
    (torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}),
    (torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    (torch.optim.Adam, {"lr": 0.1, "weight_decay": 0.1}),
    (torch.optim.AdamW, {"lr": 0.1, "betas": (0.8, 0.9), "eps": 1e-3}),
]


def main() -> None:
    torch.manual_seed(0)
    given = {"start": torch.randn(257, 129), "grads": torch.randn(5, 257, 129), "empty é": torch.zeros(0, 3)}
    for dtype in (torch.bfloat16, torch.float16, torch.int32, torch.int64, torch.bool):
        given[str(dtype)] = (100 * torch.randn(3, 11)).to(dtype)
    with tempfile.TemporaryDirectory() as folder:
        save_file(given, f"{folder}/in.safetensors")
        Path(folder, "steps.lua").write_text(SCRIPT)
        subprocess.run([Path(sys.argv[1]).resolve(), "run", "steps.lua", "-d", "cpu"], cwd=folder, check=True)
        saved = load_file(f"{folder}/out.safetensors")

    for name, tensor in given.items():
        torch.testing.assert_close(saved[name], tensor, rtol=0, atol=0)
    for i, (method, options) in enumerate(METHODS, 1):
        parameter = given["start"].double().requires_grad_()
        optimizer = method([parameter], **options)
        for grad in given["grads"]:
            parameter.grad = grad.double()
            optimizer.step()
        torch.testing.assert_close(saved[f"end{i}"].double(), parameter.detach(), rtol=1e-4, atol=1e-4)
    print(f"{len(given)} tensors came back unchanged, and {len(METHODS)} optimizers agree")


if __name__ == "__main__":
    main()
