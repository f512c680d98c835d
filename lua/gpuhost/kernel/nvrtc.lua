-- Compiles a kernel's source with NVRTC, which is quick, and takes no host code.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local tables = require("gpuhost.base.tables")
local toolchain = require("gpuhost.kernel.toolchain")

local nvrtc = {}

-- NVRTC has none of these. What kernels want from them is built in, or in headers/.
local HEADERS = {}
local STANDARD = "assert float limits math stddef stdint stdio stdlib"
for name in STANDARD:gmatch("%S+") do
  HEADERS = tables.join(HEADERS, { name .. ".h", "c" .. name })
end
HEADERS = tables.join(HEADERS, { "cuda.h", "cuda_runtime.h", "device_launch_parameters.h" })

local HEADER_TEXT = files.embedded("lua/gpuhost/kernel/headers/standard.cuh")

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

---@return string? path of the library
---@return integer|string version or why there is none
function nvrtc.find()
  local path, version = ffi.new("const char *[1]"), ffi.new("int32_t[1]")
  if C.gh_compiler_load(path, version) ~= C.GH_OK then
    return nil, errors.from_host()
  end
  return ffi.string(path[0]), version[0]
end

---@param unit gpuhost.KernelSource
---@param arch string such as sm_90
---@param given_options string[]
---@return gpuhost.Compiled?
---@return string log
function nvrtc.compile(unit, arch, given_options)
  local library, version = nvrtc.find()
  local headers = toolchain.find_headers(library)
  local options = tables.join(
    { "--gpu-architecture=" .. arch, "--device-as-default-execution-space", "-lineinfo", "--ptxas-options=-v" },
    { version >= FIRST_CACHING_VERSION and "--no-cache" or nil }, -- A hit in its own cache has no log.
    given_options,
    headers and { "-I" .. headers, "-I" .. headers .. "/cccl" } or {}
  )
  local arrays = { c_strings(options), c_strings(HEADERS), c_strings({ unit.address, SIGNATURE }) }
  local input = ffi.new("gh_compiler_input", unit.text, arrays[1], arrays[2], arrays[3], HEADER_TEXT)
  local output = ffi.new("gh_compiler_output") --[[@as any]]
  local status = C.gh_compiler_run(input, output)
  local log = status ~= C.GH_OK and status ~= C.GH_ERR_FORMAT and errors.from_host() or ffi.string(output.log)
  local compiled = status == C.GH_OK
      and {
        image = ffi.string(output.cubin, output.cubin_bytes),
        ptx = ffi.string(output.ptx),
        symbol = ffi.string(output.symbols[0]),
        signature = ffi.string(output.symbols[1]),
        log = log,
      }
    or nil
  C.gh_compiler_output_clear(output)
  return compiled, log
end

return nvrtc
