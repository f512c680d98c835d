-- What kernel:inspect returns: a kernel's counts by line, which print as an annotated listing.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local listing = require("gpuhost.kernel.listing")
local source_lines = require("gpuhost.report.findings.source_lines")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local inspection = {}

local KEYS = tables.words("instructions sectors ideal_sectors wavefronts ideal_wavefronts divergent_branches")
local LONGEST_GAP, TEXT_WIDTH = 3, 100

---@class gpuhost.Inspection
---@field kernel string
---@field blocks integer of the grid
---@field sampled_blocks integer those that ran
---@field totals gpuhost.Counts
---@field lines gpuhost.LineCounts[] by file and line, each with its `text`
---@field findings gpuhost.Finding[]

---@param count number
---@return string such as 1,024; empty for 0
local function grouped(count)
  return count == 0 and "" or (("%.0f"):format(count):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^,", ""))
end

---@param key string
---@return fun(counts: table): string
local function against_ideal(key)
  return function(counts)
    local ideal = counts["ideal_" .. key]
    return counts[key] > ideal and ideal > 0 and ("%.1fx"):format(counts[key] / ideal) or ideal > 0 and "1x" or ""
  end
end

---@param key string
---@return fun(counts: table): string
local function count_of(key)
  return function(counts)
    return grouped(counts[key])
  end
end

-- The heading, the count without which the column is left out, and a cell's text.
local COLUMNS = {
  { "Instructions", "instructions", count_of("instructions") },
  { "Sectors", "sectors", count_of("sectors") },
  { "/ideal", "sectors", against_ideal("sectors") },
  { "Wavefronts", "wavefronts", count_of("wavefronts") },
  { "/ideal", "wavefronts", against_ideal("wavefronts") },
  { "Divergent", "divergent_branches", count_of("divergent_branches") },
}

---The counted lines, with their file's name before them and the short stretches of source between them.
---@param lines gpuhost.LineCounts[]
---@param lines_of fun(path: string): string[]
---@return { counts: table?, label: string }[]
local function listed(lines, lines_of)
  local rows, last = {}, {}
  local function add(file, number, counts)
    local label = ("%4d  %s"):format(number, text.shorten(lines_of(file)[number] or "", TEXT_WIDTH))
    rows[#rows + 1] = { counts = counts, label = label }
  end
  for _, line in ipairs(lines) do
    if line.file ~= last.file then
      rows[#rows + 1] = { label = text.printable(line.file) }
    elseif line.line - last.line - 1 > LONGEST_GAP then
      rows[#rows + 1] = { label = " ..." }
    else
      for number = last.line + 1, lines_of(line.file)[1] and line.line - 1 or 0 do
        add(line.file, number)
      end
    end
    add(line.file, line.line, line)
    last = line
  end
  return rows
end

---@param self gpuhost.Inspection
---@param lines_of fun(path: string): string[]
---@return string
local function render(self, lines_of)
  local rows = tables.join(
    { { label = "" } },
    listed(self.lines, lines_of),
    { { counts = self.totals, label = "In all" } }
  )
  local out = tables.map(rows, function()
    return ""
  end)
  for _, column in ipairs(COLUMNS) do
    local cells, width = {}, 0
    for i, row in ipairs(self.totals[column[2]] > 0 and rows or {}) do
      cells[i] = i == 1 and column[1] or row.counts and column[3](row.counts) or ""
      width = math.max(width, #cells[i])
    end
    for i, cell in ipairs(cells) do
      out[i] = out[i] .. (" "):rep(width - #cell) .. cell .. "  "
    end
  end
  for i, row in ipairs(rows) do
    out[i] = (out[i] .. row.label):gsub("%s+$", "")
  end
  local sample = self.sampled_blocks < self.blocks
      and (", scaled up from %s of them"):format(grouped(self.sampled_blocks))
    or ""
  local heading = "%s: counts of its PTX on the CPU, for %s block%s%s"
  table.insert(out, 1, heading:format(self.kernel, grouped(self.blocks), self.blocks == 1 and "" or "s", sample))
  out[#out + 1] = ""
  for _, finding in ipairs(self.findings) do
    out[#out + 1] = "- " .. finding.text:gsub("^%l", string.upper) .. "."
  end
  out[#out + 1] = not self.findings[1] and "Its accesses and branches waste little." or nil
  return table.concat(out, "\n")
end

---Reads the counts of a program's latest launch.
---@param definition gpuhost.KernelDefinition
---@param program gpuhost.Program
---@param blocks integer
---@param sampled_blocks integer
---@return gpuhost.Inspection
function inspection.read(definition, program, blocks, sampled_blocks)
  local count, lines_of = ffi.new("int32_t[1]"), listing.reader(definition)
  local counted, lines, totals, file_order = C.gh_function_counts(program.handle, count), {}, {}, {}
  for i = 1, count[0] do
    local line = {} ---@type any
    line.file, line.line = ffi.string(C.gh_name_text(C.gh_name_unfiltered(counted[i - 1].file))), counted[i - 1].line
    for _, key in ipairs(KEYS) do
      line[key] = tonumber(counted[i - 1][key])
    end
    line.text = (lines_of(line.file)[line.line] or ""):match("%S.*")
    lines[i], file_order[line.file] = line, file_order[line.file] or i
  end
  for _, key in ipairs(KEYS) do
    totals[key] = tables.sum(lines, key)
  end
  table.sort(lines, function(a, b)
    return file_order[a.file] < file_order[b.file] or a.file == b.file and a.line < b.line
  end)
  local self =
    { kernel = definition.name, blocks = blocks, sampled_blocks = sampled_blocks, totals = totals, lines = lines }
  self.findings = source_lines.of(lines, totals)
  return setmetatable(self, {
    __tostring = function()
      return render(self, lines_of)
    end,
  })
end

return inspection
