-- Reads the annotations in the library's own source, which are also what editors show.
local files = require("gpuhost.files")
local tensor = require("gpuhost.tensor")

local annotations = {}

---@class gpuhost.Definition
---@field comment string[] the "---" lines above it, without their dashes
---@field code string its first line

---@class gpuhost.AnnotationIndex
---@field by_value table<any, gpuhost.Definition>
---@field types table<string, string[]> the comment that declares each class and alias

---@param source string
---@param visit fun(definition: gpuhost.Definition, number: integer)
local function each_line(source, visit)
  local comment, number = {}, 0
  for line in (source .. "\n"):gmatch("([^\n]*)\n") do
    local written = line:match("^%s*%-%-%-(.-)\r?$")
    number = number + 1
    if written then
      comment[#comment + 1] = written
    else
      visit({ comment = comment, code = line }, number)
      comment = {}
    end
  end
end

---@param comment string[]
---@param types table<string, string[]>
local function add_types(comment, types)
  for _, line in ipairs(comment) do
    local alias, class = line:match("^@alias (%S+)"), line:match("^@class ([%w_.]+)")
    if alias then
      types[alias] = { line }
    elseif class and #comment > #(types[class] or {}) then
      types[class] = comment
    end
  end
end

---A value that a local function made has that function's result as its type, unless it declares one.
---@param definition gpuhost.Definition
---@param makers table<string, string[]>
---@param position integer among the names that the line assigns to
---@return gpuhost.Definition
local function with_type(definition, makers, position)
  local comment, results = { unpack(definition.comment) }, {}
  for _, line in ipairs(makers[definition.code:match("= ([%w_]+)%(")] or {}) do
    results[#results + 1] = line:match("^@return (.*)")
  end
  comment[#comment + 1] = results[1] and "@type " .. (results[position] or results[1])
  return { comment = comment, code = definition.code }
end

---@param module table
---@param source string
---@param index gpuhost.AnnotationIndex
local function add_module(module, source, index)
  local makers = {}
  each_line(source, function(definition)
    add_types(definition.comment, index.types)
    makers[definition.code:match("^local function ([%w_]+)") or ""] = definition.comment
    for _, line in ipairs(definition.comment) do
      local name, written, prose = line:match("^@field (%S+) (fun%b(): %S+) (.*)")
      local value = name and rawget(module, name)
      if value then
        index.by_value[value] = { comment = { prose, "@type " .. written }, code = "" }
      end
    end
    local position = 0
    for owner, name in (definition.code:match("^([%a_][%w_., ]*) =") or ""):gmatch("([%w_]+)%.([%w_]+)") do
      local value = rawget(owner == "Tensor" and tensor.Tensor or module, name)
      position = position + 1
      local is_documented = index.by_value[value] and #index.by_value[value].comment > 0
      if (type(value) == "function" or type(value) == "table") and not is_documented then
        index.by_value[value] = with_type(definition, makers, position)
      end
    end
  end)
end

---Of the modules that have been loaded.
---@return gpuhost.AnnotationIndex
function annotations.index()
  local index = { by_value = {}, types = {} }
  for _, path in ipairs(files.list_embedded("lua")) do
    local module = package.loaded[path:gsub("%.lua$", ""):gsub("/init$", ""):gsub("/", ".")]
    if module and path:match("^gpuhost/") then
      add_module(type(module) == "table" and module or {}, assert(files.embedded("lua/" .. path)), index)
    end
  end
  return index
end

---What stands above a Lua function, the library's or the user's.
---@param fn function
---@param read_user_file fun(path: string): string?
---@return gpuhost.Definition?
function annotations.of_function(fn, read_user_file)
  local about, found = debug.getinfo(fn, "S"), nil
  local kind, path = about.source:sub(1, 1), about.source:sub(2)
  local source = kind == "=" and files.embedded("lua/" .. path) or kind == "@" and read_user_file(path)
  each_line(source or "", function(definition, number)
    found = number == about.linedefined and definition or found
  end)
  return found
end

return annotations
