-- A second gpuhost that runs the same script: its command line, and running it.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local log = require("gpuhost.base.log")

local child = {}

local POLL_NS, READ_BYTES = 20e6, 65536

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

---The words that start the child: this program, or what --batch-cmd gives in its stead.
---@param batch_cmd string?
---@return string[]
function child.program(batch_cmd)
  local program = batch_cmd and child.split(batch_cmd, "--batch-cmd") or { ffi.string(C.gh_program_path()) }
  if #program == 0 then
    errors.usage("--batch-cmd names no command")
  end
  return program
end

---Runs a command to its end. Signals that would stop this process go to the command instead.
---@param words string[]
---@param on_output? fun(piece: string) takes its standard output and error, which otherwise are this process's
---@return integer exit_code 128+N if signal N ended it
---@return integer? stop_signal one that this process got meanwhile
function child.run(words, on_output)
  local pointers, exit_code = ffi.new("const char *[?]", #words + 1), ffi.new("int32_t[1]")
  for i, word in ipairs(words) do
    pointers[i - 1] = word
  end
  if C.gh_child_start(pointers, on_output ~= nil, exit_code) ~= C.GH_OK then
    log.error("%s", errors.from_host())
    return exit_code[0], nil
  end
  local ending = ffi.new("gh_child_end") --[[@as any]]
  local buffer = ffi.new("char[?]", READ_BYTES)
  repeat
    local has_ended, count = C.gh_child_wait(POLL_NS, ending), C.gh_child_read(buffer, READ_BYTES)
    while on_output and count > 0 do
      on_output(ffi.string(buffer, count))
      count = C.gh_child_read(buffer, READ_BYTES)
    end
  until has_ended
  return ending.exit_code, ending.stop_signal ~= 0 and ending.stop_signal or nil
end

return child
