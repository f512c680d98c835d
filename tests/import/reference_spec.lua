-- Other people's real reports, against values that were worked out without gpuhost.
local gh = require("gpuhost")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

local function check_kernels(file, expected, name)
  local report = file:report({ by = "kernel" })
  local totals, top = report.totals, {}
  for i = 1, math.min(5, #report.rows) do
    top[i] = { name = report.rows[i].name, count = report.rows[i].calls, ns = report.rows[i].self_device_ns }
  end
  assert.same({
    expected.kernel_count,
    expected.kernel_ns,
    expected.range_count or 0,
    expected.distinct_kernels,
    expected.top_kernels,
  }, { totals.kernel_count, totals.kernel_ns, totals.range_count, #report.rows, top }, name)
  assert.equal(expected.memcpy_count and expected.memcpy_count + expected.memset_count, totals.transfer_count, name)
  assert.equal(expected.api_row_count, totals.api_call_count, name)
  assert.equal(expected.cpu_op_count or 0, totals.op_count, name)
  assert.equal(expected.graph_trace_ns or 0, report.run.graph_launch_ns or 0, name)
end

local function check_ranges(file, expected, name)
  for attribute, key in pairs({ thread = "kernel_ns", process = "kernel_ns_any_thread" }) do
    local rows = file:report({ by = "range", attribute = attribute }).rows
    for _, range in ipairs(expected.top_ranges or {}) do
      local named, outermost = {}, {}
      for _, row in ipairs(rows) do
        if row.name == range.name:gsub("^:", "") then
          local outer = row.parent
          while outer and outer.name ~= row.name do
            outer = outer.parent
          end
          named[#named + 1], outermost[#outermost + 1] = row, not outer and row or nil
        end
      end
      assert.same({ range[key], range[key], range.instances, range.cpu_ns or 0 }, {
        named[1].name_device_ns,
        t.sum(outermost, "total_device_ns"),
        t.sum(named, "calls"),
        t.sum(named, "total_host_ns"),
      }, name .. " " .. range.name)
    end
  end
end

describe("real reports", function()
  for format, variable in pairs({
    ["nsys-sqlite"] = false,
    ["ncu-csv"] = false,
    ["kineto-json"] = false,
    ["nsys-rep"] = "GPUHOST_NSYS",
    ["ncu-rep"] = "GPUHOST_NCU",
  }) do
    it("give their expected values: " .. format, function()
      if variable and not os.getenv(variable) then
        return t.skip(pending, variable .. " is not set")
      end
      local folder, count = t.reference_data("traces", pending), 0
      if not folder then
        return
      end
      local all = require("dkjson").decode(t.read(folder .. "/expected.json"))
      for _, name in ipairs(tables.sorted_keys(all)) do
        if (all[name].format or ""):sub(1, #format) == format then
          local file = gh.open(folder .. "/" .. name)
          check_kernels(file, all[name], name)
          check_ranges(file, all[name], name)
          file:close()
          count = count + 1
        end
      end
      assert.is_true(count >= 2)
    end)
  end
end)
