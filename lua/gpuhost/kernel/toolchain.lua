-- The outside things that compiling needs: programs, the toolkit's headers and a folder to work in.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local toolchain = {}

ffi.cdef('char *gh_make_unique_folder(char *template) __asm__("mkdtemp");')

---@param name string
---@return string[]
local function folders_in(name)
  local list = {}
  for folder in (os.getenv(name) or ""):gmatch("[^:]+") do
    list[#list + 1] = folder
  end
  return list
end

---The path of the first of these programs that is on the PATH.
---@param names string[]
---@return string?
function toolchain.find_program(names)
  for _, name in ipairs(names) do
    for _, folder in ipairs(name:find("/") and { "" } or folders_in("PATH")) do
      local path = folder == "" and name or folder .. "/" .. name
      if C.gh_path_kind(path) == C.GH_PATH_FILE then
        return path
      end
    end
  end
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
  local command = table.concat(tables.map(words, text.shell_word), " ")
  local pipe, problem = io.popen(('LC_ALL=C %s 2>&1 </dev/null; echo " $?"'):format(command))
  if not pipe then
    return false, tostring(problem)
  end
  local output, code = (pipe:read("*a") or ""):match("^(.*) (%d+)\n$")
  pipe:close()
  return code == "0", output or ""
end

---@param path string
---@param contents string
---@return boolean succeeded
---@return string? problem
function toolchain.try_write(path, contents)
  local file, problem = io.open(path, "wb")
  if not file then
    return false, problem
  end
  local written, write_problem = file:write(contents)
  local closed, close_problem = file:close()
  return (written and closed) ~= nil, write_problem or close_problem
end

---@param path string
---@param contents string
function toolchain.write(path, contents)
  local ok, problem = toolchain.try_write(path, contents)
  if not ok then
    errors.raise("cannot write a file for the compiler: %s", problem)
  end
end

---Makes a folder that only this user can enter.
---@param parent string
---@return string? path
function toolchain.make_folder(parent)
  local template = parent .. "/gpuhost-kernel-XXXXXX"
  local buffer = ffi.new("char[?]", #template + 1, template)
  return C.gh_make_unique_folder(buffer) ~= nil and ffi.string(buffer) or nil
end

---@param path string
local function remove(path)
  if not os.remove(path) then
    for _, name in ipairs(files.list(path)) do
      if name ~= "." and name ~= ".." then
        remove(path .. "/" .. name)
      end
    end
    os.remove(path)
  end
end

---Calls `fn` with a new temporary folder, which is removed afterwards.
---@param fn fun(folder: string): any
---@return any
function toolchain.in_folder(fn)
  local parent = folders_in("TMPDIR")[1] and os.getenv("TMPDIR") or "/tmp"
  local folder = toolchain.make_folder(parent)
  if not folder then
    errors.raise("cannot make a folder in '%s' to compile in; set TMPDIR to a writable one", parent)
  end
  ---@cast folder -nil
  local ok, result = xpcall(fn, errors.locate, folder)
  remove(folder)
  return errors.rethrow(ok, result)
end

return toolchain
