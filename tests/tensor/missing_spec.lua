local gh = require("gpuhost")
local t = require("tests.support")

describe("what gpuhost lacks", function()
  local x = gh.ones({ 2 }):persist()

  it("is named by a call in any form, with a near name and the remedy", function()
    local name, rest = "conv3d", { 1, 2 }
    -- stylua: ignore
    for _, call in ipairs({
      function() x:conv3d() end,
      function() return x:conv3d(x.grad or x, { padding = #rest > 1 and 1 or 0 }) end,
      function() return x:relu():conv3d(unpack(rest)):sum() end,
      function() return x[name](x, rest[1]) end,
      function() return gh.ops.conv3d end,
      function() gh.ops[name](x) end,
      function() return x
        :relu()
        :conv3d(
          x
        ) end,
    }) do
      t.raises("there is no operator 'conv3d'; did you mean 'conv2d'? gh.define_op adds one of your own", call)
    end
  end)

  it("is named in gh and gh.nn too", function()
    t.raises("there is no function or operator 'einsum'; gh.define_op adds", function()
      gh.einsum("i,i", x, x)
    end)
    t.raises("write gh.ops.topk(x) or x:topk()", function()
      gh.topk(x, 1)
    end)
    t.raises("there is no module 'Conv3d'; did you mean 'Conv2d'? gh.nn.module makes", function()
      return gh.nn.Conv3d(1, 1, 3)
    end)
  end)

  it("is nil to a test, also in compiled code and beside a guarded call", function()
    local name, found = "conv3d", 0
    for _ = 1, 200 do
      found = found + (x.conv3d and x:conv3d() or 0) + (gh.ops[name] == nil and 0 or 1) + (gh.einsum or math.abs)(0)
      found = found + (gh.ops.conv3d and gh.ops.conv3d(x) or 0) + (not gh.nn.Conv3d and 0 or 1)
    end
    assert.equal(0, found)
    assert.same({}, { x.conv3d, x[name], gh.einsum, gh.nn.Conv3d })
    assert.is_nil(x.note)
  end)
end)
