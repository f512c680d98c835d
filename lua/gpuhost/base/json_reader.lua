-- Reads a small JSON document into plain tables, and remembers the order of keys and the line of each value.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local text = require("gpuhost.base.text")

local json_reader = { MAX_BYTES = 64 * 2 ^ 20 } -- of a config and the like

---@class gpuhost.JsonLayout
---@field keys? string[] an object's, as written; an array has none
---@field lines table<string|integer, integer> of each member or item, those that are null too
---@field count integer of members or items

local LITERALS = { [C.GH_JSON_FALSE] = false, [C.GH_JSON_TRUE] = true }

---What to add to yajl's message, which neither quotes the text nor recognises a trailing comma.
---@param source string
---@param number integer the line of the error
---@return string
local function hint(source, number)
  local previous = ""
  for line in (source:gsub("\r\n?", "\n") .. "\n"):gmatch("[ \t]*([^\n]*)\n") do
    number = number - 1
    if number == 0 then
      local has_trailing_comma = (previous .. line):find(",%s*[%]}]")
      local quoted = line ~= "" and #line <= 100 and (" in '%s'"):format(text.valid_utf8(line)) or ""
      return quoted .. (has_trailing_comma and "; no comma may follow the last item" or "")
    end
    previous = line:match(",%s*$") or line == "" and previous or ""
  end
  return ""
end

---Reads strict JSON in UTF-8. null becomes nil, and a key may not repeat.
---Errors start with "PATH:LINE: ".
---@param source string
---@param path string for messages
---@return any value
---@return table<table, gpuhost.JsonLayout> layouts of every array and object
function json_reader.read(source, path)
  local function fail(line, format, ...)
    error(("%s:%d: %s"):format(path, line, format:format(...)), 0)
  end
  if source:match("^\255\254") or source:match("^\254\255") or source:match("^.?%z") then
    fail(1, "the file is UTF-16 or not text; save it as UTF-8")
  end
  local out, error_line = ffi.new("gh_json *[1]"), ffi.new("int32_t[1]")
  if C.gh_json_parse(source, #source, out, error_line) ~= C.GH_OK then
    fail(error_line[0], "%s%s", errors.from_host(), hint(source, error_line[0]))
  end
  local tokens, taken, layouts = ffi.gc(out[0], C.gh_json_destroy), 0, {}

  local function take()
    taken = taken + 1
    return C.gh_json_token_at(tokens, taken - 1)
  end

  local function value_of(token)
    if token.kind == C.GH_JSON_STRING then
      return ffi.string(token.text, token.text_bytes)
    elseif token.kind == C.GH_JSON_NUMBER then
      return tonumber(ffi.string(token.text))
    elseif token.kind ~= C.GH_JSON_ARRAY and token.kind ~= C.GH_JSON_OBJECT then
      return LITERALS[token.kind]
    end
    local value, layout = {}, { keys = token.kind == C.GH_JSON_OBJECT and {} or nil, lines = {}, count = 0 }
    local first = take()
    while first.kind ~= C.GH_JSON_CLOSE do
      layout.count = layout.count + 1
      local key = layout.keys and ffi.string(first.text, first.text_bytes) or layout.count
      if layout.lines[key] then
        fail(first.line, "'%s' is listed twice; it is already on line %d", key, layout.lines[key])
      elseif layout.keys then
        layout.keys[layout.count] = key
      end
      layout.lines[key] = first.line
      value[key] = value_of(layout.keys and take() or first)
      first = take()
    end
    layouts[value] = layout
    return value
  end

  local value = value_of(take())
  C.gh_json_destroy(ffi.gc(tokens, nil))
  return value, layouts
end

return json_reader
