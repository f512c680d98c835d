-- The command line of a second gpuhost that runs the same script.
local ffi = require("ffi")
local C = require("gpuhost.capi")
local errors = require("gpuhost.errors")
local tables = require("gpuhost.tables")

local child = {}

---Splits text into words as a POSIX shell would, with quotes, backslashes and comments, but expands nothing.
---@param source string
---@param role string what the text is, for messages
---@return string[]
function child.split(source, role)
  local words, word, at = {}, nil, 1
  while at <= #source do
    local character, piece, after = source:sub(at, at), nil, at + 1 ---@type string, string?, any
    if character == "'" then
      piece, after = source:match("^'([^']*)'()", at)
    elseif character == '"' then
      after = source:find('["\\]', after)
      while after and source:sub(after, after) == "\\" do
        after = source:find('["\\]', after + 2)
      end
      piece, after = after and source:sub(at + 1, after - 1):gsub('\\([\\"$`])', "%1"), after and after + 1
    elseif character == "\\" then
      local line_end = source:match("^\\\r?\n()", at)
      piece, after = not line_end and source:sub(after, after) or nil, line_end or after + 1
    elseif character == "#" and not word then
      after = source:find("\n", at, true) or #source + 1
    elseif character:match("%s") then
      words[#words + 1], word = word, nil
    else
      piece = character
    end
    if not after then
      errors.usage("%s has a %s that is never closed", role, character)
    end
    word, at = piece and (word or "") .. piece or word, after
  end
  words[#words + 1] = word
  return words
end

---@param line gpuhost.ScriptLine
---@param batch_cmd string? what stands in for this program
---@param without string[] the keys of host options that the child does not get
---@param extra string[] further host options
---@return string[] words
function child.command(line, batch_cmd, without, extra)
  local program = batch_cmd and child.split(batch_cmd, "--batch-cmd") or { ffi.string(C.gh_program_path()) }
  if #program == 0 then
    errors.usage("--batch-cmd names no command")
  end
  local _, for_script = line:divide()
  return tables.join(program, { line.command }, line:host_words(without), extra, { line.name }, for_script)
end

return child
