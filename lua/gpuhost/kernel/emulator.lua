-- Compiles a kernel's source for the cpu device, in the steps that host/device/simt/prelude.hpp describes.
local C = require("gpuhost.base.capi")
local cache = require("gpuhost.kernel.cache")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local programs = require("gpuhost.files.programs")
local source = require("gpuhost.kernel.source")
local tables = require("gpuhost.base.tables")
local toolchain = require("gpuhost.kernel.toolchain")

local emulator = {}

local LANGUAGE = { "-std=gnu++17", "-w", "-fPIC", "-fno-exceptions", "-fno-rtti" }
-- The module has handlers of its own for the sanitizer's checks, and so takes no default libraries.
local CODE, LIBRARIES = {}, { "-nodefaultlibs", "-Wl,--as-needed,-z,defs", "-lstdc++", "-lm", "-lc", "-lgcc" }
for flag in
  ([[-O1 -shared -pipe -fvisibility=hidden -fno-threadsafe-statics -fno-strict-aliasing -fno-math-errno
  -ffp-contract=off -fwrapv -fstack-clash-protection -fsanitize=alignment,bounds]]):gmatch("%S+")
do
  CODE[#CODE + 1] = flag
end

local CANNOT = "%s cannot be emulated on the cpu device"

local EMPTY_HEADERS = { "cuda.h", "cuda_runtime.h", "device_launch_parameters.h" }
local REFUSED_HEADERS = {
  ["mma.h"] = "tensor cores (mma.h)",
  ["cooperative_groups.h"] = "cooperative groups",
  ["cuda_pipeline.h"] = "asynchronous copies (cuda_pipeline.h)",
  ["cuda_awbarrier.h"] = "asynchronous barriers (cuda_awbarrier.h)",
  ["cuda/pipeline"] = "asynchronous copies (cuda/pipeline)",
  ["cuda/barrier"] = "asynchronous barriers (cuda/barrier)",
  ["cub/cub.cuh"] = "CUB",
}
local REFUSED_WORDS = {
  { "^_*asm_*$", "inline PTX" },
  { "^wmma$", "tensor cores" },
  { "^cooperative_groups$", "cooperative groups" },
  { "^__cluster", "clusters" },
  { "^__pipeline_", "asynchronous copies" },
  { "^__cvta_", "address spaces" },
  { "^cuda%a+Object_t$", "textures and surfaces" },
  { "^clock64$", "the GPU's clock" },
}

---Refuses what only a GPU can do, where it stands in the user's own lines of preprocessed text.
---@param unit gpuhost.KernelSource
---@param text string
---@param own_folder string
local function refuse_unsupported(unit, text, own_folder)
  local path, number, is_users = "", 0, false
  for line in text:gmatch("([^\n]*)\n") do
    local marked_number, marked_path, flags = line:match('^# (%d+) "(.*)"([ %d]*)$')
    if marked_number and is_users and flags:find("3") and marked_path:find("/cub/", 1, true) then
      source.fail(unit.name, "the cpu", ("%s:%d: error: %s"):format(path, number + 1, CANNOT:format("CUB")))
    elseif marked_number then
      path, number = marked_path, tonumber(marked_number) - 1
      is_users = not flags:find("3") and not path:find(own_folder:match("[^/]*$"), 1, true)
    else
      number = number + 1
      for word in (is_users and line:gsub('"[^"]*"', "") or ""):gmatch("[%a_][%w_]*") do
        for _, refused in ipairs(REFUSED_WORDS) do
          if word:match(refused[1]) then
            local what = CANNOT:format(("%s (%s)"):format(refused[2], word))
            source.fail(unit.name, "the cpu", ("%s:%d: error: %s"):format(path, number, what))
          end
        end
      end
    end
  end
end

---@param folder string
local function write_headers(folder)
  for _, name in ipairs(files.list_embedded("simt")) do
    toolchain.write(folder .. "/" .. name, files.embedded("simt/" .. name) or "")
  end
  for _, name in ipairs(EMPTY_HEADERS) do
    toolchain.write(folder .. "/" .. name, "")
  end
  for name, what in pairs(REFUSED_HEADERS) do
    errors.check(C.gh_folder_create(files.folder_of(folder .. "/" .. name)))
    toolchain.write(folder .. "/" .. name, ("#error %s\n"):format(CANNOT:format(what)))
  end
end

---@param unit gpuhost.KernelSource
---@param output string
local function fail(unit, output)
  -- A refused header is blamed on the line that includes it.
  local location, refusal = output:match("included from ([^\n]-:%d+)[:,].-error: ([^\n]*cannot be emulated[^\n]*)")
  local hint = output:match("error: '?cuda_[%w_]+%.h[^\n]*found") or output:match("error: cuda_[%w_]+%.h: No such")
  source.fail(
    unit.name,
    "the cpu",
    location and location .. ": error: " .. refusal or output,
    hint and source.HEADERS_HINT
  )
end

local ENTRY = [[
static simt::Registration gh_kernel_entry("kernel", simt::entry<&%s>);
__attribute__((visibility("default"))) void (*gh_kernel_signature)() = gh_signature<gh_kernel_codes>;
]]

---@param unit gpuhost.KernelSource
---@param includes string[]
---@param folder string
---@return gpuhost.Compiled
local function build(unit, includes, folder)
  local chosen = (os.getenv("GPUHOST_CXX") or ""):match(".+")
  local compiler = programs.find(chosen and { chosen } or { "c++", "g++", "clang++" })
  if not compiler then
    errors.raise(
      "the cpu device needs a C++ compiler to emulate %s, and %s; install one, as with apt install g++, or name it in "
        .. "GPUHOST_CXX",
      unit.name,
      chosen and ("there is no '%s'"):format(chosen) or "there is none on the PATH"
    )
  end
  local function run(...)
    local ok, output = toolchain.run(tables.join({ compiler }, LANGUAGE, ...))
    if not ok then
      fail(unit, output)
    end
  end
  local stem = folder .. "/gh_unit"
  write_headers(folder)
  toolchain.write(stem .. ".cu", unit.text .. ENTRY:format(unit.name))
  run(
    { "-E", "-x", "c++", "-include", folder .. "/module_side.hpp", "-I", folder },
    includes,
    { stem .. ".cu", "-o", stem .. ".i" }
  )
  refuse_unsupported(unit, files.read(stem .. ".i") or "", folder)
  if C.gh_emulator_translate(stem .. ".i", stem .. ".ii") ~= C.GH_OK then
    fail(unit, errors.from_host())
  end
  run(CODE, { stem .. ".ii", "-o", stem .. ".so" }, LIBRARIES)
  local image = files.read(stem .. ".so") or ""
  local signature = image:match("_Z12gh_signatureI[%w_]+")
  if not signature then
    errors.raise("%s made no module with symbols for %s", compiler, unit.name)
  end
  return { image = image, symbol = "kernel", signature = signature, log = "", float_addition = "" }
end

local SHORT_FORMS = { ["define-macro"] = "D", ["undefine-macro"] = "U", ["include-path"] = "I" }

---Those of NVRTC's options that change what the source says. Macros become lines that follow the emulator's own
---headers, whose names they must not replace.
---@param options string[]
---@return string macro_lines
---@return string[] include_options
local function preprocessor_options(options)
  local lines, includes = {}, {}
  for i, option in ipairs(options) do
    local long, value = option:match("^%-%-([%a-]+)[= ]*(.*)")
    local letter = SHORT_FORMS[long]
    if not letter then
      letter, value = option:match("^%-([DUI])[= ]*(.*)")
    end
    value = value == "" and options[i + 1] or value
    if letter == "D" then
      lines[#lines + 1] = ("#define %s %s\n"):format(value:match("^[^=]*"), value:match("=(.*)") or "1")
    elseif letter == "U" then
      lines[#lines + 1] = ("#undef %s\n"):format(value)
    elseif letter == "I" then
      includes[#includes + 1] = "-I" .. value
    end
  end
  return table.concat(lines), includes
end

---@param unit gpuhost.KernelSource
---@param options string[] NVRTC's
---@return gpuhost.Compiled
function emulator.compile(unit, options)
  local macro_lines, given_includes = preprocessor_options(options)
  unit = tables.merge(unit, { text = macro_lines .. unit.text })
  local headers = toolchain.find_headers()
  -- Naming the system's own folder again would upset the compiler's order of search.
  local is_elsewhere = headers
    and not files.holds("/usr/include/cuda_bf16.h", files.read(headers .. "/cuda_bf16.h") or "")
  local includes = tables.join(
    given_includes,
    unit.folder and { "-I", unit.folder } or {},
    is_elsewhere and { "-isystem", headers, "-isystem", headers .. "/cccl" } or {}
  )
  local key = tables.join({ unit.text, ENTRY, os.getenv("GPUHOST_CXX") or "" }, LANGUAGE, CODE, includes, unit.included)
  for _, name in ipairs(files.list_embedded("simt")) do
    key[#key + 1] = files.embedded("simt/" .. name)
  end
  return cache.fetch(key, function()
    return files.in_scratch(nil, function(folder)
      return build(unit, includes, folder)
    end)
  end)
end

return emulator
