local stopped_training = require("tests.support.stopped_training")
local t = require("tests.support")

describe("train.lua, when it is stopped on a GPU,", function()
  local folder = t.folder()
  local training = stopped_training(folder, "-d cuda --model gpt2 --sample-tokens 2")
  teardown(function()
    folder:remove()
  end)

  it("saves the last whole step, with kernels still queued", function()
    training:expect_saves({ range = "backward", visit = 8, signal = 2, steps_done = 3 })
    training:expect_saves({
      range = "data",
      visit = 3,
      signal = 15,
      steps_done = 3,
      instructions = 9,
      options = "--graph",
    })
  end)
end)
