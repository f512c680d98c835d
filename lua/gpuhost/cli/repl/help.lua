-- :help NAME, from the annotations.
local annotations = require("gpuhost.cli.repl.annotations")
local complete = require("gpuhost.cli.repl.complete")
local errors = require("gpuhost.base.errors")
local gh = require("gpuhost")
local grid = require("gpuhost.base.grid")
local sources = require("gpuhost.session.sources")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local text = require("gpuhost.base.text")
local transcript = require("gpuhost.cli.repl.transcript")

local help = {}

---@param value any
---@param index gpuhost.AnnotationIndex
---@return gpuhost.Definition?
local function definition_of(value, index)
  local listed = index.by_value[value]
  if type(value) ~= "function" or listed and #listed.comment > 0 then
    return listed
  end
  return annotations.of_function(value, function(path)
    return path == transcript.PATH and transcript.text() or (sources.read(path))
  end)
end

---@param definition gpuhost.Definition?
---@return string[] the lines that are no annotation
local function prose_of(definition)
  local lines = {}
  for _, line in ipairs(definition and definition.comment or {}) do
    lines[#lines + 1] = not line:match("^[@|]") and line or nil
  end
  return lines
end

---@param written string a type
---@param types table<string, string[]>
---@return string? function_type what follows "fun"
local function function_type(written, types)
  local alias = types[written:match("^[%w_.]+") or ""]
  written = alias and alias[1]:match("^@alias %S+ (.*)") or written
  local parameters, rest = written:match("^fun(%b())(.*)")
  return parameters and parameters .. rest:gsub(", fun%(.*", "")
end

---@param line string
---@return string? row the line of a parameter, result or field, as shown
local function row_of(line)
  local tag, rest = line:match("^@(%a+) (.*)")
  if tag == "param" or tag == "field" and not rest:match("^private ") and not rest:find("the library's own") then
    return "  " .. rest:gsub(" ", ": ", 1)
  end
  return tag == "return" and "  returns " .. rest or nil
end

---Adds the fields of the option tables and results that some text mentions.
---@param lines string[]
---@param types table<string, string[]>
local function add_mentioned_types(lines, types)
  local seen = {}
  for name in table.concat(lines, "\n"):gmatch("gpuhost%.[%w_]+") do
    local is_plain = name:match("Options?$") or name:match("Spec$") or name:match("Result$") or name:match("Facts$")
    if not seen[name] and types[name] and (is_plain or name == "gpuhost.Memory") then
      seen[name], lines[#lines + 1] = true, "\n" .. name .. ":"
      for _, line in ipairs(types[name]) do
        lines[#lines + 1] = row_of(line)
      end
    end
  end
end

---@param name string
---@param definition gpuhost.Definition
---@param types table<string, string[]>
---@return string
local function describe(name, definition, types)
  local signature, rows = definition.code:match("function[^(]*(%b())"), {}
  local is_typed = false
  for _, line in ipairs(definition.comment) do
    local declared = not is_typed and function_type(line:match("^@type (.*)") or "", types)
    signature, is_typed = declared or signature, is_typed or declared ~= nil
    rows[#rows + 1] = row_of(line)
  end
  local lines = tables.join({ name .. (signature or "") }, prose_of(definition), rows)
  add_mentioned_types(lines, types)
  return (table.concat(lines, "\n"):gsub("gpuhost%.(%u)", "%1")) .. "\n"
end

---The members of a table, each with the first sentence about it.
---@param value any
---@param index gpuhost.AnnotationIndex
---@return string
local function list_members(value, index)
  local members, rows = complete.members(value), {}
  for _, key in ipairs(tables.sorted_keys(members)) do
    local prose = table.concat(prose_of(definition_of(members[key], index)), " ")
    local sentence = (prose .. " "):match("^(.-%.) ") or prose
    rows[#rows + 1] = tostring(key):match("^%a") and { name = key, sentence = text.shorten(sentence, 90) } or nil
  end
  local function column(title, key)
    local function cell(row)
      return row[key]
    end
    return { title = title, is_text = true, cell = cell }
  end
  return grid.table({ column("Name", "name"), column("What it is", "sentence") }, rows)
end

---@param name string
---@return any
local function look_up(name)
  local last = name:match("[%w_]*$")
  if last == "Tensor" then
    return tensor.Tensor
  end
  local value = complete.resolve(name)
  for _, namespace in ipairs({ gh, gh.ops, tensor.Tensor, gh.trace, gh.nn, gh.optim }) do
    if value == nil then
      value = rawget(namespace, last)
    end
  end
  if value == nil then
    local known = tables.sorted_keys(tables.merge(gh, gh.ops, gh.trace, gh.nn, gh.optim))
    errors.raise("nothing is named '%s'%s", name, text.suggestion(last, known))
  end
  return value
end

---@param name string such as gh.randn, x:matmul, matmul or gh.nn
---@return string
function help.about(name)
  name = name:gsub("%s*%(%)$", "")
  local value, index = look_up(name), annotations.index()
  local definition = definition_of(value, index)
  if definition and (type(value) == "function" or #prose_of(definition) > 0) then
    return describe(name, definition, index.types)
  elseif type(value) == "table" then
    return list_members(value, index)
  end
  return ("%s is %s, and has no description.\n"):format(name, errors.describe(value))
end

return help
