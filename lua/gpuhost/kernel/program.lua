-- From a kernel's definition to something that a device can launch, or to its use of a GPU's resources.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local arguments = require("gpuhost.kernel.arguments")
local atomics = require("gpuhost.kernel.atomics")
local check = require("gpuhost.base.check")
local emulator = require("gpuhost.kernel.emulator")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local image = require("gpuhost.kernel.image")
local names = require("gpuhost.base.names")
local nvrtc = require("gpuhost.kernel.nvrtc")
local programs = require("gpuhost.files.programs")
local signature = require("gpuhost.kernel.signature")
local source = require("gpuhost.kernel.source")
local toolchain = require("gpuhost.kernel.toolchain")

local program = {}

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

---@param float_addition string? nil for machine code, which is not read
---@return string?
local function why_varies(float_addition)
  if not float_addition then
    return "a ready cubin that may add floats atomically"
  end
  return float_addition ~= "" and "which has " .. float_addition or nil
end

-- By device and image, since a device keeps whatever it loads.
local handles = {}

---@param definition gpuhost.KernelDefinition
---@param device gpuhost.Device
---@return gpuhost.Program
function program.load(definition, device)
  local name, unit, ready = definition.name, definition.unit, definition.ready
  local arch, arch_number = program.arch_of(device)
  local data, symbol, parameters, about ---@type string, string, gpuhost.Parameter[], table
  local float_addition ---@type string?
  if device.is_dry and (ready or definition.declared) then
    data, symbol, parameters, about = "", name, definition.declared or {}, {}
  elseif device.is_dry and not (arch and nvrtc.is_present()) then -- Only the parameters are needed.
    data, symbol, about = "", name, {}
    parameters = parameters_of(definition, emulator.compile(assert(unit), definition.options))
  elseif unit then
    local compiled = arch and nvrtc.compile(unit, arch, definition.options)
      or emulator.compile(unit, definition.options)
    data, symbol, parameters = compiled.image, compiled.symbol, parameters_of(definition, compiled)
    about = arch and image.find(data, symbol, "NVRTC's output") or {}
    float_addition = compiled.float_addition
  elseif not arch then
    check.fail("ready PTX and cubins cannot be emulated on the cpu device; give CUDA source, or use a GPU")
  elseif ready then
    data, symbol, parameters, about = ready.data, ready.kernel.symbol, definition.declared or {}, ready.kernel
    float_addition = not image.is_cubin(data) and atomics.float_addition(data, symbol) or nil
  end

  local layout, key =
    arguments.lay_out(parameters, device.name),
    table.concat({ device.name, name, symbol, device.is_dry and signature.text(parameters) or data }, "\0")
  if not handles[key] then
    local spec, out = ffi.new("gh_function_spec"), ffi.new("gh_function *[1]") ---@type any, any
    spec.image, spec.image_bytes, spec.symbol = data, #data, symbol
    spec.op_name, spec.kernel_name =
      names.intern(name), names.intern((arch or device.is_dry) and name or name .. " (emulated)")
    spec.parameter_count, spec.argument_bytes = #parameters, layout.size_bytes
    for i, offset in ipairs(layout.offsets) do
      spec.offsets[i - 1] = offset
    end
    if C.gh_function_load(device.handle, spec, out) ~= C.GH_OK then
      check.fail("%s", errors.from_host())
    end
    handles[key] = out[0]
  end
  return {
    device = device.name,
    handle = handles[key],
    layout = layout,
    is_emulated = not (arch or device.is_dry),
    why_varies = arch and not device.is_dry and why_varies(float_addition) or nil,
    arch = arch_number,
    max_threads = about.max_threads,
    required_threads = about.required_threads,
  }
end

---@param name string
---@param ptx string
---@param arch string
---@return { image: string, log: string }
local function assemble(name, ptx, arch)
  local headers = toolchain.find_headers()
  local ptxas = programs.find({ "ptxas", headers and headers .. "/../bin/ptxas" })
  if not ptxas then
    check.fail("the figures of PTX need the toolkit's ptxas on the PATH; or give a cubin")
  end
  return files.in_scratch(nil, function(folder)
    local input, output = folder .. "/kernel.ptx", folder .. "/kernel.cubin"
    toolchain.write(input, ptx)
    local ok, log = toolchain.run({ ptxas, "-v", "-arch=" .. arch, input, "-o", output })
    if not ok then
      source.fail(name, arch, log)
    end
    return { image = files.read(output), log = log }
  end)
end

---@param definition gpuhost.KernelDefinition
---@param arch string
---@return gpuhost.KernelImage kernel
---@return integer? spill_bytes of stores; unknown for a ready cubin that uses local memory
function program.inspect(definition, arch)
  local unit, ready = definition.unit, definition.ready
  if ready and image.is_cubin(ready.data) then
    if ready.kernel.arch ~= tonumber(arch:match("%d+")) then
      check.fail("'%s' is for sm_%d, not %s", ready.path, ready.kernel.arch, arch)
    end
    return ready.kernel, ready.kernel.local_bytes == 0 and 0 or nil
  end
  local compiled = ready and assemble(definition.name, ready.data, arch)
    or nvrtc.compile(assert(unit), arch, definition.options) --[[@as any]]
  local kernel = image.find(compiled.image, ready and ready.kernel.symbol or compiled.symbol, "the compiler's output")
  local _, at = compiled.log:find("Function properties for " .. kernel.symbol .. "\n", 1, true)
  return kernel, at and tonumber(compiled.log:match("(%d+) bytes spill stores", at)) --[[@as integer?]]
end

return program
