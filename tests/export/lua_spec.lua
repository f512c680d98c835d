-- export --to lua: a trace's costliest operators as a script of benchmarks.
local gh = require("gpuhost")
local inputs = require("gpuhost.opbench.inputs")
local kineto = require("tests.support.kineto_fixtures")
local nsight = require("tests.support.nsight_fixtures")
local strides = require("gpuhost.opbench.strides")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local traced = require("gpuhost.opbench.traced")

local QUICKLY = " --budget-ms 1 --cache warm"

---The arguments of an operator's event. Each is "TYPE [SHAPE]", with "[STRIDES]" if those are known, or a scalar's value.
local function arguments(...)
  local dims, types, steps, values = {}, {}, {}, {}
  for i, given in ipairs({ ... }) do
    local kind, shape, rest = given:match("^([^[]+) (%b[]) ?(.*)$")
    dims[i], steps[i] = shape or "[]", rest and rest ~= "" and rest or "[]"
    types[i] = '"' .. (kind or given == "None" and "" or given:find("^%[") and "ScalarList" or "Scalar") .. '"'
    values[i] = '"' .. ((kind or given == "None") and "" or given) .. '"'
  end
  local layout = '"Input Dims": [%s], "Input type": [%s], "Input Strides": [%s], "Concrete Inputs": [%s]'
  return layout:format(
    table.concat(dims, ","),
    table.concat(types, ","),
    table.concat(steps, ","),
    table.concat(values, ",")
  )
end

---A contiguous f32 tensor, for `arguments`.
local function f32(...)
  local shape, steps, step = { ... }, {}, 1
  for axis = #shape, 1, -1 do
    steps[axis], step = step, step * shape[axis]
  end
  return ("float [%s] [%s]"):format(table.concat(shape, ","), table.concat(steps, ","))
end

local MM = arguments("c10::BFloat16 [8,16] [16,1]", "c10::BFloat16 [16,4] [1,16]")

---Each call is { name, arguments, microseconds of its kernel, inner calls }, and takes 100 us on the host.
local function events_of(calls, events, at)
  events, at = events or {}, at or 0
  for i, call in ipairs(calls) do
    local start, is_inner = at + (at == 0 and 200 or 10) * i, at > 0
    events[#events + 1] = kineto.op(call[1], start, is_inner and 8 or 100, call[2])
    if call[3] then
      kineto.launch(events, { ts = start + 1, dur = call[3], name = call.kernel })
    end
    events_of(call[4] or {}, events, start)
  end
  return events
end

describe("export --to lua", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  ---The script, what was said about it, and its cases.
  local function export(source, options)
    local said = folder:ok(("gpuhost export %s -o cases.lua --force %s"):format(source, options or "")).err
    local script = t.read(folder:path("cases.lua"))
    local cases = assert(loadstring(script:match("^(.-)\nlocal opts = ") .. "\nreturn cases"))()
    return script, said, cases
  end
  local function export_events(events, options)
    folder:write("trace.json", kineto.trace(events))
    return export("trace.json", options)
  end
  local function run(options)
    return folder:json("gpuhost run cases.lua --format json" .. QUICKLY .. (options or "")).rows
  end
  local function codes(script)
    local found = {}
    for code in script:gmatch("run = function%b() return ([^\n]*) end,") do
      found[#found + 1] = code
    end
    return found
  end

  it("gives the shapes, strides, types and counts, and counts each kernel once", function()
    local events = events_of({
      { "aten::linear", arguments(f32(8, 16), f32(4, 16), "None"), nil, { { "aten::mm", MM, 20 } } },
      { "aten::mm", MM, 20 },
      { "aten::relu", arguments("float [4,8] [1,4]"), 5, { { "aten::clamp_min", arguments(f32(4, 8), "0"), 25 } } },
      { "my::fused", arguments(f32(4)), 20 },
      { "aten::mul", arguments("double [4] [1]", "double [4] [1]"), 6 },
    })
    kineto.launch(events, { ts = 5000, dur = 4, name = "void loose<4>(int)" })
    events[#events + 1] = kineto.kernel("earlier", 1, 50, 1)
    local script, said, cases = export_events(events)
    assert.same({ "a:matmul(b)", "x:relu()" }, codes(script))
    assert.same({ "aten::mm", 2, "aten::relu", 1 }, { cases[1].name, cases[1].calls, cases[2].name, cases[2].calls })
    assert.same(
      { traced.tensor("bf16", { 8, 16 }), traced.tensor("bf16", { 16, 4 }, { strides = { 1, 16 } }) },
      cases[1].inputs
    )
    assert.is_nil(script:find("approximate"))
    for _, place in ipairs({ script, said }) do
      t.contains(place, "2 cases cover 70.0% of the 100 us of launched kernel time")
      t.contains(place, "50.0 us of kernels were launched before the capture")
      t.contains(place, "20.0% in my::fused: an operator of another library")
      t.contains(place, "6.0% in aten::mul: gpuhost has no tensors of the type 'double'")
      t.contains(place, "4.0% in loose: launched outside any recorded operator")
    end
    local rows = run()
    assert.same({ 2 * 8 * 16 * 4, 2 }, { rows[1].flops, rows[1].params.calls })
    local total = folder:json("gpuhost report --by metric --format json").rows[1]
    t.all_close(total.value or total.last, (2 * rows[1].median_ns + rows[2].median_ns) / 1e6, { rtol = 1e-6 })
    assert.same({ "aten::relu" }, tables.pluck(run(" --case 2"), "name"))
    assert.equal(2, #run(" --dry-run"))
  end)

  it("divides the host's time where there are no kernels", function()
    local script = export_events(events_of({
      {
        "aten::linear",
        arguments(f32(8, 16), f32(4, 16), "None"),
        nil,
        { { "aten::mm", MM }, { "aten::t", arguments(f32(4, 16)) } },
      },
      {
        "aten::sum",
        arguments(f32(4, 8), "[0]", "True", "None"),
        nil,
        { { "aten::fill_", arguments(f32(1, 8), "0") } },
      },
    }))
    assert.same({ "x:sum(0, { keepdim = true })", "a:matmul(b)" }, codes(script))
    t.contains(script, "2 cases cover 54.0% of the 200 us in operators on the host")
    t.contains(script, "42.0% in aten::linear: the host's time around")
    t.contains(script, "4.0% in aten::t: views and empty tensors compute nothing")
  end)

  it("takes --top and --in, and prints the script without -o", function()
    local events = events_of({
      { "aten::mm", MM, 970 },
      { "aten::neg", arguments(f32(4)), 20 },
      { "aten::exp", arguments(f32(4)), 10 },
    })
    events[#events + 1] = kineto.range("late", 390, 500)
    t.contains(export_events(events), "--top 0 adds 2 smaller cases, with 3.0%")
    assert.equal(2, #select(3, export("trace.json", "--top 2")))
    t.contains(export("trace.json", "--top 0"), "3 cases cover 100.0%")
    local script = export("trace.json", "--in late")
    assert.same({ "x:neg()", "x:exp()" }, codes(script))
    t.contains(script, "100.0% of the 30.0 us")
    assert.equal(script, folder:ok("gpuhost export trace.json --to lua --in late").out)
    assert.equal(2, folder:shell("gpuhost export trace.json -o x.json --top 2").code)
  end)

  it("writes operators with their scalars, and says where a case may differ", function()
    local Q, KV = f32(1, 4, 6, 8), f32(1, 2, 6, 8)
    local BY_POSITION = "float [1,6,4,8] [192,32,8,1]"
    local expected = {
      { "aten::addmm", { f32(4), f32(8, 16), "float [16,4] [1,16]", "1", "1" }, "x:linear(weight, bias)" },
      { "aten::pow", { f32(4), "0.5" }, "x:pow(0.5)" },
      { "aten::pow", { f32(4), "3." }, "x:pow(3)" },
      { "aten::pow", { f32(5), "0.33333333333333331" }, "x:pow(2)", "guesses the number y" },
      { "aten::mul_", { f32(4), "double []" }, "x:mul_(2)", "guesses the number y" },
      { "aten::add_", { f32(4), f32(4), "-0.01" }, "x:add_(y)", "leaves out alpha" },
      { "aten::masked_fill", { f32(4), "bool [4] [1]", "-inf" }, "x:masked_fill(mask, -math.huge)" },
      { "aten::neg", { "float [4,4] [1,1]" }, "x:neg()", "has a contiguous tensor for one whose rows overlap" },
      { "aten::cat", { "TensorList [[2,3],[0],[4,3]] [[3,1],[1],[3,1]]", "0" }, "gh.cat(parts, 0)", "guesses types" },
      { "aten::addcmul_", { f32(4), f32(4), f32(4), "1" }, "x:add_(a * b)", "runs as several operators" },
      { "aten::embedding", { f32(3, 8), "long int [64] [1]" }, "index:embedding(weight)" },
      {
        "aten::native_layer_norm",
        { f32(2, 3, 4), "[3,4]", f32(3, 4), "None", "1.0000000000000001e-05" },
        "x:layer_norm(weight, nil, { eps = 1e-05 })",
      },
      {
        "aten::_scaled_dot_product_flash_attention_for_cpu",
        { Q, KV, KV, "0.", "True", "None", "0.125" },
        "q:attention(k, v, { causal = true, scale = 0.125 })",
      },
      {
        "flash_attn::_flash_attn_forward",
        { BY_POSITION, BY_POSITION, BY_POSITION, "0.", "0.35355339059327379", "True", "2" },
        "q:attention(k, v, { causal = true, window = 2 })",
        "guesses scale",
      },
      { "aten::silu_backward", { f32(4), f32(4) }, "x:silu()" },
      { "aten::embedding_dense_backward", { f32(64, 8), "long int [64] [1]", "3" }, "index:embedding(weight)" },
      {
        "aten::convolution",
        { f32(2, 4, 9, 9), f32(6, 2, 3, 3), f32(6), "[2,1]", "[1,1]", "[1,1]", "False", "[0,0]", "2" },
        "x:conv2d(weight, bias, { stride = { 2, 1 }, padding = 1, groups = 2 })",
      },
      {
        "aten::convolution_backward",
        {
          f32(2, 6, 4, 4),
          f32(2, 4, 9, 9),
          f32(6, 4, 3, 3),
          "[0]",
          "[2,2]",
          "[0,0]",
          "[1,1]",
          "False",
          "[0,0]",
          "1",
          "[False,True,False]",
        },
        "x:conv2d(weight, nil, { stride = 2 })",
      },
      {
        "aten::max_pool2d_with_indices",
        { f32(2, 4, 8, 8), "[2,2]", "[]", "[0,0]", "[1,1]", "False" },
        "x:max_pool2d(2)",
      },
      {
        "aten::native_batch_norm_backward",
        {
          f32(2, 4, 3, 3),
          f32(2, 4, 3, 3),
          f32(4),
          "None",
          "None",
          f32(4),
          f32(4),
          "True",
          "1e-05",
          "[True,True,True]",
        },
        "x:batch_norm(nil, nil, weight, bias, { training = true })",
      },
      {
        "aten::_foreach_mul_",
        { "TensorList [[2,3],[4]] [[3,1],[1]]", "0.90000000000000002" },
        "x:mul_(0.9)",
        "guesses types; has one tensor for each list",
      },
      { "aten::topk", { f32(4, 9), "3", "-1", "False", "True" }, "x:topk(3, -1, { largest = false })" },
      { "aten::scatter", { f32(2, 9), "0", "long int [2,9] [9,1]", "1.5" }, "x:scatter(0, index, 1.5)" },
      { "aten::constant_pad_nd", { f32(4), "[1,2]", "0." }, "x:pad({ 1, 2 }, 0)" },
      {
        "aten::_scaled_dot_product_efficient_attention",
        { Q, Q, Q, "float [1,4,6,6] [36,0,6,1]", "True", "0.10000000000000001", "False", "None" },
        "q:attention(k, v, { mask = bias, dropout = 0.1 })",
      },
    }
    local calls = {}
    for i, row in ipairs(expected) do
      calls[i] = { row[1], arguments(unpack(row[2])), 100 - i }
    end
    local script, said, cases = export_events(events_of(calls), "--top 0")
    t.contains(said, #expected .. " cases cover 100.0%")
    for i, row in ipairs(expected) do
      assert.same({ row[1], row[3], row[4] }, { cases[i].name, codes(script)[i], cases[i].approximate })
    end
    assert.same({ { 1, 4, 6, 8 }, { 192, 8, 32, 1 } }, { cases[14].inputs[1].shape, cases[14].inputs[1].strides })
    assert.same({ true, nil }, { cases[5].in_place, cases[1].inputs[3].strides })
    local by_shape = gh.open(folder:path("trace.json")):report({ by = "op", top = 0 })
    local rows = run()
    for _, i in ipairs({ 1, 12, 13, 14, 17, 18 }) do
      assert.equal(t.by_name(by_shape.rows)[rows[i].name].flops, rows[i].flops)
    end
    assert.same({ nil, nil }, { cases[17].flops, cases[18].flops })
    assert.same({ nil, true }, { rows[1].params.approximate, rows[4].params.approximate })
  end)

  it("leaves out what would not run, or would be something else", function()
    local _, said = export_events(events_of({
      { "aten::mm", MM, 10 },
      { "aten::mm", arguments(f32(2, 3), f32(4, 5)), 10 },
      { "aten::neg", arguments("float [-1,2] [1,1]"), 10 },
      { "aten::neg", arguments("float [1099511627776,1099511627776] [1099511627776,1]"), 10 },
      {
        "aten::_scaled_dot_product_flash_attention",
        arguments(f32(1, 1, 2, 8), f32(1, 1, 4, 8), f32(1, 1, 4, 8), "0.", "True"),
        10,
      },
    }))
    t.contains(said, "1 case covers 20.0%")
    t.contains(said, "aten::mm: gpuhost refuses it (matmul: shapes [2, 3] and [4, 5] cannot be multiplied)")
    t.contains(said, "aten::neg: the trace lacks the shape of one of its tensors")
    t.contains(said, "its causal mask starts at the first key")
  end)

  it("says how to record shapes, and writes no file, if there are none", function()
    folder:write("bare.json", kineto.trace(events_of({ { "my::op", nil, 90 }, { "aten::mm", nil, 10 } })))
    local result = folder:shell("gpuhost export bare.json -o none.lua")
    t.contains(result.err, "the trace has no shapes; set record_shapes=True")
    assert.same({ 1, false }, { result.code, t.exists(folder:path("none.lua")) })
  end)

  it("guesses what Nsight Systems does not record, and says so", function()
    local made = nsight.export()
    local function range(name, sizes, from, to)
      made:nvtx({
        process = 1,
        thread = 1,
        name = ("%s, op_id = %d, sizes = %s"):format(name, from, sizes),
        from = from,
        to = to,
      })
    end
    range("aten::linear", "[[8, 16], [4, 16], []]", 100, 200)
    range("aten::mm", "[[8, 16], [16, 4]]", 110, 190)
    made:kernel({ process = 1, thread = 1, from = 120, to = 130, name = "ampere_bf16_gemm", start = 140, ns = 70 })
    range("aten::cat", "[[2, 3], [4, 3], []]", 300, 400)
    made:kernel({ process = 1, thread = 1, from = 320, to = 330, name = "Cat<float>", start = 340, ns = 30 })
    range("aten::convolution", "[[2, 3, 32, 32], [8, 3, 7, 7], [], [], [], [], [], [], []]", 500, 600)
    made:kernel({ process = 1, thread = 1, from = 520, to = 530, name = "conv", start = 540, ns = 20 })
    range("aten::view", "[[2, 8, 16, 16], []]", 700, 800)
    local script, said, cases = export(made:write(folder:path("nsys.sqlite")))
    local convolution = "x:conv2d(weight, nil, { stride = 2, padding = 3 })"
    assert.same({ "a:matmul(b)", "gh.cat(parts, 0)", convolution }, codes(script))
    assert.same(traced.tensor("bf16", { 16, 4 }, { strides = { 1, 16 } }), cases[1].inputs[2])
    assert.same(
      { "guesses types, strides", "guesses types, strides, axis" },
      { cases[1].approximate, cases[2].approximate }
    )
    t.contains(said, "100.0% of that time is in 3 cases that may differ from the trace")
  end)

  it("finds the types and options of our own operators from their FLOPs and bytes", function()
    folder
      :record([[
local q = gh.randn({ 1, 2, 48, 8 }, { dtype = "bf16" })
local x, w = gh.randn({ 8, 16 }), gh.randn({ 4, 16 }, { requires_grad = true })
gh.profile(function()
  q:attention(q, q, { window = 16 })
  q:attention(q, q)
  q:attention(q, q, { mask = gh.ones({ 48, 48 }, { dtype = "bool" }) })
  for length = 20, 21 do
    q:slice(2, 0, 1):attention(q, q, { key_lengths = gh.full({ 1 }, length, { dtype = "i64" }) })
  end
  local images, filters = gh.randn({ 1, 4, 12, 12 }), gh.randn({ 6, 2, 3, 3 })
  images:conv2d(filters, nil, { stride = 2, padding = 1, groups = 2 }):max_pool2d(2):neg()
  local strided = images:conv2d(filters:clone():requires_grad_(), nil, { stride = 3, groups = 2 })
  strided:backward({ grad = gh.ones({ 1, 6, 4, 4 }) })
  q:to("f32"):sum(1)
  x:linear(w):gelu({ approximate = "tanh" }):backward({ grad = gh.ones({ 8, 4 }) })
end)]])
      :close()
    local script, _, cases = export("run.sqlite", "--top 0")
    local found = t.by_name(cases)
    for _, code in ipairs({
      "(k, v, { causal = true, window = 16 })",
      "q:attention(k, v) ",
      'x:to("f32")',
      "x:sum(1)",
      '"tanh"',
      "{ mask = mask }",
      "key_lengths = lengths, mean_key_length = 21",
      "{ stride = 2, padding = 1, groups = 2 }",
      "x:max_pool2d(2, { stride = 2 })",
    }) do
      t.contains(script, code)
    end
    assert.is_nil(script:find("other bytes"))
    assert.same({ "bf16", "bf16" }, { found.attention.inputs[1].dtype, found.to.inputs[1].dtype })
    assert.equal(1, #tables.filter(found.linear_backward.inputs, function(input)
      return input.requires_grad
    end))
    assert.same({ 1, 6, 4, 4 }, found.conv2d_backward.gradient.shape)
    t.contains(found.linear_backward.approximate, "guesses which inputs need a gradient")
    assert.equal(2 * 8 * 16 * 4, t.by_name(run()).linear_backward.flops)
  end)

  it("keeps the names of a trace as text", function()
    local attack = [[\"]] .. "]] ]=] --[[ %s \\n os.exit(7) \\r os.exit(7) \\u0000 \\u001b[2J \255\254"
    local events = events_of({
      { "aten::mm", MM, 10 },
      { attack, arguments(f32(4)), 10 },
      { "[[" .. ("x"):rep(300), nil, 10 },
      { "aten::neg", arguments("\\nos.exit(7) [4] [1]"), 10 },
      { "aten::pow", arguments(f32(4), "os.exit(7)"), 10 },
    })
    kineto.launch(events, { ts = 5000, dur = 4, name = attack })
    events[#events + 1] = kineto.range("r\\nos.exit(7)", 0, 9000)
    local path = folder:write("t\nos.exit(7) ]] \255 %d.json", kineto.trace(events))
    local script, said = export(text.shell_word(path), "--in " .. text.shell_word("r\nos.exit(7)"))
    assert.same({ "a:matmul(b)", "x:pow(2)" }, codes(script))
    for line in script:gmatch("[^\n]+") do
      assert.is_true(not line:find("os.exit") or line:find("^%-%- ") ~= nil, line)
    end
    assert.equal(text.valid_utf8(script .. said), (script .. said):gsub("[%z\1-\9\11-\31]", "?") .. "")
    t.contains(script, "\\n os.exit(7)")
    assert.equal(2, #run())
  end)

  it("replaces its own script with --force, and never another", function()
    export_events(events_of({ { "aten::mm", MM, 10 } }))
    folder:script("mine.lua", "print(1)")
    t.contains(folder:shell("gpuhost export trace.json -o mine.lua --force").err, "is no export")
    t.contains(t.read(folder:path("mine.lua")), "print(1)")
  end)

  it("lets --with replace an operator, checked on values of both signs", function()
    export_events(events_of({ { "aten::relu", arguments("float [16,8] [1,16]"), 10 } }))
    folder:script("right.lua", 'gh.override_op("relu", { forward = function(x) return x:maximum(0) end })')
    folder:script("wrong.lua", 'gh.override_op("relu", { forward = function(x) return x:abs() end })')
    run(" -o before.sqlite")
    run(" -o after.sqlite --with right.lua")
    assert.equal(1, #folder:json("gpuhost diff before.sqlite after.sqlite --by bench --format json").rows)
    local result = folder:shell("gpuhost run cases.lua --with wrong.lua" .. QUICKLY)
    assert.equal(1, result.code)
    t.contains(result.err, "given for 'relu'")
  end)
end)

describe("an input with strides", function()
  it("has them, and reads the elements that they name", function()
    for _, layout in ipairs({
      { { 2, 3, 4 }, { 1, 8, 2 } },
      { { 3, 1, 2 }, { 7, 99, 3 } },
      { { 2, 3, 2 }, { 0, 5, 0 } },
      { { 3, 2 }, { 3, 2 } },
      { { 2, 2 }, { 0, 0 } },
    }) do
      local shape, given = unpack(layout)
      local made, expected = strides.make(shape, given, gh.arange), gh.zeros({}, { dtype = "i64" })
      for axis, size in ipairs(shape) do
        expected = expected:unsqueeze(-1) + gh.arange(size) * given[axis]
        assert.is_true(size == 1 or made:stride(axis - 1) == given[axis])
      end
      assert.is_true(strides.can_make(shape, given))
      assert.same(expected:tolist(), made:tolist())
    end
    t.raises("no view of shape [4, 4] has the strides [2, 1]", function()
      inputs.make({ args = { traced.tensor("f32", { 4, 4 }, { strides = { 2, 1 } }) }, kwargs = {} })
    end)
  end)
end)
