-- The graph of what waited for what in a trace or a job. host/store/dependencies/ builds and replays it.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local collectives = require("gpuhost.report.collectives")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local host_collectives = require("gpuhost.report.host_collectives")
local json = require("gpuhost.base.json")
local kinds = require("gpuhost.report.kinds")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local usage = require("gpuhost.report.usage")

local dependencies = {}

---All the time of one use, site and name. bindings/dependencies.h explains the uses.
---@class gpuhost.TimeLabel
---@field use string such as "kernel" or "long_host"
---@field rank gpuhost.RankTrace?
---@field process number
---@field site gpuhost.Site?
---@field name string? of a kernel, a transfer, a collective or a call
---@field kind string? of the first three
---@field kernels gpuhost.SiteKernels[]? the tree's, of that site and name
---@field count number
---@field total_ns number

---@class gpuhost.Dependencies
---@field labels gpuhost.TimeLabel[]
---@field start_ns number
---@field end_ns number
---@field summary any a gh_dependency_summary
---@field collective_count integer of those that were matched across ranks
---@field private handle ffi.cdata*
local Graph = {}
Graph.__index = Graph

local USES = {}
local USE_NAMES = "kernel transfer pageable_copy host long_host call launch wait last_wait full_queue latency "
  .. "stream_gap unexplained outside host_collective wake"
for use in USE_NAMES:gmatch("%S+") do
  USES[C["GH_TIME_" .. use:upper()]] = use
end

---Why a run has no such graph, if it has none.
---@param run table<string, any>
---@return string?
function dependencies.obstacle(run)
  return run.dry_run and "it is a dry run, which has no times"
    or not run.graph_launch_count and usage.obstacle(run)
    or nil
end

---@class gpuhost.GraphOptions
---@field with_spans boolean? label the host's time with operators and ranges, which takes longer
---@field with_neighbours boolean? in a part of a run, also take the events near it
---@field from_ns number? leave out what began earlier

---@param tree gpuhost.CallTree
---@return string? ids a JSON list
local function backward_sites(tree)
  local ids, is_backward = {}, {}
  for _, id in ipairs(tables.sorted_keys(tree.by_id)) do
    local site = tree.by_id[id]
    is_backward[site] = is_backward[site.parent]
      or site.kind == "op" and (site.name:find("^autograd::engine") or site.name:find("^%w+Backward%d*$"))
    ids[#ids + 1] = is_backward[site] and id or nil
  end
  return ids[1] and json.encode(ids)
end

local NAME = "SELECT CAST(text AS TEXT) AS text FROM names WHERE id = ?"
local EXTENT = "SELECT 1.0 * min(start_ns) AS start_ns, 1.0 * max(end_ns) AS end_ns FROM capture_events"

---@param handle ffi.cdata*
---@param rank gpuhost.RankTrace
---@param options gpuhost.GraphOptions
local function add_rank(handle, rank, options)
  local file, queries = rank.file, {}
  local source = ffi.new("gh_dependency_source") --[[@as any]]
  local extent = file:sql(run_file.in_part(file, EXTENT))[1]
  source.start_ns, source.end_ns, source.offset_ns =
    options.from_ns or extent.start_ns or 0, extent.end_ns or 0, rank.offset_ns
  local parameters = {
    from_ns = options.from_ns or -2 ^ 50, -- Some traces have kernels at time 0, decades before the rest.
    backward_sites = backward_sites(rank.tree),
    has_cpu_kernels = not rank.run.tool.unrecorded.cpu_kernels or rank.run.device == "cpu",
  }
  local names = "names calls syncs work"
  if options.with_spans then
    parameters.collective_sites, parameters.worker_sites = host_collectives.sites(rank.tree)
    names = names .. " ops ranges" .. (parameters.collective_sites and " host_collectives computing_sites" or "")
  end
  for _, name in ipairs(tables.words(names)) do
    local sql = assert(files.embedded("lua/gpuhost/report/dependencies/" .. name .. ".sql"))
    sql = run_file.in_part(file, options.with_neighbours and sql or sql:gsub("nearby_", ""))
    queries[name] = run_file.prepare(file, sql, unpack({ sql:find(":from_ns") and parameters }))
    source[name] = queries[name]
  end
  local status = C.gh_dependencies_add(handle, source)
  for _, query in pairs(queries) do
    C.gh_query_close(ffi.gc(query, nil))
  end
  run_file.must(file, status)
end

---@param handle ffi.cdata*
---@param ranks gpuhost.RankTrace[]
---@param matched gpuhost.CollectiveCall[][]
local function join(handle, ranks, matched)
  local numbers = {}
  for number, rank in ipairs(ranks) do
    numbers[rank] = number
  end
  for _, set in ipairs(matched) do
    local members = ffi.new("int64_t[?]", 2 * #set)
    for i, call in ipairs(set) do
      members[2 * i - 2], members[2 * i - 1] = numbers[call.rank], call.id
    end
    errors.check(C.gh_dependencies_join(handle, members, #set))
  end
end

---@param rank gpuhost.RankTrace
---@return fun(label: gpuhost.TimeLabel, site_id: number, name_id: number)
local function describer(rank)
  local texts, kernels_of, kind_of = {}, {}, kinds.classifier(rank.run)
  for _, kernels in ipairs(rank.tree.kernels) do
    local key = ("%d %d"):format(kernels.site_id or 0, kernels.name_id or 0)
    kernels_of[key] = kernels_of[key] or {}
    table.insert(kernels_of[key], kernels)
  end
  return function(label, site_id, name_id)
    if name_id ~= 0 and not texts[name_id] then
      texts[name_id] = (rank.file:sql(NAME, name_id)[1] or {}).text
    end
    label.rank, label.site, label.name = rank, rank.tree.by_id[site_id], texts[name_id]
    if label.use == "kernel" then
      label.name = label.name or ""
      label.kind, label.kernels = kind_of(label.name, label.site), kernels_of[("%d %d"):format(site_id, name_id)]
    elseif label.use == "transfer" or label.use == "pageable_copy" then
      label.name, label.kind = label.name or "", "copy"
    elseif label.use == "host_collective" then
      label.name, label.kind = label.site and label.site.name or "", "communication"
    end
  end
end

---@param ranks gpuhost.RankTrace[]
---@param options gpuhost.GraphOptions
---@return gpuhost.Dependencies
function dependencies.build(ranks, options)
  local out, summary = ffi.new("gh_dependencies *[1]"), ffi.new("gh_dependency_summary") --[[@as any]]
  errors.check(C.gh_dependencies_create(out))
  local handle, _, matched = ffi.gc(out[0], C.gh_dependencies_destroy), collectives.read(ranks)
  for _, rank in ipairs(ranks) do
    add_rank(handle, rank, options)
  end
  join(handle, ranks, matched)
  errors.check(C.gh_dependencies_finish(handle, summary))
  local labels, describers = {}, tables.map(ranks, describer)
  for i = 1, summary.label_count do
    local raw = summary.labels[i - 1]
    labels[i] = {
      use = USES[raw.use],
      process = tonumber(raw.process),
      count = tonumber(raw.count),
      total_ns = tonumber(raw.total_ns),
    }
    if raw.file > 0 then
      describers[raw.file](labels[i], tonumber(raw.site_id) --[[@as number]], tonumber(raw.name_id) --[[@as number]])
    end
  end
  local graph = { handle = handle, summary = summary, labels = labels, collective_count = #matched }
  graph.start_ns, graph.end_ns = tonumber(summary.start_ns), tonumber(summary.end_ns)
  return setmetatable(graph, Graph)
end

---The collector cannot see how large it is.
function Graph:free()
  C.gh_dependencies_destroy(ffi.gc(self.handle, nil))
end

---@private
---@param group_of fun(label: gpuhost.TimeLabel): integer?
---@return ffi.cdata*
function Graph:groups(group_of)
  local groups = ffi.new("int32_t[?]", #self.labels)
  for i, label in ipairs(self.labels) do
    groups[i - 1] = group_of(label) or 0
  end
  return groups
end

---@class gpuhost.Change
---@field scale_of? fun(label: gpuhost.TimeLabel): number? what its times are multiplied by; -1 removes a wait
---@field group_of? fun(label: gpuhost.TimeLabel): integer? neighbouring kernels of one group, from 1, are fused

---The time from the first event to the last, after a change.
---@param change gpuhost.Change
---@return number ns
function Graph:replay(change)
  local scales, length_ns = ffi.new("double[?]", #self.labels), ffi.new("double[1]")
  for i, label in ipairs(self.labels) do
    scales[i - 1] = change.scale_of and change.scale_of(label) or 1
  end
  errors.check(
    C.gh_dependencies_replay(self.handle, scales, change.group_of and self:groups(change.group_of), length_ns)
  )
  return math.floor(length_ns[0] + 0.5)
end

---What fusing would do for each group.
---@param group_of fun(label: gpuhost.TimeLabel): integer?
---@param count integer of the groups
---@return { chain_count: number, kernel_count: number, kernel_ns: number, saved_ns: number }[]
function Graph:chains(group_of, count)
  local sums, list = ffi.new("gh_fusion_sums[?]", count + 1), {}
  C.gh_dependencies_chains(self.handle, self:groups(group_of), sums)
  for i = 1, count do
    list[i] = {}
    for _, key in ipairs({ "chain_count", "kernel_count", "kernel_ns", "saved_ns" }) do
      list[i][key] = tonumber(sums[i][key])
    end
  end
  return list
end

---Visits the pieces of the critical path, the last first.
---@param windows { start_ns: number, end_ns: number }[] in order of their starts
---@param follows_work boolean go on after each window, until the work launched in it has ended
---@param visit fun(label: gpuhost.TimeLabel, start_ns: number, end_ns: number)
function Graph:walk_path(windows, follows_work, visit)
  local bounds, count = ffi.new("int64_t[?]", 2 * #windows), 0
  for _, window in ipairs(windows) do
    if count > 0 and window.start_ns < bounds[2 * count - 1] then
      bounds[2 * count - 1] = math.max(tonumber(bounds[2 * count - 1]) or 0, window.end_ns)
    else
      bounds[2 * count], bounds[2 * count + 1], count = window.start_ns, window.end_ns, count + 1
    end
  end
  local pieces, piece_count = ffi.new("const gh_path_piece *[1]"), ffi.new("int32_t[1]")
  errors.check(C.gh_dependencies_path(self.handle, bounds, count, follows_work, pieces, piece_count))
  for i = 0, piece_count[0] - 1 do
    local piece = pieces[0][i]
    visit(
      self.labels[piece.label + 1],
      tonumber(piece.start_ns) --[[@as number]],
      tonumber(piece.end_ns) --[[@as number]]
    )
  end
end

return dependencies
