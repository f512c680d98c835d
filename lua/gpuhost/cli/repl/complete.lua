-- Completion of names, fields and methods. It reads tables, and runs none of the user's code.
local C = require("gpuhost.base.capi")
local locals = require("gpuhost.cli.repl.locals")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local complete = {}

local KEYWORDS = "and break do else elseif end false for function if in local nil not or repeat return then true "
  .. "until while"
local TENSOR_FIELDS = { dtype = true, device = true, requires_grad = true, grad = true }
local MAX_INHERITANCE = 20

---What can follow a value and a dot or a colon, by name.
---@param value any
---@return table<string, any>
function complete.members(value)
  if tensor.is_tensor(value) then
    return tables.merge(tensor.Tensor, TENSOR_FIELDS, { grad = rawget(value, "gradient") })
  end
  local members = {}
  for _ = 1, MAX_INHERITANCE do
    members = tables.merge(type(value) == "table" and value or nil, members)
    local metatable = debug.getmetatable(value)
    value = metatable and rawget(metatable, "__index")
    if type(value) ~= "table" then
      break
    end
  end
  return members
end

---The value of a path such as model.blocks[1].attn or x:sum. What ends in a call is taken for a tensor.
---@param path string
---@return any
function complete.resolve(path)
  local after_call = path:match("^.*%)(.*)")
  local value = after_call and tensor.Tensor or tables.merge(_G, locals.values()) ---@type any
  for bracket, step in (after_call or path):gmatch("(%[?)([%w_]+)") do
    value = complete.members(value)[bracket == "" and step or tonumber(step) or false]
  end
  return value
end

---@param before string the input up to the word
---@param commands string[]
---@return table<any, any> candidates by name
local function candidates_after(before, commands)
  local owner, separator = before:match("([%w_.%[%])]*[%w_%])])([.:])$")
  local candidates = {}
  if before:match("^%s*:$") then
    for _, name in ipairs(commands) do
      candidates[name] = true
    end
  elseif owner then
    for name, value in pairs(complete.members(complete.resolve(owner))) do
      local is_method = type(value) == "function"
      local fits = separator == ":" and is_method
        or separator == "." and not (is_method and tensor.Tensor[name] == value)
      candidates[name] = (fits or owner:match("ops$")) or nil
    end
  else
    candidates = tables.merge(_G, locals.values())
    for keyword in KEYWORDS:gmatch("%S+") do
      candidates[keyword] = true
    end
  end
  return candidates
end

---Names in columns that fit the terminal.
---@param names string[]
---@return string
function complete.columns(names)
  local width, lines = 0, {}
  for _, name in ipairs(names) do
    width = math.max(width, #name + 2)
  end
  local per_line = math.max(1, math.floor((C.gh_terminal_columns() > 0 and C.gh_terminal_columns() or 100) / width))
  for i, name in ipairs(names) do
    local ends_line = i % per_line == 0 or i == #names
    lines[i] = name .. (ends_line and "\n" or (" "):rep(width - #name))
  end
  return table.concat(lines)
end

---@param typed string the input up to the cursor
---@param commands string[]
---@return string? inserted what all matches have in common
---@return string? listed the matches, if there are several
function complete.at(typed, commands)
  if not typed:find("%S") then
    return "  " -- Pasted code may be indented with tabs.
  end
  local before, word = typed:match("^(.-)([%w_]*)$")
  local matches = {}
  for _, name in ipairs(tables.sorted_keys(candidates_after(before, commands))) do
    local is_offered = type(name) == "string" and name:match(word == "" and "^%a[%w_]*$" or "^[%w_]+$")
    matches[#matches + 1] = is_offered and name:sub(1, #word) == word and name or nil
  end
  local common = matches[1] or word
  while matches[#matches] and matches[#matches]:sub(1, #common) ~= common do
    common = common:sub(1, -2)
  end
  return common:sub(#word + 1), #matches > 1 and complete.columns(matches) or nil
end

return complete
