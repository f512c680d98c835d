local gh = require("gpuhost")
local t = require("tests.support")

describe("random numbers", function()
  it("start with Philox's published words for seed 0", function()
    gh.manual_seed(0)
    t.all_close(gh.rand({ 4 }) * 2 ^ 24, { 0x6627e8, 0xe169c5, 0xbc57ac, 0x9b00db })
  end)

  it("repeat with the seed, and differ between draws and seeds", function()
    local function draws(seed)
      gh.manual_seed(seed)
      return { gh.randn({ 5 }):tolist(), gh.randn({ 5 }):tolist() }
    end
    assert.same(draws(3), draws(3))
    assert.are_not.same(draws(3)[1], draws(3)[2])
    assert.are_not.same(draws(3), draws(4))
  end)

  it("depend on an element's index, not on the tensor's size or layout", function()
    gh.manual_seed(5)
    local long = gh.randn({ 100000 })
    gh.manual_seed(5)
    t.all_close(gh.empty({ 7, 301 }):t():normal_(), long:slice(0, 0, 2107))
  end)

  it("have the right distributions", function()
    gh.manual_seed(6)
    local n, x = 1e6, gh.randn({ 1e6 })
    t.all_close({ x:mean():item(), x:square():mean():item(), (x ^ 4):mean():item() / 3 }, { 0, 1, 1 }, { atol = 0.012 })
    t.all_close({ x:gt(1):mean():item(), x:lt(-2):mean():item() }, { 0.158655, 0.02275 }, { atol = 0.0012 })
    t.all_close((x:slice(0, 1) * x:slice(0, 0, -1)):mean(), 0, { atol = 0.004 })
    local dice = gh.randint(-2, 4, { n })
    t.all_close(dice:view(-1, 1):eq(gh.arange(-2, 4)):mean(0), gh.full({ 6 }, 1 / 6), { atol = 0.0015 })
    t.all_close(gh.empty({ n }):uniform_(2, 6):mean(), 4, { atol = 0.005 })
    for _, dtype in ipairs({ "f32", "bf16", "f16" }) do
      local u = gh.rand({ n }, { dtype = dtype })
      assert.is_true(u:min():item() >= 0 and u:max():item() < 1)
    end
  end)
end)
