-- A run's call tree: every distinct chain of ranges and operators, with its events added up.
local attribution = require("gpuhost.report.attribution")
local errors = require("gpuhost.base.errors")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local call_tree = {}

---@class gpuhost.Site
---@field id integer
---@field parent gpuhost.Site?
---@field kind "op"|"range"|"interval" an interval is a start/end range; it owns only what nothing else does
---@field name string
---@field path string the names of the ranges around and including it, joined by "/"
---@field shapes string?
---@field source string?
---@field calls integer
---@field first_ns integer
---@field self_host_ns integer?
---@field total_host_ns integer
---@field self_device_ns integer
---@field total_device_ns integer
---@field flops number? like the memory figures, with everything below the site
---@field bytes number?
---@field allocated_bytes integer
---@field peak_bytes integer?
---@field is_selected boolean
---@field is_named boolean? --in names it, not just a range around it
---@field is_untimed boolean it never ended, or is known by name only; its host times are then 0

---@class gpuhost.SiteKernels
---@field site gpuhost.Site?
---@field name string
---@field calls integer
---@field device_ns integer
---@field flops number?
---@field bytes number?
---@field grid string? like the rest, only on a GPU
---@field block string?
---@field registers integer?
---@field shared_bytes integer?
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
---@param kernels { site_id: integer? }[] those of an imported graph have sites without events
---@param by_id table<integer, gpuhost.Site>
---@return gpuhost.Site[]
local function present_in_part(sites, kernels, by_id)
  local present, has_work = {}, {}
  for _, kernel in ipairs(kernels) do
    local site = by_id[kernel.site_id]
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
    if parent and parent.kind == "range" and parent.self_host_ns then
      parent.self_host_ns = parent.self_host_ns - site.total_host_ns
    end
  end
  return present
end

---@param file gpuhost.RunFile
---@return gpuhost.Site[] sites
---@return table<integer, gpuhost.Site> by_id
---@return table<string, true> kinds those that occur with events
local function read_sites(file)
  local sites, by_id, kinds = run_file.query(file, "sites"), {}, {}
  for _, site in ipairs(sites) do
    site.parent, by_id[site.id] = by_id[site.parent_id], site
    local outer_path = site.parent and site.parent.path or ""
    site.path = site.kind == "op" and outer_path or outer_path == "" and site.name or outer_path .. "/" .. site.name
    site.self_device_ns, site.total_device_ns, site.is_selected = 0, 0, true
    kinds[site.kind] = kinds[site.kind] or site.calls and true
    site.calls, site.is_untimed = site.calls or 0, not site.total_host_ns
    site.total_host_ns, site.allocated_bytes = site.total_host_ns or 0, site.allocated_bytes or 0
    if site.kind == "range" then
      site.flops, site.bytes = 0, 0
    end
  end
  for _, row in ipairs(kinds.interval and kinds.op and run_file.query(file, "interval_kernels") or {}) do
    by_id[row.site_id].total_device_ns = row.device_ns
  end
  return file.windows and present_in_part(sites, run_file.query(file, "site_kernels"), by_id) or sites, by_id, kinds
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

---@param sites gpuhost.Site[]
---@param within string
---@param takes_intervals boolean
---@return gpuhost.Site[]
local function select_within(sites, within, takes_intervals)
  local selected, range_names, is_interval = {}, {}, false
  for _, site in ipairs(sites) do
    local is_named = site.kind ~= "op" and ("/" .. site.path):sub(-#within - 1) == "/" .. within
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
  local kept = {}
  for _, item in ipairs(items) do
    kept[#kept + 1] = item.calls > 0 and (is_whole or item.site and item.site.is_selected) and item or nil
  end
  return kept
end

---@param sites gpuhost.Site[]
---@param kind "range"|"interval"
---@param totals table<string, integer> raised to the kernel time of the outermost sites of this kind and each name
local function add_up_by_name(sites, kind, totals)
  local sums = {}
  for _, site in ipairs(sites) do
    if site.kind == kind then
      local outer = call_tree.enclosing(site, "range")
      while outer and outer.name ~= site.name do
        outer = call_tree.enclosing(outer, "range")
      end
      sums[site.name] = (sums[site.name] or 0) + (outer and 0 or site.total_device_ns)
      totals[site.name] = math.max(totals[site.name] or 0, sums[site.name])
    end
  end
end

---@param file gpuhost.RunFile
---@param within string? a range's name, or the end of its path
---@param attribute "thread"|"process"|nil
---@param by string? the one grouping that it is for
---@return gpuhost.CallTree
function call_tree.read(file, within, attribute, by)
  local sites, by_id, kinds = read_sites(file)
  local kernels = run_file.query(file, "site_kernels")
  for _, kernel in ipairs(kernels) do
    kernel.site, kernel.device_ns = by_id[kernel.site_id], kernel.device_ns or 0
    if kernel.site then
      kernel.site.self_device_ns = kernel.site.self_device_ns + kernel.device_ns
    end
  end
  roll_up(sites)
  local calls = run_file.query(file, "site_calls")
  for _, call in ipairs(calls) do
    call.site, call.total_ns = by_id[call.site_id], call.total_ns or 0
  end

  -- Where there are operators, a start/end range knows its own by their ids, and needs no times; but not
  -- in an imported run, where that slow pass is left out if no range's figures are wanted.
  local needs_times = not kinds.op or file:facts().source and (within or not by or by == "range")
  local is_by_time = attribute == "process" and (kinds.range or kinds.interval) or kinds.interval and needs_times
  local tree = { kernels = kernels, calls = calls, is_whole = not within, by_id = by_id, device_ns_by_name = {} }
  tree.sites = within and select_within(sites, within, is_by_time == true) or sites
  add_up_by_name(tree.sites, "range", tree.device_ns_by_name)
  add_up_by_name(tree.sites, "interval", tree.device_ns_by_name)
  if is_by_time then
    attribution.by_time(file, tree, by_id, attribute, by == "range")
  end
  tree.kernels, tree.calls = of_selected_sites(kernels, tree.is_whole), of_selected_sites(calls, tree.is_whole)
  return tree
end

---The sites of a range of either kind and of all below it, with `is_named` but without their kernels.
---@param file gpuhost.RunFile
---@param within string
---@return gpuhost.Site[]
function call_tree.sites_within(file, within)
  return select_within((read_sites(file)), within, true)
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

---The nearest selected site of one kind above a site.
---@param site gpuhost.Site
---@param kind "op"|"range"
---@return gpuhost.Site?
function call_tree.enclosing(site, kind)
  local outer = site.parent
  while outer and outer.is_selected and outer.kind ~= kind do
    outer = outer.parent
  end
  return outer and outer.is_selected and outer or nil
end

return call_tree
