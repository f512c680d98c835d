-- The costs, kinds, modules, collectives and waits of other people's real traces, against values worked out without
-- gpuhost: by formula, or by Holistic Trace Analysis.
local critical_path = require("gpuhost.report.critical_path")
local dependencies = require("gpuhost.report.dependencies")
local dkjson = require("dkjson")
local files = require("gpuhost.files")
local gh = require("gpuhost")
local predict = require("gpuhost.predict")
local report = require("gpuhost.report")
local shell_word = require("gpuhost.base.text").shell_word
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

local FIRM_KINDS = { "matmul", "attention", "convolution", "communication" }
-- A call that moves less may find its data in the GPU's cache.
local LARGE_BYTES, LARGE_FLOPS = 64 * 2 ^ 20, 1e9

local function check_costs(file, expected, name)
  local rows = file:report({ by = "shape" }).rows
  for _, group in ipairs(expected.operator_groups or {}) do
    local row = group.dims
      and assert(tables.find(rows, function(row)
        return row.name == group.name and row.shapes == dkjson.encode(group.dims)
      end))
    local calls = row and row.calls > 0 and row.calls or group.calls
    local has_other_types = group.name == "aten::copy_" and calls ~= group.calls -- They share its row.
    for _, key in ipairs(row and not has_other_types and { "flops", "bytes" } or {}) do
      assert.equal(group[key] and group[key] * calls or row[key], row[key], name .. " " .. group.name .. " " .. key)
    end
  end
end

local function check_groupings(file, expected, name)
  local kinds, modules = t.values(file:report({ by = "kind" }), "self_device_ns"), file:report({ by = "module" }).rows
  for _, kind in ipairs(expected.kernel_ns_by_kind and FIRM_KINDS or {}) do
    assert.equal(expected.kernel_ns_by_kind[kind], kinds[kind], name .. " " .. kind)
  end
  for class, times in pairs(expected.modules or {}) do
    local rows = tables.filter(modules, function(row)
      return row.class == class
    end)
    assert.same({ times.total_ns, times.self_ns }, { t.sum(rows, "total_device_ns"), t.sum(rows, "self_device_ns") })
  end
  for _, wanted in ipairs(expected.collectives or {}) do
    local row = assert(tables.find(file:report({ by = "collective" }).rows, function(row)
      return row.name == wanted.name and row.message_bytes == wanted.bytes
    end))
    assert.same({ wanted.calls, wanted.kernel_ns }, { row.calls, row.total_device_ns })
    assert.near(wanted.bus_gb_per_s, row.bus_gb_per_s, 1e-3)
  end
end

---Run files keep no correlation ids, so they are found again by the events' times.
---@return table<string, table<number, number>> by view, and then by start_ns
local function correlations_of(path, file)
  local unpacked = assert(io.popen("gzip -dc " .. shell_word(path)))
  local events, by_view = dkjson.decode(unpacked:read("*a")).traceEvents, {}
  unpacked:close()
  for view, categories in pairs({ api_calls = "^cuda_[rd]", kernels = "^kernel$", transfers = "^gpu_mem" }) do
    local own = tables.filter(events, function(event)
      return (event.cat or ""):find(categories)
    end)
    local first_ns, first_us = t.column(file, "SELECT min(start_ns) FROM " .. view)[1], math.huge
    for _, event in ipairs(own) do
      first_us = math.min(first_us, event.ts)
    end
    by_view[view] = {}
    for _, event in ipairs(own) do
      by_view[view][first_ns + 1000 * (event.ts - first_us)] = event.args.correlation
    end
  end
  return by_view
end

local function check_waits(file, expected, correlations)
  local function correlation(view, id)
    return correlations[view][t.column(file, ("SELECT start_ns FROM %s WHERE id = %d"):format(view, id))[1]]
  end
  local function of_work(key)
    return correlation(key > 0 and "kernels" or "transfers", math.abs(tonumber(key)))
  end
  local graph, found = dependencies.build({ (select(2, report.build_parts(file, nil, {}))) }, {}), {}
  for i = 0, graph.summary.wait_count - 1 do
    local wait = graph.summary.waits[i]
    if wait.is_known and graph.labels[wait.call_label + 1].name:find("Event") then
      local to = wait.waiter_key ~= 0 and of_work(wait.waiter_key) or correlation("api_calls", tonumber(wait.call_id))
      found[#found + 1] = { call = graph.labels[wait.call_label + 1].name, from = of_work(wait.awaited_key), to = to }
    end
  end
  table.sort(found, function(a, b)
    return a.to < b.to
  end)
  table.sort(expected, function(a, b)
    return a.to < b.to
  end)
  assert.same(expected, found)
end

local function check_path(file, expected, correlations)
  local within = expected.range == "ProfilerStep" and t.column(file, "SELECT name FROM ranges")[1] or expected.range
  local _, rank = report.build_parts(file, { ["in"] = within }, {})
  local sql = "SELECT start_ns FROM ranges WHERE name = ? ORDER BY start_ns LIMIT 1 OFFSET ?"
  local from_ns, found = within and file:sql(sql, within, expected.instance)[1].start_ns or 0, {}
  critical_path.walk({ rank }, function(label, start_ns)
    if label.use == "kernel" and start_ns >= from_ns then
      table.insert(found, 1, correlations.kernels[start_ns])
    end
  end)
  -- There the GPU had finished 235 us before the host came to wait. That tool leaves out the host's time in between.
  local ends_on_host = file.path:find("critical-path-alexnet", 1, true)
  assert.same(ends_on_host and {} or expected.kernel_correlations, found)
end

describe("real traces", function()
  local function each_expected(visit)
    local folder = t.reference_data("traces", pending)
    for name, expected in pairs(folder and dkjson.decode(t.read(folder .. "/expected-analyses.json")) or {}) do
      if expected.format then
        local file = gh.open(folder .. "/" .. name)
        visit(file, expected, name, folder)
        file:close()
      end
    end
  end

  it("have their expected costs, kinds, modules and collectives", function()
    each_expected(function(file, expected, name, folder)
      check_costs(file, expected, name)
      check_groupings(file, expected, name)
      if expected.with_capture then
        local joined = gh.open(file.path, { capture = folder .. "/" .. expected.with_capture.capture })
        check_costs(joined, expected.with_capture, name)
        check_groupings(joined, expected.with_capture, name)
      end
      if name:find("qwen") then
        local totals = file:report().totals
        assert.is_true(totals.modelled_ns >= 0.95 * (totals.kernel_ns - expected.kernels_without_launch_ns))
      end
    end)
  end)

  it("have the waits that Holistic Trace Analysis finds, and its kernels on the path", function()
    each_expected(function(file, expected, name, folder)
      if expected.hta_critical_path then
        local correlations = correlations_of(folder .. "/" .. name, file)
        if expected.event_waits then
          check_waits(file, expected.event_waits, correlations)
        end
        check_path(file, expected.hta_critical_path, correlations)
      end
    end)
  end)

  it("replay to their length, have a path as long, and no large operator below its floor", function()
    local folder = t.reference_data("traces", pending)
    for _, kind in ipairs(folder and { "kineto", "nsys", "chrome" } or {}) do
      for _, name in ipairs(files.list(folder .. "/" .. kind)) do
        local file = (name:find("%.gz$") or name:find("%.sqlite$")) and gh.open(("%s/%s/%s"):format(folder, kind, name))
        if file and not dependencies.obstacle(file:facts()) then
          local prediction, path = predict.build({ file }, { speedups = {} }), file:report({ by = "critical" })
          assert.near(path.totals.wall_ns, prediction.replayed_ns, 0.01 * path.totals.wall_ns, name)
          assert.equal(path.totals.wall_ns, t.sum(path.rows, "critical_ns"), name)
          for _, row in ipairs(file:report({ by = "shape" }).rows) do
            local is_large = (row.bytes or 0) >= LARGE_BYTES * row.calls or (row.flops or 0) >= LARGE_FLOPS * row.calls
            assert.is_true(not (is_large and row.floor_ns) or row.floor_ns <= row.modelled_ns, name .. " " .. row.name)
          end
          file:close()
        end
      end
    end
  end)
end)
