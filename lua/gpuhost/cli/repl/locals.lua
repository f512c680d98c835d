-- Locals that last from one entry to the next.
--
-- An entry is compiled as a function whose upvalues are joined to the variables of earlier entries. So closures
-- and shadowing behave just as they do in the saved script, where all entries stand in one block.
local lua_tokens = require("gpuhost.base.lua_tokens")
local tables = require("gpuhost.base.tables")
local tail_calls = require("gpuhost.session.tail_calls")

local locals = {}

local KEEP = "gpuhost_keep__"

---For each name, a function whose only upvalue is that variable.
---@type table<string, function>
local variables = {}

---@param name string
---@param value any
function locals.define(name, value)
  variables[name] = function()
    return value
  end
end

---@return table<string, any> values by name
function locals.values()
  local values = {}
  for name, read in pairs(variables) do
    values[name] = read()
  end
  return values
end

---@param declared table<string, function>
local function keep(declared)
  variables = tables.merge(variables, declared)
end

---What a chunk declares outside any block or function, and where its last statement is if that is a return.
---@param source string Lua that compiles
---@return string[] names
---@return integer? return_at
function locals.declared_in(source)
  local tokens, ends = lua_tokens.split(source, lua_tokens.preamble(source) + 1)
  local names, depth = {}, 0
  for i, token in ipairs(tokens) do
    if depth == 0 and token == "return" then
      return names, ends[i] - #token + 1
    elseif depth == 0 and token == "local" then
      local at = i + (tokens[i + 1] == "function" and 2 or 1)
      repeat
        names[#names + 1], at = tokens[at], at + 2
      until tokens[at - 1] ~= ","
    end
    depth = depth + lua_tokens.nesting(token)
  end
  return names, nil
end

---The source with a last statement that hands its locals over.
---@param source string
---@return string
local function with_keep(source)
  local names, return_at = locals.declared_in(source)
  local readers = tables.map(names, function(name)
    return ("%s = function() return %s end"):format(name, name)
  end)
  local call = ("do %s({ %s }) end "):format(KEEP, table.concat(readers, ", "))
  return return_at and source:sub(1, return_at - 1) .. call .. source:sub(return_at) or source .. "\n" .. call
end

---Compiles an entry so that it sees the locals so far, and adds its own if it runs to its end.
---@param source string Lua that compiles
---@param path string
---@param first_line integer
---@return function
function locals.compile(source, path, first_line)
  local used = {}
  for _, token in ipairs((lua_tokens.split(source, 1))) do
    used[token] = variables[token]
  end
  local text = ("local %s = ...; return function(...) %s%s\nend"):format(
    table.concat(tables.join({ KEEP }, tables.sorted_keys(used)), ", "),
    ("\n"):rep(first_line - 1),
    with_keep(source)
  )
  local make, problem = load(text, "@" .. path, "t")
  if not make then
    error(problem, 0)
  end
  local entry = (load(tail_calls.keep_frames(text), "@" .. path, "t") or make)(keep)
  for index = 1, debug.getinfo(entry, "u").nups do
    local variable = variables[debug.getupvalue(entry, index)]
    if variable then
      debug.upvaluejoin(entry, index, variable, 1)
    end
  end
  return entry
end

---Compiles a script so that its own locals are the first of the REPL's.
---@param source string Lua that compiles
---@param path string
---@return function? chunk nil if the script is at one of Lua's limits
function locals.compile_script(source, path)
  local start = lua_tokens.preamble(source)
  local text = source:sub(1, start) .. ("local %s = ...; "):format(KEEP) .. with_keep(source):sub(start + 1)
  local chunk = load(text, "@" .. path, "t") and load(tail_calls.keep_frames(text), "@" .. path, "t")
  return chunk and function()
    chunk(keep)
  end or nil
end

---In a message handler: takes the locals that a failing script had reached.
---@param path string
function locals.rescue(path)
  local level = 2
  while debug.getinfo(level, "S") do
    local frame, index = debug.getinfo(level, "S"), 1
    while frame.what == "main" and frame.source == "@" .. path and debug.getlocal(level, index) do
      local name, value = debug.getlocal(level, index)
      if name:match("^[%a_]") and not name:match("^gpuhost_.*__$") then
        locals.define(name, value)
      end
      index = index + 1
    end
    level = level + 1
  end
end

return locals
