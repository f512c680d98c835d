-- Reads Hugging Face's tokenizer.json, if it describes byte-level BPE. Any other part is refused by its name.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local added_tokens = require("gpuhost.data.added_tokens")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local settings_file = require("gpuhost.data.settings_file")
local tables = require("gpuhost.base.tables")
local vocabulary = require("gpuhost.data.vocabulary")

local tokenizer_json = {}

local BEHAVIORS = {
  Isolated = C.GH_MATCH_ISOLATED,
  Removed = C.GH_MATCH_REMOVED,
  MergedWithPrevious = C.GH_MATCH_JOINS_PREVIOUS,
  MergedWithNext = C.GH_MATCH_JOINS_NEXT,
  Contiguous = C.GH_MATCH_JOINS_MATCHES,
}
-- For each stage: where a Sequence keeps its parts, and the types that a part may have.
local STAGES = {
  normalizer = { list = "normalizers", types = { "NFC" } },
  pre_tokenizer = { list = "pretokenizers", types = { "ByteLevel", "Digits", "Split" } },
  post_processor = { list = "processors", types = { "ByteLevel", "TemplateProcessing", "RobertaProcessing" } },
  decoder = { list = "decoders", types = { "ByteLevel" } },
}
local ONLY_BYTE_LEVEL = "gpuhost reads only byte-level BPE"

---A stage's parts in order, with every Sequence opened.
---@param file gpuhost.SettingsFile
---@param name string a key of STAGES
---@return table[]
local function parts_of(file, name)
  local stage, parts = STAGES[name], {}
  local function add(part)
    local kind = file:get(part, "type", "string")
    if kind == "Sequence" then
      file:get(part, stage.list, "list")
      tables.map(file:items(part, stage.list, "object"), add)
    elseif tables.contains(stage.types, kind) then
      table.insert(parts, part)
    else
      file:fail(
        part,
        "type",
        "the %s '%.99s' is not supported; gpuhost has %s",
        name,
        kind,
        table.concat(stage.types, ", ")
      )
    end
  end
  tables.map({ (file:optional(file.root, name, "object")) }, add)
  return parts
end

---@param file gpuhost.SettingsFile
---@param model table
local function check_model(file, model)
  -- Old files do not state the type.
  local kind = file:optional(model, "type", "string")
    or model.merges and "BPE"
    or file:kind_of(model.vocab) == "list" and "Unigram"
    or model.max_input_chars_per_word and "WordPiece"
    or "WordLevel"
  if kind ~= "BPE" then
    file:fail(model, "type", "the model '%.99s' is not supported; %s", kind, ONLY_BYTE_LEVEL)
  elseif file:optional(model, "byte_fallback", "boolean") then
    file:fail(model, "byte_fallback", "SentencePiece's BPE, with byte_fallback, is not supported; %s", ONLY_BYTE_LEVEL)
  end
  for key, harmless in pairs({ dropout = 0, continuing_subword_prefix = "", end_of_word_suffix = "" }) do
    if model[key] ~= nil and model[key] ~= harmless then
      file:fail(model, key, "BPE with %s is not supported", key)
    end
  end
end

---@param file gpuhost.SettingsFile
---@param part table of the pre-tokenizer
---@return table step the fields of gh_split_step
---@return string? pattern
local function read_step(file, part)
  if part.type == "ByteLevel" then
    return {
      where = file:optional(part, "use_regex", "boolean", true) and C.GH_SPLIT_AS_GPT2 or C.GH_SPLIT_NOWHERE,
      adds_space = file:get(part, "add_prefix_space", "boolean"),
      spells_pieces = true,
    }
  elseif part.type == "Digits" then
    local is_each_alone = file:get(part, "individual_digits", "boolean")
    return { where = C.GH_SPLIT_AT_NUMBER, behavior = is_each_alone and BEHAVIORS.Isolated or BEHAVIORS.Contiguous }
  end
  local pattern, behavior = file:get(part, "pattern", "object"), file:get(part, "behavior", "string")
  local step = {
    where = pattern.String and C.GH_SPLIT_AT_STRING or C.GH_SPLIT_AT_REGEX,
    behavior = BEHAVIORS[behavior] or file:fail(part, "behavior", "the behavior '%.99s' is not supported", behavior),
    is_inverted = file:optional(part, "invert", "boolean", false),
  }
  return step, file:get(pattern, pattern.String and "String" or "Regex", "string")
end

---@param file gpuhost.SettingsFile
---@param parts table[] of the pre-tokenizer
---@param made gpuhost.Vocabulary
local function add_steps(file, parts, made)
  for _, part in ipairs(parts) do
    local step, pattern = read_step(file, part)
    if C.gh_tokenizer_add_step(made.encoder, ffi.new("gh_split_step", step), pattern, #(pattern or "")) ~= C.GH_OK then
      file:fail(part, "pattern", "%s", errors.from_host())
    end
  end
end

---@param file gpuhost.SettingsFile
---@param model table
---@param made gpuhost.Vocabulary
local function add_merges(file, model, made)
  local merges = model.merges
  for rank = 1, file.layouts[merges].count do
    local merge, left, right = merges[rank], nil, nil
    if type(merge) == "string" then
      left, right = merge:match("^([^ ]*) ([^ ]*)$")
    elseif type(merge) == "table" and merge[3] == nil then
      left, right = merge[1], merge[2]
    end
    if type(left) ~= "string" or type(right) ~= "string" then
      return file:fail(merges, rank, "merge %d must be two tokens, in a list or with a space between them", rank)
    end
    local missing = vocabulary.add_merge(made, model.vocab, left, right, rank)
    if missing then
      file:fail(merges, rank, "merge %d needs '%.99s', which is not in the vocabulary", rank, missing)
    end
  end
end

---The ids that one part of the post-processor puts around a single text.
---@param file gpuhost.SettingsFile
---@param part table
---@return integer[] before
---@return integer[] after
local function read_template(file, part)
  if part.type == "RobertaProcessing" then
    local function id_of(key)
      return { file:get(file:get(part, key, "list"), 2, "number") }
    end
    return id_of("cls"), id_of("sep")
  end
  local sides = { {} }
  for _, item in ipairs(file:items(part, "single", "object")) do
    if item.Sequence then
      table.insert(sides, {})
    else
      local name = file:get(file:get(item, "SpecialToken", "object"), "id", "string")
      local token = file:get(file:get(part, "special_tokens", "object"), name, "object")
      sides[#sides] = tables.join(sides[#sides], file:items(token, "ids", "number"))
    end
  end
  if #sides ~= 2 then
    file:fail(part, "single", "a TemplateProcessing that has the text %d times is not supported", #sides - 1)
  end
  return sides[1], sides[2]
end

---@param file gpuhost.SettingsFile
---@param parts table[] of the post-processor
---@param made gpuhost.Vocabulary
local function add_template(file, parts, made)
  for _, part in ipairs(parts) do
    if part.type ~= "ByteLevel" then -- That one changes only offsets.
      if made.ids_before then
        file:fail(part, "type", "a post_processor with a second template is not supported")
      end
      made.ids_before, made.ids_after = read_template(file, part)
      for _, id in ipairs(tables.join(made.ids_before, made.ids_after)) do
        if not made.bytes_of[id] then
          file:fail(part, "type", "the post_processor adds the id %s, which is not in the vocabulary", id)
        end
      end
    end
  end
end

---@param path string
---@return gpuhost.Vocabulary
function tokenizer_json.read(path)
  local file = settings_file.read(path)
  local model = file:get(file.root, "model", "object")
  check_model(file, model)
  local steps, normalizers = parts_of(file, "pre_tokenizer"), parts_of(file, "normalizer")
  local byte_levels = #tables.filter(steps, function(step)
    return step.type == "ByteLevel"
  end)
  if byte_levels ~= 1 then
    file:fail(
      file.root,
      "pre_tokenizer",
      "the pre_tokenizer has %d ByteLevel steps, not one; %s",
      byte_levels,
      ONLY_BYTE_LEVEL
    )
  end
  parts_of(file, "decoder")

  local ids, unknown = file:get(model, "vocab", "object"), file:optional(model, "unk_token", "string")
  local made = vocabulary.of_names(file, ids, {
    most_merges = file.layouts[file:get(model, "merges", "list")].count,
    unknown_id = ids[unknown] and vocabulary.check_id(file, ids, unknown, unknown) or nil,
    fuses_unknown = file:optional(model, "fuse_unk", "boolean"),
    drops_unknown = unknown == nil,
    prefers_whole_piece = file:optional(model, "ignore_merges", "boolean"),
    composes = #normalizers > 0,
  })
  add_steps(file, steps, made)
  add_merges(file, model, made)
  local added = added_tokens.new()
  added:read_list(file)
  added:read_folder(files.folder_of(path))
  added:add_to(made, file, ids)
  add_template(file, parts_of(file, "post_processor"), made)
  return made
end

return tokenizer_json
