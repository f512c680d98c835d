-- The costs of imported operators, their floors, and the tables by kind, module and serving phase.
local f = require("tests.support.kineto_fixtures")
local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local peaks = require("gpuhost.device.peaks")
local t = require("tests.support")
local timeline = require("tests.support.timelines")

local folder = require("tests.support.trace_folder")(teardown)

local BF16, F32, LONG = '"c10::BFloat16"', '"float"', '"long int"'

local function args(dims, types, more)
  return ('"Input Dims": [%s], "Input type": [%s]%s'):format(
    dims,
    table.concat(types, ", "),
    more and ", " .. more or ""
  )
end

local function report_of(op, op_args, options)
  local made = timeline():launch({ at = 0, ts = 5, dur = 2000, op = op, op_args = op_args })
  return gh.open(folder:write("trace", made:text())):report(options)
end

describe("an imported operator", function()
  local QKV, CAUSAL = "[2, 4, 128, 64], [2, 4, 128, 64], [2, 4, 128, 64]", '"Concrete Inputs": ["", "", "", "0.", "%s"]'
  local CONV = '"Concrete Inputs": ["", "", "", "[2, 2]", "[1, 1]", "[1, 1]", "False", "[0, 0]", "2"]'
  local FP8 = '"c10::Float8_e4m3fn"'
  for name, case in pairs({
    ["a product with a bias"] = {
      "aten::addmm",
      args("[32], [8, 16], [16, 32], [], []", { BF16, BF16, BF16, '"Scalar"', '"Scalar"' }),
      { 2 * 8 * 16 * 32, 2 * (32 + 128 + 512 + 256) },
    },
    ["a batch of products"] = { "aten::bmm", args("[3, 8, 16], [3, 16, 4]", { F32, F32 }), { 3072, 4 * 3 * 224 } },
    ["a product in fp8"] = { "aten::_scaled_mm", args("[16, 32], [32, 64]", { FP8, FP8 }), { 65536 } },
    ["a strided, grouped convolution"] = {
      "aten::convolution",
      args("[1, 4, 8, 8], [6, 2, 3, 3], [], [], [], [], [], [], []", { F32, F32, '""' }, CONV),
      { 2 * 6 * 16 * 18, 4 * (256 + 108 + 96) },
    },
    ["attention"] = {
      "aten::_scaled_dot_product_flash_attention",
      args(QKV .. ", [], []", { BF16, BF16, BF16, '"Scalar"', '"Scalar"' }, CAUSAL:format("False")),
      { 4 * 8 * 128 * 128 * 64, 2 * 4 * 65536 },
    },
    ["causal attention"] = {
      "aten::_scaled_dot_product_flash_attention",
      args(QKV .. ", [], []", { BF16, BF16, BF16, '"Scalar"', '"Scalar"' }, CAUSAL:format("True")),
      { 2 * 8 * 128 * 128 * 64, 2 * 4 * 65536 },
    },
    ["a broadcast of mixed types"] = { "aten::mul", args("[8, 16], [16]", { BF16, F32 }), { 128, 256 + 64 + 512 } },
    ["an expanded operand"] = {
      "aten::mul",
      args("[8, 16], [8, 16]", { F32, F32 }, '"Input Strides": [[16, 1], [0, 1]]'),
      { 128, 512 + 64 + 512 },
    },
    ["a lookup in a large table"] = {
      "aten::embedding",
      args("[50000, 64], [10]", { F32, LONG }),
      { nil, 2 * 10 * 64 * 4 + 80 },
    },
  }) do
    it("has the cost of " .. name, function()
      local row, flops, bytes = report_of(case[1], case[2]).rows[1], case[3][1], case[3][2]
      assert.same({ flops or row.flops, bytes or row.bytes }, { row.flops, row.bytes })
      assert.is_number(row.floor_ns)
    end)
  end

  it("is blank without a model, with shapes that do not fit, or with absurd ones", function()
    for _, case in ipairs({
      { "mine::novel", args("[8, 8]", { F32 }) },
      { "aten::mm", args('"x", [[2], 3]', { F32, F32 }) },
      { "aten::mm", args("[-8, 16], [16, 4]", { F32, F32 }) },
      { "aten::convolution", args("[1, 4, 8, 8], []", { F32 }) },
    }) do
      local report = report_of(case[1], case[2])
      assert.same({ 0 }, { report.totals.modelled_ns, report.rows[1].flops, report.rows[1].floor_ns }, case[2])
    end
  end)
end)

describe("a floor", function()
  local MM = args("[9890, 10000], [10000, 5000]", { BF16, BF16 })

  it("is the slower of compute and memory, on the trace's GPU or on another", function()
    local report = report_of("aten::mm", MM)
    local row = report.rows[1]
    assert.same({ 1e6, 1e6, "compute" }, { row.floor_ns, row.headroom_ns, row.bound })
    assert.near(0.5, report.totals.mfu, 0.002)
    assert.near(989e6 / 312, report_of("aten::mm", MM, { gpu = "a100" }).totals.floor_ns, 1)
    row = report_of("aten::neg", args("[335000, 1000]", { F32 })).rows[1]
    assert.same({ 800e3, 1200e3, "memory" }, { row.floor_ns, row.headroom_ns, row.bound })
  end)

  it("is not shown beside a time that is mostly unmodelled", function()
    local function row_with(novel_us)
      local made = timeline():add(f.op("mine::outer", 0, 10))
      made:launch({ at = 1, ts = 5, dur = 2000, op = "aten::mm", op_args = MM })
      folder:write("trace", made:launch({ at = 3, ts = 2005, dur = novel_us }):text())
      return folder:ok("gpuhost report trace").out:match("\nmine::outer[^\n]*")
    end
    t.contains(row_with(100), "compute")
    assert.is_nil(row_with(50000):find("compute"))
  end)

  it("is unknown for an unknown GPU, a slice of one, or a namesake", function()
    for model, name in pairs({
      ["NVIDIA H100 PCIe"] = "h100-pcie",
      ["NVIDIA A100-SXM4-40GB"] = "a100-40",
      ["AMD Instinct MI300X"] = "mi300x",
      ["NVIDIA H100 80GB HBM3 MIG 1g.10gb"] = false,
      ["NVIDIA L40"] = false,
      ["NVIDIA GeForce RTX 4090 Laptop GPU"] = false,
    }) do
      assert.equal(name, (peaks.of_model(model) or { name = false }).name)
    end
    for _, name in ipairs(peaks.NAMES) do
      assert.equal(name, peaks.of_model(peaks.named(name).driver_name).name)
    end
  end)
end)

describe("a trace of a model", function()
  local function write(name, mm_us)
    local made = timeline()
    local function module(title, ts, dur)
      made:add(f.span({ cat = "python_function", name = "nn.Module: " .. title, ts = ts, dur = dur }))
    end
    for step, range in ipairs({ "execute_context_1(64)_generation_0(0)", "execute_context_0(0)_generation_2(2)" }) do
      made:add(f.range(range, step * 1e4, 9000))
      module("Net_0", step * 1e4 + 1, 8000)
      for layer = 0, 2 do
        local at = step * 1e4 + 10 + layer * 1000
        module("Block_" .. layer, at - 2, 900)
        made:launch({ at = at, ts = at + 5, dur = mm_us * step, op = "aten::mm", name = "sgemm" })
        made:launch({ at = at + 500, ts = at + 505, dur = 10, op = "aten::relu", name = "elementwise_kernel" })
      end
    end
    return gh.open(folder:write(name, made:text()))
  end

  it("is split by kind, by module with its layers folded, and by serving phase", function()
    local file = write("a", 100)
    assert.same({ matmul = 900e3, elementwise = 60e3 }, t.values(file:report({ by = "kind" }), "self_device_ns"))
    local rows = file:report({ by = "module" }).rows
    assert.same({ 2, "Block", 3, 960e3 }, { #rows, rows[2].class, rows[2].instances, rows[2].total_device_ns })
    assert.same({ prefill = 330e3, decode = 630e3 }, t.values(file:report({ by = "phase" }), "total_device_ns"))
    assert.equal(630e3, file:report({ ["in"] = "decode" }).totals.kernel_ns)
  end)

  it("is compared with another by kind and by module", function()
    write("a", 100)
    write("b", 200)
    local function ratios(by)
      return t.values(folder:json("gpuhost diff a b --format json --by " .. by), "ratio")
    end
    assert.same({ 2, 1 }, { ratios("kind").matmul, ratios("kind").elementwise })
    assert.near(1860 / 960, ratios("module")["Net"], 1e-9)
  end)
end)

describe("a run of Lua modules", function()
  folder:script(
    "s.lua",
    [[local opts = gh.options({ rows = { default = 8 } })
    local model = gh.nn.Sequential({ gh.nn.Linear(16, 16), gh.nn.Linear(16, 16), gh.nn.Linear(16, 16) })
    gh.profile(function()
      local loss = model(gh.ones({ opts.rows, 16 })):sum()
      gh.range("backward", loss.backward, loss)
    end)]]
  )
  folder:ok("gpuhost run s.lua -d cpu -o a.sqlite && gpuhost run s.lua -d cpu -o b.sqlite --rows 800")

  it("folds its layers, and gives them their backward pass", function()
    local row = gh.open(folder:path("a.sqlite")):report({ by = "module" }).rows[2]
    assert.same({ "Linear", 3, 3 }, { row.class, row.instances, row.calls })
    assert.is_true(row.backward_device_ns > 0 and row.backward_device_ns < row.total_device_ns)
  end)

  it("has floors from the CPU's measured limits, none of which is above its time", function()
    local function rows_at(gb_per_s)
      local limits = ('{"gb_per_s": %g, "f32_tflops": 1e6}'):format(gb_per_s)
      local path = folder:write(gb_per_s .. ".sqlite", t.read(folder:path("b.sqlite")))
      fixtures.sqlite(path, ("INSERT OR REPLACE INTO facts (key, value) VALUES ('limits', '%s')"):format(limits))
      return t.by_name(gh.open(path):report().rows)
    end
    local fast, slow = rows_at(1000).linear, rows_at(1e-6).linear
    assert.near(fast.bytes / 1000, fast.floor_ns, 1)
    assert.same({ slow.total_device_ns, "memory" }, { slow.floor_ns, slow.bound })
  end)

  it("is compared by line and by memory", function()
    folder:write("s.lua", "-- This moves every line.\n" .. t.read(folder:path("s.lua")))
    folder:ok("gpuhost run s.lua -d cpu -o moved.sqlite")
    local lines = folder:json("gpuhost diff a.sqlite moved.sqlite --by line --format json").rows
    for _, row in ipairs(gh.open(folder:path("a.sqlite")):report({ by = "line" }).rows) do
      assert.is_number(t.by_name(lines)[row.name].ratio)
    end
    local rows = folder:json("gpuhost diff a.sqlite b.sqlite --by memory --format json").rows
    assert.is_true(t.by_name(rows).linear.ratio >= 100)
  end)
end)
