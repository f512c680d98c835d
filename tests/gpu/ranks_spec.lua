local t = require("tests.support")

describe("a rank's GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  folder:script("s.lua", 'print(gh.empty({ 1 }).device, gh.empty({ 1 }, { device = "cuda" }).device)')

  local function run(variables, options)
    return folder:ok(("RANK=7 LOCAL_RANK=3 WORLD_SIZE=8 %s gpuhost run s.lua %s"):format(variables, options or ""))
  end

  it("is that of its local rank, unless --device names one", function()
    assert.equal("cuda:3\tcuda:3\n", run("FAKE_CUDA=devices=4").out)
    assert.equal("cuda:3\tcuda:3\n", run("FAKE_CUDA=devices=4", "-d cuda").out)
    assert.matches("^cuda:1\t", run("FAKE_CUDA=devices=4", "-d cuda:1").out)
  end)

  it("is the only one that the launcher has left it", function()
    local result = run("FAKE_CUDA=devices=1 CUDA_VISIBLE_DEVICES=3")
    assert.same({ "cuda:0\tcuda:0\n", "" }, { result.out, result.err })
  end)

  it("is shared, with a warning, where there are too few", function()
    local result = run("FAKE_CUDA=devices=2")
    assert.equal("cuda:1\tcuda:1\n", result.out)
    t.contains(result.err, "rank 7 shares cuda:1")
  end)
end)
