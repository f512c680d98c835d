-- The launches and bytes of profile_step.lua's nanochat step on a GPU. These are counts, not times.
local t = require("tests.support")
local text = require("gpuhost.base.text")

local step_traffic = { MOST_LAUNCHES = 900, MOST_BYTES = 13e9 }

local STEP = "gpuhost run profile_step.lua --depth 12 --batch-size 16 --dtype bf16 --warmup 1 --format json --top 0 "
local COUNTING = "LD_LIBRARY_PATH=%s FAKE_CUDA=memory_mib=81920,sample_blocks=1,counts=counts.txt "

-- `launches` are the kernels that the fake GPU saw, the libraries' too. The rest is from a dry run for an H100:
-- `bytes` by kind of kernel, `floor_ns`, and `elementwise_bytes`, which counts norms, copies and plain sums too.
function step_traffic.count()
  local folder = t.folder()
  local fake = COUNTING:format(text.shell_word(t.GPUHOST:match("(.*)/") .. "/fake_cuda"))
  local launched = folder:json(fake .. STEP .. "--device cuda -o fake.sqlite")
  local by_kind = folder:json(STEP .. "--dry-run --gpu h100 --by kind -o dry.sqlite")
  local operators = t.by_name(folder:json("gpuhost report dry.sqlite --by op --format json --top 0").rows)
  folder:remove()
  local bytes = t.values(by_kind, "bytes")
  local sums = bytes.reduction - operators.cross_entropy.bytes - operators.cross_entropy_backward.bytes
  return {
    launches = launched.totals.kernel_count,
    attention = launched.run.attention,
    bytes = bytes,
    elementwise_bytes = bytes.elementwise + bytes.norm + bytes.copy + sums,
    floor_ns = by_kind.totals.floor_ns,
    peak_bytes = by_kind.totals.peak_bytes,
  }
end

return step_traffic
