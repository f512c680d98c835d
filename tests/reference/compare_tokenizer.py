"""compare_tokenizer.py GPUHOST GPT2_FOLDER SCRATCH: encodes awkward texts with gpuhost and with tokenizers."""

import json
import random
import subprocess
import sys
import unicodedata
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

KNOWN_IDS = {
    "The meaning of life is": "464 3616 286 1204 318",
    "Hello, world!": "15496 11 995 0",
    "hello world": "31373 995",
    " hello  world\n\n": "23748 220 995 628",
    "a\n\nb": "64 198 198 65",
    "\tx   y ": "197 87 220 220 331 220",
    "I'm sure they'll say DON'T": "40 1101 1654 484 1183 910 23917 6 51",
    "1234567 + 3.14": "10163 2231 3134 1343 513 13 1415",
    "na\u00efve caf\u00e9": "2616 38776 40304",
    "你好": "19526 254 25001 121",
    "👋🌍": "41840 233 8582 234 235",
    "<|endoftext|>": "27 91 437 1659 5239 91 29",
}

FRAGMENTS = [
    *" \n\t\r\v\f\0\x1c\x1f\x7f\x85\xa0\xad\u1680\u180e\u2003\u200b\u200d\u2028\u2029\u202f\u3000\ufeff\ufffd",
    *"'’sStTdm019.,!-#_éßİǅʰ²½Ⅷ٣५你の한ا\u0301\u093e\ufe0f👋🏽𝐀\U0010ffff",
    *["  ", "\n\n", "\r\n", "'s", "'re", "'ve", "'ll", "'LL", " the", "ing", "<|endoftext|>"],
]

# Reads texts that each follow a line with their length, and prints a line of ids for each.
SCRIPT = """
local gh = require("gpuhost")
local tokenizer = gh.data.tokenizer(gh.options({ folder = { required = true } }).folder)
for length in io.lines() do
  local text = io.read(tonumber(length))
  local ids = tokenizer:encode(text, { parse_special = false })
  assert(tokenizer:decode(ids) == text, "decoding does not give the text back")
  print(table.concat(ids, " "))
end
"""


def reference_tokenizer(folder: Path) -> Any:
    """GPT-2's, with <|endoftext|> as ordinary text."""
    merges = (folder / "merges.txt").read_text(encoding="utf-8").splitlines()[1:]
    vocab = json.loads((folder / "vocab.json").read_text(encoding="utf-8"))
    splitting = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    model = {"type": "BPE", "vocab": vocab, "merges": [line.split(" ") for line in merges]}
    tokenizer = Tokenizer.from_str(json.dumps({"version": "1.0", "pre_tokenizer": splitting, "model": model}))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # From tokenizers 1.0 on.


def assigned_characters() -> list[str]:
    return [chr(code) for code in range(0x110000) if unicodedata.category(chr(code)) not in ("Cn", "Co", "Cs")]


def awkward_texts(characters: list[str]) -> list[str]:
    chance = random.Random(0)
    # Whether 's is one token tells a character's class, and so does the fate of the space before it.
    texts = [f"a{c}'s1{c}1 {c}!{c}'t  {c}" for c in characters]
    texts += ["".join(chance.choices(FRAGMENTS, k=chance.randint(1, 30))) for _ in range(30000)]
    texts += [fragment * 20001 for fragment in ["a", " ", "\n", "0", "=", "你", "👋"]]
    return [*texts, "".join(chance.choices("etaoinshr", k=200000))]


def main() -> None:
    gpuhost, folder, scratch = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    characters = assigned_characters()
    texts = awkward_texts(characters)
    reference = reference_tokenizer(folder)
    expected = {text: " ".join(map(str, reference.encode(text).ids)) for text in texts} | KNOWN_IDS

    (scratch / "encode.lua").write_text(SCRIPT)
    command = [gpuhost, "run", scratch / "encode.lua", "--folder", folder]
    records = b"".join(b"%d\n%s" % (len(text.encode()), text.encode()) for text in expected)
    lines = subprocess.run(command, input=records, stdout=subprocess.PIPE, check=True).stdout.decode().splitlines()
    misses = [(text, got) for text, got in zip(expected, lines, strict=True) if got != expected[text]]
    for text, got in misses[:10]:
        print(f"MISS {text[:60]!a}: got {got[:100]}, expected {expected[text][:100]}")
    print(f"{len(expected) - len(misses)} of {len(expected)} texts agree, with {len(characters)} distinct characters")
    sys.exit(1 if misses else 0)


if __name__ == "__main__":
    main()
