-- gh.kernel: a user's own CUDA kernel. It is compiled for each device at its first use there.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local arguments = require("gpuhost.kernel.arguments")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local device_facts = require("gpuhost.session.device_facts")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local graph = require("gpuhost.tensor.graph")
local host_copies = require("gpuhost.kernel.host_copies")
local image = require("gpuhost.kernel.image")
local inspection = require("gpuhost.kernel.inspection")
local json = require("gpuhost.base.json")
local listing = require("gpuhost.kernel.listing")
local native = require("gpuhost.base.native")
local occupancy = require("gpuhost.kernel.occupancy")
local program = require("gpuhost.kernel.program")
local ptx = require("gpuhost.kernel.ptx")
local recording = require("gpuhost.session.recording")
local shape = require("gpuhost.kernel.shape")
local signature = require("gpuhost.kernel.signature")
local source = require("gpuhost.kernel.source")
local sources = require("gpuhost.session.sources")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local kernel = {}

---@class gpuhost.Kernel: gpuhost.KernelDefinition
---@field package programs table<string, gpuhost.Program> by device
local Kernel = { __name = "a kernel" }
Kernel.__index = Kernel

---A launch that a graph has captured.
---@class gpuhost.KernelNode
---@field package kernel gpuhost.Kernel
---@field package program gpuhost.Program
---@field package graph gpuhost.Capture
---@field package number integer
---@field package options table
local Node = { __name = "a captured launch" }
Node.__index = Node

local SELF = "what stands before the colon"
local call, number_out = ffi.new("gh_call"), ffi.new("int32_t[1]") ---@type any, any

---@param outer string?
---@param ... any
---@return any ...
local function restore_name(outer, ...)
  context.operator = outer
  return errors.rethrow(...)
end

---Calls `fn`, whose errors start with the kernel's name.
---@param name string
---@param fn function
---@param ... any
---@return any ...
local function named(name, fn, ...)
  local outer = context.operator
  context.operator = name
  return restore_name(outer, xpcall(fn, errors.locate, ...))
end

---Calls `fn`, whose time a trace shows as overhead.
---@param fn function
---@param ... any
---@return any ...
local function compiling(fn, ...)
  C.gh_op_set_aside("(kernel compilation)")
  local results = tables.pack(xpcall(fn, errors.locate, ...))
  C.gh_op_set_aside(nil)
  return errors.rethrow(tables.unpack(results))
end

---@param self gpuhost.Kernel
---@param device_name string?
---@return gpuhost.Program
local function program_on(self, device_name)
  local device = devices.get(device_name)
  self.programs[device.name] = self.programs[device.name] or compiling(program.load, self, device)
  return self.programs[device.name]
end

local emulated_names = {}

---@param name string
local function note_emulation(name)
  if context.graph then
    context.graph.emulated_launches = context.graph.emulated_launches + 1
  else
    context.emulated_launches = context.emulated_launches + 1
  end
  if not emulated_names[name] then
    emulated_names[name] = true
    recording.set("emulated", json.encode(tables.sorted_keys(emulated_names)))
  end
end

---@param value any
---@param role string
---@return number
local function cost(value, role)
  return check.that(check.not_negative(value, role) < 2 ^ 63, value, role, "finite")
end

local LAUNCH_OPTIONS = tables.merge(shape.CHECKERS, {
  stream = function(value, role)
    return check.that(errors.describe(value) == "a stream", value, role, "a stream")
  end,
  strided = check.boolean,
  flops = cost,
  bytes = cost,
})

---@param self gpuhost.Kernel
---@param options table checked
---@param values gpuhost.Pack
---@return gpuhost.KernelNode?
local function queue(self, options, values)
  local device_name = options.is_inspected and "cpu" or options.stream and options.stream.device
  for i = 1, values.n do
    device_name = device_name or tensor.is_tensor(values[i]) and values[i].device or nil
  end
  local loaded = program_on(self, device_name)
  shape.write(options, loaded, call.shape)
  arguments.write(loaded.layout, call, options.strided, values)
  call.flops, call.bytes = options.flops or -1, options.bytes or -1
  call.is_inspected, call.sample_blocks = options.is_inspected or false, options.blocks or 0
  if
    C.gh_function_call(loaded.handle, call, context.observed and native.source_line(true) or 0, number_out) ~= C.GH_OK
  then
    check.fail("%s", errors.from_host())
  end
  if loaded.is_emulated then
    note_emulation(self.name)
  elseif loaded.why_varies then
    device_facts.note_nondeterministic(("the kernel %s, %s"):format(self.name, loaded.why_varies))
    loaded.why_varies = nil
  end
  local capture = context.graph
  return capture
    and setmetatable(
      { kernel = self, program = loaded, graph = capture, number = number_out[0], options = options },
      Node
    )
end

---@param self gpuhost.Kernel
---@param options any
---@param values gpuhost.Pack
---@return gpuhost.KernelNode?
local function launch(self, options, values)
  local checked = check.options(check.table(options, "the launch's options"), LAUNCH_OPTIONS)
  if checked.stream then
    return checked.stream:run(queue, self, checked, values)
  end
  return queue(self, checked, values)
end

---Queues the kernel on the device of its tensors. It does not go on the tape.
---@param options gpuhost.LaunchOptions
---@param ... any one for each parameter
---@return gpuhost.KernelNode? node while a graph is being captured
function Kernel:launch(options, ...)
  check.that(getmetatable(self) == Kernel, self, SELF, "a kernel")
  return named(self.name, launch, self, options, tables.pack(...))
end

local INSPECT_OPTIONS = tables.merge(LAUNCH_OPTIONS, {
  blocks = function(value, role)
    return check.that(check.integer(value, role, 1) < 2 ^ 53, value, role, "a number of blocks")
  end,
})

---@param self gpuhost.Kernel
---@param options any
---@param values gpuhost.Pack
---@return gpuhost.Inspection
local function inspect(self, options, values)
  local checked = check.options(check.table(options, "the launch's options"), INSPECT_OPTIONS)
  if context.graph or devices.get("cpu").is_dry then
    check.fail("inspect must run the kernel, which it cannot do in %s", context.graph and "gh.graph" or "a dry run")
  end
  checked.is_inspected = true
  local loaded = program_on(self, "cpu")
  host_copies.during(values, loaded.layout.parameters, function(on_host)
    queue(self, checked, on_host)
  end)
  local blocks = shape.volume(checked.grid)
  return inspection.read(self, loaded, blocks, math.min(checked.blocks or blocks, blocks))
end

---Runs the kernel on the CPU, and counts what each of its lines does. The result prints as an annotated listing.
---@param options gpuhost.LaunchOptions with `blocks`, only so many blocks run, and the counts are scaled to the grid
---@param ... any one for each parameter
---@return gpuhost.Inspection
function Kernel:inspect(options, ...)
  check.that(getmetatable(self) == Kernel, self, SELF, "a kernel")
  return named(self.name, inspect, self, options, tables.pack(...))
end

---@param self gpuhost.Kernel
---@param name any
---@param value any
local function set(self, name, value)
  check.text(name, "the variable's name")
  check.that(tensor.is_tensor(value), value, "the variable's value", "a tensor")
  local on_host = value:detach():to("cpu"):contiguous()
  local size_bytes = on_host:numel() * on_host:element_size()
  local loaded = program_on(self, value.device)
  local symbol = ptx.variable_symbol(loaded.ptx or "", name)
  if C.gh_function_set_variable(loaded.handle, symbol, tensor.handle(on_host).array.data, size_bytes) ~= C.GH_OK then
    check.fail("%s", errors.from_host())
  end
end

---Copies a tensor's bytes into a __constant__ or __device__ variable, as cudaMemcpyToSymbol would.
---@param name string
---@param value gpuhost.Tensor on the device whose copy of the kernel is meant
function Kernel:set(name, value)
  check.that(getmetatable(self) == Kernel, self, SELF, "a kernel")
  named(self.name, set, self, name, value)
end

---Compiles and loads the kernel now, rather than at its first launch.
---@param device? string
---@return gpuhost.Kernel self
function Kernel:compile(device)
  check.that(getmetatable(self) == Kernel, self, SELF, "a kernel")
  named(self.name, program_on, self, device)
  return self
end

local UPDATE_OPTIONS = {
  grid = shape.CHECKERS.grid,
  block = shape.CHECKERS.block,
  shared = shape.CHECKERS.shared,
  flops = cost,
  bytes = cost,
}

---@param self gpuhost.KernelNode
---@param changes table?
---@param values gpuhost.Pack
local function update(self, changes, values)
  local handle = graph.handle_of(self.graph)
  local options = changes and check.options(changes, UPDATE_OPTIONS, self.options) or self.options
  if changes and (changes.grid or changes.block) then
    options.flops, options.bytes = changes.flops, changes.bytes
  end
  call.flops, call.bytes = options.flops or -1, options.bytes or -1
  call.is_inspected, call.sample_blocks = false, 0
  shape.write(options, self.program, call.shape)
  arguments.write(self.program.layout, call, options.strided, values)
  if C.gh_graph_update(handle, self.number, call) ~= C.GH_OK then
    check.fail("%s", errors.from_host())
  end
  self.options = options
end

---Changes the launch for later replays.
---@param ... any all of its arguments, after an optional table with a new `grid`, `block`, `shared`, `flops` or `bytes`
function Node:update(...)
  check.that(getmetatable(self) == Node, self, SELF, "a captured launch")
  local changes = check.is_plain_table((...)) and (...) or nil
  named(self.kernel.name, update, self, changes, tables.pack(select(changes and 2 or 1, ...)))
end

---@class gpuhost.KernelInfo
---@field arch string
---@field registers integer of each thread
---@field spill_bytes integer? that a thread's code stores for lack of registers
---@field local_bytes integer of each thread's stack
---@field shared_bytes integer static
---@field threads integer of the block that the rest is for
---@field occupancy number? the share of a multiprocessor's warps that can be resident
---@field blocks_per_sm integer?
---@field limited_by string?

local CODE_OPTIONS = {
  arch = function(value, role)
    return check.that(type(value) == "string" and value:match("^sm_%d%d%d?[af]?$"), value, role, "such as sm_90")
  end,
}
local INFO_OPTIONS = tables.merge(CODE_OPTIONS, { block = shape.CHECKERS.block, shared = shape.CHECKERS.shared })
local DEFAULT_ARCH, DEFAULT_THREADS = "sm_90", 256

---@param self gpuhost.Kernel
---@return string
local function default_arch(self)
  local ready = self.ready
  return ready and image.is_cubin(ready.data) and "sm_" .. ready.kernel.arch
    or program.arch_of(devices.get())
    or ready and ready.data:match("%.target%s+(sm_%w+)")
    or DEFAULT_ARCH
end

---@param self gpuhost.Kernel
---@param options any
---@return gpuhost.KernelInfo
local function info(self, options)
  local checked = check.options(options, INFO_OPTIONS, { shared = 0 })
  local arch = checked.arch or default_arch(self)
  local found, spill_bytes = compiling(program.resources, self, arch)
  local threads = checked.block and shape.volume(checked.block)
    or found.required_threads
    or found.max_threads
    or DEFAULT_THREADS
  return tables.merge(occupancy.of(found.arch, found.registers, threads, found.shared_bytes + checked.shared), {
    arch = arch,
    registers = found.registers,
    spill_bytes = spill_bytes,
    local_bytes = found.local_bytes,
    shared_bytes = found.shared_bytes,
    threads = threads,
  })
end

---What the kernel takes of a GPU. It needs NVRTC, and no GPU.
---@param options? { arch?: string, block?: gpuhost.Dim3, shared?: integer }
---@return gpuhost.KernelInfo
function Kernel:info(options)
  check.that(getmetatable(self) == Kernel, self, SELF, "a kernel")
  return named(self.name, info, self, options)
end

---@param self gpuhost.Kernel
---@param list fun(definition: gpuhost.KernelDefinition, arch: string): string
---@param options any
---@return string
local function code_text(self, list, options)
  return compiling(list, self, check.options(options, CODE_OPTIONS).arch or default_arch(self))
end

---The kernel's PTX, with its source lines as comments.
---@param options? { arch?: string }
---@return string
function Kernel:ptx(options)
  check.that(getmetatable(self) == Kernel, self, SELF, "a kernel")
  return named(self.name, code_text, self, listing.ptx, options)
end

---The kernel's machine code, with its source lines as comments. It needs nvdisasm, and no GPU.
---@param options? { arch?: string }
---@return string
function Kernel:sass(options)
  check.that(getmetatable(self) == Kernel, self, SELF, "a kernel")
  return named(self.name, code_text, self, listing.sass, options)
end

---@param value any
---@param role string
---@return table<string, string>
local function defines(value, role)
  local texts = {}
  for name, given in pairs(check.table(value, role)) do
    check.that(type(name) == "string" and name:match("^[%a_][%w_]*$"), name, "a define's name", "an identifier")
    local is_line = type(given) == "string" and not given:find("[%c\\]")
    local fits = is_line or type(given) == "boolean" or type(given) == "number" and given - given == 0
    check.that(fits, given, "the define " .. name, "a finite number, a boolean or one line of text")
    texts[name] = type(given) == "number" and ("%.17g"):format(given) or given == true and "1" or given or "0"
  end
  return texts
end

local DEFINITION = {
  source = check.text,
  file = check.text,
  signature = signature.parse,
  defines = defines,
  include = function(value, role)
    return tables.map(type(value) == "string" and { value } or check.table(value, role), function(folder)
      return check.text(folder, "each folder to include from")
    end)
  end,
  options = function(value, role)
    return tables.map(check.table(value, role), function(option)
      return check.text(option, "each of NVRTC's options")
    end)
  end,
}

---@param options string[] NVRTC's
---@return string[] folders those of its -I options, whose files a kernel depends on like any others
local function included_by(options)
  local folders = {}
  for i, option in ipairs(options) do
    local folder = option:match("^%-I[= ]*(.*)") or option:match("^%-%-include%-path[= ]*(.*)")
    folders[#folders + 1] = folder == "" and options[i + 1] or folder
  end
  return folders
end

---@param self gpuhost.Kernel
---@param data string
---@param path string
local function take_ready(self, data, path)
  local found = image.find(data, self.name, path)
  local sizes = table.concat(found.parameter_sizes, ", ")
  if not self.declared then
    errors.raise("'%s' needs a signature, such as \"const float *x, int n\", for parameters of [%s] bytes", path, sizes)
  end
  local declared_sizes = tables.pluck(self.declared, "size_bytes")
  if table.concat(declared_sizes, ", ") ~= sizes then
    local hint = #found.parameter_sizes > #declared_sizes and "; Triton adds scratch pointers after a kernel's own"
      or ""
    local message = "the signature %s does not fit %s, whose parameters have [%s] bytes%s"
    errors.raise(message, signature.text(self.declared), self.name, sizes, hint)
  end
  self.ready = { data = data, path = path, kernel = found }
  if image.is_cubin(data) then
    recording.add_source(path, "cubin", sources.to_hex(data))
  else
    recording.add_source(path, "kernel", data)
  end
end

---@class gpuhost.KernelSpec
---@field source? string CUDA C
---@field file? string CUDA C, PTX or a cubin, beside the script or in the working folder
---@field signature? string|string[] the parameters of a kernel in PTX or a cubin
---@field defines? table<string, string|number|boolean>
---@field include? string|string[] folders of headers, beside the script or in the working folder
---@field options? string[] for NVRTC or nvcc, such as "--use_fast_math"

---Makes a kernel of CUDA source, PTX or a cubin. It is compiled at its first launch; the CPU runs its PTX.
---@param spec string|gpuhost.KernelSpec a string is CUDA C
---@param name string of a __global__ function, with any namespace and template arguments
---@return gpuhost.Kernel
function kernel.define(spec, name)
  check.that(type(spec) == "string" or check.is_plain_table(spec), spec, "the kernel", "CUDA source or a table")
  local given = check.options(type(spec) == "string" and { source = spec } or spec, DEFINITION)
  check.that(
    type(name) == "string" and name:match("^[%a_:][^%c;{}#]*$"),
    name,
    "the kernel's name",
    "a function's name"
  )
  if (given.source == nil) == (given.file == nil) then
    errors.raise("a kernel needs either a source or a file")
  end
  local self =
    setmetatable({ name = name, options = given.options or {}, declared = given.signature, programs = {} }, Kernel)
  local data, path = given.source, nil
  if given.file then
    data, path = source.read(given.file)
  end
  if path and (image.is_cubin(data) or path:lower():match("%.ptx$") or path:lower():match("%.cubin$")) then
    if given.defines or given.options or given.include then
      errors.raise("'%s' is compiled already, so it takes no defines, options or folders", path)
    end
    take_ready(self, data, path)
  elseif data:find("%z") then
    errors.raise("'%s' is neither CUDA source, PTX nor a cubin; if it is UTF-16, save it as UTF-8", path)
  else
    local folders = tables.join(given.include or {}, included_by(self.options))
    self.unit = source.assemble(data, path, name, given.defines or {}, folders)
  end
  return self
end

return kernel
