-- Reads vocab.json and merges.txt. They do not say how text is split, so GPT-2's way is taken unless something shows
-- that it is wrong.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local added_tokens = require("gpuhost.data.added_tokens")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local settings_file = require("gpuhost.data.settings_file")
local vocabulary = require("gpuhost.data.vocabulary")

local merges_txt = {}

-- A model that joins what GPT-2 splits has thousands of merges that could never apply here.
local MOST_IDLE_MERGES = 100
-- Only a model that splits off each digit learns more tokens than this with no merge of one.
local MOST_TOKENS_WITHOUT_NUMBERS = 10000
-- The classes of transformers that treat text as GPT-2 does.
local GPT2_CLASSES = { GPT2Tokenizer = true, CodeGenTokenizer = true }

---@param made gpuhost.Vocabulary
---@param vocab gpuhost.SettingsFile
---@param path string
---@param lines string each ends with a line feed
---@return boolean are_foreign whether the merges show that the model splits text otherwise than GPT-2
local function add_merges(made, vocab, path, lines)
  local number, idle_merges = 0, 0
  for line in lines:gmatch("([^\n]*)\n") do
    local left, right, rest = line:match("^[ \t]*([^ \t]*)[ \t]*([^ \t]*)[ \t]*(.*)")
    number = number + 1 -- It serves as the rank.
    if left ~= "" and not (number == 1 and line:find("^#version")) then -- Merges may begin with # too.
      if right == "" or rest ~= "" then
        errors.raise("%s:%d: expected two tokens with a space between them, got '%.99s'", path, number, line)
      end
      local missing = vocabulary.add_merge(made, vocab.root, left, right, number)
      if missing then
        errors.raise("%s:%d: '%.99s' is not a token of %s", path, number, missing, vocab.path)
      end
      local joined = made.bytes_of[vocab.root[left .. right]]
      local is_idle = not joined:find("[\128-\255]") and C.gh_gpt2_splits(joined, #joined)
      idle_merges = idle_merges + (is_idle and 1 or 0)
    end
  end
  return idle_merges > MOST_IDLE_MERGES
    or made.vocab_size > MOST_TOKENS_WITHOUT_NUMBERS and not lines:find("%d", (lines:find("\n")))
end

---@param made gpuhost.Vocabulary
---@param ids table<string, integer> by name
---@param added gpuhost.AddedTokens
---@param config gpuhost.SettingsFile tokenizer_config.json
local function apply_config(made, ids, added, config)
  local class = config:optional(config.root, "tokenizer_class", "string", "GPT2Tokenizer")
  if not GPT2_CLASSES[class:gsub("Fast$", "")] then
    made.foreign_rules = config.path
  end
  local function ids_of(role)
    local is_added = config:optional(config.root, "add_" .. role, "boolean")
    return { is_added and ids[added.roles[role] or "<|endoftext|>"] or nil }
  end
  made.ids_before, made.ids_after = ids_of("bos_token"), ids_of("eos_token")
end

---@param vocab_path string
---@param merges_path string
---@return gpuhost.Vocabulary
function merges_txt.read(vocab_path, merges_path)
  local vocab = settings_file.read(vocab_path)
  local lines, line_count = (settings_file.read_text(merges_path) .. "\n"):gsub("\r\n?", "\n"):gsub("\n", "\n")
  local made = vocabulary.of_names(vocab, vocab.root, { most_merges = line_count, merges_in_rounds = true })
  made.foreign_rules = add_merges(made, vocab, merges_path, lines) and merges_path or nil

  local added = added_tokens.new()
  added:read_folder(files.folder_of(vocab_path))
  local config = added.config
  if config and not added.roles.eos_token and vocab.root["<|endoftext|>"] then -- It is the class's default.
    added:put("<|endoftext|>", { is_special = true })
  end
  added:add_to(made, vocab, vocab.root)
  local step = ffi.new("gh_split_step", { where = C.GH_SPLIT_AS_GPT2 })
  if config then
    apply_config(made, vocab.root, added, config)
    step.adds_space = config:optional(config.root, "add_prefix_space", "boolean", false)
  end
  errors.check(C.gh_tokenizer_add_step(made.encoder, step, nil, 0))
  return made
end

return merges_txt
