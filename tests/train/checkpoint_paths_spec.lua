local t = require("tests.support")

describe("a checkpoint", function()
  it("has ~ for the home folder, and resumes in another's", function()
    local folder = t.folder()
    finally(function()
      folder:remove()
    end)
    folder:ok("mkdir alice && seq 2000 >alice/text.txt")
    local train = "gpuhost run train.lua --threads 1 --peak-tflops 1 --sample-tokens 2 --checkpoint c.safetensors "
    folder:ok("export HOME=$PWD/alice; " .. train .. "--depth 1 --seq-len 8 --batch-size 2 --steps 1 --data ~/text.txt")
    assert.is_nil(t.read(folder:path("c.safetensors")):find("alice"))
    local resume = "mv alice bob; export HOME=$PWD/bob; " .. train .. "--resume c.safetensors --steps 2 --format json"
    assert.same({ "~/text.txt" }, folder:json(resume).run.options.data)
  end)

  it("that has changed since a run resumed from it stops that run's rerun", function()
    local folder = t.folder()
    finally(function()
      folder:remove()
    end)
    local train =
      "gpuhost run train.lua --threads 1 --peak-tflops 1 --sample-tokens 0 --eval-batches 0 --checkpoint c.st "
    folder:ok(train .. "--depth 1 --seq-len 8 --batch-size 2 --steps 1; cp c.st first.st")
    for _, flags in ipairs({ "", " --trace" }) do
      folder:ok("cp first.st c.st; " .. train .. "--resume c.st --steps 2 -o r.sqlite --force" .. flags)
      local result = folder:shell("gpuhost rerun r.sqlite")
      assert.equal(1, result.code)
      assert.is_nil(result.out:find("data: "))
      t.contains(result.err, "the starting checkpoint 'c.st' has changed since")
    end
    folder:ok("cp first.st c.st; gpuhost rerun r.sqlite")
  end)
end)
