-- Keeps `return f(x)` on the stack while f runs.
--
-- Lua drops the frame of a function that ends in a call, so the operator in `return self.fc(x)` would be
-- blamed on the wrong line. Such returns are wrapped in one more call, which changes no value and no line
-- number. Calls to functions that the same file defines are left alone: those have frames of their own, and
-- recursion through them needs no stack.
local lua_tokens = require("gpuhost.base.lua_tokens")
local text = require("gpuhost.base.text")

local tail_calls = {}

local compile = load -- A script's own `load` becomes tail_calls.load.

local BYTECODE_START = 27
local WRAPPER = "gpuhost_returns__"
local PROLOGUE = ("local function %s(...) return ... end; "):format(WRAPPER)

local ENDS_STATEMENT = lua_tokens.set_of("end until else elseif ;")
local NOT_CALLABLE = lua_tokens.set_of("return and or not")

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
    depth = depth + lua_tokens.nesting(tokens[last])
  end
  local callee = tokens[arguments_at]:match('^[({"]') and tokens[arguments_at - 1]
  return last,
    callee and callee:match("^[%w_\128-\255)%]]") and not NOT_CALLABLE[callee] and dotted_name(tokens, arguments_at - 1)
      or nil
end

---@param source string Lua that compiles
---@return string
function tail_calls.keep_frames(source)
  source = text.without_bom(source) -- Lua's `load` takes a string that has one.
  local start = lua_tokens.preamble(source)
  local tokens, ends = lua_tokens.split(source, start + 1)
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

---As Lua's load, with the frames kept.
---@param code string|fun(): string?
---@param name string?
---@param ... any the mode and the environment
---@return function? chunk
---@return string? problem
function tail_calls.load(code, name, ...)
  local pieces = type(code) == "function" and {}
  local chunk, problem = compile(pieces and function()
    local piece = code()
    pieces[#pieces + 1] = piece
    return piece
  end or code, name, ...)
  if not chunk then
    return nil, problem
  end
  local source = pieces and table.concat(pieces) or tostring(code)
  local kept = source:byte() == BYTECODE_START and source or tail_calls.keep_frames(source)
  -- The wrapper is one more upvalue, which a function at Lua's limit cannot take.
  return kept ~= source and compile(kept, name or pieces and "=(load)" or source, ...) or chunk
end

return tail_calls
