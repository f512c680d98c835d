-- Nsight Systems' binary report (.nsys-rep, once .qdrep), through `nsys export`.
local C = require("gpuhost.base.capi")
local binary_report = require("gpuhost.import.binary_report")
local nsys_sqlite = require("gpuhost.import.nsys_sqlite")
local programs = require("gpuhost.files.programs")
local tables = require("gpuhost.base.tables")

local nsys_report = { tool = nsys_sqlite.tool }

---@param head string
---@return boolean
function nsys_report.recognises(head)
  return head:find("^NVIDIA Tegra Profiler Report") ~= nil
end

---@param job gpuhost.ImportJob
function nsys_report.read(job)
  local nsys, export = binary_report.find_tool(job, "nsys"), job.scratch .. "/export.sqlite"
  local words = { nsys, "export", "--type", "sqlite", "--output", export, binary_report.copy(job, "report.nsys-rep") }
  local exit_code, output = programs.run(words, { environment = { TMPDIR = job.scratch } })
  if exit_code ~= 0 or C.gh_path_kind(export) ~= C.GH_PATH_FILE then
    binary_report.fail(job, nsys, exit_code, output)
  end
  nsys_sqlite.read(tables.merge(job, { path = export }))
end

return nsys_report
