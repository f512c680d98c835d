local dkjson = require("dkjson")
local gh = require("gpuhost")
local t = require("tests.support")

local BENCH = "gpuhost run bench_ops.lua --threads 1 --format json --cuda-l2-cache on "
local ONCE = BENCH .. "-w 0 -i 1 "

local function x(...)
  return { type = "tensor", dtype = "float", shape = { ... } }
end

local function int(value)
  return { type = "int", value = value }
end

local function entry(args, kwargs, build)
  return { config = { { build = { build and { args = build } }, input = { { args = args, kwargs = kwargs } } } } }
end

describe("bench_ops.lua", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  it("measures one operator and its backward pass, as often as asked", function()
    local rows = folder:json(BENCH .. "--op matmul --shape 8x16,16x4 --dtype bf16 -b -w 2 -i 5").rows
    assert.same({ "matmul", "matmul_backward" }, { rows[1].name, rows[2].name, rows[3] })
    assert.same({ shape = "8x16,16x4", dtype = "bf16" }, rows[1].params)
    assert.same({ 2 * 8 * 16 * 4, 5, 1, "warm" }, { rows[1].flops, rows[1].samples, rows[1].batch, rows[1].cache })
    assert.equal(2 * rows[1].flops, rows[2].flops)
  end)

  it("does not charge the backward pass for its incoming gradient", function()
    local rows = folder:json(ONCE .. "--op relu --shape 1000 -b").rows
    assert.near(3 * 4000, rows[2].bytes, 100) -- It reads two tensors and writes one.
  end)

  it("follows PARAM's flags", function()
    local add = "gpuhost run bench_ops.lua --format json -d cpu --op add --shape 8 -w 1 -i 2 "
    assert.equal("cold", folder:json(add .. "-l INFO --cuda-l2-cache off").rows[1].cache)
    for mode, pass in pairs({ continuous = "forward_backward", graph = "forward_backward", kernel = "backward" }) do
      local rows = folder:json(add .. "--cuda-l2-cache on -b --exec-mode " .. mode).rows
      assert.same({ "add_" .. pass, 2 }, { rows[2].name, rows[2].samples })
    end
    t.contains(folder:ok(add .. "--exec-mode continuous --cuda-l2-cache off").err, "has no effect")
  end)

  it("has inputs for every operator", function()
    local by_shape, rows = { ["2x2"] = {}, ["1x2x4x4"] = {} }, {}
    for name in pairs(gh.ops) do
      local has_four_axes = name == "attention" or name == "channels_last" or name:find("2d$")
      if not name:match("^spec_") and name ~= "item" then
        table.insert(by_shape[has_four_axes and "1x2x4x4" or "2x2"], name)
      end
    end
    for shape, names in pairs(by_shape) do
      for _, row in ipairs(folder:json(ONCE .. "-b --shape " .. shape .. " --op " .. table.concat(names, ",")).rows) do
        rows[row.name] = row
      end
      for _, name in ipairs(names) do
        assert.is_true(rows[name].median_ns > 0, name)
      end
    end
    assert.is_truthy(rows.embedding_backward and not rows.eq_backward and not rows.add__backward)
    assert.is_true(rows.contiguous.bytes > 0)
  end)

  it("runs the suite", function()
    local ids = folder:ok("gpuhost run bench_ops.lua --list --dtype f32").out
    local rows = folder:json(ONCE .. "--dtype f32").rows
    assert.equal(select(2, ids:gsub("\n", "")), #rows)
    assert.is_true(t.by_name(rows).attention.flops > 0)
  end)

  it("maps PyTorch's names, arguments and modules", function()
    local ids = { type = "tensor", dtype = "long", shape = { 50 } }
    local schema = { { type = "str", value = "aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1)" } }
    local config = {
      ["torch.baddbmm"] = entry({ x(2, 1, 5), x(2, 3, 4), x(2, 4, 5) }, { beta = int(1), alpha = int(1) }),
      ["aten::add"] = entry({ x(6), x(6), int(1) }, nil, schema),
      ["torch.add"] = entry({ x(6), x(6) }, { alpha = int(2) }),
      ["aten::sum.dim_IntList"] = entry({ x(3, 4), { type = "none" } }),
      ["torch.cat"] = entry({ { type = "genericlist", value = { x(1, 2), x(1, 3) } } }, { dim = int(1) }),
      ["aten::embedding"] = entry({ x(3, 4), ids }),
      ["torch.nn.functional.cross_entropy"] = entry({ x(50, 3), ids }),
      ["torch.conv2d"] = entry({ x(1, 2, 5, 5), x(3, 2, 3, 3), { type = "none" }, int(2) }),
      ["torch.nn.functional.max_pool2d"] = entry({ x(1, 2, 5, 5), int(3), int(1) }),
      ["torch.nn.functional.batch_norm"] = entry(
        { x(4, 2), x(2), x(2) },
        { training = { type = "bool", value = true } }
      ),
      ["torch.topk"] = entry({ x(3, 4), int(2), int(0), { type = "bool", value = false } }),
      ["torch.gather"] = entry({ x(3), int(0), ids }),
      ["torch.nn.Embedding"] = entry({ ids }, nil, { int(3), int(4) }),
      ["torch.nn.Linear"] = entry({ x(2, 4) }, nil, { int(4), int(3), { type = "bool", value = false } }),
    }
    folder:write("c.json", dkjson.encode(config))
    local rows = t.by_name(folder:json(ONCE .. "-b -c c.json").rows)
    for name in pairs(config) do
      assert.is_true(rows[name].median_ns > 0 and rows[name .. "_backward"].median_ns > 0, name)
    end
    assert.same({ id = "0|0|0", inputs = "f32[6] f32[6] 1" }, rows["aten::add"].params)
    assert.equal(2 * rows["aten::add"].flops, rows["torch.add"].flops)
    assert.equal(2 * 2 * 3 * 4 * 5, rows["torch.baddbmm"].flops)
    assert.equal(2 * (3 * 2 * 2) * (2 * 3 * 3), rows["torch.conv2d"].flops)
    assert.equal(2 * 2 * 4 * 3, rows["torch.nn.Linear"].flops)
  end)

  it("passes a fraction on, as PARAM does, where a config calls it an int", function()
    folder:write("c.json", dkjson.encode({ ["torch.mul"] = entry({ x(6), int(2.5) }) }))
    assert.equal("f32[6] 2.5", folder:json(ONCE .. "-c c.json").rows[1].params.inputs)
  end)

  it("names and skips what it lacks, keeps the other cases, and exits 1", function()
    folder:write("c.json", dkjson.encode({ ["torch.conv3d"] = entry({ x(2) }), ["torch.neg"] = entry({ x(2) }) }))
    local result = folder:shell(ONCE .. "-c c.json")
    t.contains(result.err, "skipping torch.conv3d: gpuhost has no such operator")
    local rows = dkjson.decode(result.out).rows
    assert.same({ 1, 1, "torch.neg" }, { result.code, #rows, rows[1].name })
    assert.equal(1, #folder:json(ONCE .. "-c c.json --only torch.neg").rows)
  end)

  it("fails a case that it would have to measure as something else, and goes on", function()
    local config = {
      ["torch.mm"] = entry({ x(2, 3), x(2, 3) }),
      ["torch.div"] = entry({ x(2), x(2) }, { rounding_mode = { type = "str", value = "floor" } }),
      ["torch.mul"] = entry({ x(2), x(2) }, { out = x(2) }),
      ["torch.exp"] = entry({ { type = "tensor", dtype = "double", shape = { 2 } } }),
      ["torch.neg"] = entry({ x(2) }),
    }
    folder:write("c.json", dkjson.encode(config))
    local result = folder:shell(ONCE .. "-c c.json")
    local rows = t.by_name(dkjson.decode(result.out).rows)
    assert.equal(1, result.code)
    t.contains(rows["torch.mm"].error, "cannot be multiplied")
    t.contains(rows["torch.div"].error, "only with rounding_mode = none")
    t.contains(rows["torch.mul"].error, "has no 'out'")
    t.contains(rows["torch.exp"].error, "no f64")
    assert.same({ id = "0|0|0", inputs = "f64[2]" }, rows["torch.exp"].params)
    assert.is_true(rows["torch.neg"].median_ns > 0)
  end)

  it("runs operators that the config defines, with the calls that -w and -i ask for", function()
    local counted = entry({ x(4) }, nil, { int(7) })
    counted.lua = { "local n = ...", "return function(x) io.stderr:write('<', n, '>') return x * n end" }
    local costed = entry({ x(4) })
    costed.lua = "{ forward = function(x) return gh.ops.exp(x) end, cost = function() return { flops = 99 } end }"
    folder:write("c.json", dkjson.encode({ scale = counted, exp = costed }))
    local result = folder:ok(BENCH .. "-c c.json -w 3 -i 4")
    assert.equal(99, t.by_name(dkjson.decode(result.out).rows).exp.flops)
    assert.equal(3 + 4, select(2, result.err:gsub("<7>", "")))
  end)

  it("gives an operator that writes in place the same values for each call", function()
    folder:write(
      "c.lua",
      [[return { { op = "double_", shape = "4", lua = function(x) assert(x:max():item() < 1) x:add_(1) end } }]]
    )
    assert.equal(3, folder:json(BENCH .. "-c c.lua -w 2 -i 3").rows[1].samples)
  end)

  it("runs the configs in its manual", function()
    local count = 0
    for language, example in t.read("docs/guides/bench-ops.md"):gmatch("```([jl]%a+)\n(.-)```") do
      folder:write("c." .. language, example)
      assert.is_true(#folder:json(ONCE .. "-b -c c." .. language).rows > 1, example)
      count = count + 1
    end
    assert.equal(3, count)
  end)
end)
