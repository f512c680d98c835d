"""Compiles kernels with the real Triton, which needs no GPU, and has gpuhost run their PTX on the CPU."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax(x, y, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    row = tl.load(x + places, mask=columns < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + places, powers / tl.sum(powers, 0), mask=columns < width)


@triton.jit
def layer_norm(x, weight, bias, y, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside, places = columns < width, tl.program_id(0) * width + columns
    row = tl.load(x + places, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, 0) / width, 0.0)
    scaled = centred * tl.rsqrt(tl.sum(centred * centred, 0) / width + 1e-5)
    tl.store(y + places, scaled * tl.load(weight + columns, inside) + tl.load(bias + columns, inside), mask=inside)


@triton.jit
def locked_sum(x, total, lock, width, BLOCK: tl.constexpr):
    """Adds up rows under a lock, as a layer norm's backward pass does with its weight's gradient."""
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * width + columns, mask=columns < width)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + columns, tl.load(total + columns, mask=columns < width) + row, mask=columns < width)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def double_in_place(x, count, BLOCK: tl.constexpr):
    """With fewer elements than threads, Triton has several threads load each, and one store it."""
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + places, 2 * tl.load(x + places, mask=places < count), mask=places < count)


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr, STEP: tl.constexpr):
    rows, columns = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(a + rows[:, None] * k + inner[None, :], (rows[:, None] < m) & (inner[None, :] < k), 0.0)
        right = tl.load(b + inner[:, None] * n + columns[None, :], (inner[:, None] < k) & (columns[None, :] < n), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + columns[None, :], total, (rows[:, None] < m) & (columns[None, :] < n))


@triton.jit
def attention(q, k, v, out, length, scale, WIDTH: tl.constexpr, TILE: tl.constexpr):
    """Causal, for one head in each column of the grid."""
    head, rows, columns = (
        tl.program_id(1) * length * WIDTH,
        tl.program_id(0) * TILE + tl.arange(0, TILE),
        tl.arange(0, WIDTH),
    )
    queries = tl.load(q + head + rows[:, None] * WIDTH + columns[None, :])
    highest, sums = tl.full((TILE,), -float("inf"), tl.float32), tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        keys = start + tl.arange(0, TILE)
        places = head + keys[:, None] * WIDTH + columns[None, :]
        scores = tl.dot(queries, tl.trans(tl.load(k + places))) * scale
        scores = tl.where(rows[:, None] >= keys[None, :], scores, -float("inf"))
        raised = tl.maximum(highest, tl.max(scores, 1))
        powers, decay = tl.exp(scores - raised[:, None]), tl.exp(highest - raised)
        total = tl.dot(powers.to(queries.dtype), tl.load(v + places), total * decay[:, None])
        highest, sums = raised, sums * decay + tl.sum(powers, 1)
    tl.store(out + head + rows[:, None] * WIDTH + columns[None, :], total / sums[:, None])


# The file's name, the kernel, its parameters' types, its constants, and how many are multiples of 16.
CASES = [
    ("softmax", softmax, "*fp32 *fp32 i32", {"BLOCK": 1024}, 2),
    ("layer_norm", layer_norm, "*bf16 *fp32 *fp32 *fp32 i32", {"BLOCK": 512}, 5),
    ("locked_sum", locked_sum, "*fp32 *fp32 *i32 i32", {"BLOCK": 256}, 3),
    ("double_in_place", double_in_place, "*fp32 i32", {"BLOCK": 16}, 1),
    ("matmul_f16", matmul, "*fp16 *fp16 *fp32 i32 i32 i32", {"TILE": 64, "STEP": 32}, 6),
    ("matmul_bf16", matmul, "*bf16 *bf16 *fp32 i32 i32 i32", {"TILE": 32, "STEP": 16}, 3),
    ("matmul_f32", matmul, "*fp32 *fp32 *fp32 i32 i32 i32", {"TILE": 64, "STEP": 32}, 6),
    ("attention", attention, "*fp16 *fp16 *fp16 *fp32 i32 fp32", {"WIDTH": 64, "TILE": 64}, 5),
]


def compile_all(folder: Path) -> None:
    launches = {}
    for name, kernel, types, constants, aligned in CASES:
        signature = dict(zip(kernel.arg_names, types.split() + ["constexpr"] * len(constants), strict=True))
        hints = {(index,): [["tt.divisibility", 16]] for index in range(aligned)}
        source = ASTSource(kernel, signature, constants, hints)
        compiled = triton.compile(source, target=GPUTarget("cuda", 80, 32), options={"num_stages": 3})
        (folder / f"{name}.ptx").write_text(compiled.asm["ptx"])
        launches[name] = {
            "name": compiled.metadata.name,
            "types": types.split(),
            "block": 32 * compiled.metadata.num_warps,
            "shared": compiled.metadata.shared,
        }
    (folder / "launches.json").write_text(json.dumps(launches))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[2] if len(sys.argv) > 2 else scratch)
        compile_all(folder)
        script = Path(__file__).with_name("triton_kernels.lua")
        subprocess.run([sys.argv[1], "run", script, "--device", "cpu", "--folder", folder], check=True)


if __name__ == "__main__":
    main()
