-- The specs of gh.bench and gh.sweep that are the same on every device.
local gh = require("gpuhost")
local t = require("tests.support")

return function(it, assert, folder, device)
  local function run(body, options)
    folder:script("s.lua", body)
    local result = folder:shell(("gpuhost run s.lua -o run.sqlite --force -d %s %s"):format(device, options or ""))
    local file = gh.open(folder:path("run.sqlite"))
    return file:report({ by = "bench" }).rows, result, file
  end

  it("keeps every sample, counts the work, and calls as often as it is told, in every mode", function()
    local rows, result, file = run([[
local x, total = gh.rand({ 8, 8 }), gh.zeros({})
for _, mode in ipairs({ "discrete", "continuous", "continuous_events", "graph", "kernel" }) do
  total:zero_()
  local before = gh.memory().allocated_bytes
  local options = { params = { mode = mode }, mode = mode, cache = "warm", warmup = 3, samples = 7, batch = 2 }
  options.roofline = false
  gh.bench("product", options, function() x:matmul(x):exp_(); total:add_(1) end)
  assert(total:item() == 1 + 2 * (2 + 7), mode .. " made " .. total:item() .. " calls")
  assert(gh.memory().allocated_bytes == before)
end]])
    assert.same({ 0, 5 }, { result.code, #rows }, result.err)
    for _, row in ipairs(rows) do
      local times = t.column(file, "SELECT duration_ns FROM samples WHERE benchmark_id = " .. row.id .. " ORDER BY 1")
      assert.same({ 7, times[1], times[4], times[7] }, { #times, row.min_ns, row.median_ns, row.ci_high_ns })
      assert.same({ 1024, 256, 1024 / row.median_ns }, { row.flops, row.peak_bytes, row.gflop_per_s })
      t.contains(row.timer, row.case:match("=(.*)"))
      assert.is_true(row.min_ns > 0)
    end
    assert.same({ 0 }, t.column(file, "SELECT count(*) FROM captures"))
  end)

  it("keeps its warm-up and flushes out of a trace, which gets one call", function()
    local rows, _, file = run(
      'local x = gh.ones({ 4 })\ngh.bench("e", { params = { n = 4 }, samples = 2, warmup = 1 }, '
        .. "function() x:exp() end)",
      "--trace"
    )
    assert.same({ "cold", true }, { rows[1].cache, rows[1].roofline_share > 0 })
    assert.same(
      { "ones ", "exp e n=4" },
      t.column(
        file,
        [[
        SELECT ops.name || ' ' || coalesce(ranges.name, '') FROM kernels JOIN ops ON ops.id = op_id
        LEFT JOIN ranges ON ranges.id = ops.range_id ORDER BY kernels.start_ns]]
      )
    )
    assert.same({ 0 }, t.column(file, "SELECT count(*) FROM transfers"))
  end)

  it("passes setup's results on, and checks before and after", function()
    local rows, result = run([[
local w, order = gh.ones({ 3 }, { requires_grad = true }), {}
gh.bench("backward", {
  samples = 2, warmup = 1, cache = "warm", roofline = false,
  setup = function() order[#order + 1] = "s"; return w:exp():sum() end,
  check = function(result, variant) order[#order + 1] = "c"; return result == "done" and variant == nil end,
}, function(loss) order[#order + 1] = "b"; loss:backward(); return "done" end)
print(table.concat(order))]])
    t.contains(result.out, "sbcsbsbsbsbc\n")
    assert.is_nil(rows[1].error)
  end)

  it("refuses a check whose answer could not fail", function()
    folder:script(
      "s.lua",
      'gh.bench("b", { check = function(y) return y:lt(0) end }, function() return gh.ones({}) end)'
    )
    local result = folder:shell("gpuhost run s.lua -d " .. device)
    assert.equal(1, result.code)
    t.contains(result.err, "the check must return true, false or nothing, got a tensor; :item()")
  end)
end
