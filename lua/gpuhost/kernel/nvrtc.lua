-- Compiles a kernel's source for a GPU, which need not be there.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local atomics = require("gpuhost.kernel.atomics")
local cache = require("gpuhost.kernel.cache")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local source = require("gpuhost.kernel.source")
local tables = require("gpuhost.base.tables")
local toolchain = require("gpuhost.kernel.toolchain")

local nvrtc = {}

-- NVRTC has none of these. What kernels want from them is built in, or in host/device/simt/nvrtc_*.cuh.
local HEADERS = {}
local STANDARD = "assert float limits math stddef stdint stdio stdlib"
for name in STANDARD:gmatch("%S+") do
  HEADERS = tables.join(HEADERS, { name .. ".h", "c" .. name })
end
HEADERS = tables.join(HEADERS, { "cuda.h", "cuda_runtime.h", "device_launch_parameters.h" })

local HEADER_TEXT = files.embedded("simt/nvrtc_standard.cuh")

local FIRST_CACHING_VERSION, SIGNATURE = 12090, "gh_signature<gh_kernel_codes>"

---@param list string[] whose items must outlive the array
---@return ffi.cdata*
local function c_strings(list)
  local array = ffi.new("const char *[?]", #list + 1)
  for i, item in ipairs(list) do
    array[i - 1] = item
  end
  return array
end

---@param unit gpuhost.KernelSource
---@param arch string
---@param options string[]
---@return gpuhost.Compiled
local function run(unit, arch, options)
  local arrays = { c_strings(options), c_strings(HEADERS), c_strings({ unit.name, SIGNATURE }) }
  local input = ffi.new("gh_compiler_input", unit.text, arrays[1], arrays[2], arrays[3], HEADER_TEXT)
  local output = ffi.new("gh_compiler_output") --[[@as any]]
  local status = C.gh_compiler_run(input, output)
  local log = status ~= C.GH_OK and status ~= C.GH_ERR_FORMAT and errors.from_host() or ffi.string(output.log)
  local compiled = status == C.GH_OK
    and {
      image = ffi.string(output.cubin, output.cubin_bytes),
      symbol = ffi.string(output.symbols[0]),
      signature = ffi.string(output.symbols[1]),
      log = log,
      float_addition = atomics.float_addition(ffi.string(output.ptx), ffi.string(output.symbols[0])),
    }
  C.gh_compiler_output_clear(output)
  if not compiled then
    source.fail(unit.name, arch, log, log:match('open source file "cuda_') and source.HEADERS_HINT)
  end
  return compiled --[[@as gpuhost.Compiled]]
end

---@return boolean
function nvrtc.is_present()
  return C.gh_compiler_load(ffi.new("const char *[1]"), ffi.new("int32_t[1]")) == C.GH_OK
end

---@param unit gpuhost.KernelSource
---@param arch string such as sm_90
---@param extra_options string[]
---@return gpuhost.Compiled
function nvrtc.compile(unit, arch, extra_options)
  local path, version = ffi.new("const char *[1]"), ffi.new("int32_t[1]")
  if C.gh_compiler_load(path, version) ~= C.GH_OK then
    errors.raise("cannot compile %s for %s: %s", unit.name, arch, errors.from_host())
  end
  local library = ffi.string(path[0])
  local headers = toolchain.find_headers(library)
  local options = tables.join(
    { "--gpu-architecture=" .. arch, "--device-as-default-execution-space", "-lineinfo", "--ptxas-options=-v" },
    { version[0] >= FIRST_CACHING_VERSION and "--no-cache" or nil }, -- A hit in its own cache has no log.
    { unit.folder and "-I" .. unit.folder },
    headers and { "-I" .. headers, "-I" .. headers .. "/cccl" } or {},
    extra_options
  )
  return cache.fetch(tables.join({ library, tostring(version[0]), unit.text }, options, unit.included), function()
    return run(unit, arch, options)
  end)
end

return nvrtc
