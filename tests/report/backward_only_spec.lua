local f = require("tests.support.kineto_fixtures")
local gh = require("gpuhost")
local t = require("tests.support")

describe("--by forward, for backward work whose forward was not traced,", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  it("has it under the forward's name, once, with the forward's times blank", function()
    local file = folder:record([[
local w = gh.ones({ 8, 8 }, { requires_grad = true })
local function forward() return w:matmul(w):exp():sum() end
local early = forward()
gh.trace.start()
gh.range("early", early.backward, early)
local late = gh.range("late", forward)
gh.range("early", late.backward, late)]])
    local by_op, lone, paired = t.by_name(file:report().rows), {}, {}
    for _, row in ipairs(file:report({ by = "forward" }).rows) do
      (row.range == "early" and lone or paired)[row.name] = row
    end
    for _, name in ipairs({ "matmul", "exp", "sum" }) do
      assert.same({ 1, 1, "late" }, { lone[name].calls, paired[name].calls, paired[name].range })
      assert.is_true(lone[name].forward_device_ns == nil and paired[name].forward_device_ns > 0)
      local device_ns = lone[name].backward_device_ns + paired[name].backward_device_ns
      assert.equal(by_op[name .. "_backward"].total_device_ns, device_ns)
    end
  end)

  it("is not confused with a run that has no backward work", function()
    folder:record("gh.profile(gh.range, 'fwd', gh.ones, { 2 })")
    t.contains(folder:ok("gpuhost report run.sqlite --by forward").out, "No backward operator was traced; --by op")
  end)

  it("has PyTorch's under its node's name", function()
    local file = gh.open(folder:write(
      "trace.json",
      f.trace({
        f.op("autograd::engine::evaluate_function: GeluBackward0", 10, 8),
        f.op("GeluBackward0", 11, 6),
        f.op("aten::gelu_backward", 12, 4),
        f.op("autograd::engine::evaluate_function: torch::autograd::AccumulateGrad", 20, 2),
      })
    ))
    local rows = file:report({ by = "forward" }).rows
    assert.same({ 1, "GeluBackward0", 1, 8000 }, { #rows, rows[1].name, rows[1].calls, rows[1].backward_host_ns })
  end)
end)
