local json_reader = require("gpuhost.base.json_reader")
local t = require("tests.support")

local function problem(source)
  local ok, message = pcall(json_reader.read, source, "f.json")
  assert(not ok, "accepted: " .. source)
  return message
end

describe("the JSON reader", function()
  it("gives values, the order of keys and the line of each, whatever ends a line", function()
    for _, ending in ipairs({ "\n", "\r\n", "\r" }) do
      local source = '{"z": -1.5e2,\n"a": [true, null,\n\n"\\u00e9\\n\\u0000", false],\n"m": {}}\n'
      local value, layouts = json_reader.read(source:gsub("\n", ending), "f.json")
      assert.same({ z = -150, a = { true, nil, "é\n\0", false }, m = {} }, value)
      assert.same({ keys = { "z", "a", "m" }, lines = { z = 1, a = 2, m = 5 }, count = 3 }, layouts[value])
      assert.same({ lines = { 2, 2, 4, 4 }, count = 4 }, layouts[value.a])
    end
    assert.equal(12, (json_reader.read("12", "f.json")))
  end)

  it("refuses what is not JSON, and names the line", function()
    for source, line in pairs({
      [""] = 1,
      ['{\n"a": 1,\n}'] = 3,
      ['{\n"a": 1\n"b": 2}'] = 3,
      ["[1,\n// why\n2]"] = 2,
      ["[\n'a']"] = 2,
      ["[\n\nNaN]"] = 3,
      ["[01]"] = 1,
      ['[\n"\255"]'] = 2,
      ["{}\n{}"] = 2,
      ['{"a": [\n1,\n2\n'] = 3,
    }) do
      t.contains(problem(source), ("f.json:%d: not valid JSON: "):format(line))
    end
    assert.equal("f.json:3: 'a' is listed twice; it is already on line 1", problem('{"a": null,\n"b": 2,\n"a": 3}'))
    t.contains(problem('{"a": 1,\n\n  }'), " in '}'; no comma may follow the last item")
    t.contains(problem("\255\254{\0}\0"), "UTF-16")
    t.contains(problem(("["):rep(50000) .. ("]"):rep(50000)), "nested more than 100 deep")
  end)
end)
