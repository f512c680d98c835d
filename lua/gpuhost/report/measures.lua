-- The measures that rows of operators, ranges and kernels share. Each kernel is in the self time of exactly one row.
local call_tree = require("gpuhost.report.call_tree")
local floors = require("gpuhost.report.floors")
local kernel_names = require("gpuhost.report.kernel_names")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local add_known = call_tree.add_known

local measures = {}

measures.KEYS = tables.words(
  "calls self_host_ns total_host_ns avg_host_ns self_host_share self_device_ns total_device_ns avg_device_ns "
    .. "self_device_share total_device_share flops bytes gflop_per_s gb_per_s allocated_bytes peak_bytes "
    .. "modelled_ns floor_ns headroom_ns bound"
)

---A row with no kernels yet, and no host times at all.
---@param name string
---@return table
function measures.kernel_row(name)
  return { name = name, calls = 0, self_device_ns = 0, total_device_ns = 0, flops = 0, bytes = 0 }
end

---A row with no spans yet.
---@param name string
---@return table
function measures.site_row(name)
  local row = measures.kernel_row(name)
  row.self_host_ns, row.total_host_ns, row.allocated_bytes = 0, 0, 0
  return row
end

---@param row table
---@param kernels gpuhost.SiteKernels
function measures.add_kernels(row, kernels)
  row.calls, row.self_device_ns = row.calls + kernels.calls, row.self_device_ns + kernels.device_ns
  row.total_device_ns = row.self_device_ns
  row.flops, row.bytes = add_known(row.flops, kernels.flops), add_known(row.bytes, kernels.bytes)
  row.has_work = true
end

---Adds a site's inclusive figures to a row.
---@param row table
---@param site gpuhost.Site
function measures.add_totals(row, site)
  row.total_host_ns = row.total_host_ns + site.total_host_ns
  row.total_device_ns = row.total_device_ns + site.total_device_ns
  row.allocated_bytes = add_known(row.allocated_bytes, site.allocated_bytes)
  if not site.has_no_work then
    row.flops, row.bytes, row.has_work = add_known(row.flops, site.flops), add_known(row.bytes, site.bytes), true
  end
  floors.add(row, site)
  row.peak_bytes = site.peak_bytes and math.max(row.peak_bytes or 0, site.peak_bytes) or row.peak_bytes
end

---A row for each name among some kernels, with its `short_name`.
---@param list gpuhost.SiteKernels[]
---@param visit fun(row: table, kernels: gpuhost.SiteKernels)? called before the kernels are added to their row
---@return table[] rows
---@return table<string, table> by_name
function measures.by_kernel(list, visit)
  local rows, by_name = {}, {}
  for _, kernels in ipairs(list) do
    local row = by_name[kernels.name] or measures.kernel_row(kernels.name)
    rows[#rows + 1], by_name[kernels.name] = not by_name[kernels.name] and row or nil, row
    if visit then
      visit(row, kernels)
    end
    measures.add_kernels(row, kernels)
  end
  kernel_names.shorten_all(rows)
  return rows, by_name
end

---The rows of the kernels that have no owner of the kind in question, by where they came from. That of replayed graphs
---has `kernels`: a row for each, the longest first.
---@param tree gpuhost.CallTree
---@param is_owner fun(site: gpuhost.Site): any
---@return table[]
function measures.ownerless(tree, is_owner)
  local rows, by_name, replayed = {}, {}, {}
  for _, kernels in ipairs(tree.kernels) do
    if not (kernels.site and is_owner(kernels.site)) then
      local name = kernels.origin or "(unattributed)"
      if not by_name[name] then
        by_name[name] = tables.merge(measures.kernel_row(name), { path = name })
        rows[#rows + 1] = by_name[name]
      end
      measures.add_kernels(by_name[name], kernels)
      replayed[#replayed + 1] = name == call_tree.GRAPH_LAUNCH and kernels or nil
    end
  end
  if replayed[1] then
    local listed = measures.by_kernel(replayed)
    table.sort(listed, function(a, b)
      return a.self_device_ns > b.self_device_ns or a.self_device_ns == b.self_device_ns and a.name < b.name
    end)
    by_name[call_tree.GRAPH_LAUNCH].kernels = listed
  end
  return rows
end

---@param part number|false|nil
---@param whole number?
---@return number?
local function ratio(part, whole)
  return part and whole and whole > 0 and part / whole or nil
end

---Adds shares, averages and rates to rows, and blanks what missing records would make wrong.
---@param built gpuhost.Report
---@param rows table[]
---@return table[] rows
function measures.derive(built, rows)
  local totals, unrecorded, is_untimed = built.totals, built.run.tool.unrecorded, built.run.untimed_reason ~= nil
  -- An operator's rate would divide all its work by the time of some of its kernels. A kernel's own stays right.
  local has_rates = not is_untimed and ((totals.lost or 0) + totals.untimed == 0 or built.grouping.ignores_owners)
  local host_ns = tables.sum(rows, "self_host_ns")
  for _, row in ipairs(rows) do
    if row.kernels then
      measures.derive(built, row.kernels)
    end
    if is_untimed then
      row.self_device_ns, row.total_device_ns, row.name_device_ns, row.modelled_ns = nil, nil, nil, nil
    end
    if unrecorded.operators and not row.has_work then
      row.flops, row.bytes = nil, nil
    end
    row.flops, row.bytes = row.flops and math.floor(row.flops + 0.5), row.bytes and math.floor(row.bytes + 0.5)
    floors.derive(row)
    row.self_host_share = ratio(row.self_host_ns, host_ns)
    row.self_device_share = ratio(row.self_device_ns, totals.kernel_ns)
    row.total_device_share = ratio(row.total_device_ns, totals.kernel_ns)
    row.avg_host_ns, row.avg_device_ns = ratio(row.total_host_ns, row.calls), ratio(row.total_device_ns, row.calls)
    if row.has_replays then
      row.avg_device_ns = nil
    end
    -- FLOPs and bytes per nanosecond are GFLOP/s and GB/s.
    row.gflop_per_s = has_rates and row.flops ~= 0 and ratio(row.flops, row.total_device_ns) or nil
    row.gb_per_s = has_rates and row.bytes ~= 0 and ratio(row.bytes, row.total_device_ns) or nil
    if unrecorded.operators and totals.op_count == 0 then
      row.flops, row.bytes, row.allocated_bytes = nil, nil, nil
    elseif unrecorded.allocations and not totals.peak_bytes then
      row.allocated_bytes = nil
    end
  end
  return rows
end

---Adds kernels to a row that is no site's, with their shares of their operators' costs.
---@param row table from measures.kernel_row
---@param kernels gpuhost.SiteKernels
function measures.add_shares(row, kernels)
  local each = kernels.each or {}
  row.total_device_ns, row.has_work = row.total_device_ns + kernels.device_ns, true
  row.flops = add_known(row.flops, each.flops and each.flops * kernels.calls)
  row.bytes = add_known(row.bytes, each.bytes and each.bytes * kernels.calls)
  floors.add_kernels(row, kernels)
end

---Groups operators by a key. One nested in another of the same key adds to the totals only once.
---@param built gpuhost.Report
---@param tree gpuhost.CallTree
---@param key_of fun(site: gpuhost.Site): string, string? the key, and the row's name if that is not the operator's
---@return table[] rows each with `ops`, the kernel time of its operators by name
function measures.of_operators(built, tree, key_of)
  local rows, by_key, operator_at, row_of = {}, {}, {}, {}
  for _, site in ipairs(tree.sites) do
    local outer = operator_at[site.parent]
    operator_at[site] = site.kind == "op" and site or outer
    if site.kind == "op" then
      local key, name = key_of(site)
      if not by_key[key] then
        by_key[key] = tables.merge(measures.site_row(name or site.name), { shapes = site.shapes, ops = {} })
        rows[#rows + 1] = by_key[key]
      end
      local row = by_key[key]
      row.calls, row.shapes = row.calls + site.calls, row.shapes == site.shapes and row.shapes or nil
      row.self_host_ns = row.self_host_ns + (site.self_host_ns or 0)
      row.has_replays = row.has_replays or site.calls == 0 -- A replayed graph's operator has kernels, but no calls.
      row.ops[site.name] = (row.ops[site.name] or 0) + site.self_device_ns
      row_of[site] = row
      while outer and row_of[outer] ~= row do
        outer = operator_at[outer.parent]
      end
      if not outer then
        measures.add_totals(row, site)
      end
    end
    -- PyTorch puts a range around NCCL's kernels, inside the operator.
    local owner = site.kind ~= "interval" and row_of[operator_at[site]]
    if owner then
      owner.self_device_ns = owner.self_device_ns + site.self_device_ns
    end
  end
  local ownerless = measures.ownerless(tree, function(site)
    return site.kind ~= "interval" and operator_at[site]
  end)
  return measures.derive(built, tables.join(rows, ownerless))
end

---@param built gpuhost.Report
---@return string? advice for a table that is empty because the run has only ranges
function measures.no_operators(built)
  local count = built.totals.range_count
  return count > 0 and ("No operator was traced; --by range shows the %s."):format(text.counted(count, "range")) or nil
end

---@param built gpuhost.Report
---@return string
function measures.no_ranges(built)
  local tool = built.run.tool
  return tool.unrecorded.range_times and tool.title .. " does not time ranges." or "No range was traced."
end

return measures
