-- What a script is about to do with a field that a table lacks. To a call Lua would say only "attempt to call a nil
-- value", but a test such as `if x.name then` must get its nil, so an __index function needs to tell them apart. Only
-- the caller's bytecode does.
local util = require("jit.util")

local lookups = {}

---@param fn function
---@param pc integer
---@return integer? opcode nil past the end
---@return integer a the operand that holds a result, or the function of a call
---@return integer c
---@return integer d
local function decode(fn, pc)
  local word = util.funcbc(fn, pc) or 0
  local a, c, d = bit.band(bit.rshift(word, 8), 255), bit.band(bit.rshift(word, 16), 255), bit.rshift(word, 16)
  return util.funcbc(fn, pc) and bit.band(word, 255), a, c, d
end

---@param first integer
---@param last integer
---@return table<integer, boolean>
local function opcodes(first, last)
  local set = {}
  for opcode = first, last do
    set[opcode] = true
  end
  return set
end

-- LuaJIT 2.1's numbers (lj_bc.h): ISEQP and ISNEP; ISTC to ISF; CALLM to CALLT; TGETV and TGETS.
local NIL_TESTS, TRUTH_TESTS, CALLS = opcodes(10, 11), opcodes(12, 15), opcodes(65, 68)
local BY_VALUE, BY_NAME = 56, 57

---@alias gpuhost.LookupUse "call"|"test"

---What first happens to the value that the instruction at `pc` has looked up.
---@param fn function
---@param pc integer
---@param register integer
---@return gpuhost.LookupUse?
local function use_after(fn, pc, register)
  local opcode, a, _, d = decode(fn, pc + 1)
  if TRUTH_TESTS[opcode] and d == register or NIL_TESTS[opcode] and a == register then
    return "test"
  end
  while opcode and (a ~= register or TRUTH_TESTS[opcode]) do -- Arguments lie in higher registers.
    pc = pc + 1
    opcode, a = decode(fn, pc + 1)
  end
  return CALLS[opcode] and "call" or nil
end

---The uses of a function's lookups: by line, and then by name, or by `true` for those of a computed key. A line may
---look a name up twice, and then a test counts, since it may guard the call.
---@type table<function, table<integer, table<string|true, gpuhost.LookupUse|false>>>
local uses_of = setmetatable({}, {
  __mode = "k",
  __index = function(known, fn)
    local by_line = {}
    for pc = 1, (util.funcinfo(fn).bytecodes or 0) - 1 do
      local opcode, a, c = decode(fn, pc)
      local key = opcode == BY_NAME and util.funck(fn, -1 - c) or opcode == BY_VALUE
      if key then
        local line = util.funcinfo(fn, pc).currentline
        local uses = by_line[line] or {}
        by_line[line], uses[key] = uses, uses[key] == "test" and "test" or use_after(fn, pc, a) or uses[key] or false
      end
    end
    known[fn] = by_line
    return by_line
  end,
})

---For an __index function, which must not call this as its last act: what its caller does with the key's value.
---@param key string
---@return gpuhost.LookupUse|false|nil
function lookups.use_of(key)
  local caller = debug.getinfo(3, "fl")
  local uses = caller and uses_of[caller.func][caller.currentline] or {}
  if uses[key] == nil then
    return uses[true]
  end
  return uses[key]
end

return lookups
