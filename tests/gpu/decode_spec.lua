local gh = require("gpuhost")
local t = require("tests.support")

describe("decoding on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local DECODE = "gpuhost run profile_decode.lua --prompt-len 6 --tokens 12 --repeats 1 --phase decode "
    .. ("--weights '%s' "):format(t.absolute("tests/fixtures/llama/qwen3"))

  local function calls_besides_launches(options)
    folder:ok(DECODE .. options .. " -o run.sqlite --force")
    local file = gh.open(folder:path("run.sqlite"))
    assert.same({}, t.column(file, "SELECT name FROM ops WHERE name LIKE '(% check)'"))
    return t.column(
      file,
      [[SELECT name || ' ' || count(*) FROM api_calls
      WHERE range_id IS NOT NULL AND name NOT IN ('cuLaunchKernel', 'cudaLaunchKernel', 'cuMemsetD8Async')
      GROUP BY name]]
    )
  end

  it("makes no plan, check, allocation or wait but the one that reads each token", function()
    local READS = { "cuMemcpyDtoHAsync 12", "cuStreamSynchronize 12" }
    assert.same(READS, calls_besides_launches(""))
    assert.same(READS, calls_besides_launches("--dtype f32 --temperature 1 --top-k 9 --top-p 0.9"))
    assert.same({ "cuGraphLaunch 12", unpack(READS) }, calls_besides_launches("--graph"))
  end)

  it("checks one plan for every key length, and none for a few queries", function()
    local file = folder:record([[
local q, k = gh.randn({ 1, 2, 8, 16 }, { dtype = "bf16" }), gh.randn({ 1, 1, 40, 16 }, { dtype = "bf16" })
gh.profile(function()
  for length = 8, 20 do
    q:attention(k, k, { window = 30 + 10 * length, key_lengths = gh.full({ 1 }, length, { dtype = "i32" }) })
    q:slice(2, 0, 1):attention(k:slice(2, 0, length), k:slice(2, 0, length))
  end
end)]])
    assert.same({ 1 }, t.column(file, "SELECT count(*) FROM ops WHERE name = '(attention check)'"))
    assert.equal("fused", file:facts().attention)
  end)

  it("keeps a padded batch fused, in both directions", function()
    folder:script(
      "s.lua",
      [[
local x = gh.randn({ 2, 2, 24, 16 }, { dtype = "bf16", requires_grad = true })
local is_token = gh.arange(24):ge(gh.tensor({ 0, 9 }):view(2, 1, 1, 1))
x:attention(x, x, { causal = true, mask = is_token }):sum():backward()
x:attention(x, x, { key_lengths = gh.tensor({ 24, 9 }, { dtype = "i32" }) }):sum():backward()
assert(x.grad:eq(x.grad):min():item())]]
    )
    folder:ok("gpuhost run s.lua --attention fused")
  end)
end)
