-- Nsight Compute's binary report (.ncu-rep, or .ncu-repz with zstd), through `ncu --import`.
-- The raw page in base units is not rounded.
local binary_report = require("gpuhost.import.binary_report")
local inputs = require("gpuhost.files.inputs")
local ncu_csv = require("gpuhost.import.ncu_csv")
local programs = require("gpuhost.files.programs")
local tables = require("gpuhost.base.tables")

local ncu_report = { tool = ncu_csv.tool }

local MESSAGE_BYTES = 2048

local ZSTD = "(\181/\253"

---Only unpacking would tell a report from anything else in zstd, so its name has to.
---@param head string
---@param path string
---@return boolean
function ncu_report.recognises(head, path)
  local name = path:lower():match("[^/]*$")
  return head:sub(1, 4) == "NVR\0" or head:sub(1, 4) == ZSTD and (name:find("ncu") ~= nil or not name:find("%."))
end

---@param job gpuhost.ImportJob
function ncu_report.read(job)
  local ncu, export = binary_report.find_tool(job, "ncu"), job.scratch .. "/export.csv"
  local copy = binary_report.copy(job, inputs.head(job.path, 4) == ZSTD and "report.ncu-repz" or "report.ncu-rep")
  local exit_code, output = programs.run(
    { ncu, "--import", copy, "--csv", "--page", "raw", "--print-units", "base" },
    { environment = { LC_ALL = "C", TMPDIR = job.scratch }, stdout = export }
  )
  if exit_code ~= 0 or not ncu_csv.recognises("", export) then
    binary_report.fail(job, ncu, exit_code, inputs.head(export, MESSAGE_BYTES) .. output) -- Its errors are in both.
  end
  ncu_csv.read(tables.merge(job, { path = export }))
end

return ncu_report
