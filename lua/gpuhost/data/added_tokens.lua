-- The tokens that are found in a text before it is split, such as <|im_start|>, from all the files that name them.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local settings_file = require("gpuhost.data.settings_file")
local tables = require("gpuhost.base.tables")
local vocabulary = require("gpuhost.data.vocabulary")

local added_tokens = {}

---@class gpuhost.AddedTokens
---@field config gpuhost.SettingsFile? tokenizer_config.json
---@field roles table<string, string> a token's content by its role, such as "eos_token"
---@field package contents string[] in the order in which they get ids
---@field package rules table<string, table> by content: the fields of gh_added_token, but for the id
local AddedTokens = {}
AddedTokens.__index = AddedTokens

local ROLES = tables.words("bos_token eos_token unk_token sep_token pad_token cls_token mask_token")
local LISTS_OF_SPECIAL = { "additional_special_tokens", "extra_special_tokens" }

---@return gpuhost.AddedTokens
function added_tokens.new()
  return setmetatable({ roles = {}, contents = {}, rules = {} }, AddedTokens)
end

---@param content string
---@param rule table
function AddedTokens:put(content, rule)
  if content ~= "" and not self.rules[content] then
    table.insert(self.contents, content)
  end
  self.rules[content] = rule
end

---@param file gpuhost.SettingsFile
---@param entry table an object with "content"
---@param is_special? boolean whatever the entry says
---@return string content
---@return table rule
local function read_entry(file, entry, is_special)
  is_special = is_special or file:optional(entry, "special", "boolean", false)
  return file:get(entry, "content", "string"),
    {
      is_special = is_special,
      is_normalized = file:optional(entry, "normalized", "boolean", not is_special),
      is_whole_word = file:optional(entry, "single_word", "boolean", false),
      strips_left = file:optional(entry, "lstrip", "boolean", false),
      strips_right = file:optional(entry, "rstrip", "boolean", false),
    }
end

---@param file gpuhost.SettingsFile tokenizer.json
function AddedTokens:read_list(file)
  for _, entry in ipairs(file:items(file.root, "added_tokens", "object")) do
    self:put(read_entry(file, entry))
  end
end

---@param file gpuhost.SettingsFile tokenizer_config.json
---@param entries table its objects, by their ids as text
function AddedTokens:read_by_id(file, entries)
  local keys = tables.join(file.layouts[entries].keys)
  table.sort(keys, function(a, b)
    return #a < #b or #a == #b and a < b
  end)
  for _, key in ipairs(keys) do
    self:put(read_entry(file, file:get(entries, key, "object")))
  end
end

---@param file gpuhost.SettingsFile added_tokens.json, which gives each content its id
---@param special table<string, table> the rules of those that another file calls special
function AddedTokens:read_by_content(file, special)
  local contents = tables.join(file.layouts[file.root].keys)
  for _, content in ipairs(contents) do
    vocabulary.check_id(file, file.root, content, content)
  end
  table.sort(contents, function(a, b)
    return file.root[a] < file.root[b]
  end)
  for _, content in ipairs(contents) do
    self:put(content, self.rules[content] or special[content] or { is_normalized = true })
  end
end

---Reads the special tokens that a file names by their roles, or lists.
---@param file gpuhost.SettingsFile tokenizer_config.json or special_tokens_map.json
function AddedTokens:read_named(file)
  local function add(parent, key)
    if file:kind_of(parent[key]) == "object" then
      self:put(read_entry(file, parent[key], true))
      return parent[key].content
    end
    self:put(file:get(parent, key, "string"), { is_special = true })
    return parent[key]
  end
  for _, role in ipairs(ROLES) do
    if file.root[role] ~= nil then
      self.roles[role] = add(file.root, role)
    end
  end
  for _, key in ipairs(LISTS_OF_SPECIAL) do
    local layout = file.layouts[file.root[key]] or { count = 0 }
    for i = 1, layout.count do
      add(file.root[key], layout.keys and layout.keys[i] or i)
    end
  end
end

---Adds what the small files beside a vocabulary name. As in transformers, the config's own list of added tokens
---replaces the two older files.
---@param folder string
function AddedTokens:read_folder(folder)
  local function read(name)
    local path = folder .. "/" .. name
    return C.gh_path_kind(path) ~= C.GH_PATH_MISSING and settings_file.read(path) or nil
  end
  local config, named = read("tokenizer_config.json"), added_tokens.new()
  local by_id = config and config:optional(config.root, "added_tokens_decoder", "object")
  if config then
    named:read_named(config)
  end
  if config and by_id then
    self:read_by_id(config, by_id)
  else
    local map, by_content = read("special_tokens_map.json"), read("added_tokens.json")
    if map then
      named:read_named(map)
    end
    if by_content then
      self:read_by_content(by_content, named.rules)
    end
  end
  for _, content in ipairs(named.contents) do
    self:put(content, tables.merge(self.rules[content] or named.rules[content], { is_special = true }))
  end
  self.config, self.roles = config, named.roles
end

---Gives the tokens to the encoder. As in Hugging Face's tokenizers, those that the vocabulary lacks are numbered from
---the count of its tokens, whatever ids their files state.
---@param made gpuhost.Vocabulary
---@param file gpuhost.SettingsFile
---@param ids table<string, integer> the vocabulary in that file, which gets the new tokens
function AddedTokens:add_to(made, file, ids)
  local next_id = file.layouts[ids].count
  for _, content in ipairs(self.contents) do
    if not ids[content] then
      if made.bytes_of[next_id] then
        file:fail(ids, 1, "the ids have gaps, so '%.99s' would get the id %d, which is in use", content, next_id)
      end
      ids[content], made.bytes_of[next_id] = next_id, content
      next_id = next_id + 1
      made.vocab_size = math.max(made.vocab_size, next_id)
    end
    local token = ffi.new("gh_added_token", tables.merge(self.rules[content], { id = ids[content] }))
    errors.check(C.gh_tokenizer_add_added_token(made.encoder, content, #content, token))
  end
  made.end_of_text = ids["<|endoftext|>"] or ids["<|end_of_text|>"] or ids[self.roles.eos_token]
end

return added_tokens
