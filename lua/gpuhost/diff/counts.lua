-- Compares kernels' counts, which have no noise. They are taken per launch, so that a longer capture is no regression.
local files = require("gpuhost.files")
local report = require("gpuhost.report")
local source_counts = require("gpuhost.report.source_counts")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local counts = {}

local ALL_KERNELS = "(all kernels)"

-- The counts that are compared, in the order in which they are shown. An ideal is no cost.
local COMPARED = { "sectors", "wavefronts", "divergent_branches", "instructions" }

---@param list gpuhost.Reading[]
---@param about table what the readings share, with a key that lacks only the count's name
---@param values gpuhost.Counts
---@param launches integer
local function add_readings(list, about, values, launches)
  for _, key in ipairs(COMPARED) do
    if values[key] then
      local own = { key = about.key .. "\0" .. key, case = key, estimate = { value = values[key] / launches } }
      list[#list + 1] = tables.merge(about, own)
    end
  end
end

---An edit moves the lines below it, so a line goes by its text, and by its turn among its kernel's lines of that text.
---@param file gpuhost.RunFile
---@param _ table<string, any>
---@param options gpuhost.DiffOptions
---@return gpuhost.Reading[]
function counts.read(file, _, options)
  local built = report.build_parts(file, { by = "source", ["in"] = options["in"], attribute = options.attribute }, {})
  local list, text_at, all = {}, {}, {}
  for _, row in ipairs(built.rows) do
    text_at[row.name] = row.text
  end
  for _, kernel in ipairs(built.counted) do
    local launches, turns = math.max(1, kernel.launches), {}
    add_readings(list, { key = kernel.name, name = kernel.name, calls = launches }, kernel.totals, launches)
    for _, line in ipairs(tables.filter(kernel.lines, source_counts.place)) do
      local code, place = text_at[source_counts.place(line)], ("%s:%d"):format(files.name_of(line.file), line.line)
      local identity = code or place
      turns[identity] = (turns[identity] or 0) + 1
      local key = table.concat({ kernel.name, identity, turns[identity] }, "\0")
      add_readings(list, { key = key, name = kernel.name, line = place, text = code }, line, launches)
    end
    for _, key in ipairs(COMPARED) do
      all[key] = kernel.totals[key] and (all[key] or 0) + kernel.totals[key] / launches or all[key]
    end
  end
  add_readings(list, { key = "\0", name = ALL_KERNELS }, all, 1)
  return list
end

---@param row table
---@return boolean
local function is_kernel(row)
  return not row.line and row.name ~= ALL_KERNELS
end

---@param built gpuhost.Diff
---@param list table[]
local function warn_of_launches(built, list)
  local is_told = {}
  for _, row in ipairs(list) do
    if row.a_calls and row.b_calls and row.a_calls ~= row.b_calls and not is_told[row.name] then
      local warning = "%s has %s launches in B and %s in A, which counts per launch do not show"
      table.insert(built.warnings, warning:format(row.name, text.number(row.b_calls), text.number(row.a_calls)))
      is_told[row.name] = true
    end
  end
end

---The totals that changed come first, then the lines, and then the totals that are the same.
---@param list table[]
local function sort(list)
  local rank_of, turn_of = {}, {}
  for i, key in ipairs(COMPARED) do
    turn_of[key] = i
  end
  for i, row in ipairs(list) do
    local change = math.abs((row.b or 0) - (row.a or 0))
    local group = row.name == ALL_KERNELS and 1 or row.line and 3 or change > 0 and 2 or 4
    rank_of[row] = row.line and { group, turn_of[row.case], -change, i } or { group, i, 0, 0 }
  end
  tables.sort_by_ranks(list, rank_of)
end

---Keeps the rows that say something, and decides the gate. Only kernels' totals decide it, since a count may just have
---moved between lines; so do the lines that --match chooses, if it chooses no total.
---@param built gpuhost.Diff
function counts.finish(built)
  local is_paired = {}
  for _, row in ipairs(tables.filter(built.rows, is_kernel)) do
    is_paired[row.name] = is_paired[row.name] or row.a ~= nil and row.b ~= nil
  end
  local has_unpaired = tables.find(built.rows, function(row)
    return is_paired[row.name] == false
  end)
  local has_kernels, limit, kept = tables.find(built.rows, is_kernel), built.options.limit, {}
  for _, row in ipairs(built.rows) do
    local is_dull = (row.a or 0) + (row.b or 0) == 0 and (row.line or not built.options.match)
      or row.line and (row.verdict == "same" or is_paired[row.name] == false) and not built.options.match
      or row.name == ALL_KERNELS and has_kernels and not has_unpaired
    if not is_dull then
      kept[#kept + 1] = row
      if limit and row.a and row.b and not (row.line and has_kernels) then
        row.gate = row.b > row.a * (1 + limit) and "regression" or "pass"
      end
    end
  end
  sort(kept)
  warn_of_launches(built, kept)
  built.rows, built.failing = kept, tables.filter(kept, function(row)
    return row.gate == "regression"
  end)
  for _, side in ipairs({ built.a, built.b }) do
    for _, file in ipairs(side.files) do
      if not file.readings[1] then
        table.insert(built.problems, ("%s has no counts by source line"):format(file.facts.file))
      end
    end
  end
end

return counts
