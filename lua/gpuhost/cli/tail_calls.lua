-- Keeps `return f(x)` on the stack while f runs.
--
-- Lua drops the frame of a function that ends in a call, so the operator in `return self.fc(x)` would be
-- blamed on the wrong line. Such returns are wrapped in one more call, which changes no value and no line
-- number. Calls to functions that the same file defines are left alone: those have frames of their own, and
-- recursion through them needs no stack.
local tail_calls = {}

local WRAPPER = "gpuhost_returns__"
local PROLOGUE = ("local function %s(...) return ... end; "):format(WRAPPER)

---@param words string
---@return table<string, boolean>
local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

local OPENS, CLOSES = set_of("( [ { function if do repeat"), set_of(") ] } end until")
local ENDS_STATEMENT, NOT_CALLABLE = set_of("end until else elseif ;"), set_of("return and or not")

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
local function tokenize(source, at)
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

---The name that ends at a token, with the tables before it: "f", "a.f" or "a.b.f". A colon becomes a dot.
---@param tokens string[]
---@param last integer
---@return string
local function dotted_name(tokens, last)
  local is_member = tokens[last - 1] == "." and tokens[last - 2] ~= "." or tokens[last - 1] == ":"
  return is_member and dotted_name(tokens, last - 2) .. "." .. tokens[last] or tokens[last]
end

---The names in `function name` and `name = function`, each also as a member of `self`.
---@param tokens string[]
---@return table<string, boolean>
local function defined_names(tokens)
  local defined = {}
  for i, token in ipairs(tokens) do
    local open = i
    while token == "function" and tokens[open] ~= "(" do
      open = open + 1
    end
    local last = open > i + 1 and open - 1 or open > i and tokens[i - 1] == "=" and i - 2
    if last then
      defined[dotted_name(tokens, last)], defined["self." .. tokens[last]] = true, true
    end
  end
  return defined
end

---The last token of the return statement that starts at `first`, and what it ends by calling, if anything.
---@param tokens string[]
---@param first integer
---@return integer last
---@return string? callee
local function scan_return(tokens, first)
  local last, depth, arguments_at = first, 0, first
  while tokens[last + 1] and not (depth == 0 and ENDS_STATEMENT[tokens[last + 1]]) do
    last = last + 1
    arguments_at = depth == 0 and last or arguments_at
    depth = depth + (OPENS[tokens[last]] and 1 or CLOSES[tokens[last]] and -1 or 0)
  end
  local callee = tokens[arguments_at]:match('^[({"]') and tokens[arguments_at - 1]
  return last,
    callee and callee:match("^[%w_\128-\255)%]]") and not NOT_CALLABLE[callee] and dotted_name(tokens, arguments_at - 1)
      or nil
end

---@param source string Lua that compiles
---@return string
function tail_calls.keep_frames(source)
  local bom = source:match("^\239\187\191") or ""
  local start = #bom + #(source:match("^#[^\r\n]*[\r\n]?\n?", #bom + 1) or "")
  local tokens, ends = tokenize(source, start + 1)
  local defined, inserted = defined_names(tokens), {}
  for i, token in ipairs(tokens) do
    if token == "return" then
      local last, callee = scan_return(tokens, i)
      if callee and not defined[callee] then
        inserted[i], inserted[last] = " " .. WRAPPER .. "(", ")"
      end
    end
  end
  if next(inserted) == nil then
    return source
  end
  local pieces, copied = { source:sub(1, start), PROLOGUE }, start
  for i, last in ipairs(ends) do
    if inserted[i] then
      pieces[#pieces + 1], copied = source:sub(copied + 1, last) .. inserted[i], last
    end
  end
  return table.concat(pieces) .. source:sub(copied + 1)
end

return tail_calls
