-- Replaces the globals `next` and `pairs`, for the library and for scripts.
--
-- Debian 12's LuaJIT can end a loop over the built-in `next` early, or skip an item, with no error: when it gives up
-- compiling the loop (LuaJIT's issues 827 and 1510), and when it compiles a plain call of `next`. It does neither
-- with a C function that it does not know, and a step is no slower for that.
local builtin_pairs, builtin_next, safe_next = pairs, next, require("gpuhost.base.native").next

rawset(_G, "next", safe_next)
rawset(_G, "pairs", function(map)
  local iterator, state, first = builtin_pairs(map)
  return iterator == builtin_next and safe_next or iterator, state, first
end)
