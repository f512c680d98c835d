local gh = require("gpuhost")
local shell_word = require("gpuhost.base.text").shell_word
local t = require("tests.support")

describe("training on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  local function check_gpt2(path)
    for _, options in ipairs({ "--dtype f32", "--attention fused" }) do
      local command = "gpuhost run check_model.lua -d cuda --model gpt2 --reference %s %s"
      local result = folder:ok(command:format(shell_word(path), options))
      t.contains(result.out, "all within the limits")
      assert.equal("", result.err)
    end
  end

  it("passes check_model.lua with GPT-2", function()
    check_gpt2(t.absolute("tests/fixtures/gpt2.safetensors"))
  end)

  it("passes it on llm.c's reference", function()
    check_gpt2(t.reference_data("models/gpt2-tiny.safetensors", pending))
  end)

  local function losses(options)
    folder:ok(
      "gpuhost run train.lua -d cuda --peak-tflops 1 --eval-batches 1 --sample-tokens 2 -o run.sqlite --force "
        .. options
    )
    local file = gh.open(folder:path("run.sqlite"))
    local values = t.column(file, "SELECT value FROM metrics WHERE name = 'loss' ORDER BY step")
    file:close()
    return values
  end

  for _, model in ipairs({ "nanochat", "gpt2" }) do
    it("gives " .. model .. " the same losses when it is resumed and replayed", function()
      local small = "--depth 1 --aspect-ratio 32 --seq-len 8 --batch-size 2 --grad-accum 2 --model " .. model
      local whole = losses(small .. " --steps 5")
      assert.same({ whole[1], whole[2] }, losses(small .. " --steps 2 --graph --checkpoint saved"))
      assert.same({ whole[3], whole[4], whole[5] }, losses("--resume saved --steps 5 --graph"))
    end)
  end
end)
