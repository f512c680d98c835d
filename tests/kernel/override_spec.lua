local t = require("tests.support")

local STEP = "gpuhost run profile_step.lua --depth 2 --seq-len 8 --head-dim 12 --aspect-ratio 12 --vocab-size 50 "

describe("override_op with --with", function()
  local folder, plain = t.folder(), nil
  setup(function()
    plain = folder:json(STEP .. "--format json")
  end)
  teardown(function()
    folder:remove()
  end)

  it("replaces a forward inside an unchanged script, and the run says so", function()
    folder:script(
      "w.lua",
      [[
      gh.override_op("rms_norm", { forward = function(x, weight, options)
        return x * (x:square():mean(-1, true) + options.eps):rsqrt()
      end })]]
    )
    local report = folder:json(STEP .. "--with w.lua --format json")
    local rows = t.by_name(report.rows)
    assert.near(plain.metrics.loss, report.metrics.loss, 1e-3)
    assert.same(
      { { "rms_norm" }, rows.rms_norm.calls, 0 },
      { report.run.overrides, rows.rsqrt.calls, rows.rms_norm.self_device_ns }
    )
    assert.is_true(rows.rms_norm.total_device_ns > 0 and rows["(override check)"] == nil)
    t.contains(folder:ok("gpuhost report").out, "Replaced: rms_norm")
  end)

  it("reaches an operator that the model has fused with others, with its own arguments", function()
    for name, definition in pairs({
      rotary = "forward = function(x, cos, sin, options) return x:rotary(cos, sin, options) end",
      add = "forward = function(a, b) return gh.ops.add(a, b) end",
      linear = [[backward = function(grad, x, weight, bias, result)
        assert(bias == nil and result:size(-1) == weight:size(0))
        return grad:matmul(weight), grad:flatten(0, -2):t():matmul(x:flatten(0, -2))
      end]],
    }) do
      folder:script("w.lua", ('gh.override_op("%s", { %s })'):format(name, definition))
      local report = folder:json(STEP .. "--with w.lua --format json --top 0")
      local calls, plain_calls = t.values(report, "calls"), t.values(plain, "calls")
      assert.near(plain.metrics.loss, report.metrics.loss, 1e-3)
      local part = name == "rotary" and "rotary" or "add"
      assert(calls[part] >= (plain_calls[part] or 0) + plain_calls.rotary_rms_norm, name)
    end
  end)

  it("lets a replacement call the built-in, whose backward still works", function()
    for _, name in ipairs({ "attention", "cross_entropy" }) do
      folder:script(
        "w.lua",
        ('gh.override_op("%s", { forward = function(...) return gh.ops.%s(...) end })'):format(name, name)
      )
      local report = folder:json(STEP .. "--with w.lua --format json")
      local row = t.by_name(report.rows)[name]
      assert.same({ plain.metrics.loss, t.by_name(plain.rows)[name].flops }, { report.metrics.loss, row.flops })
      assert.equal(row.self_device_ns, row.total_device_ns)
    end
  end)

  it("replaces a backward, and catches a wrong one though its first gradients are zero", function()
    local source = 'gh.override_op("relu_squared", { backward = function(grad, x) return %s * grad * x:relu() end })'
    folder:script("w.lua", source:format(2))
    local report = folder:json(STEP .. "--with w.lua --format json")
    assert.same({ "relu_squared_backward" }, report.run.overrides)
    assert.near(plain.metrics.loss, report.metrics.loss, 1e-5)
    folder:script("w.lua", source:format(2.01))
    local result = folder:shell(STEP .. "--with w.lua")
    assert.equal(1, result.code)
    t.contains(result.err, "w.lua:2: the backward given for 'relu_squared' differs from the built-in")
  end)

  it("compares each kind of call, and says when there was none", function()
    folder:script(
      "s.lua",
      [[
      gh.override_op("attention", { forward = function(q, k, v) return q:attention(k, v, { causal = true }) end })
      gh.override_op("exp", { forward = gh.ops.exp })
      local x = gh.randn({ 1, 1, 8, 2 })
      x:attention(x, x, { causal = true })
      x:attention(x, x, { window = tonumber(os.getenv("WINDOW")) })]]
    )
    t.contains(folder:shell("WINDOW=1 gpuhost run s.lua").err, "differs from the built-in")
    t.contains(folder:ok("WINDOW=8 gpuhost run s.lua").err, "the replacement for 'exp' was never called")
  end)

  it("compares again for each layout and axis, however many shapes came before", function()
    local prelude = [[
      local is_wrong = false
      gh.override_op("softmax", { forward = function(x, axis) return x:softmax(axis) * (is_wrong and 2 or 1) end })
      for size = 1, 70 do gh.randn({ size }):softmax(0) end
      local x = gh.randn({ 8, 8 })
      x:softmax(1)
      is_wrong = true
    ]]
    folder:script("s.lua", prelude .. "(x + 1):softmax(1)")
    folder:ok("gpuhost run s.lua")
    local shifted = "gh.randn({ 65 }):slice(0, 1):view(8, 8)"
    for _, call in ipairs({ "x:t():softmax(1)", "x:softmax(0)", shifted .. ":softmax(1)" }) do
      folder:script("s.lua", prelude .. call)
      t.contains(folder:shell("gpuhost run s.lua").err, "differs from the built-in")
    end
    folder:script("s.lua", prelude .. "gh.graph(function() x:t():softmax(1) end)")
    t.contains(folder:shell("gpuhost run s.lua").err, "first call it outside")
  end)

  it("compares a number of another kind, however many came before, but not each of a series", function()
    local source = [[
      gh.override_op("pow", { forward = function(x, power)
        return x:pow(power) * ((power == 2 or power < 0 or power > 4) and 2 or 1)
      end })
      local x = gh.rand({ 8 }) + 1
      gh.profile(function() for i = 1, 99 do x:pow(2 + i / 100) end end)
      x:pow(%s)]]
    local file = folder:record(source:format(3.5))
    assert.same({ 3 * 16 }, t.column(file, "SELECT count(*) FROM ops WHERE name = '(override check)'"))
    for _, power in ipairs({ 2, -2.5, 4.5 }) do
      folder:script("s.lua", source:format(power))
      t.contains(folder:shell("gpuhost run s.lua").err, "differs from the built-in")
    end
  end)

  it("refuses a last row or channel that is never written, in bf16", function()
    for axis, shape in pairs({ [0] = "2048, 64", [1] = "64, 4096" }) do
      local source = [[
        gh.override_op("rms_norm", { forward = function(x)
          local y = x:rms_norm()
          y:select(%d, -1):zero_()
          return y
        end })
        gh.randn({ %s }, { dtype = "bf16" }):rms_norm()]]
      folder:script("s.lua", source:format(axis, shape))
      t.contains(folder:shell("gpuhost run s.lua").err, axis == 0 and "in row [2047]" or "in channel 4095")
    end
  end)

  it("sees through zeros and ones: a wrong use of fresh weights fails, and a right backward runs in a graph", function()
    folder:script("w.lua", 'gh.override_op("layer_norm", { forward = function(x) return x:layer_norm() end })')
    local result = folder:shell("gpuhost run train.lua --model gpt2 --steps 1 --batch-size 1 --with w.lua")
    t.contains(result.err, "with random values in place of tensors whose elements are all equal")
    folder:script("w.lua", 'gh.override_op("relu_squared", { backward = function(g, x) return 2 * g * x:relu() end })')
    assert.near(plain.metrics.loss, folder:json(STEP .. "--graph --with w.lua --format json").metrics.loss, 1e-5)
  end)

  it("passes formulas that round at every step, and their gradients, in every type", function()
    folder:script(
      "s.lua",
      [[
      local future = gh.arange(128):gt(gh.arange(128):view(128, 1))
      local formulas = {
        rms_norm = function(x) return x * (x:square():mean(-1, true) + 2 ^ -23):rsqrt() end,
        layer_norm = function(x)
          local centred = x - x:mean(-1, true)
          return centred * (centred:square():mean(-1, true) + 1e-5):rsqrt()
        end,
        silu = function(x) return x * x:sigmoid() end,
        log_softmax = function(x) return x - x:exp():sum(-1, true):log() end,
        attention = function(q, k, v)
          return (q:matmul(k:transpose(-1, -2)) / 8):masked_fill(future, -math.huge):softmax(-1):matmul(v)
        end,
      }
      for _, name in ipairs(require("gpuhost.base.tables").sorted_keys(formulas)) do
        local formula = formulas[name]
        gh.override_op(name, { forward = formula, backward = function(grad, x, k, v)
          local leaf = x:detach():requires_grad_()
          gh.enable_grad(formula, leaf, k, v):backward({ grad = grad })
          return leaf.grad:detach()
        end })
        for _, dtype in ipairs({ "f32", "bf16", "f16" }) do
          local function draw() return gh.randn({ 2, 4, 128, 64 }, { dtype = dtype }) end
          local others = name == "attention" and { draw(), draw(), { causal = true } } or {}
          gh.ops[name](draw():requires_grad_(), unpack(others)):backward({ grad = draw() })
        end
      end]]
    )
    assert.is_nil(folder:ok("gpuhost run s.lua").err:find("never called"))
  end)

  it("passes right formulas whose terms cancel, and leaves the random numbers and the trace alone", function()
    local source = [[
      if os.getenv("REPLACE") then
        gh.override_op("softmax", { backward = function(g, _, axis, y) return y * (g - (g * y):sum(axis, true)) end })
        gh.override_op("max", { forward = gh.ops.max })
      end
      local x = (gh.randn({ 4096, 64 }, { dtype = "bf16" }) * 6):requires_grad_()
      x:softmax(-1):backward({ grad = gh.randn_like(x) })
      gh.profile(function() gh.randn({ 8, 48 }, { requires_grad = true }):softmax(-1):sum():backward() end)
      gh.metric("drawn", gh.rand({ 2, 2 }):max(0):sum():item())]]
    folder:script("s.lua", source)
    local command = "gpuhost run s.lua --format json"
    local replaced = folder:json("REPLACE=1 " .. command)
    assert.equal(folder:json(command).metrics.drawn, replaced.metrics.drawn)
    assert.same({ 1, 2 }, { t.by_name(replaced.rows).softmax_backward.calls, t.by_name(replaced.rows).mul.calls })
  end)

  for expected, source in pairs({
    ["it changes argument 1"] = '"sigmoid", { forward = function(x) return gh.no_grad(x.sigmoid_, x) end }',
    ["result 1 shares its memory with argument 1"] = '"sigmoid", { forward = function(x) return x end }',
    ["relative L2 difference of 0.01"] = '"sigmoid", { forward = function(x) return x:sigmoid() * 1.01 end }',
    ["relative L2 difference of nan"] = '"sigmoid", { forward = function(x) return x * (0 / 0) end }',
    ["is bf16 [2, 8, 1], not f32 [2, 8, 1]"] = '"sigmoid", { forward = function(x) return x:sigmoid():to("bf16") end }',
    ["is nil, not a tensor"] = '"sigmoid", { forward = function() end }',
    ["no operator 'rmsnorm' to override; did you mean 'rms_norm'?"] = '"rmsnorm", { forward = print }',
    ["'add_' cannot be overridden"] = '"add_", { forward = print }',
    ["'argmax' has no backward"] = '"argmax", { backward = print }',
  }) do
    it("refuses with: " .. expected, function()
      folder:script("w.lua", "gh.override_op(" .. source .. ")")
      local result = folder:shell(STEP .. "--with w.lua")
      assert.equal(1, result.code)
      t.contains(result.err, "gpuhost: w.lua:2: ")
      t.contains(result.err, expected)
    end)
  end
end)
