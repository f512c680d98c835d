-- The file of a format that is text: buffered, and compressed if its name ends in .gz.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local log = require("gpuhost.base.log")
local run_file = require("gpuhost.runfile")

local output = {}

---@class gpuhost.Output
---@field job gpuhost.ExportJob
---@field handle ffi.cdata*
local Output = {}
Output.__index = Output

---Raises an error that names both files, unless the status is GH_OK.
---@param job gpuhost.ExportJob
---@param status integer
function output.must(job, status)
  if status ~= C.GH_OK then
    errors.raise("cannot export '%s' to '%s': %s", job.file.path, job.destination, errors.from_host())
  end
end

local must = output.must

---@param job gpuhost.ExportJob
---@return boolean
function output.is_gzip(job)
  return job.destination:lower():match("%.gz$") ~= nil
end

---Warns if the times in an export are not those at which its kernels ran.
---@param job gpuhost.ExportJob
---@param facts table<string, any>
function output.warn_of_timeline(job, facts)
  if facts.timeline then
    log.warning(
      "'%s' has its kernels' durations but not their times, so they are laid %s",
      job.file.path,
      facts.timeline
    )
  end
end

---@param text string
function Output:write(text)
  must(self.job, C.gh_output_write(self.handle, text, #text))
end

---Writes a query's rows as the next items of a JSON list. bindings/export.h says how columns become members.
---@param file gpuhost.RunFile
---@param name string as for run_file.text_of
---@param parameters table<string, any>
function Output:json_rows(file, name, parameters)
  local query = run_file.prepare(file, run_file.text_of(file, name), parameters)
  must(self.job, C.gh_output_json_rows(self.handle, query))
  C.gh_query_close(ffi.gc(query, nil))
end

---Creates the job's file, lets `fill` write it, and closes it.
---@param job gpuhost.ExportJob
---@param fill fun(opened: gpuhost.Output)
function output.with(job, fill)
  local out = ffi.new("gh_output *[1]")
  must(job, C.gh_output_open(job.path, output.is_gzip(job), out))
  local ok, problem = pcall(fill, setmetatable({ job = job, handle = out[0] }, Output))
  local status = C.gh_output_close(out[0])
  errors.rethrow(ok, problem)
  must(job, status)
end

return output
