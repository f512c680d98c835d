local compare = require("gpuhost.override.compare")
local gh = require("gpuhost")
local t = require("tests.support")

describe("the check of a replacement", function()
  local function problem(got, expected)
    return (compare.results({ got }, { expected }))
  end

  for _, dtype in ipairs({ "bf16", "f16", "f32" }) do
    local typed = { dtype = dtype }

    it("finds one wrong row, channel or element in " .. dtype, function()
      gh.manual_seed(1)
      local x = gh.randn({ 2, 1024, 2048 }, typed)
      local function spoiled(change)
        local y = x:clone()
        change(y)
        return problem(y, x)
      end
      local wrong_by = dtype == "bf16" and 1.1 or dtype == "f16" and 1.02 or 1.001
      t.contains(
        spoiled(function(y)
          y:select(0, 1):select(0, 7):mul_(wrong_by)
        end),
        "in row [1, 7]"
      )
      t.contains(
        spoiled(function(y)
          y:select(2, -1):mul_(wrong_by)
        end),
        "in channel 2047"
      )
      t.contains(
        spoiled(function(y)
          y:select(0, 0):select(0, 3):select(0, 5):add_(4 * (wrong_by - 1))
        end),
        "at [0, 3, 5]"
      )
    end)

    it("takes zeros for a row that is only the built-in's rounding noise, in " .. dtype, function()
      local x = gh.randn({ 64, 64 }, typed)
      x:select(0, 0):mul_(1e-6)
      local y = x:clone()
      y:select(0, 0):zero_()
      assert.is_nil(problem(y, x))
    end)

    it("finds a lost row of small values, and an error beside outliers or a mask, in " .. dtype, function()
      local x = gh.randn({ 64, 64 }, typed)
      x:select(0, 9):mul_(0.001)
      local y = x:clone()
      y:select(0, 9):zero_()
      t.contains(problem(y, x), dtype == "f32" and "differ" or "in row [9]")
      x:select(1, 5):mul_(1000)
      y = x:clone()
      y:select(1, 63):zero_()
      t.contains(problem(y, x), dtype == "f32" and "differ" or "in channel 63")
      x = gh.randn({ 64, 64 }, typed)
      local hidden = gh.arange(64):gt(gh.arange(64):view(64, 1))
      assert.is_string(problem((x * 2):masked_fill(hidden, -1e4), x:masked_fill(hidden, -1e4)))
      assert.is_string(problem(x:masked_fill(hidden, -2e4), x:masked_fill(hidden, -1e4)))
      assert.is_nil(problem(x:masked_fill(hidden, -1e4), x:masked_fill(hidden, -1e4)))
    end)
  end
end)
