"""tokenizer.py [TEXT...]: loading and encoding, beside Hugging Face's tokenizers on one thread.

The text is the manual by default.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tokenizers import Tokenizer

sys.path.insert(0, str(Path(__file__).parents[1] / "reference"))
from compare_tokenizer_json import GPT2, SMOL, Json, download, families

ROOT = Path(__file__).resolve().parents[2]
ROUNDS = 3
SCRIPT = """
local gh = require("gpuhost")
local text, started = io.read("*a"), os.clock()
local tokenizer = gh.data.tokenizer(gh.options({ folder = { required = true } }).folder)
local loaded = os.clock()
local ids = tokenizer:encode(text)
print(loaded - started, os.clock() - loaded, #ids)
"""


def write_families(scratch: Path) -> dict[str, Path]:
    """The steps of Llama 3, Qwen and Mistral, around four vocabularies joined into one about as large as theirs."""

    def read(name: str) -> Json:
        return dict(json.loads((download(name) / "tokenizer.json").read_text(encoding="utf-8")))

    joined = read(GPT2)
    for name in (SMOL, "EleutherAI/pythia-70m", "openai/whisper-tiny"):
        joined["model"]["vocab"] |= read(name)["model"]["vocab"]
    folders = {}
    for name, description in families(joined).items():
        folders[name] = scratch / name
        folders[name].mkdir()
        text = json.dumps(description, ensure_ascii=False, indent=2)
        (folders[name] / "tokenizer.json").write_text(text, encoding="utf-8")
    return folders


def time_both(script: Path, folder: Path, text: str) -> list[float]:
    """CPU seconds to load and to encode: gpuhost's, then those of tokenizers."""
    command = [str(ROOT / "build/gpuhost"), "run", str(script), "--folder", str(folder), "--log-level", "error"]
    *ours, count = subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout.split()
    started = time.process_time()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    loaded = time.process_time()
    ids = tokenizer.encode_batch_fast([text])[0].ids  # Its quickest call, which keeps no offsets.
    encoded = time.process_time()
    assert len(ids) == int(count), f"{len(ids)} ids against gpuhost's {int(count)}"
    return [*map(float, ours), loaded - started, encoded - loaded]


def main() -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    paths = [Path(path) for path in sys.argv[1:]] or sorted((ROOT / "docs").rglob("*.md"))
    text = "".join(path.read_text(encoding="utf-8") for path in paths)
    print(f"{len(text.encode()) / 1e6:.1f} MB of text; ms for gpuhost and for tokenizers, and how many times as fast")
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(scratch) / "encode.lua"
        script.write_text(SCRIPT)
        for name, folder in {
            "SmolLM2": download(SMOL),
            "GPT-2": download(GPT2),
            **write_families(Path(scratch)),
        }.items():
            rounds = [time_both(script, folder, text) for _ in range(ROUNDS)]
            load, encode, peer_load, peer_encode = (1e3 * min(seconds) for seconds in zip(*rounds, strict=True))
            print(
                f"{name:8} {(folder / 'tokenizer.json').stat().st_size / 1e6:4.1f} MB"
                f"  load {load:4.0f} {peer_load:4.0f} {peer_load / load:4.1f}x"
                f"  encode {encode:4.0f} {peer_encode:4.0f} {peer_encode / encode:4.1f}x"
            )


if __name__ == "__main__":
    main()
