-- Lua source as tokens, as far as rewriting and completing it needs.
local lua_tokens = {}

---@param words string
---@return table<string, boolean>
function lua_tokens.set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

local OPENS, CLOSES = lua_tokens.set_of("( [ { function if do repeat"), lua_tokens.set_of(") ] } end until")

---By how much a token deepens the nesting of brackets and blocks.
---@param token string
---@return integer
function lua_tokens.nesting(token)
  return OPENS[token] and 1 or CLOSES[token] and -1 or 0
end

---How many bytes a "#!" line takes up.
---@param source string
---@return integer
function lua_tokens.preamble(source)
  return #(source:match("^#[^\r\n]*[\r\n]?\n?") or "")
end

---Where a long bracket, which starts at `at`, ends; nil if none starts there.
---@param source string
---@param at integer
---@return integer?
local function long_bracket_end(source, at)
  local level = source:match("^%[(=*)%[", at)
  return level and select(2, source:find("]" .. level .. "]", at, true))
end

---Splits valid Lua into words, strings (all given as '"') and single characters, and says where each ends.
---@param source string
---@param at integer?
---@return string[] tokens
---@return integer[] ends
function lua_tokens.split(source, at)
  local tokens, ends = {}, {}
  at = source:find("%S", at)
  while at do
    local token, last = source:sub(at, at), long_bracket_end(source, at)
    if source:match("^%-%-", at) then
      token, last = "", long_bracket_end(source, at + 2) or source:find("[\r\n]", at) or #source
    elseif token == '"' or token == "'" then
      last = source:find("[\\" .. token .. "]", at + 1)
      while source:sub(last or 0, last) == "\\" do
        last = source:find("[\\" .. token .. "]", last + 2)
      end
      token = '"'
    elseif last then
      token = '"'
    else
      token = source:match("^[%w_\128-\255]+", at) or token
      last = at + #token - 1
    end
    if token ~= "" then
      tokens[#tokens + 1], ends[#ends + 1] = token, last
    end
    at = source:find("%S", last + 1)
  end
  return tokens, ends
end

return lua_tokens
