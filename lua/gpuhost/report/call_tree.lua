-- A run's call tree: every distinct chain of ranges and operators, with its events added up.
local attribution = require("gpuhost.report.attribution")
local errors = require("gpuhost.base.errors")
local floors = require("gpuhost.report.floors")
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local serving = require("gpuhost.report.serving")
local sums = require("gpuhost.runfile.sums")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local call_tree = { GRAPH_LAUNCH = "(graph launch)", BEFORE_CAPTURE = "(before the capture)" }

---Whose launches a range is given. By default, "auto".
---@alias gpuhost.Attribution "auto"|"thread"|"process"|nil

---@class gpuhost.Site: gpuhost.FloorSums
---@field id integer
---@field parent gpuhost.Site?
---@field kind "op"|"range"|"interval" an interval is a start/end range; it owns only what nothing else does
---@field name string
---@field path string the names of the ranges around and including it, joined by "/"
---@field shapes string?
---@field source string?
---@field details string? as gpuhost.costs.details reads them
---@field module string? the path of the PyTorch modules around an operator
---@field is_backward any? the module is its forward operator's
---@field product_flops table<string, number>? of its own products in the whole run, by type
---@field calls integer
---@field self_host_ns integer?
---@field total_host_ns integer
---@field self_device_ns integer
---@field total_device_ns integer
---@field flops number? like the memory figures, with everything below the site
---@field bytes number?
---@field allocated_bytes integer
---@field peak_bytes integer?
---@field wait_id integer? the file's site for the other threads' work that it waited for
---@field lane integer? the wait_id of the nearest such work that it is part of
---@field is_selected boolean
---@field is_named boolean? --in names it, not just a range around it
---@field is_untimed boolean? it never ended, or is known by name only; its host times are then 0
---@field has_own_kernels boolean? gpuhost.report.floors adds this and the rest
---@field kernel_count integer? in and below it
---@field longest_kernel gpuhost.SiteKernels?
---@field saving number? by a convolution's algorithm
---@field replays integer? how often it ran in a graph, if it has no calls
---@field cost gpuhost.SiteCost?
---@field own_floor gpuhost.FloorSums?
---@field unit gpuhost.Site? the outermost operator around or at it that has a cost
---@field has_no_work boolean? imported, with no cost and no kernel, as a view is

---@class gpuhost.SiteKernels
---@field site gpuhost.Site?
---@field name string
---@field calls integer
---@field device_ns integer
---@field max_ns integer? of one launch
---@field flops number?
---@field bytes number?
---@field grid string? like the rest, only on a GPU
---@field block string?
---@field registers integer?
---@field shared_bytes integer?
---@field origin string? call_tree.GRAPH_LAUNCH or call_tree.BEFORE_CAPTURE, if either says where they came from
---@field is_replayed boolean
---@field site_id integer? as the file has it
---@field name_id integer?
---@field unit gpuhost.Site? its site's
---@field each table<string, number?>? one launch's share of its unit's floors, flops and bytes
---@field bucket string

---@class gpuhost.SiteCalls
---@field site gpuhost.Site?
---@field kind "api"|"transfer"|"overhead"
---@field name string
---@field calls integer
---@field total_ns integer
---@field max_ns integer
---@field bucket string

---@class gpuhost.CallTree
---@field sites gpuhost.Site[] the selected ones, parents first
---@field kernels gpuhost.SiteKernels[]
---@field calls gpuhost.SiteCalls[]
---@field is_whole boolean
---@field by_id table<integer, gpuhost.Site> all sites, selected or not
---@field usage gpuhost.Usage which gpuhost.report adds
---@field device_ns_by_name table<string, integer> of all ranges of a name, with each kernel counted once
---@field is_waited table<integer, true> by a site's id in the file: its work is another thread's than its range's
---@field skips_untimed boolean? kernels and transfers without times are left out
---@field has_adopted? boolean some work is with another site than the run file gives it

---A sum that is unknown if either part is.
---@param a number?
---@param b number?
---@return number?
function call_tree.add_known(a, b)
  return a and b and a + b or nil
end

---The sites that have events in a part of a run. A range may have been shortened, so its self time is found anew.
---@param sites gpuhost.Site[]
---@param kernels gpuhost.SiteKernels[] those of an imported graph have sites without events
---@return gpuhost.Site[]
local function present_in_part(sites, kernels)
  local present, has_work = {}, {}
  for _, kernel in ipairs(kernels) do
    local site = kernel.site
    while site and site.calls == 0 do
      has_work[site], site = true, site.parent
    end
  end
  for _, site in ipairs(sites) do
    while site.parent and site.parent.calls == 0 and not has_work[site.parent] do
      site.parent = site.parent.parent
    end
    present[#present + 1] = (site.calls > 0 or has_work[site]) and site or nil
    if site.kind == "range" and site.self_host_ns then
      site.self_host_ns = site.total_host_ns
    end
    local parent = site.kind ~= "interval" and site.parent
    if parent and parent.kind == "range" and parent.self_host_ns and parent.lane == site.lane then
      parent.self_host_ns = parent.self_host_ns - site.total_host_ns
    end
  end
  return present
end

local DURATION = "end_ns - start_ns"
local RANGE_TOTALS =
  { total_host_ns = { sum = DURATION }, self_host_ns = { sum = "self_ns" }, peak_bytes = { max = "peak_bytes" } }
local WORK_TOTALS = { flops = { whole_sum = "flops" }, bytes = { whole_sum = "bytes" } }
local SPAN_TOTALS = {
  op_events = tables.merge(RANGE_TOTALS, WORK_TOTALS, { allocated_bytes = { sum = "allocated_bytes" } }),
  range_events = RANGE_TOTALS,
}
local HAS_RANGE_SUMS = "(SELECT sum(calls) AS count FROM range_sums) WHERE count = (SELECT max(id) FROM range_events)"
local PRODUCT_SUMS = "SELECT site_id, text AS type, flops FROM product_sums JOIN names ON names.id = name_id"
local IS_REPLAYED = "graph_node IS NOT NULL"
local KERNEL_KEYS = { "site_id", "name_id", "grid_id", "block_id", "registers", "shared_bytes", IS_REPLAYED }

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree gets its `kernels` and `calls`
---@param before_id integer? the site of what was launched before the capture
local function read_work(file, tree, before_id)
  local kernels, calls, by_id, texts = tree.kernels, tree.calls, tree.by_id, {}
  tree.skips_untimed = run_file.has(file, "capture_events WHERE untimed > 0 AND start_ns IS NOT NULL")
  local timed = tree.skips_untimed and " WHERE end_ns IS NOT NULL" or ""
  local function text_of(id)
    if id and not texts[id] then
      texts[id] = file:sql("SELECT text FROM names WHERE id = ?", id)[1] or {}
    end
    return id and texts[id].text
  end
  sums.each(
    file,
    "kernel_events" .. timed,
    KERNEL_KEYS,
    tables.merge(WORK_TOTALS, { device_ns = { sum = DURATION }, max_ns = { max = DURATION } }),
    function(sum)
      sum.bucket = ("%d %d %d %d %d %d %d"):format(unpack(tables.map(KERNEL_KEYS, function(key)
        return sum[key] or 0
      end)))
      sum.name, sum.grid, sum.block = text_of(sum.name_id) or "", text_of(sum.grid_id), text_of(sum.block_id)
      sum.is_replayed = sum[IS_REPLAYED] == 1
      sum.origin = sum.is_replayed and call_tree.GRAPH_LAUNCH or nil
      sum.origin = before_id and sum.site_id == before_id and call_tree.BEFORE_CAPTURE or sum.origin
      kernels[#kernels + 1], sum.site, sum.device_ns = sum, by_id[sum.site_id], sum.device_ns or 0
    end
  )
  for _, kind in ipairs({ "api", "overhead", "transfer" }) do
    local events = kind == "api" and "api_call_events" or kind .. "_events" .. (kind == "transfer" and timed or "")
    sums.each(
      file,
      events,
      { "site_id", "name_id" },
      { total_ns = { sum = DURATION }, max_ns = { max = DURATION } },
      function(sum)
        sum.kind, sum.name, sum.bucket =
          kind, text_of(sum.name_id) or "", ("%s %d %d"):format(kind, sum.site_id or 0, sum.name_id or 0)
        calls[#calls + 1], sum.site, sum.total_ns = sum, by_id[sum.site_id], sum.total_ns or 0
      end
    )
  end
end

---The ranges and operators. A wait is none: its work goes to the range that waited, or with "thread" to none.
---@param file gpuhost.RunFile
---@param attribute gpuhost.Attribution
---@return gpuhost.CallTree
---@return integer? before_id
local function read_sites(file, attribute)
  local tree = { sites = {}, by_id = {}, is_waited = {}, kernels = {}, calls = {}, device_ns_by_name = {} }
  local by_id, is_waited, before_id = tree.by_id, tree.is_waited, nil
  run_file.each(file, "report/sites", function(site)
    local parent = by_id[site.parent]
    is_waited[site.id] = parent and (site.kind == "wait" and attribute ~= "thread" or is_waited[site.parent]) or nil
    if site.kind == "before" then
      before_id = site.id
    elseif site.kind == "wait" then
      if is_waited[site.id] then
        by_id[site.id], parent.wait_id = parent, site.id
      end
    else
      site.lane = parent and (site.parent == parent.wait_id and parent.wait_id or parent.lane)
      tree.sites[#tree.sites + 1], site.parent, by_id[site.id] = site, parent, site
      local outer_path = parent and parent.path or ""
      site.path = site.kind == "op" and outer_path or outer_path == "" and site.name or outer_path .. "/" .. site.name
      site.self_device_ns, site.total_device_ns, site.is_selected, site.calls, site.allocated_bytes = 0, 0, true, 0, 0
      if site.kind == "range" then
        site.flops, site.bytes = 0, 0
      end
    end
  end)
  return tree, before_id
end

---Reads all of a run, or of a part. A site's figures do not yet include those of the sites below it.
---@param file gpuhost.RunFile
---@param attribute gpuhost.Attribution
---@return gpuhost.CallTree
---@return table<string, true> kinds of the sites that have events; Nsight Compute's ranges have none
local function read_all(file, attribute)
  local tree, before_id = read_sites(file, attribute)
  local sites, by_id, kinds = tree.sites, tree.by_id, {}
  for events, totals in pairs(SPAN_TOTALS) do
    local function add(sum)
      local site = by_id[sum.site_id] or { kind = "" }
      site.calls, kinds[site.kind] = sum.calls, true
      for key in pairs(totals) do
        site[key] = sum[key] or site[key]
      end
    end
    if events == "range_events" and not file.head and run_file.has(file, HAS_RANGE_SUMS) then
      run_file.stream(file, "SELECT * FROM range_sums", false, add)
    else
      sums.each(file, events, { "site_id" }, totals, add)
    end
  end
  for _, site in ipairs(sites) do
    if not site.total_host_ns then
      site.is_untimed, site.total_host_ns = true, 0
    end
  end
  run_file.stream(file, PRODUCT_SUMS, false, function(sum)
    local site = by_id[sum.site_id] or {}
    site.product_flops = site.product_flops or {}
    site.product_flops[sum.type] = sum.flops
  end)
  read_work(file, tree, before_id)
  tree.sites = file.windows and present_in_part(sites, tree.kernels) or sites
  return tree, kinds
end

---@param sites gpuhost.Site[]
local function roll_up(sites)
  for i = #sites, 1, -1 do
    local site, parent = sites[i], sites[i].parent
    site.total_device_ns = site.total_device_ns + site.self_device_ns
    if parent and site.kind ~= "interval" then
      parent.total_device_ns = parent.total_device_ns + site.total_device_ns
      parent.allocated_bytes = parent.allocated_bytes + site.allocated_bytes
      if parent.kind == "range" then -- An operator's own figures include what it contains.
        parent.flops = call_tree.add_known(parent.flops, site.flops)
        parent.bytes = call_tree.add_known(parent.bytes, site.bytes)
      end
    end
  end
end

---Gives start/end ranges the kernels of their operators, in a file that says which those are.
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
local function add_interval_kernels(file, tree)
  local modelled = {}
  for _, site in ipairs(tree.sites) do
    local unit = site.has_own_kernels and site.unit
    if unit then
      local floor, count = assert(unit.own_floor), unit.kernel_count
      modelled[#modelled + 1] = { site.id, (floor.floor_ns or 0) / count, (floor.compute_floor_ns or 0) / count }
    end
  end
  for _, row in ipairs(run_file.query(file, "report/interval_kernels", json.encode(modelled))) do
    local site = tree.by_id[row.site_id]
    if site then
      site.total_device_ns = site.total_device_ns + (row.device_ns or 0)
      floors.add(site, row)
    end
  end
end

---@param sites gpuhost.Site[]
---@param within string
---@param takes_intervals boolean
---@return gpuhost.Site[]
local function select_within(sites, within, takes_intervals)
  local selected, range_names, is_interval = {}, {}, false
  for _, site in ipairs(sites) do
    local is_named = site.kind ~= "op"
      and (
        ("/" .. site.path):sub(-#within - 1) == "/" .. within or (serving.step_named(site.name) or {}).phase == within
      )
    site.is_selected = is_named and (site.kind == "range" or takes_intervals)
      or site.parent ~= nil and site.parent.is_selected
    site.is_named, is_interval = is_named, is_interval or is_named
    selected[#selected + 1] = site.is_selected and site or nil
    range_names[site.name] = site.kind == "range"
      or takes_intervals and site.kind ~= "op"
      or range_names[site.name]
      or nil
  end
  if #selected == 0 and is_interval then
    errors.usage("'%s' is a start/end range, which owns no operators; --in takes a pushed range", within)
  elseif #selected == 0 then
    local hint = text.suggestion(within, tables.sorted_keys(range_names))
    errors.usage("this run has no range '%s'%s", within, hint ~= "" and hint or "; --by range lists them")
  end
  return selected
end

---@param items { site: gpuhost.Site?, calls: integer }[]
---@param is_whole boolean
---@return any[]
local function of_selected_sites(items, is_whole)
  return tables.filter(items, function(item)
    return item.calls > 0 and (is_whole or item.site and item.site.is_selected)
  end)
end

---@param sites gpuhost.Site[]
---@param kind "range"|"interval"
---@param totals table<string, integer> raised to the kernel time of the outermost sites of this kind and each name
local function add_up_by_name(sites, kind, totals)
  local ns_by_name = {}
  for _, site in ipairs(sites) do
    if site.kind == kind then
      local outer = totals[site.name] and site.parent
      while outer and not (outer.name == site.name and outer.kind == "range") do
        outer = outer.parent
      end
      ns_by_name[site.name] = (ns_by_name[site.name] or 0) + (outer and outer.is_selected and 0 or site.total_device_ns)
      totals[site.name] = math.max(totals[site.name] or 0, ns_by_name[site.name])
    end
  end
end

---@param file gpuhost.RunFile
---@param within string? a range's name, or the end of its path
---@param attribute gpuhost.Attribution
---@param grouping gpuhost.Grouping? the only one that the tree is for
---@param limits gpuhost.Limits? for its floors
---@return gpuhost.CallTree
function call_tree.read(file, within, attribute, grouping, limits)
  local tree, kinds = read_all(file, attribute)
  for _, kernel in ipairs(tree.kernels) do
    if kernel.site then
      kernel.site.self_device_ns = kernel.site.self_device_ns + kernel.device_ns
    end
  end
  roll_up(tree.sites)
  local run = file:facts()
  floors.compute(tree, run, limits, run_file.query(file, "report/captures")[1].peak_bytes or 0)

  -- A start/end range knows its operators by their ids, if the tool recorded that. Otherwise it takes a slow pass
  -- over the launch times, which is left out if no range's figures are wanted.
  local wants_ranges = within or not grouping or grouping.shows_ranges
  local needs_times = not kinds.op or wants_ranges and run.tool.unrecorded.operators
  if kinds.interval and wants_ranges and not needs_times then
    add_interval_kernels(file, tree)
  end
  local is_by_time = attribute == "process" and (kinds.range or kinds.interval) or kinds.interval and needs_times
  tree.is_whole, tree.sites = not within, within and select_within(tree.sites, within, is_by_time == true) or tree.sites
  add_up_by_name(tree.sites, "range", tree.device_ns_by_name)
  add_up_by_name(tree.sites, "interval", tree.device_ns_by_name)
  if is_by_time then
    attribution.by_time(file, tree, attribute, grouping and grouping.shows_ranges)
  end
  tree.kernels, tree.calls =
    of_selected_sites(tree.kernels, tree.is_whole), of_selected_sites(tree.calls, tree.is_whole)
  return tree
end

---The sites of a range of either kind and of all below it, with `is_named` but without their kernels.
---@param file gpuhost.RunFile
---@param within string
---@return gpuhost.Site[]
function call_tree.sites_within(file, within)
  return select_within(read_all(file).sites, within, true)
end

---A site if it is an operator, or else the nearest one above it.
---@param site gpuhost.Site?
---@return gpuhost.Site?
function call_tree.operator_at(site)
  while site and site.kind ~= "op" do
    site = site.parent
  end
  return site
end

return call_tree
