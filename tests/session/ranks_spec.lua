local gh = require("gpuhost")
local t = require("tests.support")

describe("a run under a launcher", function()
  local folder
  before_each(function()
    folder = t.folder()
    folder:script("s.lua", 'gh.profile(function() gh.range("step", function() end) end)')
  end)
  after_each(function()
    folder:remove()
  end)

  local function torchrun(rank, options)
    return ("RANK=%d LOCAL_RANK=%d WORLD_SIZE=2 gpuhost run s.lua %s"):format(rank, rank, options or "")
  end
  local function runs()
    return folder:ok("find . -name '*.sqlite' | LC_ALL=C sort").out
  end

  it("reads the variables of each launcher, the inner one first", function()
    local SRUN = "SLURM_PROCID=2 SLURM_LOCALID=0 SLURM_STEP_NUM_TASKS=3 "
    for variables, expected in pairs({
      [SRUN] = "2 0 3",
      [SRUN .. "RANK=5 LOCAL_RANK=1 WORLD_SIZE=8"] = "5 1 8",
      [SRUN .. "RANK=1 WORLD_SIZE=2"] = "2 0 3",
      [SRUN .. "PMI_RANK=2 PMI_SIZE=3"] = "2 0 3",
      [SRUN .. "SLURM_PTY_PORT=1"] = "",
      ["SLURM_PROCID=0 SLURM_NTASKS=4"] = "",
      ["OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_SIZE=4"] = "3 1 4",
      ["MV2_COMM_WORLD_RANK=3 MV2_COMM_WORLD_LOCAL_RANK=1 MV2_COMM_WORLD_SIZE=4"] = "3 1 4",
      ["PMI_RANK=3 MPI_LOCALRANKID=1 PMI_SIZE=4"] = "3 1 4",
    }) do
      folder:ok("rm -f *.sqlite; " .. variables .. " gpuhost run s.lua -o {rank}.sqlite")
      local facts = gh.open(folder:path((expected:match("%d") or 0) .. ".sqlite")):facts()
      assert.equal(expected, table.concat({ facts.rank, facts.local_rank, facts.world_size }, " "), variables)
      assert.equal(expected ~= "" and folder:ok("uname -n").out or nil, facts.host and facts.host .. "\n")
    end
  end)

  it("gives each rank its own output", function()
    for _, output in ipairs({ "a.sqlite", "b", "c.d/", "e/{rank}/r.sqlite" }) do
      folder:ok(torchrun(0, "-o " .. output) .. " && " .. torchrun(1, "-o " .. output))
    end
    folder:ok(torchrun(1, "-o f --repeat 2") .. " && RANK=0 LOCAL_RANK=0 WORLD_SIZE=1 gpuhost run s.lua -o g.sqlite")
    assert.equal(
      "a-rank-0 a-rank-1 b/rank-0 b/rank-1 c.d/rank-0 c.d/rank-1 e/0/r e/1/r f/rank-1/run-1 f/rank-1/run-2 g ",
      (runs():gsub("%./(%S+)%.sqlite\n", "%1 "))
    )
    t.contains(folder:shell(torchrun(1, "-o b")).err, "'b/rank-1.sqlite' exists; --force replaces it")
  end)

  it("puts a job's ranks in one folder, however late they start, and the next job in another", function()
    folder:ok(table.concat({ torchrun(1), torchrun(1), "TZ=UTC-5 " .. torchrun(0), torchrun(0) }, " && "))
    local first, second =
      runs():match("^(%S+)/rank%-0.sqlite\n%1/rank%-1.sqlite\n(%S+)/rank%-0.sqlite\n%2/rank%-1.sqlite\n$")
    assert(first and second, runs())
  end)

  it("is listed, and its whole job is the latest run", function()
    folder:ok("gpuhost run s.lua && " .. torchrun(1) .. " && " .. torchrun(0))
    local listed = folder:json("gpuhost list --format json")
    assert.same({ 3, "rank-0.sqlite" }, { #listed, listed[3].file:match("[^/]*$") })
    local job = listed[3].file:match("(.*)/")
    assert.same(folder:json("gpuhost report --format json " .. job), folder:json("gpuhost report --format json"))
  end)

  it("keeps jobs apart that start together", function()
    local job = "for port in 1 2 3; do export MASTER_PORT=$port; %s & %s & done; wait"
    folder:ok(job:format(torchrun(0, "--seed $port"), torchrun(1, "--seed $port")))
    local seeds = {}
    for path in runs():gmatch("(%S+)/rank%-0") do
      local seed = gh.open(folder:path(path .. "/rank-0.sqlite")):facts().seed
      assert.equal(seed, gh.open(folder:path(path .. "/rank-1.sqlite")):facts().seed)
      seeds[seed] = true
    end
    assert.same({ true, true, true }, seeds)
  end)

  it("keeps jobs apart by what their launcher gives them", function()
    -- A shell of this name stands for MPICH's proxy. The rank is its grandchild.
    folder:ok("ln -s $(command -v sh) hydra_pmi_proxy")
    local PMI, TORCH = "PMI_SIZE=2 PMI_RANK=$rank ", "WORLD_SIZE=2 RANK=$rank LOCAL_RANK=0 "
    local RUN = "gpuhost run s.lua --seed $job"
    for _, command in ipairs({
      PMI .. [[./hydra_pmi_proxy -c 'sh -c "]] .. RUN .. [[; exit"; exit' --control-port a:$job --proxy-id $rank]],
      PMI .. "PALS_APID=$job " .. RUN,
      PMI .. "I_MPI_HYDRA_UUID=$job " .. RUN,
      TORCH .. "MASTER_ADDR=node$job " .. RUN,
      TORCH
        .. "MASTER_ADDR=localhost LOCAL_WORLD_SIZE=2 "
        .. "$(test $job = 1 || echo env LOCAL_WORLD_SIZE=1 MASTER_ADDR=b) "
        .. RUN,
    }) do
      local starts = "set -e; for start in 1:0 2:1 2:0 1:1; do export job=${start%:*} rank=${start#*:}; "
      folder:ok("rm -rf gpuhost-runs; " .. starts .. command .. "; done")
      local seeds = {}
      for path in runs():gmatch("(%S+)/rank%-0") do
        local seed = gh.open(folder:path(path .. "/rank-0.sqlite")):facts().seed
        assert.equal(seed, gh.open(folder:path(path .. "/rank-1.sqlite")):facts().seed, command)
        seeds[seed] = true
      end
      assert.same({ true, true }, seeds)
    end
  end)

  it("keeps a job together whose first host calls itself localhost", function()
    folder:ok("MASTER_ADDR=localhost " .. torchrun(0) .. " && MASTER_ADDR=node0 " .. torchrun(1))
    assert.matches("^(%S+)/rank%-0.sqlite\n%1/rank%-1.sqlite\n$", runs())
  end)

  it("prints the table on rank 0 alone, and says where each file is", function()
    local first, second = folder:ok(torchrun(0, "-o job")), folder:ok(torchrun(1, "-o job"))
    t.contains(first.out, "step")
    assert.equal("", second.out)
    t.contains(second.err, "rank 1 of 2 writes job/rank-1.sqlite")
  end)

  it("refuses variables that make no sense", function()
    t.contains(folder:shell(torchrun(2)).err, "RANK is 2, but WORLD_SIZE is only 2")
    t.contains(folder:shell("PMI_RANK=x PMI_SIZE=2 gpuhost run s.lua").err, "PMI_RANK must be a whole number, got 'x'")
  end)
end)
