-- --by critical: what lies on the critical path. The rows add up to the trace's length.
local call_tree = require("gpuhost.report.call_tree")
local columns = require("gpuhost.report.columns")
local critical_path = require("gpuhost.report.critical_path")
local dependencies = require("gpuhost.report.dependencies")
local gaps = require("gpuhost.report.gaps")
local kernel_names = require("gpuhost.report.kernel_names")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

---@param sums table<gpuhost.TimeLabel, { ns: number, count: integer }>
---@param labels gpuhost.TimeLabel[]
---@param is_job boolean
---@return table[]
local function group(sums, labels, is_job)
  local rows, by_key, kernels, all_ns = {}, {}, {}, 0
  for _, label in ipairs(labels) do
    local name, place = critical_path.name_of(label)
    local rank, operator = label.rank and label.rank.run.rank, call_tree.operator_at(label.site)
    local key = ("%s %s %s %s %s"):format(rank, label.process, place, label.kind, name)
    key = name == gaps.UNTRACED and ("%s %s"):format(is_job and rank, name) or key
    if not by_key[key] then
      by_key[key] =
        { name = name, on = place, kind = label.kind, rank = rank, process = label.process, critical_ns = 0 }
      rows[#rows + 1], by_key[key].operator = by_key[key], label.name and operator and operator.name
      kernels[name] = label.use == "kernel" and (kernels[name] or { name = name }) or kernels[name]
    end
    local row = by_key[key]
    row.operator = row.operator == (operator or {}).name and row.operator or nil
    row.critical_ns, all_ns = row.critical_ns + sums[label].ns, all_ns + sums[label].ns
    row.calls = label.kind and (row.calls or 0) + sums[label].count or nil
  end
  kernel_names.shorten_all(tables.map(tables.sorted_keys(kernels), function(name)
    return kernels[name]
  end))
  for _, row in ipairs(rows) do
    row.critical_share, row.short_name = row.critical_ns / all_ns, (kernels[row.name] or {}).short_name
    row.process = row.name ~= gaps.UNTRACED and row.process ~= 0 and row.process or nil
  end
  return rows
end

---@param built gpuhost.Report gets `critical_places`
---@param ranks gpuhost.RankTrace[]
---@return table[]
local function rows_of(built, ranks)
  local sums, labels = {}, {}
  critical_path.walk(ranks, function(label, start_ns, end_ns)
    labels[#labels + 1], sums[label] = not sums[label] and label or nil, sums[label] or { ns = 0, count = 0 }
    sums[label].ns, sums[label].count = sums[label].ns + end_ns - start_ns, sums[label].count + 1
  end)
  local rows = group(sums, labels, #ranks > 1)
  built.critical_places = {}
  for _, row in ipairs(rows) do
    built.critical_places[row.on] = (built.critical_places[row.on] or 0) + row.critical_ns
  end
  return rows
end

---@param built gpuhost.Report
---@param key string
---@return any
local function differs(built, key)
  local values = tables.pluck(built.rows, key)
  return tables.find(values, function(value)
    return value ~= values[1]
  end)
end

local PLACES = { { "device", "in kernels and copies" }, { "host", "on the host" }, { "between", "in passing work on" } }

---@type gpuhost.Grouping
return {
  title = "On the critical path",
  tab = "Critical path",
  keys = tables.words("name critical_ns critical_share on kind operator calls rank process short_name"),
  columns = "critical_share critical_ns rank process on:2 kind:1 calls:3 operator:4",
  headings = {
    critical_share = { "Path %", text.percent },
    critical_ns = { "Time", text.duration },
    on = { "On", tostring },
    kind = { "Kind", tostring, columns.any_row },
    operator = { "Operator", tostring, columns.any_row },
    calls = { "Calls", text.number, columns.any_row },
    rank = {
      "Rank",
      text.number,
      function(built)
        return built.reports
      end,
    },
    process = {
      "Process",
      text.exact,
      function(built)
        return not built.reports and differs(built, "process")
      end,
    },
  },
  name_width = 48,
  sort = "critical_ns",
  ties = "name",
  sums = { "critical_ns", "critical_share" },
  searched = { "operator", "kind" },
  none = function(built)
    return ("There is no critical path: %s."):format(dependencies.obstacle(built.run) or "nothing was traced")
  end,
  notes = function(built, traced)
    local places, all_ns, phrases = built.critical_places or {}, 0, {}
    for _, ns in pairs(places) do
      all_ns = all_ns + ns
    end
    for _, place in ipairs(PLACES) do
      phrases[#phrases + 1] = places[place[1]] and text.percent(places[place[1]] / all_ns) .. " " .. place[2]
    end
    return tables.join({ phrases[1] and { "Path", tables.join({ text.duration(all_ns) }, phrases) } }, traced)
  end,
  rows = function(built, file, tree)
    return rows_of(built, { { file = file, tree = tree, run = built.run } })
  end,
  job_rows = function(built, ranks)
    local rows = rows_of(built, ranks)
    return rows,
      function(rank)
        return tables.filter(rows, function(row)
          return row.rank == rank.run.rank
        end)
      end
  end,
}
