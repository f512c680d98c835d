-- The host's C functions, declared from the text of bindings/*.h.
local ffi = require("ffi")
local native = require("gpuhost.base.native")

ffi.cdef(native.declarations)

---@type any
local C = ffi.C
return C
