---@meta
-- What host/vm/modules.c provides under this name; the file is for editors and the type checker.

---@class gpuhost.base.native
---@field declarations string bindings/*.h, ready for ffi.cdef
local native = {}

---The interned "file:line" of the innermost call from outside the library, or 0. It also does note_stack, for
---the operator that the host may be about to begin.
---@param include_models boolean whether lines of the built-in models count as outside
---@param first_level? integer the level of the stack at which to start; if given, span.enter will note the stack
---@return integer
function native.source_line(include_models, first_level) end

---Starts keeping stacks. For native ones, the JIT compiler must be off and stay so.
---@param is_native boolean
function native.keep_stacks(is_native) end

---If Lua stacks alone are kept, takes that of the operator that is about to begin.
function native.note_stack() end

---As the built-in next, but opaque to the compiler.
---@param map table
---@param key? any
---@return any key
---@return any value
function native.next(map, key) end

return native
