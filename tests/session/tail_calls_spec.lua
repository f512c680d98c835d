local keep_frames = require("gpuhost.session.tail_calls").keep_frames

-- Runs source in which `probe(...)` gives its caller's line, then its arguments.
local function run(source)
  local function probe(...)
    return debug.getinfo(2, "l").currentline, ...
  end
  local environment = { probe = probe, box = { probe = probe, probe } }
  return assert(load(keep_frames(source), "=source", "t", environment))()
end

describe("a call in a return", function()
  it("keeps its line and all its results", function()
    assert.same(
      { 2, 1, nil, 3 },
      { run("local function f()\n return probe(1, nil, 3) end\n local a, b, c, d = f() return a, b, c, d") }
    )
    assert.equal(2, run("\239\187\191#!/usr/bin/env gpuhost\r\nreturn box.probe'end' -- end"))
    assert.equal(3, run("if false then return probe{} elseif true then\n\nreturn box[1][[)]]; else return end"))
    assert.equal(1, run("repeat return box:probe(function() if true then return probe() end end) until true"))
  end)

  it("is told apart from a function of the same name", function()
    assert.equal(2, run("local function probe()\n return box:probe() end\n return (probe())"))
    assert.equal(
      2,
      run("local M = { box = box } function M:probe()\n return self.box:probe() end\n return (M:probe())")
    )
  end)

  it("is not seen in strings and comments", function()
    local source = "--[==[ return f(x) ]==]\n-- return f(x)\nreturn 'a\\' return f(x)', [[return f(x)]], (1), not (2)"
    assert.equal(source, keep_frames(source))
  end)

  it("stays a tail call when the file defines the function", function()
    assert.equal(
      "done",
      run([[
      local machine, odd = {}
      function machine:even(n) if n == 0 then return "done" end return odd(n - 1) end
      odd = function(n) return machine:even(n - 1) end
      return machine:even(1e6)
    ]])
    )
  end)
end)
