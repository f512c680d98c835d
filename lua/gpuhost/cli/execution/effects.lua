-- Lets a script start before the host has acted on its options, so that the script can first call gh.options.
--
-- Until then the script must leave no mark: the command line may be wrong, may ask only for help, or may send the
-- script to other processes. So the host is told before the script writes, reads its input, starts a program or exits,
-- and what the script prints is held back. The library tells the host by calling host.settings.
local tables = require("gpuhost.base.tables")

local effects = {}

local MOST_HELD_LINES = 100
local FILE_METHODS = getmetatable(io.stdout).__index

local print_now = print
local held = {} ---@type string[][] the arguments of each call of print
local replaced = {} ---@type { owner: table, name: string, original: function, wrapper: function }[]

---@param owner table
---@param name string
---@param intercept fun(...): boolean? runs before the function, and gives true if the function is not to be called
local function wrap(owner, name, intercept)
  local original = owner[name]
  local function wrapper(...)
    if not (replaced[1] and intercept(...)) then
      return original(...) -- As a tail call, this leaves the script as the caller that script_globals.lua looks for.
    end
  end
  owner[name], replaced[#replaced + 1] = wrapper, { owner = owner, name = name, original = original, wrapper = wrapper }
end

---@param before_effect fun() must call effects.stop_watching
function effects.watch(before_effect)
  ---@param owner table
  ---@param names string
  ---@param is_effect? fun(...): any by the call's arguments; by default every call is an effect
  local function watch(owner, names, is_effect)
    for name in names:gmatch("%S+") do
      wrap(owner, name, function(...)
        if not is_effect or is_effect(...) then
          before_effect()
        end
      end)
    end
  end
  watch(os, "execute exit remove rename")
  watch(io, "flush output popen read write")
  watch(FILE_METHODS, "flush write")
  watch(io, "open", function(_, mode)
    return type(mode) == "string" and mode:find("[wa]")
  end)
  watch(io, "lines", function(path)
    return path == nil
  end)
  watch(FILE_METHODS, "lines read", function(file)
    return file == io.stdin
  end)
  wrap(_G, "print", function(...)
    local line = tables.pack(...)
    for i = 1, line.n do
      line[i] = tostring(line[i])
    end
    held[#held + 1] = line
    if #held >= MOST_HELD_LINES then
      before_effect()
    end
    return true
  end)
end

---Puts the standard functions back, but for any that the script has replaced itself.
function effects.stop_watching()
  for _, entry in ipairs(replaced) do
    if entry.owner[entry.name] == entry.wrapper then
      entry.owner[entry.name] = entry.original
    end
  end
  replaced = {}
end

function effects.print_held_lines()
  for _, line in ipairs(held) do
    print_now(unpack(line))
  end
end

return effects
