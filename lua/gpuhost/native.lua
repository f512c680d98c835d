---@meta
-- What host/vm/modules.c provides under this name; the file is for editors and the type checker.

---@class gpuhost.native
---@field declarations string bindings/*.h, ready for ffi.cdef
local native = {}

---The interned "file:line" of the innermost call from outside the library, or 0.
---@param include_models boolean whether lines of the built-in models count as outside
---@return integer
function native.source_line(include_models) end

---As the built-in next, but opaque to the compiler.
---@param map table
---@param key? any
---@return any key
---@return any value
function native.next(map, key) end

return native
