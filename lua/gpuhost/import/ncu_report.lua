-- Nsight Compute's binary report (.ncu-rep), through `ncu --import`. The raw page in base units is not rounded.
local binary_report = require("gpuhost.import.binary_report")
local inputs = require("gpuhost.files.inputs")
local ncu_csv = require("gpuhost.import.ncu_csv")
local programs = require("gpuhost.files.programs")
local tables = require("gpuhost.base.tables")

local ncu_report = { tool = ncu_csv.tool }

local MESSAGE_BYTES = 2048

---@param head string
---@return boolean
function ncu_report.recognises(head)
  return head:sub(1, 4) == "NVR\0"
end

---@param job gpuhost.ImportJob
function ncu_report.read(job)
  local ncu, export = binary_report.find_tool(job, "ncu"), job.scratch .. "/export.csv"
  local exit_code, output = programs.run(
    { ncu, "--import", binary_report.copy(job, "report.ncu-rep"), "--csv", "--page", "raw", "--print-units", "base" },
    { environment = { LC_ALL = "C", TMPDIR = job.scratch }, stdout = export }
  )
  if exit_code ~= 0 or not ncu_csv.recognises("", export) then
    binary_report.fail(job, ncu, exit_code, inputs.head(export, MESSAGE_BYTES) .. output) -- Its errors are in both.
  end
  ncu_csv.read(tables.merge(job, { path = export }))
end

return ncu_report
