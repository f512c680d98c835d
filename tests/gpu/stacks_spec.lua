local stacks = require("tests.support.stacks")
local t = require("tests.support")

describe("stacks on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  stacks.check(it, assert, folder, "cuda", "cuLaunchKernel")
  stacks.check_folded(it, assert, folder, "cuda")

  it("are taken in every API call, outside operators too, without CUPTI's own frames", function()
    local file = folder:record("gh.trace.start()\ngh.tensor({ 1, 2 })\ngh.sync()\ngh.trace.stop()", "--stacks native")
    local wait =
      file:sql("SELECT * FROM api_calls WHERE op_id IS NULL AND name LIKE '%Synchronize' ORDER BY start_ns")[1]
    assert.equal("main (main chunk):4 " .. wait.name, stacks.outline(file, wait.stack_id, "main " .. wait.name))
    assert.equal("(main chunk):3", stacks.outline(file, file:sql("SELECT stack_id FROM transfers")[1].stack_id))
    assert.same({ 0 }, t.column(file, "SELECT count(*) FROM api_calls WHERE stack_id IS NULL"))
    assert.same({ 0 }, t.column(file, "SELECT count(*) FROM stacks WHERE module LIKE '%libcupti%'"))
  end)
end)
