-- Messages for the user, one line each, on standard error.
local secrets = require("gpuhost.base.secrets")
local text = require("gpuhost.base.text")

local log = { LEVELS = { "error", "warning", "info", "debug" } }

local RANKS = { error = 1, warning = 2, info = 3, debug = 4 }
local threshold = RANKS.info

---@param level string one of log.LEVELS
function log.set_level(level)
  threshold = RANKS[level]
end

---@param level string
---@return boolean
function log.shows(level)
  return RANKS[level] <= threshold
end

---@param level string
---@param label string
---@return fun(format: string, ...: any)
local function writer(level, label)
  return function(format, ...)
    if log.shows(level) then
      io.stdout:flush()
      io.stderr:write("gpuhost: " .. label .. text.printable(secrets.from_text(format:format(...))) .. "\n")
    end
  end
end

log.error = writer("error", "")
log.warning = writer("warning", "warning: ")
log.info = writer("info", "")

return log
