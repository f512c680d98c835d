-- Replays a trace, or the traces of a job, with some work made faster.
local dependencies = require("gpuhost.report.dependencies")
local errors = require("gpuhost.base.errors")
local job = require("gpuhost.report.job")
local json = require("gpuhost.base.json")
local notes = require("gpuhost.report.notes")
local report = require("gpuhost.report")
local run_file = require("gpuhost.runfile")
local speedups = require("gpuhost.predict.speedups")
local steps = require("gpuhost.session.steps")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local predict = {}

---@class gpuhost.PredictOptions
---@field speedups gpuhost.Speedup[]
---@field gpu string?
---@field rank integer? change only this rank

---@class gpuhost.Prediction
---@field reports gpuhost.Report[] without rows
---@field measured_ns number from the first event to the last, like the next two
---@field replayed_ns number with nothing changed
---@field predicted_ns number with all the speedups
---@field removed_ns number what each rank's kernels and copies lose, whether or not it was on the critical path
---@field rows table[] each speedup alone or, with none given, the most that each kind of work could win
---@field has_changes boolean
---@field step_count integer
---@field assumptions string[]
---@field caveats string[]

---@param graph gpuhost.Dependencies
---@param speedup gpuhost.Speedup
---@param rank integer?
---@return table row with the `scales` of the labels that it changes
local function apply(graph, speedup, rank)
  local row, selects = { name = speedup.what, scales = {}, matched_ns = 0, calls = 0 }, speedups.selector(speedup.what)
  row.factor = speedup.factor == math.huge and "inf" or speedup.factor
  for _, label in ipairs(graph.labels) do
    if label.rank and (not rank or label.rank.run.rank == rank) and selects(label) then
      row.is_found, row.scales[label] = true, speedups.scale(speedup, label)
      if row.scales[label] then
        row.calls = row.calls + (label.kind and label.count or 0)
        row.matched_ns = row.matched_ns + label.total_ns
      end
    end
  end
  return row
end

---@param ranks gpuhost.RankTrace[]
---@param speedup gpuhost.Speedup
local function refuse_name(ranks, speedup)
  local names = tables.join(speedups.WORDS)
  for _, site in ipairs(ranks[1].tree.sites) do
    if site.kind == "interval" and site.name:lower():find(speedup.what:lower(), 1, true) then
      errors.usage("'%s' is a step or a start/end range, which owns no time; name what runs inside it", site.name)
    end
    names[#names + 1] = #names < 1000 and site.name or nil
  end
  local hint = text.suggestion(speedup.what, names)
  errors.usage(
    "no kernel, operator, range or module has '%s' in its name%s",
    speedup.what,
    hint ~= "" and hint or "; report --by critical lists what matters"
  )
end

---Where speedups overlap, the one that changes most counts.
---@param graph gpuhost.Dependencies
---@param rows table[]
---@return number length_ns
---@return number removed_ns
local function replay(graph, rows)
  local removed_ns = 0
  local length_ns = graph:replay({
    scale_of = function(label)
      local best
      for _, row in ipairs(rows) do
        best = row.scales[label] and math.min(best or math.huge, row.scales[label]) or best
      end
      removed_ns = removed_ns + (label.kind and best and label.total_ns * (1 - best) or 0)
      return best
    end,
  })
  return length_ns, removed_ns
end

---@param graph gpuhost.Dependencies
---@param ranks gpuhost.RankTrace[]
---@param options gpuhost.PredictOptions
---@return table[]
local function rows_of(graph, ranks, options)
  if not options.speedups[1] then
    local all = tables.map(tables.join({ "all=floor" }, { unpack(speedups.WORDS, 2) }), function(word)
      return apply(graph, speedups.parse(word:find("=") and word or word .. "=inf"), options.rank)
    end)
    return tables.filter(all, function(row)
      return row.matched_ns > 0
    end)
  end
  return tables.map(options.speedups, function(speedup)
    local row = apply(graph, speedup, options.rank)
    if not row.is_found and not tables.contains(speedups.WORDS, speedup.what) then
      refuse_name(ranks, speedup)
    elseif row.is_found and not next(row.scales) then
      errors.raise(
        "nothing that %s selects has a floor, which needs operators with shapes and a known GPU (--gpu NAME)",
        speedup.given
      )
    end
    return row
  end)
end

---@param graph gpuhost.Dependencies
---@param ranks gpuhost.RankTrace[]
---@param options gpuhost.PredictOptions
---@return string[]
local function assumptions_of(graph, ranks, options)
  local inferred = 0
  for i = 0, graph.summary.wait_count - 1 do
    inferred = inferred + (graph.summary.waits[i].is_known and 0 or 1)
  end
  local list = { "all other work takes as long as it did", "work keeps its order and its streams" }
  list[#list + 1] = "the host's time includes the profiler's overhead, and what it did not trace"
  list[#list + 1] = inferred > 0 and text.counted(inferred, "wait") .. " inferred from times (report --by wait)" or nil
  if graph.collective_count > 0 then
    list[#list + 1] = "a collective moves data once its last rank has started it"
  elseif (ranks[1].run.world_size or 1) > 1 then
    list[#list + 1] = #ranks > 1 and "the ranks do not wait for each other, as none of their collectives match"
      or "waits for the other ranks stay as long as they were"
  end
  if tables.find(options.speedups, function(speedup)
    return speedup.factor == "floor"
  end) then
    list[#list + 1] = "kernels with no cost model keep their times"
  end
  return list
end

local STEP_COUNT = [[SELECT 1.0 * count(*) AS count FROM range_events WHERE site_id IN (SELECT value FROM json_each(?))
  GROUP BY process ORDER BY 1 DESC]]

---Those of one process, since several run theirs side by side.
---@param rank gpuhost.RankTrace
---@return integer
local function count_steps(rank)
  local ids = {}
  for id, site in pairs(rank.tree.by_id) do
    ids[#ids + 1] = site.kind ~= "op" and steps.number_in(site.name) and id or nil
  end
  return ids[1] and (rank.file:sql(run_file.in_part(rank.file, STEP_COUNT), json.encode(ids))[1] or {}).count or 0
end

---@param files gpuhost.RunFile[] one, or those of a job
---@param options gpuhost.PredictOptions
---@return gpuhost.Prediction
function predict.build(files, options)
  local reports, ranks, caveats = {}, {}, {}
  for i, file in ipairs(files) do
    reports[i], ranks[i] = report.build_parts(file, { by = "kernel", gpu = options.gpu }, { rows = false })
    if dependencies.obstacle(ranks[i].run) then
      errors.raise("cannot replay '%s': %s", file.path, dependencies.obstacle(ranks[i].run))
    end
    caveats = tables.join(caveats, notes.caveats(reports[i]))
  end
  if #files > 1 and not job.is_one(reports) then
    errors.usage("predict takes one file, or the ranks of one job; these %d files are not that", #files)
  elseif options.rank and not tables.contains(tables.pluck(tables.pluck(ranks, "run"), "rank"), options.rank) then
    errors.usage("no file is of rank %d", options.rank)
  end
  local graph = dependencies.build(ranks, { with_spans = true })
  local rows, replayed_ns = rows_of(graph, ranks, options), graph:replay({})
  local predicted_ns, removed_ns = replay(graph, options.speedups[1] and rows or {})
  for _, row in ipairs(rows) do
    row.predicted_ns = #options.speedups == 1 and predicted_ns or replay(graph, { row })
    row.gain_ns = replayed_ns - row.predicted_ns
    row.gain_share, row.calls = replayed_ns > 0 and row.gain_ns / replayed_ns or nil, row.calls > 0 and row.calls or nil
  end
  if not options.speedups[1] then
    table.sort(rows, function(a, b)
      return a.gain_ns > b.gain_ns or a.gain_ns == b.gain_ns and a.name < b.name
    end)
  end
  local prediction = {
    reports = reports,
    measured_ns = graph.end_ns - graph.start_ns,
    replayed_ns = replayed_ns,
    predicted_ns = predicted_ns,
    removed_ns = removed_ns / #ranks,
    rows = rows,
    has_changes = options.speedups[1] ~= nil,
    step_count = count_steps(ranks[1]),
    assumptions = assumptions_of(graph, ranks, options),
    caveats = caveats,
  }
  graph:free()
  return prediction
end

return predict
