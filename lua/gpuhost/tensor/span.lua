-- Runs Lua code as one operator of the trace.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local context = require("gpuhost.base.context")
local errors = require("gpuhost.base.errors")
local names = require("gpuhost.base.names")
local native = require("gpuhost.base.native")
local ranges = require("gpuhost.session.ranges")
local stacks = require("gpuhost.session.stacks")

local span = {}

---@class gpuhost.Span
---@field name string
---@field shapes integer interned
---@field source integer interned
---@field forward_id? integer
---@field id? integer set by span.run; 0 when not traced
---@field is_users? boolean the code is a user's: operators inside it are shown
---@field on_host? boolean a user's code for the CPU, whose time is a kernel's if it calls no operator
---@field keeps_grad_mode? boolean otherwise nothing inside goes on the tape
---@field flops? number with bytes: the cost, if it is not the sum of what runs inside
---@field bytes? number

local MAX_SHAPES = 16
local handles = ffi.new("gh_tensor *[?]", MAX_SHAPES)

---The interned shapes of live tensors.
---@param tensors gpuhost.Tensor[]
---@return integer
function span.shapes(tensors)
  local count = math.min(#tensors, MAX_SHAPES)
  for i = 1, count do
    handles[i - 1] = tensors[i].handle
  end
  return C.gh_op_shapes(handles, count)
end

---@param about gpuhost.Span
---@param outer table
---@param ok boolean
---@param ... any
---@return any ...
local function finish(about, outer, ok, ...)
  ranges.leave(outer.floor, ok)
  if outer.is_traced then
    C.gh_op_end(
      ok and about.flops or -1,
      ok and about.bytes or -1,
      ok and about.is_users == true and about.on_host == true
    )
  end
  context.folded, context.grad_enabled = outer.folded, outer.grad_enabled
  context.operator, context.source = outer.operator, outer.source
  return errors.rethrow(ok, ...)
end

---@param about gpuhost.Span
---@param fn function
---@param ... any
---@return any ...
function span.run(about, fn, ...)
  local outer = {
    folded = context.folded,
    grad_enabled = context.grad_enabled,
    operator = context.operator,
    source = context.source,
    is_traced = context.observed,
    floor = ranges.enter(),
  }
  context.folded, context.grad_enabled = not about.is_users, about.keeps_grad_mode and outer.grad_enabled or false
  context.operator, context.source = not about.is_users and about.name or nil, about.source
  if stacks.are_noted then
    native.note_stack()
  end
  about.id = outer.is_traced
      and tonumber(C.gh_op_begin(names.intern(about.name), about.shapes, about.source, about.forward_id or 0))
    or 0
  return finish(about, outer, xpcall(fn, errors.locate, ...))
end

return span
