-- gpuhost --complete WORD...: what a shell should offer for the last word. No script is run to find out.
local commands = require("gpuhost.cli.commands")
local files = require("gpuhost.files")
local lua_tokens = require("gpuhost.base.lua_tokens")
local parser = require("gpuhost.cli.parser")
local scripts = require("gpuhost.session.scripts")
local tables = require("gpuhost.base.tables")

-- A line of its own that asks the shell to offer file names too.
local FILES = ":files"

---The options that a script spells out in its call of gh.options, as far as reading can tell.
---@param source string
---@return gpuhost.CheckedOption[]
local function declared_in(source)
  local start = select(2, source:find("gh%.options%s*%(?%s*%f[{]"))
  if not start or not load(source, "=", "t") then
    return {}
  end
  local tokens, ends = lua_tokens.split(source, start + 1)
  local found, depth = {}, 0
  for i, token in ipairs(tokens) do
    if depth == 1 and tokens[i + 1] == "=" then
      local declaration = source:match("^%s*(%b{})", ends[i + 1] + 1) or ""
      local is_boolean = declaration:find("default%s*=%s*false") or declaration:find("default%s*=%s*true")
      local declared = { flag = "--" .. token:gsub("_", "-"), type = is_boolean and "boolean" or "string" }
      for choice in (declaration:match("choices%s*=%s*(%b{})") or ""):gmatch("[%w_.-]+") do
        declared.choices = tables.join(declared.choices or {}, { choice })
      end
      found[#found + 1] = declared
    end
    depth = depth + lua_tokens.nesting(token)
    if depth == 0 then
      break
    end
  end
  return found
end

---@param words string[]
---@param current string
---@return string[]
local function candidates(words, current)
  if #words == 0 or words[1] == "help" then
    return current:match("^%-") and { "--help", "--version" } or current:match("[./]") and { FILES } or commands.NAMES
  end
  words = commands.find(words[1]) and words or tables.join({ "run" }, words)
  local options = parser.options_of(assert(commands.find(words[1])).grammar)
  local script = words[1] == "run" and select(2, parser.leading_options(options, { unpack(words, 2) }))[1]
  if script then
    local source = files.read(script) or files.embedded("scripts/" .. script:gsub("%.lua$", "") .. ".lua")
    options = tables.join(declared_in(source or ""), options)
  end
  local previous, takes_next = parser.find(options, words[#words])
  if previous and takes_next then
    return previous.choices or previous.key == "device" and { "auto", "cpu", "cuda" } or { FILES }
  elseif current:match("^%-") then
    return tables.join(
      { "--help" },
      tables.map(options, function(declared)
        return declared.default == true and "--no-" .. declared.flag:sub(3) or declared.flag
      end)
    )
  end
  return tables.join(words[1] == "run" and not script and scripts.ready() or {}, { FILES })
end

---@param words string[] the command line without the program, up to the word being completed, which may be empty
---@return string lines
return function(words)
  local current, lines = table.remove(words) or "", {}
  for _, candidate in ipairs(candidates(words, current)) do
    candidate = tostring(candidate)
    lines[#lines + 1] = (candidate == FILES or candidate:sub(1, #current) == current) and candidate .. "\n" or nil
  end
  return table.concat(lines)
end
