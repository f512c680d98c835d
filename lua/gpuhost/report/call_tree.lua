-- A run's call tree: every distinct chain of ranges and operators, with its events added up.
local errors = require("gpuhost.errors")
local run_file = require("gpuhost.report.run_file")
local tables = require("gpuhost.tables")
local text = require("gpuhost.text")

local call_tree = {}

---@class gpuhost.Site
---@field id integer
---@field parent gpuhost.Site?
---@field kind "op"|"range"|"interval" an interval is a start/end range; it owns nothing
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

---@class gpuhost.SiteCalls
---@field site gpuhost.Site?
---@field kind "api"|"transfer"|"overhead"
---@field name string
---@field calls integer
---@field total_ns integer
---@field max_ns integer

---@class gpuhost.CallTree
---@field sites gpuhost.Site[] the selected ones, parents first
---@field kernels gpuhost.SiteKernels[]
---@field calls gpuhost.SiteCalls[]
---@field is_whole boolean

---A sum that is unknown if either part is.
---@param a number?
---@param b number?
---@return number?
function call_tree.add_known(a, b)
  return a and b and a + b or nil
end

---@param file gpuhost.RunFile
---@return gpuhost.Site[] sites
---@return table<integer, gpuhost.Site> by_id
local function read_sites(file)
  local sites, by_id, has_intervals = run_file.query(file, "sites"), {}, false
  for _, site in ipairs(sites) do
    site.parent, by_id[site.id] = by_id[site.parent_id], site
    local outer_path = site.parent and site.parent.path or ""
    site.path = site.kind == "op" and outer_path or outer_path == "" and site.name or outer_path .. "/" .. site.name
    site.self_device_ns, site.total_device_ns = 0, 0
    site.total_host_ns, site.allocated_bytes = site.total_host_ns or 0, site.allocated_bytes or 0
    if site.kind == "range" then
      site.flops, site.bytes = 0, 0
    end
    has_intervals = has_intervals or site.kind == "interval"
  end
  for _, row in ipairs(has_intervals and run_file.query(file, "interval_kernels") or {}) do
    by_id[row.site_id].total_device_ns = row.device_ns
  end
  return sites, by_id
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
---@return gpuhost.Site[]
local function select_within(sites, within)
  local selected, range_names, is_interval = {}, {}, false
  for _, site in ipairs(sites) do
    local is_named = site.kind ~= "op" and ("/" .. site.path):sub(-#within - 1) == "/" .. within
    site.is_selected = is_named and site.kind == "range" or site.parent ~= nil and site.parent.is_selected
    is_interval = is_interval or is_named
    selected[#selected + 1] = site.is_selected and site or nil
    range_names[site.name] = site.kind == "range" or range_names[site.name] or nil
  end
  if #selected == 0 and is_interval then
    errors.usage("'%s' is a start/end range, which owns no operators; --in takes a pushed range", within)
  elseif #selected == 0 then
    local hint = text.suggestion(within, tables.sorted_keys(range_names))
    errors.usage("this run has no range '%s'%s", within, hint ~= "" and hint or "; --by range lists them")
  end
  return selected
end

---@param items { site: gpuhost.Site? }[]
---@return any[]
local function of_selected_sites(items)
  local kept = {}
  for _, item in ipairs(items) do
    kept[#kept + 1] = item.site and item.site.is_selected and item or nil
  end
  return kept
end

---@param file gpuhost.RunFile
---@param within string? a range's name, or the end of its path
---@return gpuhost.CallTree
function call_tree.read(file, within)
  local sites, by_id = read_sites(file)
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
  if not within then
    for _, site in ipairs(sites) do
      site.is_selected = true
    end
    return { sites = sites, kernels = kernels, calls = calls, is_whole = true }
  end

  local selected = select_within(sites, within)
  return { sites = selected, kernels = of_selected_sites(kernels), calls = of_selected_sites(calls), is_whole = false }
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
