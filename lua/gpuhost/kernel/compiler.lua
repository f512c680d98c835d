-- Compiles a kernel's source for a GPU, which need not be there: with NVRTC, or where that fails with nvcc.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local cache = require("gpuhost.kernel.cache")
local errors = require("gpuhost.base.errors")
local nvcc = require("gpuhost.kernel.nvcc")
local nvrtc = require("gpuhost.kernel.nvrtc")
local ptx = require("gpuhost.kernel.ptx")
local source = require("gpuhost.kernel.source")
local tables = require("gpuhost.base.tables")
local toolchain = require("gpuhost.kernel.toolchain")

local compiler = {}

---@param log string NVRTC's, on a machine without nvcc
---@return string?
local function hint_for(log)
  local may_be_for_host = log:find("cannot open source file", 1, true)
    or log:find("could not open source file", 1, true)
    or log:find("cuda%u%a+%W+is undefined")
    or log:find("kernel launch from", 1, true)
  return may_be_for_host and "host code and most headers need nvcc and the toolkit's headers; " .. toolchain.REMEDY
    or nil
end

local MOST_NAMED = 8

---@param symbols string[]? of the kernels that the source has
---@return string?
local function kernels_hint(symbols)
  local names = tables.map({ unpack(symbols or {}, 1, math.min(#(symbols or {}), MOST_NAMED)) }, function(symbol)
    return (ffi.string(C.gh_name_text(C.gh_symbol_name(symbol))):gsub("^void ", ""))
  end)
  return names[1] and ("it has %s%s"):format(table.concat(names, ", "), #symbols > #names and ", ..." or "")
end

---@param unit gpuhost.KernelSource
---@param arch string
---@param options string[]
---@param has_nvrtc boolean
---@return gpuhost.Compiled
local function run(unit, arch, options, has_nvrtc)
  local compiled, log, hint
  if has_nvrtc then
    compiled, log = nvrtc.compile(unit, arch, options)
  end
  local program = not compiled and toolchain.find("nvcc")
  if program then
    local nvrtc_log = log
    compiled, log = nvcc.compile(program, unit, arch, options)
    -- Where nvcc cannot even start on the source, NVRTC's complaints say more.
    if nvrtc_log and log:find("nvcc fatal%s*:") then
      log, hint = nvrtc_log, "nvcc could not take over: " .. log:match("nvcc fatal%s*:%s*([^\n]*)")
    elseif not compiled and (log:find("gh_kernel", 1, true) or log:find("is no __global__", 1, true)) then
      hint = kernels_hint(nvcc.kernels(program, unit, arch, options))
    end
  elseif not compiled then
    hint = hint_for(log)
  end
  if not compiled then
    source.fail(unit.name, arch, log, hint)
  end
  ---@cast compiled -nil
  compiled.ptx = ptx.with_paths(ptx.without_probes(compiled.ptx), unit.paths)
  return compiled
end

---@param unit gpuhost.KernelSource
---@param arch string such as sm_90
---@param given_options string[] as NVRTC spells them
---@return gpuhost.Compiled
function compiler.compile(unit, arch, given_options)
  local library, version = nvrtc.find()
  local tool = library or toolchain.find("nvcc")
  if not tool then
    errors.raise("cannot compile %s: %s; %s", unit.name, tostring(version):match("^[^;]*"), toolchain.REMEDY)
  end
  local options = tables.map(unit.folders, function(folder)
    return "-I" .. folder
  end)
  options = tables.join(options, given_options)
  local key =
    tables.join({ tool, library and tostring(version) or "", arch, unit.text }, options, unit.paths, unit.included)
  return cache.fetch(key, function()
    return run(unit, arch, options, library ~= nil)
  end)
end

return compiler
