-- The replay and the critical path, on traces with exact answers.
local f = require("tests.support.kineto_fixtures")
local t = require("tests.support")
local timeline = require("tests.support.timelines")

local folder = require("tests.support.trace_folder")(teardown)

local function predicted_us(files, ...)
  local words = ... and "--speedup " .. table.concat({ ... }, " --speedup ") or ""
  local found = folder:json(("gpuhost predict %s %s --format json"):format(files, words))
  assert.equal(found.measured_ns, found.replayed_ns)
  return found.predicted_ns / 1000
end

local function path_us(files)
  local sums = {}
  for _, row in ipairs(folder:json("gpuhost report --by critical --format json " .. files).rows) do
    sums[row.on] = (sums[row.on] or 0) + row.critical_ns / 1000
  end
  return sums
end

---Ten launches, `period` apart, of kernels that start 5 us later or when the last has ended; then a wait for them.
local function ten_kernels(period, dur)
  local made, free = timeline(), 0
  for i = 0, 9 do
    local ts = math.max(free, i * period + 5)
    made:launch({ at = i * period, ts = ts, dur = dur, name = i % 2 == 0 and "a_gemm" or "other" })
    free = ts + dur
  end
  folder:write("trace", made:sync(9 * period + 1, free + 2):text())
end

describe("a replay", function()
  it("follows the kernels when the GPU limits, until the launches do", function()
    ten_kernels(10, 100)
    assert.equal(1007, predicted_us("trace"))
    assert.equal(507, predicted_us("trace", "all=2"))
    assert.equal(757, predicted_us("trace", "matmul=2"))
    assert.equal(2007, predicted_us("trace", "all=0.5"))
    assert.equal(382, predicted_us("trace", "GEMM=4", "other=2"))
    assert.equal(97, predicted_us("trace", "all=inf"))
    assert.near(1007, predicted_us("trace", "host=2"), 1)
    assert.equal(1000, path_us("trace").device)
    -- The launches, and 2 us for the call that waits, without its waiting.
    assert.equal(93e3, t.by_name(folder:json("gpuhost predict trace --format json").rows).host.matched_ns)
  end)

  it("follows the host when launches limit, until the kernels do", function()
    ten_kernels(100, 10)
    assert.equal(917, predicted_us("trace"))
    assert.equal(912, predicted_us("trace", "all=2"))
    assert.near(467, predicted_us("trace", "host=2"), 1)
    assert.near(107, predicted_us("trace", "host=inf"), 1)
    local path = path_us("trace")
    assert.same({ 10, 917 }, { path.device, path.device + path.host + path.between })
  end)

  for _, is_recorded in ipairs({ true, false }) do
    it("holds a stream back for another, " .. (is_recorded and "as recorded" or "by inference"), function()
      local made = timeline():launch({ at = 0, ts = 5, dur = 1000, name = "first" })
      made:launch({ at = 5, ts = 10, dur = 300, name = "beside", stream = 8 }):stream_wait(10, 8, is_recorded)
      folder:write(
        "trace",
        made:launch({ at = 20, ts = 1006, dur = 200, name = "then", stream = 8 }):sync(21, 1208):text()
      )
      assert.equal(708, predicted_us("trace", "first=2"))
      assert.equal(1208, predicted_us("trace", "beside=inf"))
      assert.near(513, predicted_us("trace", "first=inf"), 1)
      local wait = t.by_name(folder:json("gpuhost report trace --by wait --format json").rows, "waiter")["then"]
      assert.same({ "first", is_recorded and "known" or "inferred" }, { wait.awaited, wait.basis })
    end)
  end

  it("keeps untraced host time, and lets a wait end with its work", function()
    local made = timeline():launch({ at = 0, ts = 5, dur = 100 }):sync(1, 107)
    folder:write("trace", made:launch({ at = 5000, ts = 5005, dur = 100 }):sync(5001, 5107):text())
    assert.equal(5007, predicted_us("trace", "all=2"))
    assert.is_true(path_us("trace").host > 4890)
  end)

  it("takes an operator to its floor, and a range with its host time", function()
    local mm = '"Input type": ["c10::BFloat16", "c10::BFloat16"], "Input Dims": [[9890, 10000], [10000, 5000]]'
    local made = timeline():launch({ at = 0, ts = 5, dur = 4000, op = "aten::mm", op_args = mm }):sync(1, 4007)
    folder:write("trace", made:add(f.range("load", 4007, 500)):text())
    assert.equal(1507, predicted_us("trace", "all=floor"))
    assert.equal(4107, predicted_us("trace", "load=5"))
    t.contains(folder:ok("gpuhost predict trace").out, "Assumes:")
  end)

  it("names what is wrong with a speedup", function()
    ten_kernels(10, 100)
    for given, said in pairs({
      matmul = "takes WHAT=FACTOR",
      ["matmul=0"] = "a number above 0",
      ["matmul=nan"] = "a number above 0",
      ["host=floor"] = "the host has no floor",
      ["matmull=2"] = "did you mean 'matmul'",
    }) do
      local result = folder:shell("gpuhost predict trace --speedup " .. given)
      assert.equal(2, result.code)
      t.contains(result.err, said)
    end
  end)
end)

describe("a job with a late rank", function()
  local ALL_REDUCE = '"Collective name": "allreduce", "In msg nelems": 250000, "Out msg nelems": 250000, '
    .. '"dtype": "Float", "Group size": 2'

  ---Each step computes, and then spends 100 us in an all-reduce that rank 1 reaches 2,000 us after rank 0.
  local function write(skew, steps_of_rank_0)
    for rank, dur in pairs({ [0] = 1000, 3000 }) do
      local made = timeline()
      for step = rank == 0 and 3 - (steps_of_rank_0 or 3) or 0, 2 do
        local at = 3107 * step + rank * skew
        made:launch({ at = at, ts = at + 5, dur = dur, name = "work" })
        local name = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
        made:launch({ at = at + 1, ts = at + 5 + dur, dur = 3100 - dur, name = name, args = ALL_REDUCE })
        made:sync(at + 2, at + 3107)
      end
      folder:write("rank" .. rank, made:text(rank))
    end
  end

  local function collective()
    local row = folder:json("gpuhost report rank0 rank1 --by collective --format json").rows[1]
    return { row.message_bytes, row.wait_ns, row.transfer_ns, row.bus_gb_per_s }
  end

  for _, skew in ipairs({ 0, 5e6 }) do
    it(("waits for that rank, with clocks %d us apart"):format(skew), function()
      write(skew)
      assert.same({ 1e6, 3 * 2000e3, 6 * 100e3, 10 }, collective())
      assert.equal(3 * 3107, predicted_us("rank0 rank1"))
      assert.equal(3 * 3107, predicted_us("rank0 rank1 --rank 0", "work=2"))
      assert.equal(3 * 1607, predicted_us("rank0 rank1 --rank 1", "work=2"))
      assert.equal(3 * 1107, predicted_us("rank0 rank1 --rank 1", "work=10"))
      assert.equal(3 * 3057, predicted_us("rank0 rank1", "communication=2"))
      local first = folder:json("gpuhost report rank0 rank1 --by critical --format json").rows[1]
      assert.same({ "work", 1, 9000e3 }, { first.name, first.rank, first.critical_ns })
    end)
  end

  it("matches the calls of a rank whose trace begins a step later", function()
    write(0, 2)
    assert.same({ 1e6, 2 * 2000e3, 5 * 100e3, 10 }, collective())
  end)

  it("is one page, with both ranks and the path", function()
    write(0)
    folder:ok("gpuhost export rank1 rank0 -o job.html")
    local page = t.read(folder:path("job.html"))
    t.contains(page, '"ranks": [0, 1]')
    t.contains(page, '["work", "device", 1]')
    assert.is_nil(page:find('["work", "device", 0]', 1, true))
    t.contains(folder:shell("gpuhost export rank0 rank0 -o twice.html").err, "the ranks of one job")
  end)
end)

describe("collectives on the host", function()
  local function range(name, from, to, tid, pid)
    local args = '"Input Dims": [[250]], "Input type": ["float"]'
    return f.span({
      cat = "user_annotation",
      name = name,
      ts = from,
      dur = to - from,
      tid = tid,
      pid = pid,
      args = args,
    })
  end

  ---Three steps of each rank. Rank 1 loads its data for 3,000 us, and rank 0 for 1,000.
  local function write(period, rest_of_step, skew)
    for rank, load in pairs({ [0] = 1000, 3000 }) do
      local made = timeline()
      for step = 0, 2 do
        local at = period * step + rank * (skew or 0)
        rest_of_step(made:add(f.range("load", at, load)), at + load, at + 3000)
      end
      folder:write("rank" .. rank, made:text(rank))
    end
  end

  ---As PyTorch's DDP does it: two workers, and a wait that is not traced. Rank 1's first call ends during its product.
  local function with_gloo(made, loaded, last_loaded)
    made:add(f.op("c10d::allreduce_", loaded, 10)):add(range("gloo:all_reduce", loaded + 15, last_loaded + 115, 2))
    made:add(f.op("aten::mm", loaded + 10, 150)):add(f.op("c10d::allreduce_", loaded + 160, 10))
    made
      :add(range("gloo:all_reduce", loaded + 175, last_loaded + 375, 3))
      :add(f.op("aten::copy_", loaded + 180, 5, nil, 3))
    made:add(f.op("aten::add_", last_loaded + 385, 10))
  end

  for _, skew in ipairs({ 0, 5e6 }) do
    it(("make gloo's ranks wait for each other, with clocks %d us apart"):format(skew), function()
      write(3395, with_gloo, skew)
      assert.equal(3 * 3395, predicted_us("rank0 rank1 --rank 0", "load=2"))
      assert.equal(3 * 1895, predicted_us("rank0 rank1 --rank 1", "load=2"))
      assert.equal(3 * 1395, predicted_us("rank0 rank1 --rank 1", "load=10"))
      assert.equal(3 * 3295, predicted_us("rank0 rank1", "communication=2"))
      assert.equal(3 * 3245, predicted_us("rank0 rank1", "aten::mm=inf"))
      local first = folder:json("gpuhost report rank0 rank1 --by critical --format json").rows[1]
      assert.same({ "load", 1, 9000e3 }, { first.name, first.rank, first.critical_ns })
      local row = folder:json("gpuhost report rank0 rank1 --by collective --format json").rows[1]
      assert.same({ 12, 1000, 6 * 2000e3, 6 * 300e3 }, { row.calls, row.message_bytes, row.wait_ns, row.transfer_ns })
    end)
  end

  it("are on one rank's path, and are not the host's own time", function()
    write(3395, with_gloo)
    local first = folder:json("gpuhost report rank0 --by critical --format json").rows[1]
    assert.same({ "gloo:all_reduce", "communication", 3 * 2200e3 }, { first.name, first.kind, first.critical_ns })
    assert.equal(3 * (5 + 2200 + 10), predicted_us("rank0", "host=inf"))
  end)

  it("count once towards a straggler's lag where they overlap", function()
    write(3395, with_gloo)
    local built = folder:json("gpuhost report rank0 rank1 --format json")
    assert.same({ 3 * 2360e3, 3 * 300e3 }, { built.rows[1].host_collective_ns, built.rows[2].host_collective_ns })
    assert.equal(3 * 2060e3, built.findings[1].evidence.lag_ns)
  end)

  it("are paired in order even if a worker ends its range late", function()
    write(3395, function(made, loaded, last_loaded)
      made:add(range("gloo:all_reduce", loaded, last_loaded + (loaded == last_loaded and 300 or 100), 2))
      made:add(range("gloo:all_reduce", loaded + 50, last_loaded + 350, 3))
    end)
    local row = folder:json("gpuhost report rank0 rank1 --by collective --format json").rows[1]
    assert.equal(3 * (1800 + 2000) * 1e3, row.wait_ns)
  end)

  it("make MPI's ranks wait for each other", function()
    write(3110, function(made, loaded, last_loaded)
      made:add(range("MPI_Allreduce", loaded, last_loaded + 10)):add(f.range("update", last_loaded + 10, 100))
    end)
    assert.equal(3 * 3110, predicted_us("rank0 rank1 --rank 0", "load=2"))
    assert.equal(3 * 1610, predicted_us("rank0 rank1 --rank 1", "load=2"))
    assert.equal(3 * 3105, predicted_us("rank0 rank1", "MPI_Allreduce=2"))
  end)

  it("join the processes of one file, whose steps count once", function()
    local events = {}
    for pid, load in ipairs({ 1000, 3000 }) do
      for step = 0, 2 do
        local at = 3100 * step
        events[#events + 1] = f.range("ProfilerStep#" .. step, at, 3100, pid)
        events[#events + 1] = f.range("load" .. pid, at, load, pid)
        events[#events + 1] = range("MPI_Barrier", at + load, at + 3100, nil, pid)
      end
    end
    folder:write("both", f.trace(events))
    local found = folder:json("gpuhost predict both --speedup load2=2 --format json")
    assert.same({ 3, 3 * 1600e3 }, { found.step_count, found.predicted_ns })
  end)
end)
