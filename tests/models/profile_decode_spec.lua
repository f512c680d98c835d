local gh = require("gpuhost")
local t = require("tests.support")

describe("profile_decode.lua", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local TINY = ("gpuhost run profile_decode.lua --weights '%s' --repeats 1 "):format(
    t.absolute("tests/fixtures/llama/qwen2")
  )

  it("times both phases, and captures the one that is asked for, at the same cost eager and as a graph", function()
    local flops = {}
    for _, options in ipairs({ "--phase prefill", "--phase decode", "--phase decode --graph" }) do
      local report =
        folder:json(TINY .. "--prompt-len 9 --tokens 5 --batch-size 2 --by range --format json " .. options)
      local metrics = report.metrics
      t.all_close({ metrics.prefill_tokens_per_s * metrics.first_token_ms }, { 1000 * 2 * 9 }, { rtol = 1e-9 })
      t.all_close({ metrics.decode_tokens_per_s * metrics.token_ms }, { 1000 * 2 }, { rtol = 1e-9 })
      assert.equal(options:match("phase (%a+)"), report.rows[1].name)
      flops[#flops + 1] = t.by_name(report.rows).self_attn.flops
    end
    assert.equal(flops[2], flops[3])
  end)

  it("tells from a config.json whether a large model fits a GPU, and its floors there", function()
    folder:write(
      "config.json",
      [[{ "model_type": "llama", "num_hidden_layers": 80, "hidden_size": 8192, "intermediate_size": 28672,
      "num_attention_heads": 64, "num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 131072 }]]
    )
    local command =
      "gpuhost run profile_decode.lua --weights . --dry-run --gpu h200 --tokens 1 --format json --prompt-len "
    local report = folder:json(command .. 8191)
    local weights = 80 * 8192 * (2 * 8192 + 2 * 1024 + 3 * 28672) + 128256 * 8192
    assert.equal(weights + 128256 * 8192 + 161 * 8192, report.metrics.parameters)
    t.all_close({ report.metrics.decode_floor_ms }, { 2 * (weights + 80 * 2 * 1024 * 8192) / 4800e6 }, { rtol = 1e-9 })
    assert.same({ true }, { report.totals.fits, report.metrics.decode_tokens_per_s })
    local longer = folder:ok(command .. "32768 --format table").out
    t.contains(longer, "Fits:     no")
    assert.is_nil(longer:find("0 ns of kernels"))
    t.contains(folder:shell("gpuhost run profile_decode.lua --weights . --batch-size 1000").err, "--dry-run needs none")
  end)

  it("shows its steps by phase", function()
    local rows = folder:json(TINY .. "--prompt-len 9 --tokens 5 --batch-size 2 --graph --by phase --format json").rows
    assert.same({ "prefill", 1, 18 }, { rows[1].name, rows[1].calls, rows[1].tokens })
    assert.same({ "decode", 5, 10 }, { rows[2].name, rows[2].calls, rows[2].tokens })
  end)

  it("refuses more positions than the model has", function()
    local result = folder:shell(TINY .. "--prompt-len 64")
    assert.equal(2, result.code)
    t.contains(result.err, "need a cache of 65 positions, but the model has 64")
  end)

  it("runs with a replaced attention, also in a graph", function()
    folder:script(
      "mine.lua",
      [[
gh.override_op("attention", {
  forward = function(q, k, v, options, mask, key_lengths)
    return q:attention(k, v, { causal = true, window = options.window, mask = mask, key_lengths = key_lengths })
  end,
})]]
    )
    folder:ok(TINY .. "--prompt-len 9 --tokens 4 --graph --phase decode --with mine.lua -o run.sqlite")
    assert.same({ 0 }, t.column(gh.open(folder:path("run.sqlite")), "SELECT count(*) FROM ops WHERE name LIKE '(%'"))
  end)
end)
