-- Runs Lua code as one operator of the trace.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local context = require("gpuhost.base.context")
local errors = require("gpuhost.base.errors")
local names = require("gpuhost.base.names")
local native = require("gpuhost.base.native")
local ranges = require("gpuhost.session.ranges")
local stacks = require("gpuhost.session.stacks")
local tensor = require("gpuhost.tensor")

local span = {}
local is_tensor, is_list, handle_of, min = tensor.is_tensor, tensor.is_list, tensor.handle, math.min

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
local handles = ffi.new("gh_tensor *[?]", MAX_SHAPES + 1) -- The last slot takes all that do not fit.

---Adds an argument's tensors to `handles`, and gives their new count.
---@param value any
---@param count integer
---@return integer
local function add_handles(value, count)
  if is_tensor(value) then
    handles[min(count, MAX_SHAPES)] = handle_of(value)
    return count + 1
  elseif is_list(value) then
    for _, item in ipairs(value) do
      count = add_handles(tensor.check(item, "each item of the list"), count)
    end
  end
  return count
end

---The interned shapes of the tensors, and lists of tensors, among up to five arguments.
---@return integer
function span.shapes(a, b, c, d, e)
  local count = add_handles(e, add_handles(d, add_handles(c, add_handles(b, add_handles(a, 0)))))
  return (C.gh_op_shapes(handles, min(count, MAX_SHAPES)))
end

-- What each open span will restore. The tables are used again, so that a span makes no garbage.
local outers, depth = {}, 0

---Opens a built-in operator's span, which span.leave must close.
---@param name string
---@param shapes integer
---@param source integer
---@param forward_id integer
---@return integer level
---@return integer id 0 when not traced
function span.enter(name, shapes, source, forward_id)
  local interned = context.observed and names.intern(name)
  depth = depth + 1
  local outer = outers[depth] or {}
  outers[depth] = outer
  outer.folded, outer.grad_enabled, outer.operator = context.folded, context.grad_enabled, context.operator or false
  outer.source, outer.is_traced, outer.floor = context.source, context.observed, ranges.enter()
  context.folded, context.grad_enabled, context.operator, context.source = true, false, name, source
  if stacks.are_noted then
    native.note_stack()
  end
  return depth, interned and tonumber(C.gh_op_begin(interned, shapes, source, forward_id)) or 0
end

---@param level integer
---@param ok boolean
---@param about? gpuhost.Span for a user's code that succeeded
function span.leave(level, ok, about)
  local outer = outers[level]
  depth = level - 1
  ranges.leave(outer.floor, ok)
  if outer.is_traced then
    C.gh_op_end(about and about.flops or -1, about and about.bytes or -1, about and about.on_host or false)
  end
  context.folded, context.grad_enabled = outer.folded, outer.grad_enabled
  context.operator, context.source = outer.operator or nil, outer.source
end

---@param level integer
---@param about gpuhost.Span
---@param ok boolean
---@param ... any
---@return any ...
local function finish(level, about, ok, ...)
  span.leave(level, ok, ok and about.is_users and about or nil)
  return errors.rethrow(ok, ...)
end

---@param about gpuhost.Span
---@param fn function
---@param ... any
---@return any ...
function span.run(about, fn, ...)
  local level, id = span.enter(about.name, about.shapes, about.source, about.forward_id or 0)
  about.id = id
  if about.is_users then
    context.folded, context.operator = false, nil
    context.grad_enabled = about.keeps_grad_mode and outers[level].grad_enabled or false
  end
  return finish(level, about, xpcall(fn, errors.locate, ...))
end

return span
