-- --by source: a row for each kernel and line of its source. The line that wastes most accesses comes first.
local columns = require("gpuhost.report.columns")
local files = require("gpuhost.files")
local run_file = require("gpuhost.runfile")
local source_counts = require("gpuhost.report.source_counts")
local source_text = require("gpuhost.report.source_text")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local NO_LINE, FILE_WIDTH = "(no line)", 20

---@param built gpuhost.Report
---@param key string
---@return boolean
local function any_count(built, key)
  return columns.any_row(built, key, 0)
end

---@param built gpuhost.Report
---@return boolean
local function has_several_kernels(built)
  return #built.counted > 1
end

---@param ratio number
---@return string
local function times(ratio)
  return ("%.3g"):format(ratio) .. "x"
end

---@param row table
---@param key "sectors"|"wavefronts"
---@return number?
local function ratio_of(row, key)
  return row[key] and (row["ideal_" .. key] or 0) > 0 and row[key] / row["ideal_" .. key] or nil
end

---@param rows table[]
local function sort_by_waste(rows)
  local rank_of = {}
  for i, row in ipairs(rows) do
    local excess = (source_counts.excess(row, "sectors") or 0) + (source_counts.excess(row, "wavefronts") or 0)
    local accesses = (row.sectors or 0) + (row.wavefronts or 0)
    rank_of[row] = { -excess, -accesses, -(row.divergent_branches or 0), -(row.instructions or 0), i }
  end
  tables.sort_by_ranks(rows, rank_of)
end

---@param kernel gpuhost.KernelCounts
---@return string[]
local function total_phrases(kernel)
  local totals = kernel.totals
  local phrases = {
    ("%s in %s %s"):format(
      kernel.short_name,
      text.number(kernel.launches),
      kernel.launches == 1 and "launch" or "launches"
    ),
  }
  phrases[#phrases + 1] = totals.instructions and text.counted(totals.instructions, "instruction")
  for _, noun in ipairs({ "sector", "wavefront" }) do
    local count, ideal = totals[noun .. "s"] or 0, totals["ideal_" .. noun .. "s"]
    if count > 0 then
      phrases[#phrases + 1] = text.counted(count, noun) .. (ideal and (" (ideal %s)"):format(text.number(ideal)) or "")
    end
  end
  if (totals.divergent_branches or 0) > 0 then
    phrases[#phrases + 1] = text.number(totals.divergent_branches)
      .. (totals.divergent_branches == 1 and " divergent branch" or " divergent branches")
  end
  return phrases
end

---@type gpuhost.Grouping
return {
  title = "Line",
  tab = "Source",
  keys = tables.join(
    tables.words("name kernel file line text calls"),
    source_counts.KEYS,
    { "sector_ratio", "wavefront_ratio" }
  ),
  columns = "short_kernel calls:4 instructions:3 sectors:1 sector_ratio wavefronts:1 wavefront_ratio "
    .. "divergent_branches:2 text",
  headings = {
    short_kernel = { "Kernel", tostring, has_several_kernels },
    instructions = { "Instructions", text.number },
    sectors = { "Sectors", text.number, any_count },
    ideal_sectors = { "Ideal sectors", text.number },
    sector_ratio = { "Sect/ideal", times },
    wavefronts = { "Wavefronts", text.number, any_count },
    ideal_wavefronts = { "Ideal wavefronts", text.number },
    wavefront_ratio = { "Wave/ideal", times },
    divergent_branches = { "Divergent", text.number, any_count },
    text = { "Text", tostring },
  },
  hides_blank_columns = true,
  needs = "line_counts",
  ties = "instructions",
  sums = source_counts.KEYS,
  searched = { "kernel", "text" },
  diff = { view = "line_counts", is_of_sizes = true, is_of_counts = true },
  label = function(row)
    return row.label or row.name
  end,
  none = function(built)
    if built.options["in"] then
      return "No kernel in this range has counts by source line."
    elseif built.has_counters then
      return "This report has no counts by source line; ncu collects them with --section SourceCounters or --set full."
    end
    return "This run has no counts by source line. They come from a gh.kernel that is traced on the cpu device, "
      .. "from any kernel that is traced on the fake GPU, and from run --ncu."
  end,
  rows = function(built, file, tree)
    built.has_counters = run_file.has(file, "counters")
    built.counted = source_counts.read(file, tree)
    local rows, stored, has_one_file =
      {}, built.counted[1] and source_text.read(file), #source_counts.files(built.counted) == 1
    for _, kernel in ipairs(built.counted) do
      for _, line in ipairs(kernel.lines) do
        local place = source_counts.place(line)
        local row =
          tables.merge(line, { name = place or NO_LINE, kernel = kernel.name, short_kernel = kernel.short_name })
        row.text = row.text or stored[place]
        row.sector_ratio, row.wavefront_ratio = ratio_of(row, "sectors"), ratio_of(row, "wavefronts")
        if place then
          local file_name = text.shorten(text.valid_utf8(files.name_of(row.file)), FILE_WIDTH)
          row.label = ("%s%d"):format(has_one_file and "" or file_name .. ":", row.line)
        end
        rows[#rows + 1] = row
      end
    end
    sort_by_waste(rows)
    return rows
  end,
  notes = function(built, lines)
    local kernels = built.counted or {}
    local paths, is_shown = source_counts.files(kernels), {}
    lines[#lines + 1] = paths[1] and { "Lines", paths }
    for _, row in ipairs(built.rows) do
      is_shown[row.kernel] = true
    end
    for _, kernel in ipairs(kernels) do
      lines[#lines + 1] = is_shown[kernel.name] and { "Total", total_phrases(kernel) } or nil
    end
    return lines
  end,
}
