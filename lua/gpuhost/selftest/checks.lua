-- The self-test's checks, in the order in which they run.
local tables = require("gpuhost.base.tables")

---@class gpuhost.SelfCheck
---@field name string
---@field parts function[] each raises an error if it fails
---@field attention? "fused"|"matmul"
---@field tf32? boolean
---@field least_bytes? number it is skipped on a device with less memory
---@field skip_reason? fun(): string? it is skipped if this gives one

---@type gpuhost.SelfCheck[]
return tables.join(
  require("gpuhost.selftest.runtime"),
  require("gpuhost.selftest.operators"),
  require("gpuhost.selftest.products"),
  require("gpuhost.selftest.training"),
  require("gpuhost.selftest.kernels")
)
