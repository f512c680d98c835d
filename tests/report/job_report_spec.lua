local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local t = require("tests.support")
local trace = require("tests.support.made_up_trace")

local NCCL = "ncclKernel_AllReduce_RING_LL_Sum_float"

describe("a report on the ranks of a job", function()
  local folder
  before_each(function()
    folder = t.folder()
    folder:ok("mkdir job")
  end)
  after_each(function()
    folder:remove()
  end)

  -- In each step of 10 ms, a rank computes for as many milliseconds as its list says, and spends the rest in a
  -- collective. The ranks' clocks differ by 0.1 ms each.
  local function write_job(ranks, collective)
    for i, computes in ipairs(ranks) do
      local made = trace()
      for step, ms in ipairs(computes) do
        local from = 1.7e15 + 10000 * step + 100 * i
        made:range("ProfilerStep#" .. step, from, from + 10000):range("fwd", from, from + 5)
        made:work("gemm", from, from + 1000 * ms, { launch = from })
        if collective then
          made:range(collective, from + 1000 * ms, from + 10000)
        else
          made:work(NCCL, from + 1000 * ms, from + 10000, { launch = from + 10 })
        end
      end
      made:write(folder:path(("job/%d.json"):format(i)), i - 1, 4)
    end
    return folder:json("gpuhost report job --format json")
  end

  it("names the rank that reaches collectives last, not those that wait", function()
    local built = write_job({ { 5, 6, 5, 5 }, { 6, 7, 6, 6 }, { 5, 6, 5, 5 } })
    assert.same({ world_size = 4, rank_count = 3, straggler = 1, clocks = "system_clocks" }, built.job)
    assert.same(
      { name = "rank 1", rank = 1, basis = "nccl", lag_ns = 4e6, span_ns = 40e6, step_count = 4 },
      built.findings[1].evidence
    )
    for i, row in ipairs(built.rows) do
      assert.same({ i - 1, i == 2, i == 2 and 15e6 or 19e6, (i - 1) * 1e5, 10e6, i - 1 }, {
        row.rank,
        row.is_straggler,
        row.communication_ns,
        row.start_ns,
        row.median_step_ns,
        built.reports[i].run.rank,
      })
    end
    for _, format in ipairs({ "table", "markdown" }) do
      local out = folder:ok("gpuhost report job/3.json job/2.json job/1.json --format " .. format).out
      t.contains(out, "3 of 4 ranks")
      t.contains(out, "rank 1 (straggler)")
      t.contains(out, "aligned by each host's system clock")
    end
    t.contains(folder:ok("gpuhost report job --format csv").out, "\nrank 1,1,,,cuda:0,job/2.json,true,100000,")
    t.contains(folder:ok("gpuhost report job --format csv --by kernel").out, "\n1,gemm,4,25000000,")
    assert.equal(0, folder:json("gpuhost report job --format json --in fwd").rows[1].communication_ns)
    assert.equal(1, folder:json("gpuhost report job --format json --sort is_straggler").rows[1].rank)
  end)

  it("goes by the host's collectives where there is no NCCL", function()
    local evidence = write_job({ { 8, 8, 8 }, { 5, 5, 5 } }, "gloo:all_reduce").findings[1].evidence
    assert.same({ 0, "host_collectives", 9e6 }, { evidence.rank, evidence.basis, evidence.lag_ns })
  end)

  it("counts once the time of communication kernels that overlap", function()
    for rank, from in pairs({ [0] = 2000, 8000 }) do
      local made = trace():work("gemm", 0, from, { launch = 0 })
      made:work(NCCL, from, 10000, { launch = 10, stream = 8 }):work(NCCL, from, 10000, { launch = 20, stream = 9 })
      made:write(folder:path(("job/%d.json"):format(rank)), rank, 2)
    end
    assert.equal(6e6, folder:json("gpuhost report job --format json").findings[1].evidence.lag_ns)
  end)

  it("names none if the difference is small, or comes and goes", function()
    assert.is_nil(write_job({ { 5, 5, 5, 5 }, { 5.25, 5.25, 5.25, 5.25 } }).job.straggler)
    assert.is_nil(write_job({ { 5, 7, 5, 6 }, { 8, 5, 8, 5 } }).job.straggler)
    t.contains(folder:ok("gpuhost report job").out, "no straggler: the differences are within noise")
    assert.is_nil(write_job({ { 5, 5 }, { 5 } }).job.straggler)
  end)

  it("names the slowed rank of a run without collectives", function()
    folder:script(
      "s.lua",
      [[require("ffi").cdef("int usleep(unsigned);")
        gh.profile(function() require("ffi").C.usleep(os.getenv("RANK") == "1" and 400000 or 1000) end)]]
    )
    folder:ok("for r in 0 1; do RANK=$r LOCAL_RANK=$r WORLD_SIZE=2 gpuhost run s.lua -d cpu -o job || exit; done")
    local built = folder:json("gpuhost report job --format json")
    assert.same(
      { 1, "one_host", "duration" },
      { built.job.straggler, built.job.clocks, built.findings[1].evidence.basis }
    )
    t.contains(folder:ok("gpuhost report job").out, "do not overlap in time")
  end)

  it("is one report for each file if they are not ranks of one job", function()
    trace():work("k", 0, 5):write(folder:path("plain.json"))
    trace():work("k", 0, 5):write(folder:path("0of2.json"), 0, 2)
    trace():work("k", 0, 5):write(folder:path("1of4.json"), 1, 4)
    for _, pair in ipairs({
      "plain.json 0of2.json",
      "0of2.json plain.json",
      "0of2.json 0of2.json",
      "0of2.json 1of4.json",
    }) do
      assert.equal(2, select(2, folder:ok("gpuhost report " .. pair).out:gsub("Source:", "")))
      assert.equal(2, folder:shell("gpuhost report --format json " .. pair).code)
    end
  end)

  it("compares the processes of one file", function()
    local export = fixtures.export()
    for process, ms in pairs({ [11] = 2, [12] = 8 }) do
      local e = { process = process, thread = process, device = process - 11, from = 0, to = 1 }
      e.name, e.start, e.ns = "gemm", 0, ms * 1e6
      export:kernel(e)
      e.name, e.start, e.ns = NCCL, ms * 1e6, (10 - ms) * 1e6
      export:kernel(e)
    end
    local built = gh.open(export:write(folder:path("two.sqlite"))):report({ by = "rank" })
    local first, second = unpack(built.rows)
    assert.same(
      { 11, "cuda:0", 8e6, false },
      { first.process, first.device, first.communication_ns, first.is_straggler }
    )
    assert.same(
      { 12, "cuda:1", 2e6, true },
      { second.process, second.device, second.communication_ns, second.is_straggler }
    )
    t.contains(built.findings[1].text, "process 12 is the straggler")
  end)
end)
