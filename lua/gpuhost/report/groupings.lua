-- The ways to group a call tree into rows. In each, every kernel belongs to the self time of exactly one row.
local call_tree = require("gpuhost.report.call_tree")
local counters = require("gpuhost.report.counters")
local run_file = require("gpuhost.runfile")
local step_rows = require("gpuhost.report.step_rows")
local steps = require("gpuhost.session.steps")
local tables = require("gpuhost.base.tables")

local add_known, enclosing = call_tree.add_known, call_tree.enclosing

---@class gpuhost.Grouping
---@field keys string[] a row's JSON keys, in order
---@field sort string? the default key; without one, rows keep their order
---@field sums string[]? the keys that add up, in rows that have none of the usual measures
---@field rows fun(tree: gpuhost.CallTree, file: gpuhost.RunFile, options: gpuhost.ReportOptions): table[]

---@type table<string, gpuhost.Grouping>
local groupings = {}

local MEASURES = {
  "calls",
  "self_host_ns",
  "total_host_ns",
  "avg_host_ns",
  "self_host_share",
  "self_device_ns",
  "total_device_ns",
  "avg_device_ns",
  "self_device_share",
  "total_device_share",
  "flops",
  "bytes",
  "gflop_per_s",
  "gb_per_s",
  "allocated_bytes",
  "peak_bytes",
}

---Finds the row with this key, or adds it.
---@param rows table[]
---@param by_key table<string, table>
---@param key string
---@param fields table what a new row has besides zeros
---@return table
local function row_for(rows, by_key, key, fields)
  if not by_key[key] then
    local zeros = { calls = 0, self_device_ns = 0, total_device_ns = 0, flops = 0, bytes = 0 }
    by_key[key] = tables.merge(zeros, fields)
    rows[#rows + 1] = by_key[key]
  end
  return by_key[key]
end

local HOST_ZEROS = { self_host_ns = 0, total_host_ns = 0, allocated_bytes = 0 }

---Adds a site's inclusive figures to a row.
---@param row table
---@param site gpuhost.Site
local function add_totals(row, site)
  row.total_host_ns = row.total_host_ns + site.total_host_ns
  row.total_device_ns = row.total_device_ns + site.total_device_ns
  row.allocated_bytes = add_known(row.allocated_bytes, site.allocated_bytes)
  row.flops, row.bytes = add_known(row.flops, site.flops), add_known(row.bytes, site.bytes)
  row.peak_bytes = site.peak_bytes and math.max(row.peak_bytes or 0, site.peak_bytes) or row.peak_bytes
end

---Adds the row for kernels that have no owner of the kind in question, if there are any.
---@param rows table[]
---@param tree gpuhost.CallTree
---@param has_owner fun(site: gpuhost.Site?): any
local function add_unattributed(rows, tree, has_owner)
  local by_key = {}
  for _, kernel in ipairs(tree.kernels) do
    if not has_owner(kernel.site) then
      local row = row_for(rows, by_key, "", { name = "(unattributed)", path = "(unattributed)" })
      row.calls, row.self_device_ns = row.calls + kernel.calls, row.self_device_ns + kernel.device_ns
      row.total_device_ns = row.self_device_ns
      row.flops, row.bytes = add_known(row.flops, kernel.flops), add_known(row.bytes, kernel.bytes)
    end
  end
end

---Groups operators by a key. One nested in another of the same key adds to the totals only once.
---@param tree gpuhost.CallTree
---@param key_of fun(site: gpuhost.Site): string
---@param name_of fun(site: gpuhost.Site): string
---@return table[]
local function operator_rows(tree, key_of, name_of)
  local rows, by_key = {}, {}
  for _, site in ipairs(tree.sites) do
    if site.kind == "op" then
      local key = key_of(site)
      local row = by_key[key]
        or row_for(
          rows,
          by_key,
          key,
          tables.merge(HOST_ZEROS, { name = name_of(site), shapes = site.shapes, ops = {} })
        )
      row.calls, row.shapes = row.calls + site.calls, row.shapes == site.shapes and row.shapes or nil
      row.self_host_ns = row.self_host_ns + (site.self_host_ns or 0)
      row.self_device_ns = row.self_device_ns + site.self_device_ns
      row.ops[site.name] = (row.ops[site.name] or 0) + site.self_device_ns
      local outer = enclosing(site, "op")
      while outer and key_of(outer) ~= key do
        outer = enclosing(outer, "op")
      end
      if not outer then
        add_totals(row, site)
      end
    elseif site.kind == "range" and enclosing(site, "op") then -- Such as PyTorch puts around NCCL's kernels.
      local row = by_key[
        key_of(enclosing(site, "op") --[[@as gpuhost.Site]])
      ]
      row.self_device_ns = row.self_device_ns + site.self_device_ns
    end
  end
  add_unattributed(rows, tree, function(site)
    return site and (site.kind == "op" or site.kind == "range" and enclosing(site, "op"))
  end)
  return rows
end

---@param site gpuhost.Site
---@return string
local function operator_name(site)
  return site.name
end

groupings.op = {
  keys = tables.join({ "name", "shapes" }, MEASURES),
  sort = "self_device_ns",
  rows = function(tree)
    return operator_rows(tree, operator_name, operator_name)
  end,
}

groupings.shape = {
  keys = groupings.op.keys,
  sort = "self_device_ns",
  rows = function(tree)
    return operator_rows(tree, function(site)
      return site.name .. "\0" .. (site.shapes or "")
    end, operator_name)
  end,
}

---The text of each line of the stored sources, by "file:line".
---@param file gpuhost.RunFile
---@return table<string, string>
local function source_lines(file)
  local lines = {}
  for _, source in ipairs((file:sql("SELECT path, CAST(text AS TEXT) AS text FROM sources"))) do
    local number = 0
    for line in (source.text:gsub("\r\n?", "\n") .. "\n"):gmatch("(.-)\n") do
      number = number + 1
      lines[source.path .. ":" .. number] = line:match("^%s*(.*)"):match("^(.*%S)") or ""
    end
  end
  return lines
end

groupings.line = {
  keys = tables.join({ "name", "text", "operators", "shapes" }, MEASURES),
  sort = "self_device_ns",
  rows = function(tree, file)
    local function line_of(site)
      return site.source or "(no line)"
    end
    local rows, lines = operator_rows(tree, line_of, line_of), source_lines(file)
    for _, row in ipairs(rows) do
      local names = tables.sorted_keys(row.ops or {})
      table.sort(names, function(a, b)
        return row.ops[a] > row.ops[b] or row.ops[a] == row.ops[b] and a < b
      end)
      row.text, row.operators = lines[row.name], #names > 0 and table.concat(names, " ") or nil
    end
    return rows
  end,
}

-- A kernel's row has each of these only if all its launches agree on it.
local LAUNCH_KEYS = { "grid", "block", "registers", "shared_bytes" }

groupings.kernel = {
  keys = tables.join({
    "name",
    "calls",
    "self_device_ns",
    "total_device_ns",
    "avg_device_ns",
    "self_device_share",
    "flops",
    "bytes",
    "gflop_per_s",
    "gb_per_s",
  }, LAUNCH_KEYS, counters.KERNEL_KEYS),
  sort = "self_device_ns",
  rows = function(tree, file)
    local rows, by_key = {}, {}
    for _, kernel in ipairs(tree.kernels) do
      local row = row_for(rows, by_key, kernel.name, { name = kernel.name })
      for _, key in ipairs(LAUNCH_KEYS) do
        row[key] = (row.calls == 0 or row[key] == kernel[key]) and kernel[key] or nil
      end
      row.calls, row.self_device_ns = row.calls + kernel.calls, row.self_device_ns + kernel.device_ns
      row.total_device_ns = row.self_device_ns
      row.flops, row.bytes = add_known(row.flops, kernel.flops), add_known(row.bytes, kernel.bytes)
    end
    counters.add_to_kernels(by_key, tree, file)
    return rows
  end,
}

groupings.api = {
  keys = { "name", "calls", "self_host_ns", "total_host_ns", "avg_host_ns", "max_host_ns", "self_host_share" },
  sort = "self_host_ns",
  rows = function(tree)
    local rows, by_key = {}, {}
    for _, call in ipairs(tree.calls) do
      if call.kind == "api" then
        local row = row_for(rows, by_key, call.name, { name = call.name, self_host_ns = 0, max_host_ns = 0 })
        row.calls, row.self_host_ns = row.calls + call.calls, row.self_host_ns + call.total_ns
        row.total_host_ns, row.max_host_ns = row.self_host_ns, math.max(row.max_host_ns, call.max_ns or 0)
      end
    end
    return rows
  end,
}

-- A range's self time is all that is not in a range below it, its own operators included. Rows have `parent`.
groupings.range = {
  keys = tables.join({ "name", "path", "depth" }, MEASURES, { "name_device_ns", "step" }),
  rows = function(tree, file)
    local rows, by_key, row_of = {}, {}, {}
    for _, site in ipairs(tree.sites) do
      local is_step = step_rows.is_step(site)
      local outer = not is_step and row_of[enclosing(site, "range")] or nil
      if site.kind ~= "op" then
        local key = ("%s\0%s\0%s"):format(outer and outer.key or "", site.kind, site.name)
        local fields =
          { name = site.name, path = site.path, key = key, parent = outer, depth = outer and outer.depth + 1 or 0 }
        if is_step then
          fields.path, fields.step = site.name, steps.number_in(site.name)
        end
        local row = row_for(rows, by_key, key, tables.merge(HOST_ZEROS, fields))
        row.calls, row_of[site] = row.calls + site.calls, row
        add_totals(row, site)
        row.name_device_ns, row.is_timed = tree.device_ns_by_name[site.name], row.is_timed or not site.is_untimed
        if site.kind == "interval" then
          local owned_ns = (row.self_device_ns or 0) + site.self_device_ns
          row.self_host_ns, row.self_device_ns, row.allocated_bytes = nil, owned_ns > 0 and owned_ns or nil, nil
        end
      elseif not outer then
        local fields = { name = "(no range)", path = "(no range)", depth = 0 }
        row_of[site] = row_for(rows, by_key, "", tables.merge(HOST_ZEROS, fields))
        if not site.parent then
          row_of[site].calls = row_of[site].calls + site.calls
          add_totals(row_of[site], site)
        end
      end
      local owner = site.kind ~= "interval" and (row_of[site] or outer)
      if owner then
        owner.self_host_ns = owner.self_host_ns + (site.self_host_ns or 0)
        owner.self_device_ns = owner.self_device_ns + site.self_device_ns
      end
    end
    for _, row in ipairs(rows) do
      if row.is_timed == false then
        row.self_host_ns, row.total_host_ns, row.calls = nil, nil, row.calls > 0 and row.calls or nil
      end
    end
    add_unattributed(rows, tree, function(site)
      return site
    end)
    return step_rows.lead(rows, file)
  end,
}

groupings.metric = {
  keys = { "name", "calls", "value", "min", "mean", "max" },
  rows = function(_, file)
    return run_file.query(file, "metrics")
  end,
}

groupings.counter = counters.grouping
groupings.latency = require("gpuhost.report.latency").grouping
groupings.forward = require("gpuhost.report.forwards").grouping
groupings.gap = require("gpuhost.report.gaps").grouping
groupings.memory = require("gpuhost.report.memory").grouping
groupings.rank = require("gpuhost.report.rank_rows").grouping
groupings.bench = require("gpuhost.report.bench").grouping

return groupings
