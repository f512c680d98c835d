-- Runs what was typed, and keeps the transcript in step with what happened.
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local locals = require("gpuhost.cli.repl.locals")
local lua_tokens = require("gpuhost.base.lua_tokens")
local output = require("gpuhost.base.output")
local prompt = require("gpuhost.cli.repl.prompt")
local recording = require("gpuhost.session.recording")
local show = require("gpuhost.cli.repl.show")
local tables = require("gpuhost.base.tables")
local trace = require("gpuhost.session.trace")
local transcript = require("gpuhost.cli.repl.transcript")

---@class gpuhost.ReplEntry
---@field role gpuhost.SourceRole of the transcript: "script" unless it follows one
local entry = { role = "repl" }

local stored_lines = 0

---@param source string
---@return boolean
function entry.is_expression(source)
  return load("return " .. source .. "\n") ~= nil and lua_tokens.split(source, 1)[1] ~= nil
end

---Whether more lines could make the source compile.
---@param source string
---@return boolean
function entry.is_unfinished(source)
  local function ends_early(text)
    local chunk, problem = load(text, "=", "t")
    return not chunk and tostring(problem):match("'<eof>'$") ~= nil
  end
  return not entry.is_expression(source)
    and not load(source, "=", "t")
    and (ends_early(source) or ends_early("return " .. source))
end

---The source without the comments and the semicolon at its end, and those comments.
---@param source string Lua that compiles, perhaps only after "return"
---@return string code
---@return string comments
function entry.trim(source)
  local tokens, ends = lua_tokens.split(source, 1)
  local last = ends[#ends] or 0
  return source:sub(1, last - (tokens[#tokens] == ";" and 1 or 0)), source:sub(last + 1)
end

---Calls `fn`. If that fails, the ranges and the capture that it began are ended before the error goes on.
---@param source string what stands for it in the transcript
---@param fn function
---@return gpuhost.Pack results
local function attempt(source, fn)
  local before, was_tracing = trace.checkpoint(), context.tracing
  local outcome = tables.pack(xpcall(fn, errors.locate))
  if not outcome[1] then
    pcall(devices.synchronize)
    local has_traced, ended = trace.roll_back(before)
    if was_tracing or has_traced then
      transcript.skip(source)
    end
    for _, name in ipairs(ended) do
      transcript.add(("gh.trace.%s()"):format(name))
    end
  end
  return tables.pack(errors.rethrow(tables.unpack(outcome)))
end

---Raises a syntax error at the line that the source would have.
---@param source string
function entry.check_syntax(source)
  local chunk, problem = load(("\n"):rep(transcript.next_line() - 1) .. " " .. source, "@" .. transcript.PATH, "t")
  if not chunk then
    error(problem, 0)
  end
end

---@param source string
---@param convert? fun(value: any): any applied to each result, as part of the entry
---@return gpuhost.Pack results
local function execute(source, convert)
  entry.check_syntax(source)
  local compiled = locals.compile(source, transcript.PATH, transcript.next_line())
  return attempt(source, function()
    local results = tables.pack(compiled())
    if not context.tracing then
      devices.synchronize() -- A kernel's fault then belongs to the entry that caused it.
    end
    for i = 1, convert and results.n or 0 do
      results[i] = assert(convert)(results[i])
    end
    return tables.unpack(results)
  end)
end

---Stores what keep has put off.
function entry.catch_up()
  if stored_lines > 0 and transcript.next_line() > stored_lines then
    entry.store_transcript()
  end
end

---Stores the transcript in the run, now or once there is a file.
function entry.store_transcript()
  stored_lines = transcript.next_line()
  recording.add_source(transcript.PATH, entry.role, transcript.text())
end

---Storing takes time for every line, so a long transcript from a pipe is stored only when it has grown by a share.
---@param source string
local function keep(source)
  transcript.add(source)
  if prompt.is_terminal() or stored_lines < 200 or transcript.next_line() > 1.05 * stored_lines then
    entry.store_transcript()
  end
end

---Runs a call that a command stands for, and gives its first result.
---@param call string
---@return any
function entry.call(call)
  local results = execute("return " .. call)
  keep(call)
  return results[1]
end

---Runs statements, or prints the values of an expression.
---@param source string
function entry.run(source)
  local code, comments = source, ""
  local is_expression = entry.is_expression((source:gsub("^%s*return%f[^%w_]", "")))
  if is_expression then
    code, comments = entry.trim((source:gsub("^%s*return%f[^%w_] *", "")))
  end
  local results = execute(is_expression and "return " .. code or source, show)
  keep(
    is_expression and (results.n > 0 or not load(code)) and ("print(%s)%s"):format(code, comments) or code .. comments
  )
  output.write(results.n > 0 and table.concat(results, "\t") .. "\n" or "")
end

return entry
