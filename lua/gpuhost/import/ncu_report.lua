-- Nsight Compute's binary report (.ncu-rep, or .ncu-repz with zstd), through `ncu --import`.
-- The raw page in base units is not rounded. The details page adds ncu's advice, and the source page counts by line.
local binary_report = require("gpuhost.import.binary_report")
local inputs = require("gpuhost.files.inputs")
local log = require("gpuhost.base.log")
local ncu_advice = require("gpuhost.import.ncu_advice")
local ncu_csv = require("gpuhost.import.ncu_csv")
local ncu_launches = require("gpuhost.import.ncu_launches")
local ncu_source = require("gpuhost.import.ncu_source")
local programs = require("gpuhost.files.programs")
local tables = require("gpuhost.base.tables")

local ncu_report = { tool = ncu_csv.tool }

local MESSAGE_BYTES = 2048

-- Without one of these metrics the source page is only a long listing.
local HAS_SOURCE_COUNTS = [[SELECT 1 FROM counters
  WHERE name IN ('inst_executed', 'smsp__branch_targets_threads_divergent') OR name GLOB 'memory_l[12]_*' LIMIT 1]]

local ZSTD = "(\181/\253"

---Only unpacking would tell a report from anything else in zstd, so its name has to.
---@param head string
---@param path string
---@return boolean
function ncu_report.recognises(head, path)
  local name = path:lower():match("[^/]*$")
  return head:sub(1, 4) == "NVR\0" or head:sub(1, 4) == ZSTD and (name:find("ncu") ~= nil or not name:find("%."))
end

---Has ncu print a page as CSV.
---@alias gpuhost.NcuPrinter fun(name: string, ...: string): gpuhost.ImportJob, integer, string

---The launches are of use without such a page, so its failure is a warning.
---@param print_page gpuhost.NcuPrinter
---@param name string
---@param ... string ncu's options
---@return gpuhost.ImportJob? page
local function extra_page(print_page, name, ...)
  local page, exit_code = print_page(name, ...)
  if exit_code ~= 0 then
    log.warning("ncu exited with %d on the %s page of '%s', so that is left out", exit_code, name, page.stage.path)
    return nil
  end
  return page
end

---@param print_page gpuhost.NcuPrinter
---@param kernel_of table<string, integer> by ncu's ID
local function add_advice(print_page, kernel_of)
  local page = extra_page(print_page, "details", "--page", "details")
  if page and ncu_csv.recognises("", page.path) then
    ncu_csv.each_launch(page, function(launch)
      if kernel_of[launch.about.ID] then
        ncu_advice.add(page.stage, kernel_of[launch.about.ID], launch.rules)
      end
    end)
  end
end

---@param print_page gpuhost.NcuPrinter
local function add_source_counts(print_page)
  local sass = extra_page(print_page, "SASS", "--page", "source", "--print-source", "sass")
  local correlated = sass and extra_page(print_page, "source", "--page", "source", "--print-source", "cuda,sass")
  local unmatched = sass and correlated and ncu_source.add(sass, correlated) or 0
  if sass and unmatched > 0 then
    log.warning("'%s' has source counts that fit none of its launches, and they are left out", sass.stage.path)
  end
end

---@param job gpuhost.ImportJob
function ncu_report.read(job)
  local ncu = binary_report.find_tool(job, "ncu")
  local copy = binary_report.copy(job, inputs.head(job.path, 4) == ZSTD and "report.ncu-repz" or "report.ncu-rep")
  local function print_page(name, ...)
    local path = ("%s/%s.csv"):format(job.scratch, name)
    local exit_code, output = programs.run(
      { ncu, "--import", copy, "--csv", ... },
      { environment = { LC_ALL = "C", TMPDIR = job.scratch }, stdout = path }
    )
    return tables.merge(job, { path = path }), exit_code, output
  end
  local raw, exit_code, output = print_page("raw", "--page", "raw", "--print-units", "base")
  if exit_code ~= 0 or not ncu_csv.recognises("", raw.path) then
    binary_report.fail(job, ncu, exit_code, inputs.head(raw.path, MESSAGE_BYTES) .. output) -- Its errors are in both.
  end
  add_advice(print_page, ncu_launches.add(raw, ncu_csv.each_launch))
  if job.stage:query(HAS_SOURCE_COUNTS)[1] then
    add_source_counts(print_page)
  end
end

return ncu_report
