-- Turns an error that reached the top into one line and an exit code.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local log = require("gpuhost.base.log")
local run_file = require("gpuhost.runfile")
local secrets = require("gpuhost.base.secrets")

local failure = {}

---@class gpuhost.Failure
---@field message string
---@field exit_code integer
---@field traceback string?

---Opening a run file does not check its rows, which would read them all. So damage first shows as an error inside
---the library, and is looked for only then.
---@return string? message about the first damaged run file that this process has opened
local function find_damage()
  for path in pairs(run_file.opened_paths) do
    if C.gh_run_file_verify(path) ~= C.GH_OK then
      return errors.from_host()
    end
  end
end

---@param value any what was raised, through errors.locate
---@return gpuhost.Failure
function failure.of(value)
  if errors.is_usage(value) then
    return { message = tostring(value), exit_code = 2 }
  end
  local origin = rawequal(errors.latest.value, value) and errors.latest or { location = "" }
  local is_text = type(value) == "string" or type(value) == "number" or (getmetatable(value) or {}).__tostring
  local message = is_text and tostring(value) or "the script raised " .. errors.describe(value)
  -- Secrets are withheld before the lines are joined. That can fail only for lack of memory.
  message = select(2, pcall(secrets.from_text, message))
  message = message:gsub("(module '[^\n]*' not found):\n.*", "%1 beside the script or on package.path")
  message = message:gsub("%s*\n%s*", " ")
  message = message:gsub("^C%+%+ exception$", "a C++ library threw an exception, as oneDNN does when memory runs out")
  if message:match("^gpuhost/") then
    message = find_damage() or message
  end
  -- Lua blames the innermost line, which may be the library's or, with error(text, 0), none.
  if message:match("^gpuhost/") or not message:match("^.-:%d+: ") then
    message = origin.location .. message
  end
  return { message = message, exit_code = 1, traceback = origin.traceback }
end

---@param failed gpuhost.Failure
function failure.print(failed)
  log.error("%s", failed.message)
  if failed.traceback and log.shows("debug") then
    io.stderr:write(secrets.from_text(failed.traceback:sub(2)), "\n")
  end
end

return failure
