-- Lets a kernel run on the CPU with tensors that are on a GPU.
local pointer = require("gpuhost.kernel.pointer")
local tensor = require("gpuhost.tensor")

local host_copies = {}

---All the memory that a tensor spans, whatever its strides, as one row.
---@param value gpuhost.Tensor
---@return gpuhost.Tensor row that does not keep it alive
---@return integer[] strides
local function spanned(value)
  local array, strides, count = tensor.handle(value).array, {}, math.min(value:numel(), 1)
  for axis, size in ipairs(value:shape()) do
    strides[axis] = tonumber(array.stride[axis - 1])
    count = count > 0 and count + (size - 1) * strides[axis] or 0
  end
  return pointer.borrow(array.data, { count }, { dtype = value.dtype, device = value.device }), strides
end

---Calls `fn` with a copy on the CPU in place of each tensor that is elsewhere, and then copies back those that the
---kernel may have written.
---@param values gpuhost.Pack
---@param parameters gpuhost.Parameter[]
---@param fn fun(values: gpuhost.Pack)
function host_copies.during(values, parameters, fn)
  local on_host, copies = { n = values.n }, {}
  for i = 1, values.n do
    local value = values[i]
    on_host[i] = value
    if tensor.is_tensor(value) and value.device ~= "cpu" then
      if not copies[value] then
        local row, strides = spanned(value)
        local copy = row:to("cpu")
        local options = { dtype = value.dtype, device = "cpu", strides = strides }
        copies[value] =
          { row = row, copy = copy, view = pointer.borrow(tensor.handle(copy).array.data, value:shape(), options) }
      end
      on_host[i] = copies[value].view
      copies[value].is_written = copies[value].is_written or parameters[i] and not parameters[i].is_const
    end
  end
  fn(on_host)
  for _, copied in pairs(copies) do
    if copied.is_written then
      copied.row:copy_(copied.copy:to(copied.row.device))
    end
  end
end

return host_copies
