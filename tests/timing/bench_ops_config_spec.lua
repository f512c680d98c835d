local dkjson = require("dkjson")
local t = require("tests.support")

local BENCH = "gpuhost run bench_ops.lua "

local function lines(out)
  local list = {}
  for line in out:gmatch("(.-)\n") do
    list[#list + 1] = line
  end
  return list
end

-- A config whose one input case starts on line 3.
local function ranged(args, more)
  local frame = '{"torch.add": {"input_iterator": "RangeConfigIterator",\n"config": [{"input": [\n{"args": [%s]%s}]}]}}'
  return frame:format(args, more or "")
end

local function tensor(shape, more)
  return ('{"type": "tensor", "dtype": "float", "shape": %s%s}'):format(shape, more and ", " .. more or "")
end

local SHAPE_RANGE = '"__range__": ["shape"]'

describe("the configs of bench_ops.lua", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local function described(source, name)
    folder:write(name or "c.json", source)
    return lines(folder:ok(BENCH .. "--describe -c " .. (name or "c.json")).out)
  end

  it("expand ranges with both ends, the last fastest, and then copy", function()
    local args = {
      tensor("[[2, 3], -1]", SHAPE_RANGE .. ', "__copy__": [{"shape": [1, [1, 0]]}]'),
      tensor("[[4, 9, 4], -1]", SHAPE_RANGE .. ', "__copy__": [{"shape": [1, [0, 1]]}]'),
    }
    local expected = {
      "torch.add|0|0|0_0\tf32[2,4] f32[4,4]",
      "torch.add|0|0|0_1\tf32[2,8] f32[8,8]",
      "torch.add|0|0|0_2\tf32[3,4] f32[4,4]",
      "torch.add|0|0|0_3\tf32[3,8] f32[8,8]",
    }
    local source = ranged(table.concat(args, ",\n"))
    assert.same(expected, described(source))
    assert.same(expected, described("\239\187\191" .. source:gsub("\n", "\r\n")))
  end)

  it("expand alternatives, lists and keyword arguments in the file's order, but never floats", function()
    local args = [=[{"type": "tensor", "shape": [[1, 2]], "dtype": ["float", "long"], "__range__": ["dtype", "shape"]},
      {"type": "float", "value": 0.5, "__range__": ["value"]}, {"type": "none"},
      {"type": "int", "value_range": [1, 4]}]=]
    local kwargs = [=[, "kwargs": {"z": {"type": "bool", "value": [true, false], "__range__": ["value"]},
      "a": {"type": "tuple", "__range__": ["value"], "value": [{"type": "str", "value": "s"},
        {"type": "int", "value": [7, 8], "__range__": ["value"]}]}}]=]
    local cases = described(ranged(args, kwargs))
    assert.equal(16, #cases)
    assert.equal('torch.add|0|0|0_1\tf32[1] 0.5 none 1..4 a=["s",8] z=true', cases[2])
    assert.equal('torch.add|0|0|0_2\tf32[1] 0.5 none 1..4 a=["s",7] z=false', cases[3])
    assert.equal('torch.add|0|0|0_4\ti64[1] 0.5 none 1..4 a=["s",7] z=true', cases[5])
  end)

  it("run every input under every build, from a Lua table too", function()
    local cases = described(
      [[print("noise")
      local function x(rows) return { args = { { type = "tensor", dtype = "bf16", shape = { rows, 4 } } } } end
      local width = { type = "int", value = { 2, 3 }, __range__ = { "value" } }
      return { ["torch.nn.Linear"] = { build_iterator = "RangeConfigIterator", config = {
        { build = { { args = { { type = "int", value = 4 }, width } } }, input = { x(1), x(5) } },
        { input = { x(6) } } } } }]],
      "c.lua"
    )
    assert.same({
      "torch.nn.Linear|0|0_0|0\tbf16[1,4]\t4 2",
      "torch.nn.Linear|0|0_0|1\tbf16[5,4]\t4 2",
      "torch.nn.Linear|0|0_1|0\tbf16[1,4]\t4 3",
      "torch.nn.Linear|0|0_1|1\tbf16[5,4]\t4 3",
      "torch.nn.Linear|1|0|0\tbf16[6,4]",
    }, cases)
  end)

  it("have a short form, in which shapes that are left out are derived", function()
    assert.same(
      {
        "matmul|2x3|f16\tf16[2,3] f16[3,2]",
        "matmul|2x3,3x5|f16\tf16[2,3] f16[3,5]",
        "sum|4x4|f32|0 keepdim=true\tf32[4,4] 0 keepdim=true",
      },
      described([[[{"op": "matmul", "shape": ["2x3", "2x3, 3x5"], "dtype": "half"},
      {"op": "sum", "shape": "4x4", "args": [0], "kwargs": {"keepdim": true}}] ]])
    )
  end)

  it("are listed without a device, the operator or its source, and picked from", function()
    local source = ranged(tensor("[[1, 12]]", SHAPE_RANGE)):gsub('"torch.add": {', '"nope": {"lua": "os.exit(9)", ')
    folder:write("c.json", source)
    local function listed(flags)
      local result = folder:ok(BENCH .. "-c c.json --list " .. flags)
      assert.equal("", result.err) -- Choosing a device would be logged.
      return (result.out:gsub("nope|0|0|", ""):gsub("\n", " "))
    end
    assert.equal("0_0 0_1 0_2 0_3 0_4 0_5 0_6 0_7 0_8 0_9 0_10 0_11 ", listed("--only nope"))
    assert.equal("0_1 0_3 ", listed("--only '0_3,nope|0|0|0_1'"))
    assert.equal("0_1 0_10 0_11 ", listed("--only '0_1*'"))
    assert.equal("0_2 0_3 ", listed("-r 'nope|0|0|0_2' -s 'nope|0|0|0_4'"))
    assert.is_false(t.exists(folder:path("gpuhost-runs")))
    assert.equal("nope|0|0|0_0\tf32[1]", lines(folder:ok(BENCH .. "-c c.json -w 0 -i 0").out)[1])
    local id = lines(folder:ok(BENCH .. "--list").out)[1]
    t.contains(id, ",")
    assert.equal(id .. "\n", folder:ok(BENCH .. ("--list --only '%s'"):format(id)).out)
  end)

  it("are refused with the line and the reason", function()
    for source, expected in pairs({
      [ranged(tensor("[2,]"))] = "c.json:3: not valid JSON",
      [ranged('\n{"type": "tensr"}')] = "c.json:4: torch.add.config[0].input[0].args[0].type: expected one of bool",
      [ranged('{"type": "tensor", "shape": []}')] = "args[0].dtype: expected a string, got nothing",
      [ranged(tensor("[2]")):gsub("float", "flaot")] = "there is no dtype 'flaot'",
      [ranged(tensor("[2.5]"))] = "shape[0]: expected a whole number, got 2.5",
      [ranged(tensor("[2, null]"))] = "shape[1]: expected a whole number, got nothing",
      [ranged(tensor("[2,\n-1]"))] = "c.json:4: torch.add.config[0].input[0].args[0].shape[1]: the size -1 is negative",
      [ranged(tensor("[[1, 4]]"))] = 'a range needs "__range__"',
      [ranged(tensor("[[1, 4]]", SHAPE_RANGE)):gsub("Range", "Default")] = "RangeConfigIterator",
      [ranged(tensor("[[1, 4, 0]]", SHAPE_RANGE))] = "expected a whole number, at least 1, got 0",
      [ranged(tensor("[[4, 1]]", SHAPE_RANGE))] = "the range from 4 to 1 is empty",
      [ranged(tensor("[-1]", '"__copy__": [{"shape": [0, [3, 0]]}]'))] = "there is no argument 3 among 1 argument",
      [ranged(tensor("[[1, 1e6], [1, 1e6]]", SHAPE_RANGE))] = "1,000,000,000,000, and the limit is 100,000",
      [ranged(tensor("[2]")):gsub("RangeConfig", "Bag")] = "skipping torch.add: its cases come from 'BagIterator'",
      ['{"a\\nb": {"config": []}}'] = "an operator's name cannot",
      ['[{"op": "add", "shap": "2"}]'] = "[0].shap: unknown key",
      ["{}"] = "the config has no cases",
      ["3"] = "expected operators by name",
    }) do
      folder:write("c.json", source)
      local result = folder:shell("timeout 5 " .. BENCH .. "-c c.json --list")
      t.contains(result.err, expected)
      assert.same({ 1, "" }, { result.code, result.out })
    end
    folder:write("c.json", ranged(tensor("[2]"), ', "kwarg": {}'))
    t.contains(folder:ok(BENCH .. "-c c.json --list").err, "kwarg: this key is ignored; did you mean")
  end)

  it("make flags that do not fit a usage error", function()
    folder:write("c.json", ranged(tensor("[2]")))
    for flags, expected in pairs({
      ["-c missing.json"] = "cannot read the config 'missing.json'",
      ["-c c.json --op add"] = "--only",
      ["-c c.json --only mul"] = "--only 'mul' matches no case",
      ["-c c.json -r 0_0"] = "there is no case '0_0'",
      ["--shape 2x2"] = "--shape needs --op",
      ["--op add --shape 2xx2"] = "got '2xx2'",
      ["--op relu --shape 2,2"] = "relu takes at most 1 shape",
      ["--op attention --shape 2x2"] = "needs a shape of 4 axes",
      ["--op add --dtype f8"] = "there is no dtype 'f8'",
      ["-i 0"] = "measures nothing",
      ["--list --format json"] = "takes no --format",
    }) do
      local result = folder:shell(BENCH .. flags)
      t.contains(result.err, expected)
      assert.same({ 2, "" }, { result.code, result.out })
    end
  end)

  it("expand PARAM's own examples as PARAM does", function()
    local root = t.reference_data("traces", pending)
    if not root then
      return
    end
    local expectations, checked = dkjson.decode(t.read(root .. "/expected.json")), 0
    for name, expected in pairs(expectations.files or expectations) do
      if type(expected) == "table" and expected.format == "param-config" then
        local result = folder:shell(("%s --describe -c '%s/%s'"):format(BENCH, root, name))
        assert.same({ expected.case_count and 0 or 1, expected.case_count or 0 }, { result.code, #lines(result.out) })
        for op, about in pairs(expected.ops) do
          local cases = {}
          for _, line in ipairs(lines(result.out)) do
            local id, args = line:match("^" .. op:gsub("%p", "%%%0") .. "|.*|(.-)\t(.*)")
            local positional = id and args:gsub(" %w+=%S+", ""):gsub("f32", ""):gsub(" ", ",")
            cases[#cases + 1] = id and { id = id, args = dkjson.decode("[" .. positional .. "]") }
          end
          assert.equal(about.case_count or 0, #cases)
          if about.first then
            assert.same({ about.first, about.second, about.last }, { cases[1], cases[2], cases[#cases] })
          elseif not about.case_count then
            t.contains(result.err, "skipping " .. op .. ": its cases come from")
          end
        end
        checked = checked + 1
      end
    end
    assert.is_true(checked >= 9)
  end)
end)
