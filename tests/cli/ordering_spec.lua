-- The operators that sort, scan, sample and scatter, as reports, dry runs and replacements see them.
local t = require("tests.support")

local STEP = [[
  local x, cache = gh.randn({ 4, 3000 }):requires_grad_(), gh.zeros({ 2, 1000, 8 }, { dtype = "bf16" })
  local index = gh.randint(0, 3000, { 4, 50 })
  local key, position = gh.ones({ 2, 1, 8 }, { dtype = "bf16" }), gh.tensor({ 7 }, { dtype = "i64" })
  gh.trace.start()
  cache:index_copy_(1, position, key)
  local picked, samples = x:gather(1, index), x:detach():abs():multinomial(3)
  local parts = {
    (x:topk(5)), (x:sort()), x:cumsum(1), x:var(1), x:dropout(0.5), x:pad({ 1, 1 }), x % 0.5, x:floor_divide(2),
    x:scatter(1, index, picked), x:scatter_add(1, index, picked), x:index_copy(1, index:select(0, 0), picked),
  }
  local loss = samples:sum() * 1e-3
  for _, part in ipairs(parts) do
    loss = loss + part:square():mean()
  end
  loss:backward()
  gh.trace.stop()
  gh.metric("loss", loss:item())
  gh.metric("gradient", x.grad:abs():sum():item())
  gh.metric("next draw", gh.rand({}):item())
]]

describe("sorting, scanning, sampling and scattering", function()
  local folder, plain = t.folder(), nil
  setup(function()
    folder:script("step.lua", STEP)
    plain = folder:json("gpuhost run step.lua --format json")
  end)
  teardown(function()
    folder:remove()
  end)

  it("count the FLOPs and bytes that they must have, in a dry run too", function()
    local all, picked = 4 * 3000, 4 * 50
    local dry = folder:json("gpuhost run step.lua --dry-run --format json")
    for name, cost in pairs({
      index_copy_ = { 0, 8 + 2 * 32 },
      gather = { 0, (8 + 2 * 4) * picked },
      scatter_add = { picked, 8 * all + (8 + 3 * 4) * picked },
      topk = { 0, 4 * all + 12 * 20 },
      sort = { 0, 16 * all },
      cumsum = { all, 8 * all },
      var = { 3 * all, 4 * all + 16 },
      dropout = { all, 8 * all },
      multinomial = { 2 * all, 4 * all + 8 * 12 },
    }) do
      for _, report in ipairs({ plain, dry }) do
        local row = t.by_name(report.rows)[name]
        assert.same(cost, { row.flops, row.bytes }, name)
      end
    end
  end)

  it("have their kinds", function()
    folder:script(
      "kinds.lua",
      [[
      local x, index, images = gh.ones({ 4, 4 }), gh.zeros({ 4, 4 }, { dtype = "i64" }), gh.ones({ 2, 1, 2, 2 })
      gh.trace.start()
      x:sort(); x:topk(1); x:cumsum(0); x:var(); x:multinomial(1)
      x:gather(0, index); x:scatter_add(0, index, x); x:clone():index_copy_(0, index:select(0, 0), x)
      x:dropout(); x:floor(); x:remainder(2)
      images:conv2d(images); images:max_pool2d(2); images:avg_pool2d(2)
      images:batch_norm(nil, nil, nil, nil, { training = true })]]
    )
    assert.same(
      { reduction = 5, indexing = 4, copy = 1, elementwise = 3, convolution = 1, other = 2, norm = 2 },
      t.values(folder:json("gpuhost run kinds.lua --by kind --format json"), "calls")
    )
  end)

  it("can be replaced, and a random one has the built-in's draw", function()
    folder:script(
      "with.lua",
      [[
      for name in ("sort cumsum var pad remainder floor_divide gather scatter scatter_add index_copy"):gmatch("%S+") do
        gh.override_op(name, { forward = function(...) return gh.ops[name](...) end })
      end
      gh.override_op("topk", { forward = function(x, k, axis, options)
        local values, positions = x:sort(axis, { descending = options.largest })
        return values:slice(axis, 0, k), positions:slice(axis, 0, k)
      end })
      gh.override_op("multinomial", { forward = function(weights, count) return weights:multinomial(count) end })
      gh.override_op("dropout", {
        forward = function(x, p) return x * gh.rand(x:shape()):ge(p) / (1 - p) end,
        backward = function(grad, _, p, draw) return grad:dropout(p, draw) end,
      })]]
    )
    local report = folder:json("gpuhost run step.lua --with with.lua --format json")
    assert.equal(14, #report.run.overrides)
    assert.same(plain.metrics, report.metrics)
  end)

  it("refuse a replacement that drops other elements", function()
    folder:script("with.lua", 'gh.override_op("dropout", { forward = function(x) return x:dropout(0.4) end })')
    t.contains(folder:shell("gpuhost run step.lua --with with.lua").err, "'dropout' differs from the built-in")
  end)
end)
