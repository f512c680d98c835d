-- Errors that point at the script's line, however deep in the library they arise.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local native = require("gpuhost.base.native")

local errors = {}

---The error that last passed through `errors.locate`, with where it arose.
---@type { value: any, location: string, traceback: string? }
errors.latest = { location = "" }

---"file:line: " for the script's innermost call, or "" outside any script.
---@return string
function errors.location()
  local line = native.source_line(false)
  return line == 0 and "" or ffi.string(C.gh_name_text(line)) .. ": "
end

---@param format string
---@param ... any
---@return any nothing since it never returns
function errors.raise(format, ...)
  error(errors.location() .. format:format(...), 0)
end

local Usage = {
  __tostring = function(usage)
    return usage.message
  end,
}

---Raises the kind of error that ends the process with exit code 2.
---@param format string
---@param ... any
function errors.usage(format, ...)
  error(setmetatable({ message = errors.location() .. format:format(...) }, Usage))
end

---@param value any
---@return boolean
function errors.is_usage(value)
  return getmetatable(value) == Usage
end

---The host's explanation of the status that it last returned.
---@return string
function errors.from_host()
  return ffi.string(C.gh_last_error())
end

---@param status integer
function errors.check(status)
  if status ~= C.GH_OK then
    errors.raise("%s", errors.from_host())
  end
end

---A message handler for xpcall. It notes where an error arose before the stack is gone, and changes nothing.
---@param value any
---@return any
function errors.locate(value)
  if not rawequal(value, errors.latest.value) then
    errors.latest = { value = value, location = errors.location(), traceback = debug.traceback("", 2) }
  end
  return value
end

---Passes on the results of xpcall, or raises its error again.
---@param ok boolean
---@param ... any
---@return any ...
function errors.rethrow(ok, ...)
  if not ok then
    error((...), 0)
  end
  return ...
end

---A value as a message should show it.
---@param value any
---@return string
function errors.describe(value)
  local kind = type(value)
  if kind == "string" then
    return "'" .. value .. "'"
  elseif kind == "table" then
    local metatable = getmetatable(value)
    return type(metatable) == "table" and rawget(metatable, "__name") or "a table"
  end
  return kind == "function" and "a function" or tostring(value)
end

return errors
