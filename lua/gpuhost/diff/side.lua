-- One side of a comparison: a file, or a folder of runs.
local C = require("gpuhost.capi")
local errors = require("gpuhost.errors")
local files = require("gpuhost.files")
local run_file = require("gpuhost.report.run_file")
local tables = require("gpuhost.tables")

local side = {}

-- A folder's runs are its files of the first kind that it has, as a report may lie beside its converted copy.
local KINDS = { { "sqlite", "sqlite3", "db" }, { "nsys-rep", "ncu-rep" }, { "csv" }, { "json", "gz" } }

---@class gpuhost.SideRun
---@field file gpuhost.RunFile
---@field facts table<string, any>
---@field sources table<string, string> text by path; the script's is under ""

---@class gpuhost.Side
---@field label "A"|"B"
---@field path string
---@field runs gpuhost.SideRun[]

---The runs in a folder, or the path itself if it is no folder.
---@param path string
---@return string[]
function side.run_paths(path)
  if C.gh_path_kind(path) ~= C.GH_PATH_FOLDER then
    return { path }
  end
  for _, extensions in ipairs(KINDS) do
    local paths = {}
    for _, name in ipairs(files.list(path)) do
      local is_run = tables.contains(extensions, name:match("^[^.].*%.(.+)$"))
      paths[#paths + 1] = is_run and path:gsub("/+$", "") .. "/" .. name or nil
    end
    if #paths > 0 then
      return paths
    end
  end
  errors.raise("the folder '%s' holds no run; gpuhost run --repeat N -o FOLDER fills one", path)
  return {}
end

---@param label "A"|"B"
---@param path string
---@return gpuhost.Side
function side.open(label, path)
  local runs = tables.map(side.run_paths(path), function(run_path)
    local file, sources = run_file.open(run_path), {}
    for _, source in ipairs((file:sql("SELECT CAST(path AS TEXT) AS path, role, text FROM sources"))) do
      sources[source.role == "script" and "" or files.name_of(source.path or "?")] = source.text
    end
    return { file = file, facts = file:facts(), sources = sources }
  end)
  return { label = label, path = path, runs = runs }
end

---@param opened gpuhost.Side
function side.close(opened)
  for _, run in ipairs(opened.runs) do
    run.file:close()
  end
end

return side
