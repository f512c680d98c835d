-- Replaces the global `pairs`, for the library and for scripts.
--
-- LuaJIT gives a loop over the built-in `next` a bytecode of its own. If the compiler gives up on that loop while
-- it runs, the loop can end early or skip an item, with no error (LuaJIT's issues 827 and 1510; Debian 12's build
-- has both). A loop over any other function never gets that bytecode. So do not write `for ... in next, t`.
local builtin_pairs, next = pairs, next

---@param map table
---@param key any
---@return any key
---@return any value
local function step(map, key)
  return next(map, key)
end

rawset(_G, "pairs", function(map)
  local iterator, state, first = builtin_pairs(map)
  return iterator == next and step or iterator, state, first
end)
