-- The toolkit's programs that make code: nvcc, for source with host code or host headers, and ptxas.
local files = require("gpuhost.files")
local ptx = require("gpuhost.kernel.ptx")
local tables = require("gpuhost.base.tables")
local toolchain = require("gpuhost.kernel.toolchain")

local nvcc = {}

-- It makes nvcc emit both kernels, and name their symbols.
local ENTRIES = "__device__ void *gh_kernel_entries[] = {(void *)%s, (void *)&gh_signature<gh_kernel_codes>};\n"

---@param text string PTX
---@param arch string
---@param symbol string the only kernel that the cubin needs
---@param options string[]
---@return string? cubin
---@return string log
function nvcc.assemble(text, arch, symbol, options)
  local ptxas = toolchain.need("ptxas", "machine code for PTX")
  return files.in_scratch(nil, function(folder)
    local input, output = folder .. "/kernel.ptx", folder .. "/kernel.cubin"
    toolchain.write(input, text)
    local extent = text:find("\n%.target[^\n]*debug") and { "-g", "-O0" } or { "-lineinfo", "--entry", symbol }
    local command = tables.join({ ptxas, "-v", "-arch=" .. arch, input, "-o", output }, extent)
    local ok, log = toolchain.run(tables.join(command, options))
    return ok and files.read(output) or nil, log
  end)
end

---Of NVRTC's options, those that are for ptxas, as ptxas spells them.
---@param options string[]
---@return string[]
local function ptxas_options(options)
  local chosen = {}
  for i, option in ipairs(options) do
    local name, value = option:match("^%-%-?([%a-]+)[= ]?(.*)")
    value = value == "" and options[i + 1] or value
    if name == "maxrregcount" or name == "fmad" then
      chosen[#chosen + 1] = ("--%s=%s"):format(name, value)
    elseif name == "Xptxas" or name == "ptxas-options" then
      chosen = tables.join(chosen, tables.words(value, "[^%s,]+"))
    end
  end
  return chosen
end

---@param program string nvcc's path
---@param code string
---@param arch string
---@param options string[]
---@return string? ptx
---@return string log
local function to_ptx(program, code, arch, options)
  return files.in_scratch(nil, function(folder)
    local input, output = folder .. "/gh.kernel", folder .. "/kernel.ptx"
    toolchain.write(input, code)
    local command = { program, "-ptx", "-lineinfo", "-arch=" .. arch, "--expt-relaxed-constexpr", "--extended-lambda" }
    local ok, printed = toolchain.run(tables.join(command, options, { "-x", "cu", input, "-o", output }), folder)
    return ok and files.read(output) or nil, printed
  end)
end

---The symbols of the kernels that the source makes by itself; nil if it does not compile.
---@param program string nvcc's path
---@param unit gpuhost.KernelSource
---@param arch string
---@param options string[]
---@return string[]?
function nvcc.kernels(program, unit, arch, options)
  local text = to_ptx(program, unit.own_text, arch, options)
  return text and ptx.kernels(text)
end

---@param program string nvcc's path
---@param unit gpuhost.KernelSource
---@param arch string
---@param options string[]
---@return gpuhost.Compiled?
---@return string log
function nvcc.compile(program, unit, arch, options)
  local text, log = to_ptx(program, unit.text .. ENTRIES:format(unit.address), arch, options)
  local symbol, signature = (text or ""):match("gh_kernel_entries%[2%]%s*=%s*{([%w_$]+),%s*([%w_$]+)}")
  if not (text and tables.contains(ptx.kernels(text), symbol)) then
    return nil, text and ("error: %s is no __global__ function"):format(unit.name) or log
  end
  text = ptx.without_probes(text)
  local cubin, ptxas_log = nvcc.assemble(text, arch, symbol, ptxas_options(options))
  log = log .. ptxas_log
  return cubin and { image = cubin, ptx = text, symbol = symbol, signature = signature, log = log }, log
end

return nvcc
