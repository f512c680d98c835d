-- From a kernel's definition to something that a device can launch, or to its use of a GPU's resources.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local arguments = require("gpuhost.kernel.arguments")
local check = require("gpuhost.base.check")
local compiler = require("gpuhost.kernel.compiler")
local errors = require("gpuhost.base.errors")
local image = require("gpuhost.kernel.image")
local names = require("gpuhost.base.names")
local nvcc = require("gpuhost.kernel.nvcc")
local ptx = require("gpuhost.kernel.ptx")
local signature = require("gpuhost.kernel.signature")
local source = require("gpuhost.kernel.source")

local program = {}

-- What source is compiled for where there is no GPU. Code that takes a path of its own on Hopper, through what the
-- CPU cannot run, gets the second.
local CPU_ARCH, OLDER_CPU_ARCH = "sm_90a", "sm_80"

---It has either a unit or a ready image.
---@class gpuhost.KernelDefinition
---@field name string
---@field unit gpuhost.KernelSource?
---@field options string[] NVRTC's
---@field ready { data: string, path: string, kernel: gpuhost.KernelImage }?
---@field declared gpuhost.Parameter[]?

---@class gpuhost.Program
---@field device string
---@field handle ffi.cdata* the device owns it
---@field layout gpuhost.ArgumentLayout
---@field is_emulated boolean
---@field why_varies string? what can keep its results from repeating, until the run has been told of that
---@field arch integer 0 on the cpu
---@field is_cooperative boolean
---@field ptx string? what it was made from
---@field start string? "FILE:LINE" of its source
---@field registers integer? of each thread on an H100, for a device that does not check them itself
---@field max_threads integer?
---@field required_threads integer?

---@param device gpuhost.Device
---@return string? arch with the features of just this GPU, such as sm_90a; nil for the cpu
---@return integer number
function program.arch_of(device)
  local digits = device.name ~= "cpu" and ffi.string(device.info.details):match("^sm_(%d+)")
  local number = digits and math.floor(tonumber(digits) or 0) or 0
  return digits and "sm_" .. digits .. (number >= 90 and "a" or "") or nil, number
end

---@param definition gpuhost.KernelDefinition
---@param compiled gpuhost.Compiled
---@return gpuhost.Parameter[]
local function parameters_of(definition, compiled)
  local parameters, declared = signature.decode(compiled.signature), definition.declared
  if declared and signature.text(declared):gsub("const ", "") ~= signature.text(parameters):gsub("const ", "") then
    check.fail("the signature is %s, but the source has %s", signature.text(declared), signature.text(parameters))
  end
  return parameters
end

---A kernel as one device takes it.
---@class gpuhost.KernelCode
---@field image string a cubin or PTX
---@field ptx string?
---@field symbol string
---@field parameters gpuhost.Parameter[]
---@field about gpuhost.KernelImage|{}

---@param definition gpuhost.KernelDefinition
---@param arch string
---@return gpuhost.KernelCode
local function code_for(definition, arch)
  local ready = definition.ready
  if ready then
    local text = not image.is_cubin(ready.data) and ready.data or nil
    local symbol, parameters = ready.kernel.symbol, definition.declared or {}
    return { image = ready.data, ptx = text, symbol = symbol, parameters = parameters, about = ready.kernel }
  end
  local compiled = compiler.compile(assert(definition.unit), arch, definition.options)
  return {
    image = compiled.image,
    ptx = compiled.ptx,
    symbol = compiled.symbol,
    parameters = parameters_of(definition, compiled),
    about = image.find(compiled.image, compiled.symbol, "the compiler's output"),
  }
end

-- By device and image, since a device keeps whatever it loads.
local handles = {}

---@param definition gpuhost.KernelDefinition
---@param device gpuhost.Device
---@param code gpuhost.KernelCode
---@return gpuhost.Program? nil if the device cannot run it
---@return string? why
local function load_code(definition, device, code)
  local name, arch, arch_number = definition.name, program.arch_of(device)
  local is_emulated, layout = not (arch or device.is_dry), arguments.lay_out(code.parameters, device.name)
  local key =
    table.concat({ device.name, name, code.symbol, signature.text(code.parameters), code.ptx or "", code.image }, "\0")
  local path = definition.ready and definition.ready.path or "(the compiler's PTX)"
  if not handles[key] then
    local spec, out = ffi.new("gh_function_spec"), ffi.new("gh_function *[1]") ---@type any, any
    spec.image, spec.ptx, spec.ptx_bytes, spec.path, spec.symbol =
      code.image, code.ptx, #(code.ptx or ""), path, code.symbol
    spec.op_name, spec.kernel_name = names.intern(name), names.intern(is_emulated and name .. " (emulated)" or name)
    spec.parameter_count, spec.argument_bytes = #code.parameters, layout.size_bytes
    for i, offset in ipairs(layout.offsets) do
      spec.offsets[i - 1] = offset
    end
    if C.gh_function_load(device.handle, spec, out) ~= C.GH_OK then
      return nil, errors.from_host()
    end
    handles[key] = out[0]
  end
  local facts = ptx.facts(code.ptx or "", code.symbol)
  local why_varies = not code.ptx and "a ready cubin that may add floats atomically"
    or facts.float_addition and "which has " .. facts.float_addition
  return {
    device = device.name,
    handle = handles[key],
    layout = layout,
    is_emulated = is_emulated,
    why_varies = arch and not device.is_dry and why_varies or nil,
    arch = arch_number,
    is_cooperative = facts.is_cooperative,
    ptx = code.ptx,
    start = facts.start,
    registers = is_emulated and code.about.registers or nil,
    max_threads = code.about.max_threads,
    required_threads = code.about.required_threads,
  }
end

---@param definition gpuhost.KernelDefinition
---@param device gpuhost.Device
---@return gpuhost.Program
function program.load(definition, device)
  local arch = program.arch_of(device)
  local is_declared_only = device.is_dry and definition.declared -- A dry run needs nothing but the parameters.
  local code = is_declared_only
      and { image = "", symbol = definition.name, parameters = definition.declared, about = {} }
    or code_for(definition, arch or CPU_ARCH)
  if not (code.ptx or arch or device.is_dry) then
    check.fail("a cubin is machine code, which cannot be run on the CPU; give CUDA source or PTX, or use a GPU")
  end
  local loaded, why = load_code(definition, device, code)
  if not loaded and not arch and definition.unit then
    local compiles, older = pcall(code_for, definition, OLDER_CPU_ARCH)
    loaded = compiles and load_code(definition, device, older) or nil
  end
  return loaded or check.fail("%s", why) --[[@as gpuhost.Program]]
end

---The kernel's machine code.
---@param definition gpuhost.KernelDefinition
---@param arch string
---@return { image: string, symbol: string, log: string }
function program.assemble(definition, arch)
  local ready = definition.ready
  if not ready then
    return compiler.compile(assert(definition.unit), arch, definition.options)
  elseif not image.is_cubin(ready.data) then
    local cubin, log = nvcc.assemble(ready.data, arch, ready.kernel.symbol, {})
    return { image = cubin or source.fail(definition.name, arch, log), symbol = ready.kernel.symbol, log = log }
  elseif ready.kernel.arch ~= tonumber(arch:match("%d+")) then
    check.fail("'%s' is for sm_%d, not %s", ready.path, ready.kernel.arch, arch)
  end
  return { image = ready.data, symbol = ready.kernel.symbol, log = "" }
end

---@param definition gpuhost.KernelDefinition
---@param arch string
---@return gpuhost.KernelImage kernel
---@return integer? spill_bytes of stores; unknown for a ready cubin that uses local memory
function program.resources(definition, arch)
  local compiled = program.assemble(definition, arch)
  local kernel = image.find(compiled.image, compiled.symbol, "the compiler's output")
  local _, at = compiled.log:find("Function properties for " .. kernel.symbol .. "\n", 1, true)
  local spill_bytes = at and tonumber(compiled.log:match("(%d+) bytes spill stores", at)) --[[@as integer?]]
  return kernel, spill_bytes or kernel.local_bytes == 0 and 0 or nil
end

return program
