-- What the cases of ops_spec.lua do not show of convolution, pooling and batch norm.
local gh = require("gpuhost")
local t = require("tests.support")

local nn, NAN, INF = gh.nn, 0 / 0, math.huge

local function image(rows)
  return gh.tensor({ { rows } })
end

describe("channels-last images", function()
  local function layout(x)
    return x:is_contiguous() and "row-major" or x:stride(1) == 1 and "channels-last"
  end

  it("stay so through the operators of a vision model, and row-major ones stay row-major", function()
    local plain, weight = gh.randn({ 2, 8, 4, 6 }), gh.randn({ 8, 8, 1, 1 })
    for expected, x in pairs({ ["row-major"] = plain, ["channels-last"] = plain:channels_last() }) do
      for i, result in ipairs({
        x:conv2d(weight),
        x:max_pool2d(2),
        x:avg_pool2d(2),
        x:batch_norm({ training = true }),
        x:relu(),
        x + plain,
        gh.randn({ 8, 1, 1 }) * x,
        x:to("bf16"),
      }) do
        assert.equal(expected, layout(result), i)
      end
      assert.same({ "row-major", "row-major" }, { layout(x:clone()), layout(x:contiguous()) })
      assert.same((plain * 2 + plain):tolist(), (x * 2 + plain):tolist())
      assert.same(plain:gt(0):where(plain, 1):tolist(), x:gt(0):where(x, 1):tolist())
    end
  end)

  it("are the only layout that elementwise operators keep", function()
    local x = gh.randn({ 2, 3, 4, 5 })
    for _, axes in ipairs({ { 1, 2 }, { 2, 3 }, { 1, 3 }, { 0, 1 } }) do
      assert.is_true(x:transpose(axes[1], axes[2]):relu():is_contiguous())
    end
  end)
end)

describe("conv2d", function()
  -- On the CPU, whole tiles of outputs take our own kernel, and other numbers oneDNN's. Small integers add up exactly.
  it("gives a weight's gradient that does not depend on how many filters there are", function()
    for _, case in ipairs({
      { inputs = 3, size = 5, options = { stride = 2, padding = { 2, 7 } } },
      { inputs = 151, size = 3, options = { padding = 1, dilation = { 1, 2 } } },
    }) do
      local x, gradients, grad = gh.randint(-3, 4, { 2, case.inputs, 9, 8 }):to("f32"), {}, nil
      for i, outputs in ipairs({ 65, 64 }) do
        local weight = gh.zeros({ outputs, case.inputs, case.size, case.size }, { requires_grad = true })
        local result = x:conv2d(weight, case.options)
        grad = grad or gh.randint(-3, 4, result:shape()):to("f32")
        result:backward({ grad = grad:slice(1, 0, outputs) })
        gradients[i] = weight.grad:slice(0, 0, 64)
      end
      assert.same({ 0, true }, { gradients[1]:ne(gradients[2]):sum():item(), gradients[1]:max():item() > 9 })
    end
  end)
end)

describe("max_pool2d", function()
  local function pooled(rows, ...)
    local x = image(rows):requires_grad_()
    local result = x:max_pool2d(...)
    result:backward({ grad = gh.ones_like(result) })
    return result:tolist()[1][1], x.grad:tolist()[1][1]
  end

  it("gives a tie's gradient to the first, and adds those of overlapping windows", function()
    local result, grad = pooled({ { 1, 5, 5 }, { 0, 5, 0 } }, 2, { stride = 1 })
    assert.same({ { { 5, 5 } }, { { 0, 2, 0 }, { 0, 0, 0 } } }, { result, grad })
  end)

  it("lets NaN win, and minus infinity win against the padding", function()
    local result, grad = pooled({ { 1, NAN }, { 7, 0 } }, 2)
    assert.is_true(result[1][1] ~= result[1][1])
    assert.same({ { 0, 1 }, { 0, 0 } }, grad)
    assert.same({ { { -INF } }, { { 1 } } }, { pooled({ { -INF } }, 3, { padding = 1 }) })
  end)
end)

describe("batch_norm", function()
  it("moves the running statistics, with the unbiased variance, only in training", function()
    local x, mean, variance = gh.tensor({ { 1, 10 }, { 3, 10 }, { 8, 10 } }), gh.ones({ 2 }), gh.ones({ 2 })
    x:batch_norm(mean, variance)
    assert.same({ { 1, 1 }, { 1, 1 } }, { mean:tolist(), variance:tolist() })
    x:batch_norm(mean, variance, { training = true, momentum = 0.25 })
    assert.same({ { 1.75, 3.25 }, { 4, 0.75 } }, { mean:tolist(), variance:tolist() })
  end)

  it("finds a small variance around a large mean, in many pixels of either layout", function()
    local signs = (gh.arange(3 * 40 * 50):view(3, 1, 40, 50):sin():gt(0):to("f32") * 2 - 1):expand(3, 16, 40, 50)
    local expected = (signs - signs:mean()) / (signs - signs:mean()):square():mean():sqrt()
    for _, x in ipairs({ signs + 4096, (signs + 4096):channels_last() }) do
      assert.is_true((x:batch_norm({ training = true }) - expected):abs():max():item() < 1e-3)
    end
  end)

  it("gives gradients after a second call has moved the running statistics", function()
    local layer, x = nn.BatchNorm2d(2), gh.randn({ 2, 2, 3, 3 })
    local first, second = layer(x), layer(x)
    local total = first:sum() + second:sum()
    total:backward()
    assert.same({ { 36, 36 }, 2 }, { layer.bias.grad:tolist(), layer.num_batches_tracked:item() })
  end)
end)

describe("a small vision model", function()
  local function build()
    gh.manual_seed(3)
    local model = nn.Sequential(
      nn.Conv2d(2, 8, 3, { padding = 1 }),
      nn.BatchNorm2d(8),
      nn.ReLU(),
      nn.MaxPool2d(2),
      nn.Conv2d(8, 4, { 1, 2 }, { groups = 2, bias = false }),
      nn.AvgPool2d({ 3, 2 }),
      function(x)
        return x:view(-1, 4)
      end
    )
    local x, labels = gh.randn({ 4, 2, 6, 6 }):channels_last(), gh.arange(4)
    local optimizer = gh.optim.SGD(model:parameters(), { lr = 0.3, momentum = 0.9 })
    return model,
      x,
      function()
        model(x):cross_entropy(labels):backward()
        optimizer:step()
        optimizer:zero_grad()
      end
  end

  it("learns, and to the same bits from a graph", function()
    local eager, x, step = build()
    local replayed, _, other_step = build()
    local graph = gh.graph(other_step)
    for _ = 1, 12 do
      gh.scope(step)
      graph:replay()
    end
    for name, expected in pairs(eager:state_dict()) do
      assert.same(expected:tolist(), replayed:state_dict()[name]:tolist(), name)
    end
    assert.same({ 0, 1, 2, 3 }, eager:eval()(x):argmax(-1):tolist())
    assert.equal(12, eager[1].num_batches_tracked:item())
  end)

  it("drops values only in training", function()
    local layer, x = nn.Dropout(0.75), gh.ones({ 400 })
    assert.same({ 0, 4 }, { layer(x):min():item(), layer(x):max():item() })
    assert.equal(x, layer:eval()(x))
  end)
end)

describe("the operators on images", function()
  it("name what is wrong with their arguments", function()
    local x, weight, vector = gh.ones({ 1, 4, 5, 5 }), gh.ones({ 6, 4, 3, 3 }), gh.ones({ 4 })
    for message, call in pairs({
      ["takes 8 channels, but the input [1, 4, 5, 5] has 4"] = { "conv2d", x, weight, { groups = 2 } },
      ["cannot be divided into 4 groups"] = { "conv2d", x, weight, { groups = 4 } },
      ["the window spans [7, 3] pixels, and the padded image has only [5, 5]"] = {
        "conv2d",
        x,
        weight,
        { dilation = { 3, 1 } },
      },
      ["the weight is bf16 but the input is f32"] = { "conv2d", x, weight:to("bf16") },
      ["the weight must be [outputs, inputs, height, width]"] = { "conv2d", x, vector },
      ["the bias must have shape [6], got [4]"] = { "conv2d", x, weight, vector },
      ["stride must be at least 1, got 0"] = { "conv2d", x, weight, { stride = 0 } },
      ["padding must be an integer or a list of two"] = { "conv2d", x, weight, { padding = "same" } },
      ["must be [batch, channels, height, width], got shape [4]"] = { "max_pool2d", vector, 2 },
      ["must be f32, bf16 or f16, got i32"] = { "avg_pool2d", x:to("i32"), 2 },
      ["more than half of the window [3, 3]"] = { "max_pool2d", x, 3, { padding = 2 } },
      ["give a running mean and a running variance"] = { "batch_norm", x },
      ["the running variance must have shape [4], got [3]"] = { "batch_norm", x, vector, gh.ones({ 3 }) },
      ["cannot require a gradient"] = { "batch_norm", x, gh.ones({ 4 }):requires_grad_(), vector },
      ["more than one value for each channel"] = { "batch_norm", vector:view(1, 4), { training = true } },
    }) do
      local ok, problem = pcall(gh.ops[call[1]], unpack(call, 2))
      assert.is_false(ok, message)
      t.contains(problem, message)
    end
  end)

  it("leave the running statistics alone when batch_norm refuses its weight", function()
    local mean, variance = gh.ones({ 2 }), gh.ones({ 2 })
    assert.is_false(pcall(gh.ops.batch_norm, gh.randn({ 3, 2 }), mean, variance, gh.ones({ 5 }), { training = true }))
    assert.same({ 1, 1 }, mean:tolist())
  end)
end)
