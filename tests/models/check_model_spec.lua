local gh = require("gpuhost")
local t = require("tests.support")
local shell_word = require("gpuhost.base.text").shell_word

describe("check_model.lua", function()
  local folder, fixture = t.folder(), t.absolute("tests/fixtures/nanochat.safetensors")
  teardown(function()
    folder:remove()
  end)

  local function check(path, dtype)
    return folder:shell(
      ("gpuhost run check_model.lua --model nanochat --dtype %s --reference %s"):format(dtype, shell_word(path))
    )
  end

  local function expect_pass(path)
    for _, dtype in ipairs({ "f32", "bf16" }) do
      local result = check(path, dtype)
      assert.equal(0, result.code, result.out .. result.err)
      t.contains(result.out, "all within the limits")
    end
  end

  local function check_changed(change, dtype)
    local tensors, metadata = gh.load(fixture)
    change(tensors, metadata)
    gh.save(folder:path("changed.safetensors"), tensors, metadata)
    local result = check("changed.safetensors", dtype or "f32")
    assert.equal(1, result.code, result.out)
    return result.out .. result.err
  end

  it("passes on the project's fixture", function()
    expect_pass(fixture)
  end)

  it("passes on the original program's reference", function()
    expect_pass(t.reference_data("models/nanochat-tiny.safetensors", pending))
  end)

  for key in ("act.block_out.1 logits loss losses grad.smear_lambda step3.lm_head.weight"):gmatch("%S+") do
    it("fails on a wrong " .. key .. ", and names only that", function()
      local out = check_changed(function(tensors)
        tensors[key]:mul_(1.01)
      end)
      t.contains(out, "MISS " .. key .. ":")
      t.contains(out, ": 1 missed")
      t.contains(
        check_changed(function(tensors)
          tensors[key]:view(-1):select(0, -1):fill_(0 / 0)
        end, "bf16"),
        "MISS " .. key .. ":"
      )
    end)
  end

  it("passes GPT-2, which it knows by the metadata, and fails it on a wrong step", function()
    local command = "gpuhost run check_model.lua --reference "
    local tensors, metadata = gh.load("tests/fixtures/gpt2.safetensors")
    local bias = tensors["step5.h.1.attn.c_attn.bias"]
    for _, case in ipairs({ { 24, 0 }, { 47, 0 }, { 23, 1 }, { 48, 1 } }) do -- Only the keys' part is left out.
      bias:select(0, case[1]):add_(0.01)
      gh.save(folder:path("gpt2.safetensors"), tensors, metadata)
      bias:select(0, case[1]):sub_(0.01)
      local result = folder:shell(command .. "gpt2.safetensors")
      assert.equal(case[2], result.code, result.out .. result.err)
      t.contains(result.out, case[2] == 0 and "gpt2 in f32: all within" or "MISS step5.h.1.attn.c_attn.bias")
    end
    folder:ok(command .. shell_word(t.reference_data("models/gpt2-tiny.safetensors", pending)))
  end)

  it("fails on a wrong parameter, shape, name or setting", function()
    t.contains(
      check_changed(function(tensors)
        tensors["param.transformer.h.1.attn.c_k.weight"]:neg_()
      end),
      "MISS logits"
    )
    t.contains(
      check_changed(function(tensors)
        tensors["grad.x0_lambdas"] = tensors["grad.x0_lambdas"]:unsqueeze(0)
      end),
      "the file has shape 1x3 and the model 3"
    )
    t.contains(
      check_changed(function(tensors)
        tensors["grad.extra"] = gh.ones({})
      end),
      "grad.extra: the model has no such quantity"
    )
    t.contains(
      check_changed(function(tensors)
        tensors["param.smear_lambda"] = nil
      end),
      "has no tensor 'param.smear_lambda'"
    )
    t.contains(
      check_changed(function(_, metadata)
        metadata.windows = "127,140,140"
      end),
      "has windows = 127,140,140"
    )
    t.contains(
      check_changed(function(_, metadata)
        metadata.n_head = nil
      end),
      "no usable 'n_head'"
    )
  end)
end)
