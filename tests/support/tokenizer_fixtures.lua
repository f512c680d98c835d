-- Small tokenizer.json files for the specs and the fuzzer.
local data = require("tests.support.data_fixtures")
local json = require("gpuhost.base.json")
local json_reader = require("gpuhost.base.json_reader")
local tables = require("gpuhost.base.tables")

local fixtures = {
  BYTES = { type = "ByteLevel", add_prefix_space = false, use_regex = false },
  LLAMA3_PATTERN = [[(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*]]
    .. [[|\s*[\r\n]+|\s+(?!\S)|\s+]],
}

function fixtures.split(regex, behavior, invert)
  return { type = "Split", pattern = { Regex = regex }, behavior = behavior or "Isolated", invert = invert or false }
end

function fixtures.steps(...)
  return { type = "Sequence", pretokenizers = { ... } }
end

-- A post-processor that puts one id in front.
function fixtures.starting_with(id)
  local single = { { SpecialToken = { id = "<s>" } }, { Sequence = { id = "A" } } }
  return { type = "TemplateProcessing", single = single, special_tokens = { ["<s>"] = { ids = { id } } } }
end

-- The document for a list of pairs of byte strings, with the ids of data_fixtures.vocabulary. `stages` and `model`
-- add or replace members.
function fixtures.document(merges, stages, model)
  local vocab, lines = data.vocabulary(merges)
  local plain =
    { type = "BPE", vocab = json_reader.read(vocab, "vocab"), merges = tables.words(lines:match("\n.*"), "[^\n]+") }
  return tables.merge({ pre_tokenizer = fixtures.BYTES, model = tables.merge(plain, model or {}) }, stages or {})
end

function fixtures.write(folder, document)
  folder:write("tokenizer.json", json.encode(document, 3))
  return folder.root
end

return fixtures
