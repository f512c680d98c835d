-- --by module: the tree of modules, with repeated layers folded into one row.
local call_tree = require("gpuhost.report.call_tree")
local columns = require("gpuhost.report.columns")
local measures = require("gpuhost.report.measures")
local modules = require("gpuhost.report.modules")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local NO_MODULE, BACKWARD = "(no module)", "(backward pass)"

---The tree's kernels, each with the `place` that launched it. Those with no operator are split by their call stacks.
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@param found gpuhost.ModuleTree
---@return table[]
local function placed_kernels(file, tree, found)
  local list, loose = {}, {}
  for _, kernels in ipairs(tree.kernels) do
    local key = ("%d %d"):format(kernels.site_id or 0, kernels.name_id or 0)
    if call_tree.operator_at(kernels.site) or not loose[key] then
      list[#list + 1] = tables.merge(kernels, { place = found.place_of[kernels.site] })
      loose[key] = not call_tree.operator_at(kernels.site) and list[#list] or nil
    else
      loose[key].calls, loose[key].device_ns =
        loose[key].calls + kernels.calls, loose[key].device_ns + kernels.device_ns
    end
  end
  for _, row in ipairs(next(loose) and run_file.query(file, "report/by/module_launches") or {}) do
    local rest = row.path and loose[("%d %d"):format(row.site_id or 0, row.name_id or 0)]
    if rest and rest.calls >= row.calls then
      list[#list + 1] = { place = found:place_at(row.path), calls = row.calls, device_ns = row.device_ns }
      rest.calls, rest.device_ns = rest.calls - row.calls, rest.device_ns - row.device_ns
    end
  end
  return tables.filter(list, function(kernels)
    return kernels.calls > 0
  end)
end

---@param site gpuhost.Site?
---@return boolean
local function is_own_backward(site)
  local operator = call_tree.operator_at(site)
  return operator ~= nil and (operator.name:find("^[%w_]+_backward$") ~= nil or operator.name == "accumulate_grad")
end

---Our own backward pass enters a module's range again, which is no call of the module.
---@param built gpuhost.Report
---@param tree gpuhost.CallTree
---@return table<gpuhost.Site, "forward"|"backward"|"both"> what ran in each range
local function own_passes(built, tree)
  local passes = {}
  for i = built.run.tool.unrecorded.operators and 0 or #tree.sites, 1, -1 do
    local site, parent = tree.sites[i], tree.sites[i].parent
    local pass = site.kind == "op" and (is_own_backward(site) and "backward" or "forward") or passes[site]
    if parent and pass then
      passes[parent] = (passes[parent] or pass) == pass and pass or "both"
    end
  end
  return passes
end

---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return table[]
local function rows_of(built, file, tree)
  local found = modules.read(tree)
  local kernel_list = placed_kernels(file, tree, found)
  local rows, row_of = {}, {}
  for _, place in ipairs(found.places) do
    local row, parent = measures.site_row(place.first_label), row_of[place.parent]
    row.path, row.class, row.instances, row.calls = modules.path_of(place), place.class, place.count, nil
    rows[#rows + 1], row_of[place], row.parent, row.depth = row, row, parent, parent and parent.depth + 1 or 0
  end
  if not rows[1] then
    return rows
  end
  -- PyTorch's backward pass runs outside its modules.
  local function owner_of(place, site, origin)
    local key = site and site.is_backward and BACKWARD or place or origin or NO_MODULE
    if not row_of[key] then
      row_of[key] = tables.merge(measures.site_row(key), { path = key, depth = 0 })
      rows[#rows + 1], row_of[key].calls = row_of[key], nil
    end
    return row_of[key]
  end
  local function each_around(row, visit)
    while row do
      visit(row)
      row = row.parent
    end
  end
  for _, kernels in ipairs(kernel_list) do
    local owner = owner_of(kernels.place, kernels.site, kernels.origin)
    owner.self_device_ns = owner.self_device_ns + kernels.device_ns
    each_around(owner, function(row)
      measures.add_shares(row, kernels)
    end)
    local is_backward = kernels.site and kernels.site.is_backward or is_own_backward(kernels.site)
    each_around(is_backward and row_of[kernels.place] or nil, function(row)
      row.backward_device_ns = (row.backward_device_ns or 0) + kernels.device_ns
    end)
  end
  local passes_in = own_passes(built, tree)
  for _, site in ipairs(tree.sites) do
    local is_module = modules.class_of(site) ~= nil and passes_in[site] ~= "backward"
    if site.kind == "op" or found.place_of[site] and site.kind == "range" then
      local owner, host_ns = owner_of(found.place_of[site], site), site.self_host_ns or 0
      owner.self_host_ns, owner.calls =
        owner.self_host_ns + host_ns, is_module and (owner.calls or 0) + site.calls or owner.calls
      owner.has_both_passes = owner.has_both_passes or is_module and passes_in[site] == "both"
      each_around(owner, function(row)
        row.total_host_ns = row.total_host_ns + host_ns
        row.peak_bytes = site.peak_bytes and math.max(row.peak_bytes or 0, site.peak_bytes) or row.peak_bytes
        if site == site.unit and not kernel_list[1] then
          row.flops, row.bytes, row.has_work =
            row.flops + (site.flops or 0), call_tree.add_known(row.bytes, site.bytes), true
        end
      end)
    end
  end
  for _, row in ipairs(rows) do
    row.allocated_bytes, row.calls = nil, not row.has_both_passes and row.calls or nil
    row.backward_device_ns = not built.run.untimed_reason and row.backward_device_ns or nil
  end
  return measures.derive(built, rows)
end

---@type gpuhost.Grouping
return {
  title = "Module",
  tab = "Modules",
  keys = tables.join({ "name", "path", "class", "depth", "instances" }, measures.KEYS, { "backward_device_ns" }),
  columns = "class:2 instances:1 total_device_share total_device_ns self_device_ns:3 backward_device_ns:4 "
    .. "total_host_ns:5 gflop_per_s:7 gb_per_s:8 floor_ns headroom_ns:6 bound:6",
  headings = {
    class = {
      "Class",
      tostring,
      function(built)
        return tables.find(built.rows, function(row)
          return row.class and row.class ~= row.name
        end)
      end,
    },
    backward_device_ns = { "Backward", text.duration, columns.any_row },
  },
  needs = "site_details WHERE module_id OR details_id IN (SELECT id FROM names WHERE text GLOB 'class *')",
  sums = { "total_host_ns", "total_device_ns", "total_device_share" },
  searched = { "class" },
  is_tree = true,
  diff = { case = "class" },
  none = function(built)
    return built.run.source_file and "No module was traced; PyTorch's profiler records them with with_stack=True."
      or "No module was traced."
  end,
  rows = rows_of,
}
