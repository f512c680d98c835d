-- The outside things that compiling needs: programs, their input files and the toolkit's headers.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local programs = require("gpuhost.files.programs")
local tables = require("gpuhost.base.tables")

local toolchain = {}

---@param name string
---@return string[]
local function folders_in(name)
  return tables.words(os.getenv(name) or "", "[^:]+")
end

local LAYOUTS = { "include", "../include", "targets/x86_64-linux/include", "../../cuda_runtime/include" }

toolchain.REMEDY = "scripts/setup.sh compiler installs NVIDIA's wheels, as does pip install "
  .. "nvidia-cuda-{nvrtc,nvcc,cccl,nvdisasm} where pip installed gpuhost; or CUDA_HOME can name a CUDA toolkit"

---The environment that gpuhost is installed in, and NVIDIA's wheels there.
---@return string[]
local function own_roots()
  local prefix = files.folder_of(files.folder_of(ffi.string(C.gh_program_path())))
  local literal = prefix:gsub("[*?[\\]", "\\%0")
  local in_packages = files.glob(literal .. "/lib*/python3*/*-packages/nvidia/cu13")
  return tables.join(in_packages, { prefix .. "/nvidia/cu13", prefix }) -- The second is from pip's --target.
end

---Where a toolkit may be. GPUHOST_CUDA_PATH, if set, is all that is searched.
---@return string[]
local function roots()
  local chosen = folders_in("GPUHOST_CUDA_PATH")
  if #chosen > 0 then
    return chosen
  end
  local usual = tables.join(own_roots(), folders_in("CUDA_HOME"), folders_in("CUDA_PATH"), folders_in("CONDA_PREFIX"))
  usual = tables.join(usual, folders_in("PATH"), { "/usr/local/cuda", "/opt/cuda" })
  for _, cache in ipairs({ files.cache_folder() or "", (os.getenv("HOME") or "") .. "/.cache/gpuhost" }) do
    usual[#usual + 1] = cache .. "/compiler/nvidia/cu13" -- setup.sh's wheels
  end
  return tables.filter(usual, function(root)
    return root:match("^/") ~= nil
  end)
end

---The folder of the toolkit's headers, if they can be found.
---@param library? string the path of a library of the toolkit, beside which to look first
---@return string?
function toolchain.find_headers(library)
  for _, root in ipairs(tables.join({ library and files.folder_of(library) }, roots())) do
    for _, layout in ipairs(LAYOUTS) do
      if C.gh_path_kind(("%s/%s/cuda_bf16.h"):format(root, layout)) == C.GH_PATH_FILE then
        return root .. "/" .. layout
      end
    end
  end
end

---One of the toolkit's programs, from the PATH or from where a toolkit may be.
---@param name string
---@return string? path
function toolchain.find(name)
  return programs.find(tables.join(
    { name },
    tables.map(roots(), function(root)
      return root .. "/bin/" .. name
    end)
  ))
end

---@param name string
---@param purpose string what needs it
---@return string path
function toolchain.need(name, purpose)
  return toolchain.find(name) or errors.raise("%s needs %s, which was not found; %s", purpose, name, toolchain.REMEDY)
end

---Runs a program, each word as it stands.
---@param words string[]
---@param scratch? string a folder for its own temporary files
---@return boolean succeeded
---@return string output with that of standard error
function toolchain.run(words, scratch)
  local exit_code, output =
    programs.run(words, { environment = { LC_ALL = "C", TMPDIR = scratch or files.temporary_folder() } })
  return exit_code == 0, output
end

---@param path string
---@param contents string
function toolchain.write(path, contents)
  errors.check(C.gh_file_write(path, contents, #contents, false))
end

return toolchain
