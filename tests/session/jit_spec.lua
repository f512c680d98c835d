local t = require("tests.support")

describe("a loop over pairs", function()
  it("sees every key, even when the compiler gives up on it half way", function()
    local folder = t.folder()
    folder:write(
      "s.lua",
      [[
local row = { 1, 2, 3, 4, 5, 6 }
local rows = { p = row, q = row, r = row, s = row }
local function leave_compiled_code(...)
  for _ = 1, 100 do end
end
for turn = 1, 100000 do
  leave_compiled_code()
  local seen = 0
  for _, items in pairs(rows) do
    for _ in pairs(items) do end
    seen = seen + 1
  end
  assert(seen == 4, ("turn %d saw %d keys"):format(turn, seen))
end]]
    )
    folder:ok("gpuhost run s.lua")
    folder:remove()
  end)

  it("sees every item of small lists, in each of many processes", function()
    local folder = t.folder()
    folder:write(
      "s.lua",
      [[
local function x(...) return { type = "tensor", dtype = "float", shape = { ... } } end
local config = {}
for i = 1, 12 do
  local input = { { args = { x(2, 3), x(3, 4, 5) }, kwargs = { a = x(1, 2) } } }
  config["k" .. i] = { config = { { build = {}, input = input } } }
end
print(#require("dkjson").encode(config))]]
    )
    assert.equal("2560\n", folder:ok("for i in $(seq 40); do gpuhost run s.lua; done | sort -u").out)
    folder:remove()
  end)
end)
