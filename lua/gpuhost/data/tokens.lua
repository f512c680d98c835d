-- A sequence of tokens in shards, each a stretch of a token file or of host memory.
local ffi = require("ffi")
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local paths = require("gpuhost.data.paths")
local recording = require("gpuhost.session.recording")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local token_file = require("gpuhost.data.token_file")

local tokens = {}

local BLOCK_TOKENS = token_file.BLOCK_TOKENS
-- Batches are i32.
local MAX_VOCAB_SIZE = 2 ^ 31
-- A bad token should stop a run at its start, but a large data set cannot be read through first.
local TOKENS_CHECKED_AT_ONCE = 2 ^ 26

---@class gpuhost.Shard
---@field name string for messages
---@field path string? of its file
---@field file_count integer? the tokens in that
---@field ids ffi.cdata*? otherwise
---@field first integer its position in the file or the ids
---@field count integer
---@field checked_below number? all its tokens are known to be below this

---@class gpuhost.Tokens
---@field shards gpuhost.Shard[]
---@field vocab_size integer? if one was given
---@field package file gpuhost.TokenFile? only one is open, so that any number of shards can be read
local Tokens = { __name = "tokens" }
Tokens.__index = Tokens

---@param value any
---@param role? string
---@return gpuhost.Tokens
function tokens.check(value, role)
  local expected = "tokens, as from gh.data.tokens or gh.data.tokens_of"
  return check.that(getmetatable(value) == Tokens, value, role or "what stands before the colon", expected)
end

---@param value any
---@param role string
---@return integer
function tokens.check_vocab_size(value, role)
  return check.that(check.integer(value, role, 1) <= MAX_VOCAB_SIZE, value, role, "at most 2^31")
end

---@param source gpuhost.Tokens
---@param shard gpuhost.Shard
---@return gpuhost.TokenFile
local function file_of(source, shard)
  local path = assert(shard.path)
  if not (source.file and source.file.path == path) then
    local file = token_file.open(path)
    if file.count ~= shard.file_count then
      errors.raise("'%s' has changed: it had %d tokens, and has %d", path, shard.file_count, file.count)
    elseif source.file then
      source.file:close()
    end
    source.file = file
    recording.note_data_file(path)
  end
  return source.file
end

---Checks a stretch of one shard against a vocabulary, and copies it if there is a target.
---@param source gpuhost.Tokens
---@param shard gpuhost.Shard
---@param first integer from the shard's start
---@param count integer
---@param limit number
---@param target ffi.cdata*?
local function scan(source, shard, first, count, limit, target)
  for done = 0, count - 1, BLOCK_TOKENS do
    local at, part = shard.first + first + done, math.min(BLOCK_TOKENS, count - done)
    local ids = shard.path and token_file.read(file_of(source, shard), at, part) or shard.ids + at
    for i = 0, part - 1 do
      if ids[i] >= limit then
        errors.raise("%s: token %d at position %d is beyond the vocabulary of %d", shard.name, ids[i], at + i, limit)
      elseif target then
        target[done + i] = ids[i]
      end
    end
  end
end

---@param source gpuhost.Tokens
---@param vocab_size integer?
---@return number
local function limit_of(source, vocab_size)
  return math.min(vocab_size or MAX_VOCAB_SIZE, source.vocab_size or MAX_VOCAB_SIZE)
end

---@param source gpuhost.Tokens
---@param shard gpuhost.Shard
---@param limit number
local function check_shard(source, shard, limit)
  if not (shard.checked_below and shard.checked_below <= limit) then
    scan(source, shard, 0, shard.count, limit)
    shard.checked_below = limit
  end
end

---Checks the first shards against a vocabulary. Each of the others is checked when it is first read.
---@param source gpuhost.Tokens
---@param vocab_size integer?
function tokens.check_start(source, vocab_size)
  local checked = 0
  for _, shard in ipairs(source.shards) do
    if checked < TOKENS_CHECKED_AT_ONCE then
      check_shard(source, shard, limit_of(source, vocab_size))
    end
    checked = checked + shard.count
  end
end

---Copies a stretch of one shard.
---@param source gpuhost.Tokens
---@param shard gpuhost.Shard
---@param first integer from the shard's start
---@param count integer
---@param ids ffi.cdata* room for `count` int32_t
---@param vocab_size integer?
function tokens.read(source, shard, first, count, ids, vocab_size)
  local limit = limit_of(source, vocab_size)
  check_shard(source, shard, limit)
  scan(source, shard, first, count, limit, ids)
end

local block = ffi.new("int32_t[?]", BLOCK_TOKENS)

---Calls `visit` with all the tokens in order, some at a time. They are valid until it returns.
---@param source gpuhost.Tokens
---@param vocab_size integer?
---@param visit fun(ids: ffi.cdata*, count: integer)
function tokens.each_block(source, vocab_size, visit)
  for _, shard in ipairs(source.shards) do
    for first = 0, shard.count - 1, BLOCK_TOKENS do
      local count = math.min(BLOCK_TOKENS, shard.count - first)
      tokens.read(source, shard, first, count, block, vocab_size)
      visit(block, count)
    end
  end
end

---@param given string|string[]
---@param options table?
---@return gpuhost.Tokens
function tokens.open(given, options)
  local source = setmetatable(check.options(options, { vocab_size = tokens.check_vocab_size }), Tokens)
  source.shards = tables.map(paths.expand(given), function(path)
    paths.check_kind(path)
    local file = token_file.open(path)
    file:close()
    return { name = "'" .. path .. "'", path = path, file_count = file.count, first = 0, count = file.count }
  end)
  if source.vocab_size then
    tokens.check_start(source)
  end
  return source
end

---@param ids ffi.cdata* int32_t, none negative, which the result keeps
---@param count integer
---@param options table?
---@return gpuhost.Tokens
function tokens.wrap(ids, count, options)
  local name = check.options(options, { name = check.text }).name
  local shard = { name = name and "'" .. name .. "'" or "the data", ids = ids, first = 0, count = count }
  return setmetatable({ shards = { shard } }, Tokens)
end

---Ids in any of their forms as a list, whose items are not checked.
---@param ids any
---@return any[]
function tokens.list_of(ids)
  if getmetatable(ids) == Tokens then
    return ids:tolist()
  elseif tensor.is_tensor(ids) then
    check.that(ids.dtype == "i32" or ids.dtype == "i64", ids.dtype, "the type of a tensor of tokens", "i32 or i64")
    local flat = ids:reshape({ ids:numel() })
    return flat:tolist()
  end
  local is_list = check.is_plain_table(ids) and (#ids > 0 or next(ids) == nil)
  return check.that(is_list, ids, "the tokens", "a list of ids or an integer tensor")
end

---@param given any
---@param options table?
---@return gpuhost.Tokens
function tokens.of(given, options)
  if getmetatable(given) == Tokens and not options then
    return given
  end
  local list = tokens.list_of(given)
  local ids = ffi.new("int32_t[?]", #list)
  for i = 1, #list do
    local id = list[i]
    if not check.is_integer(id) or id < 0 or id >= MAX_VOCAB_SIZE then
      errors.raise("the token at position %d must be an integer from 0 to 2^31 - 1, got %s", i - 1, errors.describe(id))
    end
    ids[i - 1] = id
  end
  return tokens.wrap(ids, #list, options)
end

---The number of tokens, in all shards.
---@return integer
function Tokens:count()
  return tables.sum(tokens.check(self).shards, "count")
end

---The first `count` tokens, and the rest. Nothing is copied.
---@param count integer
---@return gpuhost.Tokens first
---@return gpuhost.Tokens rest
function Tokens:split(count)
  local total, head, tail = Tokens.count(self), {}, {}
  if check.count(count, "the count") > total then
    errors.raise("cannot take %d tokens from %s: there are only %d", count, tokens.describe(self), total)
  end
  for _, shard in ipairs(self.shards) do
    local taken = math.min(count, shard.count)
    head[#head + 1] = taken > 0 and tables.merge(shard, { count = taken }) or nil
    tail[#tail + 1] = taken < shard.count
        and tables.merge(shard, { first = shard.first + taken, count = shard.count - taken })
      or nil
    count = count - taken
  end
  local function part(shards) -- An empty one keeps a name for messages.
    shards[1] = shards[1] or tables.merge(self.shards[1], { count = 0 })
    return setmetatable({ shards = shards, vocab_size = self.vocab_size }, Tokens)
  end
  return part(head), part(tail)
end

---The ids as a Lua list.
---@return integer[]
function Tokens:tolist()
  local list, length = {}, 0
  tokens.each_block(tokens.check(self), nil, function(ids, count)
    for i = 1, count do
      list[length + i] = ids[i - 1]
    end
    length = length + count
  end)
  return list
end

---Where the tokens come from, for messages.
---@param source gpuhost.Tokens
---@return string
function tokens.describe(source)
  local shards = source.shards
  return #shards == 1 and shards[1].name
    or ("%d shards, %s to %s"):format(#shards, shards[1].name, shards[#shards].name)
end

---@return string
function Tokens:__tostring()
  return ("%d tokens of %s"):format(self:count(), tokens.describe(self))
end

return tokens
