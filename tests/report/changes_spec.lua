-- The findings that name a change, with the gain of each and a near case in which it is silent.
local f = require("tests.support.kineto_fixtures")
local sqlite = require("tests.support.nsight_fixtures").sqlite
local t = require("tests.support")
local timeline = require("tests.support.timelines")

local folder = require("tests.support.trace_folder")(teardown)

local function findings_of(made)
  folder:write("trace", made:text())
  return t.by_name(folder:json("gpuhost report trace --format json").findings, "id")
end

---Runs the launches 30 times over on a GPU that is never idle.
local function busy(...)
  local made, at, free = timeline(), 0, 5
  for _ = 1, 30 do
    for _, e in ipairs({ ... }) do
      e.at, e.ts = at, free
      made:launch(e)
      at, free = at + 2, free + e.dur
    end
  end
  return made:sync(at, free + 2)
end

local function mm(k, dur)
  local args = '"Input type": ["c10::BFloat16", "c10::BFloat16"], "Input Dims": [[4096, %d], [%d, 4096]]'
  return { op = "aten::mm", op_args = args:format(k, k), name = "gemm", dur = dur }
end

local function elementwise(op)
  return { op = op, name = "vectorized_elementwise_kernel " .. op, dur = 100 }
end

describe("a finding", function()
  it("says which chains could fuse, each to its longest kernel", function()
    local found = findings_of(busy(mm(4096, 150), elementwise("aten::mul"), elementwise("aten::add"))).fusable_chains
    assert.same({ 60, 30, 30 * 100e3 }, { found.evidence.kernel_count, found.evidence.chain_count, found.gain_ns })
    assert.is_nil(findings_of(busy(mm(4096, 150), elementwise("aten::mul"))).fusable_chains)
  end)

  it("blames a product's shape only if it is both odd and slow", function()
    local found = findings_of(busy(mm(4095, 450))).unaligned_product
    t.contains(found.text, "runs at 31% of its floor's speed")
    t.contains(found.text, "4095 is not a multiple of 8")
    assert.near(30 * (450e3 - 2 * 4096 ^ 2 * 4095 / 989e3 / 0.7), found.gain_ns, 1000)
    assert.is_nil(findings_of(busy(mm(4095, 170))).unaligned_product)
    local aligned = findings_of(busy(mm(4096, 900)))
    assert.is_true(aligned.slow_operator ~= nil and aligned.unaligned_product == nil)
  end)

  it("calls an operator slow on the CPU for its usual time, and not for one stall", function()
    folder:script("loop.lua", "for _ = 1, 30 do gh.arange(1000) end")
    folder:ok("gpuhost run loop.lua -d cpu --trace -o loop.sqlite")
    local function slow_with(first_ns, other_ns)
      local retime = [[
        UPDATE op_events SET start_ns = iif(id = 1, 0, FIRST + (id - 2) * OTHER), end_ns = FIRST + (id - 1) * OTHER;
        UPDATE kernel_events SET (start_ns, end_ns) = (SELECT start_ns, end_ns FROM op_events WHERE id = op_id);
        UPDATE capture_events SET start_ns = 0, end_ns = FIRST + 29 * OTHER;
        INSERT OR REPLACE INTO facts (key, value) VALUES ('limits', '{"gb_per_s": 10}');
        DELETE FROM facts WHERE key = 'cpu_wait_share']]
      sqlite(folder:path("loop.sqlite"), (retime:gsub("%u+", { FIRST = first_ns, OTHER = other_ns })))
      return t.by_name(folder:json("gpuhost report loop.sqlite --format json").findings, "id").slow_operator
    end
    t.contains(slow_with(5e6, 5e6).text, "arange at loop.lua:2 runs at 0%")
    assert.is_nil(slow_with(50e6, 1000))
  end)

  it("counts the SMs that a kernel fills", function()
    local found = findings_of(busy({ name = "scan", blocks = 16, dur = 132 })).small_grid
    t.contains(found.text, "scan fills 16 of 132 SMs")
    assert.near(30 * 116e3, found.gain_ns, 1)
    assert.is_nil(findings_of(busy({ name = "scan", blocks = 128, dur = 132 })).small_grid)
  end)

  it("names the .item() that keeps the host from working ahead, with its line", function()
    local function steps(host_us)
      local made, period = timeline(), 407 + host_us
      for at = 0, 29 * period, period do
        made:launch({ at = at, ts = at + 5, dur = 400 }):sync(at + 2, at + 407, "cudaStreamSynchronize")
        made:add(f.span({ cat = "python_function", name = "train.py(12): step", ts = at, dur = 407 }))
        made:add(f.op("aten::item", at + 1, 406))
      end
      return made
    end
    local found = findings_of(steps(300)).host_sync
    t.contains(found.text, ".item()")
    assert.equal("train.py:12", found.line)
    assert.near(29 * 307e3, found.gain_ns, 30e3)
    assert.is_nil(findings_of(steps(0)).host_sync)
  end)

  it("tells a copy of pageable memory from one of pinned memory", function()
    local function steps(memory)
      local made = timeline()
      for at = 0, 29 * 1000, 1000 do
        local copy = { at = at, ts = at + 5, dur = 500, call = "cudaMemcpyAsync", call_dur = 507, cat = "gpu_memcpy" }
        copy.name, copy.op = ("Memcpy HtoD (%s -> Device)"):format(memory), "aten::copy_"
        made:launch(copy):launch({ at = at + 510, ts = at + 515, dur = 480 }):sync(at + 511, at + 997)
      end
      return made
    end
    assert.near(30 * 250e3, findings_of(steps("Pageable")).pageable_copy.gain_ns, 300e3)
    assert.is_nil(findings_of(steps("Pinned")).pageable_copy)
  end)

  it("does not count a slow first launch, which is start-up, towards closing gaps", function()
    local made = timeline():launch({ at = 0, call_dur = 90000, ts = 90005, dur = 100 })
    for at = 92000, 90000 + 29 * 2000, 2000 do
      made:launch({ at = at, ts = at + 5, dur = 100 })
    end
    assert.near(29 * 1900e3, findings_of(made).long_gaps.gain_ns, 30e3)
  end)

  it("takes numbered ranges for one cause of gaps", function()
    local made = timeline():launch({ at = 0, ts = 5, dur = 100 })
    for step = 1, 29 do
      made:add(f.range(step > 2 and "IO " .. step or "save", 2000 * step - 1895, 1890))
      made:launch({ at = 2000 * step, ts = 2000 * step + 5, dur = 100 })
    end
    local evidence = findings_of(made).long_gaps.evidence
    assert.same({ "IO *", 27 }, { evidence.host, evidence.host_gap_count })
  end)

  it("is listed by its gain", function()
    findings_of(busy(mm(4095, 450), elementwise("aten::mul"), elementwise("aten::add")))
    local all = folder:json("gpuhost report trace --format json").findings
    assert.is_true(#all >= 2)
    for i = 2, #all do
      assert.is_true((all[i].gain_ns or 0) <= all[i - 1].gain_ns)
    end
  end)
end)
