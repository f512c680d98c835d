-- What the tape keeps of a tensor whose elements no gradient needs. Tensors that are alike share one layout.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local tensor = require("gpuhost.tensor")

local layout = {}

---@class gpuhost.Layout
---@field sizes integer[]
---@field dtype gpuhost.Dtype
---@field device string
---@field requires_grad boolean
---@field is_channels_last boolean
local Layout = {}
Layout.__index = Layout

---@return integer[]
function Layout:shape()
  return { unpack(self.sizes) }
end

---@param axis integer not negative
---@return integer
function Layout:size(axis)
  return self.sizes[axis + 1]
end

---@return integer
function Layout:dim()
  return #self.sizes
end

local handles = ffi.new("gh_tensor *[1]")
local known = setmetatable({}, { __mode = "v" }) ---@type table<integer, gpuhost.Layout>

---@param x gpuhost.Tensor live
---@return gpuhost.Layout
function layout.of(x)
  handles[0] = x.handle
  local shape = C.gh_op_shapes(handles, 1) -- 0 if the host has no memory for it
  local key = (shape * C.GH_DTYPE_COUNT + tensor.DTYPE_CODES[x.dtype]) * 2 + (x.requires_grad and 1 or 0)
  local is_channels_last = C.gh_tensor_is_channels_last(x.handle)
  key = key * 2 + (is_channels_last and 1 or 0)
  local found = known[key]
  if not found or found.device ~= x.device or shape == 0 then
    found = {
      sizes = x:shape(),
      dtype = x.dtype,
      device = x.device,
      requires_grad = x.requires_grad,
      is_channels_last = is_channels_last,
    }
    known[key] = setmetatable(found, Layout)
  end
  return found
end

return layout
