-- Modules: callable tables whose fields hold parameters, buffers and other modules.
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local errors = require("gpuhost.base.errors")
local names = require("gpuhost.base.names")
local ranges = require("gpuhost.session.ranges")
local scope = require("gpuhost.tensor.scope")
local state_dicts = require("gpuhost.nn.state_dicts")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local transfer = require("gpuhost.tensor.ops.transfer")

local module = {}

---A call is a scope, and a range named after the field that holds the module, such as "attn" or "h.0".
---@class gpuhost.Module
---@field class_name string
---@field training boolean true until :eval()
---@field init? fun(self: any, ...: any)
---@field forward fun(self: any, ...: any): any
---@field [any] any
---@overload fun(...: any): any
local Module = { training = true }

-- The interned range name of each module that has one.
local labels = setmetatable({}, { __mode = "k" })
local running ---@type gpuhost.Module?

---@param value any
---@return boolean
local function is_module(value)
  local metatable = getmetatable(value)
  return type(metatable) == "table" and rawget(metatable, "is_module") == true
end

---@param value any
---@param role string
---@return gpuhost.Module
function module.check(value, role)
  return check.that(is_module(value), value, role, "a module")
end

---Calls visit(dotted name, value) for each tensor and module in a module's fields and the plain tables in
---them, in order of name; something held twice is visited once. It enters a module if visit returns true.
---@param root table
---@param visit fun(name: string, value: any): boolean?
local function walk(root, visit)
  local visited = { [root] = true }
  local function enter(holder, prefix)
    for _, key in ipairs(tables.sorted_keys(holder)) do
      local value = holder[key]
      if type(value) == "table" and not visited[value] then
        visited[value] = true
        local is_member = tensor.is_tensor(value) or is_module(value)
        if check.is_plain_table(value) or is_member and visit(prefix .. key, value) and is_module(value) then
          enter(value, prefix .. key .. ".")
        end
      end
    end
  end
  enter(root, "")
end

---Names the modules that `parent` holds directly, and takes its tensors out of all scopes.
---@param parent gpuhost.Module
local function adopt_members(parent)
  walk(parent, function(name, member)
    if is_module(member) then
      labels[member] = labels[member] or names.of_module(name, member.class_name)
    elseif member.node then
      local message = "%s.%s was computed from a tensor with requires_grad; use gh.nn.parameter or :detach()"
      errors.raise(message, parent.class_name, name)
    else
      scope.persist(member)
    end
  end)
end

---For a module that has no label: it is the outermost, or was added after its parent was built.
---@param self gpuhost.Module
---@return integer
local function find_label(self)
  if running then
    walk(running, function(name, member)
      labels[self] = member == self and names.of_module(name, self.class_name) or labels[self]
    end)
  end
  return labels[self] or names.of_module(self.class_name, self.class_name)
end

---@param outer gpuhost.Module?
---@param outer_path gpuhost.ModulePath?
---@param ... any
---@return any ...
local function leave(outer, outer_path, ...)
  running, context.module_path = outer, outer_path
  return errors.rethrow(...)
end

---@param self gpuhost.Module
---@param ... any
---@return any ...
local function call(self, ...)
  if not self.forward then
    errors.raise("the module %s has no forward method", self.class_name)
  end
  local label, outer, outer_path = labels[self] or find_label(self), running, context.module_path
  running = self
  context.module_path = { name = label, parent = outer_path, depth = outer_path and outer_path.depth + 1 or 1 }
  return leave(outer, outer_path, xpcall(ranges.run, errors.locate, label, scope.run, self.forward, self, ...))
end

---Makes a class of modules. Give it the methods `init` and `forward`; calling it builds an instance.
---@param name string
---@return gpuhost.Module
function module.class(name)
  local class = { class_name = check.text(name, "the class's name") }
  local instance_metatable = { __index = class, __call = call, __name = "a module", is_module = true }
  return setmetatable(class, {
    __index = Module,
    __call = function(_, ...)
      local instance = setmetatable({}, instance_metatable)
      scope.run(function(...)
        if instance.init then
          instance:init(...)
        end
        adopt_members(instance)
      end, ...)
      return instance
    end,
  })
end

---Makes a tensor a parameter: it requires a gradient and belongs to no scope.
---@param initial gpuhost.Tensor
---@return gpuhost.Tensor
function module.parameter(initial)
  local parameter = tensor.check(initial, "a parameter").node and initial:detach() or initial
  parameter.is_parameter = true
  return parameter:requires_grad_():persist()
end

---@param self gpuhost.Module
---@param accepts fun(name: string, found: gpuhost.Tensor): boolean?
---@return string[] names
---@return gpuhost.Tensor[] tensors
local function tensors_of(self, accepts)
  module.check(self, "what stands before the colon")
  local found_names, found = {}, {}
  walk(self, function(name, member)
    if not is_module(member) and accepts(name, member) then
      found_names[#found_names + 1], found[#found + 1] = name, member
    end
    return true
  end)
  return found_names, found
end

---@param _ string
---@param member gpuhost.Tensor
---@return boolean?
local function is_parameter(_, member)
  return member.is_parameter or member.requires_grad and not member.node and member.handle and true
end

---The parameters of this module and all below it, in order of name.
---@return gpuhost.Tensor[]
function Module:parameters()
  return (select(2, tensors_of(self, is_parameter)))
end

---An iterator over the same, with dotted names such as "layers.0.weight".
---@return fun(): string, gpuhost.Tensor
function Module:named_parameters()
  local position, found_names, found = 0, tensors_of(self, is_parameter)
  return function()
    position = position + 1
    return found_names[position], found[position]
  end
end

---Parameters and buffers by name, ready for gh.save. Buffers in fields that start with "_" are left out.
---@return table<string, gpuhost.Tensor>
function Module:state_dict()
  local state = {}
  tensors_of(self, function(name, member)
    state[name] = (is_parameter(name, member) or not ("." .. name):find("._", 1, true)) and member or nil
  end)
  return state
end

---Copies tensors in by name, converting their types. Nothing changes unless all names and shapes match.
---@param tensors table<string, gpuhost.Tensor>
function Module:load_state_dict(tensors)
  state_dicts.load(Module.state_dict(self), check.table(tensors, "the state"), "module")
end

---Gives a tensor another type or device while it stays the same Lua object, so that whatever holds it follows.
---@param member gpuhost.Tensor
---@param target { dtype: gpuhost.Dtype?, device: string? }
local function convert_in_place(member, target)
  local original = member:detach()
  local converted =
    original:to({ dtype = tensor.is_float(member.dtype) and target.dtype or nil, device = target.device })
  if converted ~= original then
    member:persist()
    converted:persist()
    member.handle, converted.handle = converted.handle, member.handle
    member.dtype, member.device = converted.dtype, converted.device
    converted:free()
  end
end

---Converts every parameter, gradient and buffer in place; a type applies only to the floating ones. Build an
---optimizer afterwards, since its state is not converted.
---@param target gpuhost.Dtype|string|{ dtype?: gpuhost.Dtype, device?: string }
---@return gpuhost.Module self
function Module:to(target)
  module.check(self, "what stands before the colon")
  local wanted = transfer.destination(target)
  if wanted.dtype and not tensor.is_float(wanted.dtype) then
    errors.raise("a module can be converted only to f32, bf16 or f16, got %s", wanted.dtype)
  end
  walk(self, function(_, member)
    if not is_module(member) and member.handle and not member.node then
      scope.run(convert_in_place, member, wanted)
      if member.grad and member.grad.handle then
        scope.run(convert_in_place, member.grad, wanted)
      end
    end
    return true
  end)
  return self
end

---Sets `training` in this module and all below it. Dropout and batch norm depend on it.
---@param mode? boolean true by default
---@return gpuhost.Module self
function Module:train(mode)
  module.check(self, "what stands before the colon")
  self.training = mode == nil or check.boolean(mode, "the mode")
  walk(self, function(_, member)
    if is_module(member) then
      member.training = self.training
    end
    return true
  end)
  return self
end

---The same as :train(false).
---@return gpuhost.Module self
function Module:eval()
  return Module.train(self, false)
end

---Releases the gradients of these tensors.
---@param parameters gpuhost.Tensor[]
function module.release_gradients(parameters)
  for _, parameter in ipairs(parameters) do
    if parameter.grad then
      scope.release(parameter.grad, "released by zero_grad(); :detach() a gradient to keep it")
      parameter.grad = nil
    end
  end
end

---Releases the gradients of all parameters.
function Module:zero_grad()
  module.release_gradients(Module.parameters(self))
end

return module
