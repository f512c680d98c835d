-- What kernels did on each of their source lines, added up over their launches.
local kernel_names = require("gpuhost.report.kernel_names")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local source_counts = {}

source_counts.KEYS = tables.words("instructions sectors ideal_sectors wavefronts ideal_wavefronts divergent_branches")

---Each is nil if it was not counted.
---@class gpuhost.Counts
---@field instructions number? of warps
---@field sectors number? of global memory
---@field ideal_sectors number?
---@field wavefronts number? of shared memory
---@field ideal_wavefronts number?
---@field divergent_branches number?

---@class gpuhost.LineCounts: gpuhost.Counts
---@field file string? nil or empty, with a line of nil or 0, for code without line information
---@field line integer?
---@field text string?
---@field calls integer? the launches that have the line

---@class gpuhost.KernelCounts
---@field name string
---@field short_name string
---@field launches integer
---@field lines gpuhost.LineCounts[] in order of file and line
---@field totals gpuhost.Counts

---@param sum gpuhost.Counts
---@param part gpuhost.Counts
---@return gpuhost.Counts sum
function source_counts.add(sum, part)
  for _, key in ipairs(source_counts.KEYS) do
    sum[key] = part[key] and (sum[key] or 0) + part[key] or sum[key]
  end
  return sum
end

---@param line gpuhost.LineCounts
---@return string? place "file:line"
function source_counts.place(line)
  return (line.file or "") ~= "" and (line.line or 0) > 0 and ("%s:%d"):format(line.file, line.line) or nil
end

---By how much a line's sectors or wavefronts exceed the ideal.
---@param counts gpuhost.Counts
---@param key "sectors"|"wavefronts"
---@return number? excess nil if either is unknown
function source_counts.excess(counts, key)
  return counts[key] and counts["ideal_" .. key] and math.max(0, counts[key] - counts["ideal_" .. key])
end

---The paths that the lines are in.
---@param kernels gpuhost.KernelCounts[]
---@return string[]
function source_counts.files(kernels)
  local is_named = {}
  for _, kernel in ipairs(kernels) do
    for _, path in ipairs(tables.pluck(kernel.lines, "file")) do
      is_named[path] = true
    end
  end
  return tables.sorted_keys(is_named)
end

---Says what did the counting. A run's own counts are never a GPU's.
---@param run table<string, any> its facts
---@return string
function source_counts.origin(run)
  if run.source then
    return ("measured on the GPU by %s"):format(run.tool.title or run.source)
  end
  return "from the PTX run on the CPU, not from a GPU; ptxas may still merge neighbouring accesses"
end

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return gpuhost.KernelCounts[] in order of name
function source_counts.read(file, tree)
  local kernels = {}
  if not run_file.has(file, "line_counts") then
    return kernels
  end
  run_file.each(file, "report/source_counts", function(part)
    if not (tree.is_whole or (tree.by_id[part.site_id] or {}).is_selected) then
      return
    elseif not kernels[1] or kernels[#kernels].name ~= part.kernel then
      kernels[#kernels + 1] = { name = part.kernel, launches = 0, lines = {}, totals = {} }
    end
    local kernel = kernels[#kernels]
    local line = kernel.lines[#kernel.lines]
    if not line or line.file ~= part.file or line.line ~= part.line then
      line = { file = part.file, line = part.line, calls = 0 }
      table.insert(kernel.lines, line)
    end
    line.calls, line.text, kernel.launches =
      line.calls + part.calls, line.text or part.text, kernel.launches + part.launches
    source_counts.add(line, part)
    source_counts.add(kernel.totals, part)
  end)
  kernel_names.shorten_all(kernels)
  return kernels
end

return source_counts
