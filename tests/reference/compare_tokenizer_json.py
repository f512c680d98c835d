"""compare_tokenizer_json.py GPUHOST [TEXT...]: compares tokenizer.json's ids with those of tokenizers and transformers.

It downloads four small tokenizers. Those of Llama 3, Qwen and Mistral are stood in for by their steps around GPT-2's
vocabulary, and further configurations are drawn at random. TEXT is a long sample, such as Shakespeare.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer, pre_tokenizers
from transformers import AutoTokenizer

Json = dict[str, Any]
Encode = Callable[[str], list[int]]

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = CONTRACTIONS + r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACES
QWEN = LLAMA3.replace("{1,3}", "")
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*" + SPACES
PATTERNS = [LLAMA3, r"\s+", r"\s", "a*", r"\b", "(?=b)", "^.|.$", r"\w{2}", r"\p{N}{1,2}+", r"[\p{L}&&[^a]]", r"\h", ""]
BEHAVIORS = ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
ADDED = ["<s>", "<s>>", "ab", "b a", "  ", "\n", "e\u0301", "你", " <m>", "1"]
FRAGMENTS = [
    *" \n\t\r\v\0\x04\x1c\x85\xa0\u180e\u2003\u200d\u2028\u3000\ufeff'’sSſ019.,/_éßİǅ²Ⅷ你한\u0301\u0323\u11a7가👋ⓐ",
    *[
        "  ",
        "\n\n",
        "\r\n",
        "'s",
        "'LL",
        " the",
        "ing",
        "HTTPServer",
        "12345",
        "<|endoftext|>",
        "<|im_start|>",
        "<mask>",
    ],
]
CHAT = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nIs 12345 café?  <|im_end|>\n<|im_start|>assistant\n"

# Reads texts that each follow a line with their length and a folder, and prints two lines of ids for each.
SCRIPT = """
local gh = require("gpuhost")
local opened, tokenizer
for line in io.lines() do
  local length, folder = line:match("(%d+) (.*)")
  opened, tokenizer = folder, opened == folder and tokenizer or gh.data.tokenizer(folder)
  local text = io.read(tonumber(length))
  print(table.concat(tokenizer:encode(text), " "))
  print(table.concat(tokenizer:tokens(text):tolist(), " "))
end
"""


def download(name: str) -> Path:
    return Path(snapshot_download(name, allow_patterns=["*token*.json", "vocab.json", "merges.txt", "config.json"]))


def split(pattern: Json, behavior: str = "Isolated", invert: bool = False) -> Json:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}


def byte_level(add_prefix_space: bool = False, use_regex: bool = False) -> Json:
    return {"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": True, "use_regex": use_regex}


def added(content: str, **flags: bool) -> Json:
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return {"id": 0, "content": content, **plain, **flags}


def describe(model: Json, steps: list[Json], tokens: list[Json], **stages: Any) -> Json:
    splitting = {"type": "Sequence", "pretokenizers": steps}
    return {"added_tokens": tokens, "pre_tokenizer": splitting, "decoder": byte_level(), **stages, "model": model}


def every_merge(vocab: dict[str, int]) -> list[list[str]]:
    """Each way to make each token of two others, as in a tokenizer that was converted from tiktoken."""
    halves = ([name[:cut], name[cut:]] for name in sorted(vocab, key=vocab.__getitem__) for cut in range(1, len(name)))
    return [pair for pair in halves if pair[0] in vocab and pair[1] in vocab]


def families(gpt2: Json) -> dict[str, Json]:
    # GPT-2 has no tokens across its own cuts, so without these a missed cut would not show.
    extra = ["123456", ".Ċ", ".ĊĊ", "ĠĠ", "ĠĠĠ", "ĠĊ", ",the", "'L", "'LL", "PS", "a1", "Ġthe1", "/Ċ"]
    vocab = {name: i for i, name in enumerate(dict.fromkeys([*gpt2["model"]["vocab"], *extra]))}
    converted = {"type": "BPE", "vocab": vocab, "merges": every_merge(vocab), "ignore_merges": True}
    trained = {"type": "BPE", "vocab": vocab, "merges": [*gpt2["model"]["merges"], ". Ċ", "Ġ Ġ", "Ġ Ċ", ", the"]}
    tokens = [added("<|begin_of_text|>"), added("<|im_start|>"), added("<|im_end|>"), added("<mask>", special=False)]
    single = [{"SpecialToken": {"id": "bos", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    bos = {"bos": {"id": "bos", "ids": [len(vocab)], "tokens": ["<|begin_of_text|>"]}}
    template = {"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": bos}
    wrapping = {"type": "Sequence", "processors": [byte_level(), template]}
    return {
        "llama3": describe(converted, [split({"Regex": LLAMA3}), byte_level()], tokens, post_processor=wrapping),
        "qwen": describe(trained, [split({"Regex": QWEN}), byte_level()], tokens, normalizer={"type": "NFC"}),
        "tekken": describe(converted, [split({"Regex": TEKKEN}), byte_level()], tokens, post_processor=template),
    }


def random_configuration(chance: random.Random) -> Json:
    def coin() -> bool:
        return chance.random() < 0.5

    def step() -> Json:
        pattern = {"Regex": chance.choice(PATTERNS)} if coin() else {"String": chance.choice([" ", "ab", ".", "Ġ", ""])}
        digits = {"type": "Digits", "individual_digits": coin()}
        return digits if chance.random() < 0.2 else split(pattern, chance.choice(BEHAVIORS), coin())

    names, merges = list("abĠĊ1.²Â"), []
    for _ in range(150):
        merges.append([chance.choice(names[:30]), chance.choice(names[:30])])
        names.append("".join(merges[-1]))
    chance.shuffle(merges)
    alphabet = [name for name in sorted(pre_tokenizers.ByteLevel.alphabet()) if name not in "e<"]
    vocab = {name: i for i, name in enumerate(dict.fromkeys([*alphabet, *names, "<unk>"]))}
    model = {"type": "BPE", "vocab": vocab, "merges": merges, "ignore_merges": coin(), "fuse_unk": coin()}
    steps = [step() for _ in range(chance.randint(0, 3))]
    steps.insert(len(steps) if coin() else chance.randint(0, len(steps)), byte_level(coin(), coin()))
    # tokenizers panics if a token strips into white space that another has taken.
    contents = chance.sample(ADDED, chance.randint(0, 5))
    flags = ["single_word", "rstrip", "normalized", "special"]
    tokens = [added(c, lstrip=coin() and not c.isspace(), **{flag: coin() for flag in flags}) for c in contents]
    model["unk_token"] = "<unk>" if coin() else None
    return describe(model, steps, tokens, normalizer={"type": "NFC"} if coin() else None)


def class_probes() -> dict[str, Json]:
    """Tokenizers whose ids show what each character counts as: an x joins the next byte unless a cut lies between."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = [[mark, name] for mark in "x1." for name in alphabet]
    model = {"type": "BPE", "vocab": {n: i for i, n in enumerate([*alphabet, *map("".join, merges)])}, "merges": merges}
    categories = ["Lu", "Ll", "Lm", "Lo", "Han", "Mn", "Mc", "Nd", "No", "P", "S", "Cf", "Z"]
    # Which marks are removed, before or after a character, depends on its category.
    numbered = "|".join(rf"[x1.](?=[x1.]{{{i % 3}}}\p{{{name}}})" for i, name in enumerate(categories[::2]))
    removed = "|".join(rf"(?<=\p{{{name}}})[x1.]{{{i + 1}}}" for i, name in enumerate(categories[1::2]))
    digits = {"type": "Digits", "individual_digits": True}
    return {
        "GPT-2's classes": describe(model, [byte_level(use_regex=True)], []),
        "categories": describe(model, [split({"Regex": f"{numbered}|{removed}"}, "Removed"), byte_level()], []),
        "Digits and whole words": describe(model, [digits, byte_level()], [added(".", single_word=True, rstrip=True)]),
        "NFC": describe(model, [byte_level()], [], normalizer={"type": "NFC"}),
    }


def every_character(probe: str) -> list[str]:
    planes = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200), 0x10FFFF]
    forms = {
        "GPT-2's classes": "x{0}1{0}.{0}\n",
        "categories": "x1.{0}x1.x1.\n",
        "Digits and whole words": "x{0} .{0}\n",
        "NFC": "\u0345{0}\u0334 {1} 가{0}",
    }
    texts = [forms[probe].format(chr(code), unicodedata.normalize("NFD", chr(code))) for code in planes]
    return ["".join(texts[first : first + 64]) for first in range(0, len(texts), 64)]


class Comparison:
    def __init__(self, gpuhost: str, scratch: Path) -> None:
        self.scratch, self.misses, self.folders = scratch, 0, 0
        (scratch / "encode.lua").write_text(SCRIPT)
        self.command = [gpuhost, "run", str(scratch / "encode.lua"), "--log-level", "error"]

    def new_folder(self) -> Path:
        self.folders += 1
        (folder := self.scratch / str(self.folders)).mkdir()
        return folder

    def write(self, description: Json) -> Path:
        folder = self.new_folder()
        (folder / "tokenizer.json").write_text(json.dumps(description, ensure_ascii=False), encoding="utf-8")
        return folder

    def check(self, title: str, cases: list[tuple[Path, list[str]]], by_transformers: bool = False) -> None:
        expected, records = [], []
        for folder, texts in cases:
            prompt, corpus = transformers_encoders(folder) if by_transformers else tokenizers_encoders(folder)
            expected += [(folder, text, " ".join(map(str, f(text)))) for text in texts for f in (prompt, corpus)]
            records += [b"%d %s\n%s" % (len(text.encode()), bytes(folder), text.encode()) for text in texts]
        output = subprocess.run(self.command, input=b"".join(records), stdout=subprocess.PIPE, check=True).stdout
        misses = [
            (*case, got) for case, got in zip(expected, output.decode().splitlines(), strict=True) if got != case[2]
        ]
        for folder, text, ids, got in misses[:3]:
            print(f"MISS {folder} {text[:60]!a}: got {got[:100]}, expected {ids[:100]}")
        print(f"{title}: {len(expected) - len(misses)} of {len(expected)} encodings agree", flush=True)
        self.misses += len(misses)


def tokenizers_encoders(folder: Path) -> tuple[Encode, Encode]:
    """What :encode and :tokens should give."""
    prompt, corpus = (Tokenizer.from_file(str(folder / "tokenizer.json")) for _ in range(2))
    corpus.encode_special_tokens = True
    return lambda text: prompt.encode(text).ids, lambda text: corpus.encode(text, add_special_tokens=False).ids


def transformers_encoders(folder: Path) -> tuple[Encode, Encode]:
    prompt, corpus = (AutoTokenizer.from_pretrained(folder, split_special_tokens=splits) for splits in (False, True))
    return (
        lambda text: prompt.encode(text, verbose=False),
        lambda text: corpus.encode(text, add_special_tokens=False, verbose=False),
    )


def without_tokenizer_json(comparison: Comparison, gpt2: Path) -> list[Path]:
    """GPT-2's two files, beside each way to name added tokens."""
    by_id = {"50257": added("<|im_start|>"), "50258": added("<mask>", lstrip=True), "50259": added("  ", special=False)}
    by_id = {key: {name: value for name, value in token.items() if name != "id"} for key, token in by_id.items()}
    variants: list[dict[str, Json]] = [
        {"tokenizer_config.json": {}},
        {"tokenizer_config.json": {"added_tokens_decoder": by_id, "add_prefix_space": True, "add_bos_token": True}},
        {"tokenizer_config.json": {"pad_token": "<mask>", "additional_special_tokens": ["<|im_start|>", "<|im_end|>"]}},
        {
            "tokenizer_config.json": {},
            "added_tokens.json": {"<|im_end|>": 50258, "<|im_start|>": 50257, "  ": 50259},
            "special_tokens_map.json": {"eos_token": "<|im_end|>", "unk_token": "<|endoftext|>"},
        },
    ]
    folders = [comparison.new_folder() for _ in variants]
    for folder, variant in zip(folders, variants, strict=True):
        for name in ("vocab.json", "merges.txt", "config.json"):
            shutil.copy(gpt2 / name, folder)
        for name, contents in variant.items():
            (folder / name).write_text(json.dumps(contents))
    return folders


def compare_all(comparison: Comparison, long_texts: list[str]) -> None:
    chance = random.Random(0)

    def draw(fragments: list[str], count: int) -> list[str]:
        return ["".join(chance.choices(fragments, k=chance.randint(0, 20))) for _ in range(count)]

    texts = [CHAT, *draw(FRAGMENTS, 3000), *(fragment * 20001 for fragment in "a \n0你")]
    folders = {name: download(name) for name in (SMOL, GPT2, "FacebookAI/roberta-base", "EleutherAI/pythia-70m")}
    gpt2 = json.loads((folders[GPT2] / "tokenizer.json").read_text(encoding="utf-8"))
    folders |= {name: comparison.write(description) for name, description in families(gpt2).items()}
    for name, folder in folders.items():
        comparison.check(name, [(folder, texts + long_texts)])
    # transformers 5 drops SmolLM2's Digits step, which shows only where a digit follows a run of white space.
    comparison.check("SmolLM2 in transformers", [(folders[SMOL], [CHAT, *long_texts])], by_transformers=True)
    pairs = [(folder, texts[:300]) for folder in without_tokenizer_json(comparison, folders[GPT2])]
    comparison.check("vocab.json and merges.txt in transformers", pairs, by_transformers=True)
    for name, description in class_probes().items():
        comparison.check(f"{name}, on every character", [(comparison.write(description), every_character(name))])
    fragments = [*ADDED, *"aabb  1.²_é", *FRAGMENTS[:20:3]]
    drawn = [(comparison.write(random_configuration(chance)), draw(fragments, 40)) for _ in range(1000)]
    comparison.check("random configurations", drawn)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(sys.argv[1], Path(scratch))
        compare_all(comparison, [Path(path).read_text(encoding="utf-8") for path in sys.argv[2:]])
    sys.exit(1 if comparison.misses else 0)


if __name__ == "__main__":
    main()
