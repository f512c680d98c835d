-- The outside things that compiling needs: programs, their input files and the toolkit's headers.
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

---The folder of the toolkit's headers, if they can be found. GPUHOST_CUDA_PATH, if set, is all that is searched.
---@param library? string the path of a library of the toolkit, beside which to look first
---@return string?
function toolchain.find_headers(library)
  local chosen = folders_in("GPUHOST_CUDA_PATH")
  local roots = tables.join({ library and files.folder_of(library) }, chosen)
  if #chosen == 0 then
    roots = tables.join(roots, folders_in("CUDA_HOME"), folders_in("CUDA_PATH"), folders_in("CONDA_PREFIX"))
    roots = tables.join(roots, folders_in("PATH"), { "/usr/local/cuda", "/opt/cuda" })
  end
  for _, root in ipairs(roots) do
    for _, layout in ipairs((#chosen > 0 or root:match("^/")) and LAYOUTS or {}) do
      if C.gh_path_kind(("%s/%s/cuda_bf16.h"):format(root, layout)) == C.GH_PATH_FILE then
        return root .. "/" .. layout
      end
    end
  end
end

---Runs a program, each word as it stands.
---@param words string[]
---@return boolean succeeded
---@return string output with that of standard error
function toolchain.run(words)
  local exit_code, output = programs.run(words, { environment = { LC_ALL = "C" } })
  return exit_code == 0, output
end

---@param path string
---@param contents string
function toolchain.write(path, contents)
  errors.check(C.gh_file_write(path, contents, #contents, false))
end

return toolchain
