-- The counts, times and attributions of other people's real traces, against values worked out without gpuhost.
local gh = require("gpuhost")
local shell_word = require("gpuhost.base.text").shell_word
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

local function sum_named(rows, name, key)
  return t.sum(
    tables.filter(rows, function(row)
      return row.name == name
    end),
    key
  )
end

local function check_operators(file, expected, name)
  local report = file:report({ by = "op" })
  local found = {
    kernel_count = report.totals.kernel_count,
    kernel_ns = report.totals.kernel_ns,
    launches_without_kernel = report.totals.lost,
    operator_range_count = report.totals.op_count,
    kernels_without_launch = sum_named(report.rows, "(before the capture)", "calls"),
    kernels_without_launch_ns = sum_named(report.rows, "(before the capture)", "self_device_ns"),
    graph_kernel_ns = sum_named(report.rows, "(graph launch)", "self_device_ns"),
  }
  for key, value in pairs(found) do
    assert.equal(expected[key] or value, value, name .. " " .. key)
  end
  for key, values in pairs({ self_device_ns = expected.kernel_ns_by_operator, calls = expected.operator_calls }) do
    for operator, value in pairs(values) do
      assert.equal(value, sum_named(report.rows, operator, key), name .. " " .. operator)
    end
  end
end

local function check_ranges(file, expected, name)
  for attribute, key in pairs({ auto = "with_autograd_ns", thread = "same_thread_ns" }) do
    local rows = tables.join(
      file:report({ by = "range", attribute = attribute }).rows,
      file:report({ by = "op", attribute = attribute }).rows
    )
    for _, range in ipairs(expected.backward_ranges or {}) do
      assert.equal(range[key], sum_named(rows, range.name, "total_device_ns"), name .. " " .. range.name)
    end
  end
  for _, row in ipairs(file:report({ by = "range" }).rows) do
    if row.step then
      assert.equal(row.total_device_ns, file:report({ ["in"] = row.name }).totals.kernel_ns, name .. " " .. row.name)
    end
  end
end

local function check_names(file, expected, name)
  local rows, communication_ns = file:report().rows, 0
  for _, top in ipairs(expected.format == "chrome" and expected.top_names or {}) do
    local found = { sum_named(rows, top.name, "calls"), sum_named(rows, top.name, "total_host_ns") }
    assert.same({ top.calls, top.total_ns }, found, name .. " " .. top.name)
  end
  for _, row in ipairs(file:report({ by = "kernel" }).rows) do
    if require("gpuhost.report.kernel_names").is_communication(row.name) then
      communication_ns = communication_ns + row.self_device_ns
    end
  end
  assert.equal(expected.communication_kernel_ns or communication_ns, communication_ns, name)
end

describe("real traces", function()
  it("give their expected analyses", function()
    local folder, count = t.reference_data("traces", pending), 0
    if not folder then
      return
    end
    local all = require("dkjson").decode(t.read(folder .. "/expected-analyses.json"))
    for name, expected in pairs(all) do
      if expected.format then
        local file = gh.open(folder .. "/" .. name)
        check_operators(file, expected, name)
        check_ranges(file, expected, name)
        check_names(file, expected, name)
        file:close()
        count = count + 1
      end
    end
    assert.is_true(count >= 15)

    local decode = "kineto/2026-sglang-decode.json.gz"
    local file = gh.open(folder .. "/" .. decode, { capture = folder .. "/kineto/2026-sglang-capture.json.gz" })
    check_operators(file, all[decode].with_capture, decode)
  end)

  it("give the same launches as ncu's report, its plain text and its zstd", function()
    local ncu, report = os.getenv("GPUHOST_NCU"), t.reference_data("traces/ncu/nvtx.ncu-rep", pending)
    if not (ncu and report) then
      return report and t.skip(pending, "GPUHOST_NCU is not set")
    end
    local folder = t.folder()
    finally(function()
      folder:remove()
    end)
    local import = ("%s --import %s "):format(shell_word(ncu), shell_word(report))
    folder:ok(import .. "--print-units base >text && " .. import .. "--export packed.ncu-repz")
    assert.equal("(\181/\253", t.read(folder:path("packed.ncu-repz")):sub(1, 4))
    local expected = t.values(gh.open(report):report({ by = "range" }), "total_device_ns")
    assert.is_true(expected.run_test > 0)
    for _, name in ipairs({ "text", "packed.ncu-repz" }) do
      assert.same(expected, t.values(gh.open(folder:path(name)):report({ by = "range" }), "total_device_ns"), name)
    end
  end)
end)
