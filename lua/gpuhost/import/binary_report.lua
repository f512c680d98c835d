-- What .nsys-rep and .ncu-rep have in common: only NVIDIA's tool can read them.
local nsight = require("gpuhost.import.nsight")
local text = require("gpuhost.base.text")

local binary_report = {}

local CHUNK_BYTES, MESSAGE_WIDTH = 2 ^ 20, 600

---A copy for the tool, which goes by a file's ending and may write beside it.
---@param job gpuhost.ImportJob
---@param name string
---@return string path
function binary_report.copy(job, name)
  local function must(result, problem)
    return result or job.stage:refuse("%s", tostring(problem))
  end
  local path = job.scratch .. "/" .. name
  local from, to = must(io.open(job.path, "rb")), must(io.open(path, "wb"))
  for chunk in from:lines(CHUNK_BYTES) do
    must(to:write(chunk))
  end
  from:close()
  must(to:close())
  return path
end

---@param job gpuhost.ImportJob
---@param name "nsys"|"ncu"
---@return string path
function binary_report.find_tool(job, name)
  local ok, found = pcall(nsight.find, name, job.options[name])
  if not ok then
    job.stage:refuse("only %s can read it, and %s", name, (tostring(found):gsub("^cannot", "gpuhost cannot")))
  end
  return found
end

---Refuses the file, in the tool's own words.
---@param job gpuhost.ImportJob
---@param tool string
---@param exit_code integer
---@param output string
function binary_report.fail(job, tool, exit_code, output)
  local said = text.shorten(text.printable((output:gsub("%s+", " "):gsub("^ ", ""):gsub(" $", ""))), MESSAGE_WIDTH)
  local outcome = exit_code == 0 and "gave no result" or "exited with " .. exit_code
  job.stage:refuse("%s %s%s", tool, outcome, said ~= "" and ": " .. said or "")
end

return binary_report
