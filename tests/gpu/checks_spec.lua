local gh = require("gpuhost")
local t = require("tests.support")

describe("the checks of a kernel on the fake GPU", function()
  require("tests.support.kernel_checks")(it, assert, "cuda")

  it("let a grid wait for itself only if it fits on the GPU", function()
    local rotate = gh.kernel({ file = "../support/styles/groups.cu" }, "rotate")
    local x = gh.arange(128):to("f32"):to("cuda")
    rotate:launch({ grid = 2, block = 64 }, x, 1)
    assert.same({ 1, 0 }, { x:tolist()[1], x:tolist()[128] })
    t.raises("COOPERATIVE_LAUNCH_TOO_LARGE", function()
      rotate:launch({ grid = 10 ^ 5, block = 64 }, x, 1)
    end)
  end)

  it("leave inspect to run on the CPU, with copies of the tensors", function()
    local source = "__global__ void k(const float *x, float *y) { y[2 * threadIdx.x] = x[threadIdx.x] + 1; }"
    local x, y = gh.ones({ 32 }, { device = "cuda" }), gh.zeros({ 32, 2 }, { device = "cuda" })
    local inspected = gh.kernel(source, "k"):inspect({ grid = 1, block = 32, strided = true }, x, y:slice(1, 1))
    assert.equal(12, inspected.totals.sectors)
    assert.same({ 0, 64 }, y:sum(0):tolist())
  end)
end)
