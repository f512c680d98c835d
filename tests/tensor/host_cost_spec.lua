-- What an operator costs on the host, in bytes, since no test may depend on times. And hot code must stay right.
local gh = require("gpuhost")
local t = require("tests.support")

describe("a taped operator", function()
  local CALLS = 2000

  local function garbage_per_call(fn)
    local function loop()
      for _ = 1, CALLS / 100 do
        gh.scope(function()
          for _ = 1, 100 do
            fn()
          end
        end)
      end
    end
    for _ = 1, 10 do -- The compiler's traces are on the same heap.
      loop()
    end
    collectgarbage()
    collectgarbage("stop")
    local before = collectgarbage("count")
    loop()
    local bytes = (collectgarbage("count") - before) * 1024 / CALLS
    collectgarbage("restart")
    return bytes
  end

  it("allocates little more than its result and one node", function()
    local a, b = gh.ones({ 4 }):requires_grad_(), gh.ones({ 4 })
    assert.is_true((a + b).requires_grad)
    local bytes = garbage_per_call(function()
      return a + b
    end)
    assert.is_true(bytes > 0 and bytes < 1280, bytes .. " bytes")
  end)
end)

describe("compiled code", function()
  it("keeps what a scope returns, in a table or beside one", function()
    for turn = 1, 500 do
      local named, lone = gh.scope(function()
        local tensors = {}
        for i = 1, turn % 5 + 1 do
          tensors["x" .. i] = gh.ones({ 1 })
        end
        return tensors, turn % 3 == 0 and gh.ones({ 2 }) or {}
      end)
      assert.equal(1, named.x1:item())
      assert.equal(turn % 3 == 0 and 2 or nil, lone.sum and lone:sum():item())
    end
  end)

  it("gives the interpreter's gradients, however eagerly it is compiled", function()
    local folder = t.folder()
    folder:write("eager.lua", 'jit.opt.start("hotloop=2", "hotexit=2")')
    folder:write("off.lua", "jit.off()")
    local command = "gpuhost run train.lua --with %s -d cpu --format json --steps 12 --depth 1 --seq-len 16 "
      .. "--batch-size 2 --vocab-size 256"
    local loss = folder:json(command:format("off.lua")).metrics.loss
    assert.equal(loss, folder:json(command:format("eager.lua")).metrics.loss)
    assert.is_number(loss)
    folder:remove()
  end)
end)
