-- Interned names, by which text crosses into the recorder.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")

local names = {}

local MAX_CACHED = 4096
local cached, cached_count = {}, 0

---@param text string
---@return integer
function names.intern(text)
  local name = cached[text]
  if name then
    return name
  end
  name = C.gh_name_intern(check.text(text, "a name"))
  if name == 0 then
    check.fail("no host memory for the name '%s'", text)
  end
  if cached_count == MAX_CACHED then
    cached, cached_count = {}, 0
  end
  cached[text], cached_count = name, cached_count + 1
  return name
end

---@param name integer
---@return string
function names.text(name)
  return ffi.string(C.gh_name_text(name))
end

local MODULE_MARK = "\29" -- GH_MODULE_MARK

---The name for a module's range, which carries its class to the run file.
---@param label string what is shown
---@param class string
---@return integer
function names.of_module(label, class)
  return names.intern(MODULE_MARK .. class .. MODULE_MARK .. label)
end

---A range's name as it is shown.
---@param name integer
---@return string
function names.label(name)
  return (names.text(name):gsub("^\29[^\29]*\29", ""))
end

return names
