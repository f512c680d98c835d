-- The entries that succeeded, as a script. Entries run with the line numbers that they have in it.
local locals = require("gpuhost.cli.repl.locals")
local lua_tokens = require("gpuhost.base.lua_tokens")
local secrets = require("gpuhost.base.secrets")

local transcript = { PATH = "repl.lua" }

-- A Lua function holds at most 200 locals, so a long transcript goes on in nested ones.
local LOCALS_PER_FUNCTION = 150

local pieces, line_count, local_count, nested_count = {}, 0, 0, 0

---@param source string
local function append(source)
  pieces[#pieces + 1] = source .. "\n"
  line_count = line_count + select(2, source:gsub("\n", "")) + 1
end

---Adds statements.
---@param source string Lua that compiles
function transcript.add(source)
  local names, return_at = locals.declared_in(source)
  if return_at then -- It would end the script.
    local _, ends = lua_tokens.split(source, return_at)
    source = ("%sdo local _ = (function(...) %s end)() end%s"):format(
      source:sub(1, return_at - 1),
      source:sub(return_at, ends[#ends]),
      source:sub(ends[#ends] + 1)
    )
  end
  -- Lua would take a leading bracket for a call of what stands before it.
  append(lua_tokens.split(source, 1)[1] == "(" and "do end " .. source or source)
  local_count = local_count + #names
  if local_count > LOCALS_PER_FUNCTION then
    append("do (function(...)")
    local_count, nested_count = 0, nested_count + 1
  end
end

---Keeps later entries off the line numbers of one that failed, since its operators were recorded with them.
---@param source string
function transcript.skip(source)
  append("-- (an entry that failed)" .. source:gsub("[^\n]", ""))
end

---@return integer
function transcript.next_line()
  return line_count + 1
end

---The script, with its secrets withheld.
---@return string
function transcript.text()
  return secrets.from_source(table.concat(pieces)) .. ("end)() end\n"):rep(nested_count)
end

return transcript
