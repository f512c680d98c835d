local gh = require("gpuhost")
local sources = require("tests.support.export_sources")
local t = require("tests.support")
local text = require("gpuhost.base.text")

describe("the real nsys stats, on export --to nsys", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  local SUMMARIES = "cuda_gpu_kern_sum,cuda_api_sum,cuda_gpu_mem_time_sum,nvtx_sum"

  -- nsys exits with 0 even if a report fails or is skipped, so only its rows count.
  local function stats(source, reports, pending)
    local nsys = os.getenv("GPUHOST_NSYS") or folder:shell("command -v nsys").out:match("[^\n]+")
    if not nsys then
      t.skip(pending, "there is no nsys on the PATH or in GPUHOST_NSYS; scripts/setup.sh test-full fetches one")
    end
    folder:ok(("rm -f out*; gpuhost export %s -o out.sqlite"):format(text.shell_word(source)))
    folder:ok(("%s stats -r %s -f json -o out out.sqlite"):format(text.shell_word(nsys), reports))
    local rows = {}
    for name in reports:gmatch("[^,]+") do
      local path = folder:path(("out_%s.json"):format(name))
      rows[name] = t.exists(path) and require("dkjson").decode(t.read(path)) or {}
    end
    return rows
  end

  local function add(totals, name, count, ns)
    local before = totals[name] or { 0, 0 }
    totals[name] = { before[1] + count, before[2] + ns }
  end

  local function theirs(rows, name_key, count_key)
    local totals = {}
    for _, row in ipairs(rows) do
      add(totals, name_key and row[name_key] or "all", row[count_key], row["Total Time (ns)"])
    end
    return totals
  end

  local function ours(rows, prefix, ns_key)
    local totals = {}
    for _, row in ipairs(rows) do
      add(totals, prefix .. text.valid_utf8(row.name), row.calls, row[ns_key])
    end
    return totals
  end

  local function assert_same_totals(source, more, pending)
    local rows = stats(source, SUMMARIES .. more, pending)
    local file = gh.open(source:find("^/") and source or folder:path(source))
    local kernels = file:report({ by = "kernel" })
    local ranges = file:sql("SELECT name, 1 AS calls, end_ns - start_ns AS ns FROM ranges")
    local transfers = { kernels.totals.transfer_count, kernels.totals.transfer_ns }
    assert.same(ours(kernels.rows, "", "self_device_ns"), theirs(rows.cuda_gpu_kern_sum, "Name", "Instances"))
    assert.same(
      ours(file:report({ by = "api" }).rows, "", "self_host_ns"),
      theirs(rows.cuda_api_sum, "Name", "Num Calls")
    )
    assert.same(transfers, theirs(rows.cuda_gpu_mem_time_sum, nil, "Count").all or { 0, 0 })
    assert.same(ours(ranges, ":", "ns"), theirs(rows.nvtx_sum, "Range", "Instances"))
    file:close()
    return rows
  end

  it("gives our totals for two processes on GPUs, and finds the range of each kernel", function()
    local rows = assert_same_totals(sources.gpu(folder), ",cuda_gpu_mem_size_sum,nvtx_kern_sum,cuda_gpu_trace", pending)
    local sizes = t.by_name(rows.cuda_gpu_mem_size_sum, "Operation")
    assert.same({ 5, 6 }, { sizes["[CUDA memcpy Host-to-Device]"]["Total (MB)"], sizes["[CUDA memset]"]["Total (MB)"] })
    assert.same({ 6, 6 * 7001 + 15 }, theirs(rows.nvtx_kern_sum, "NVTX Range", "Kern Inst")[":inner"])
    assert.equal(18 + 6, #rows.cuda_gpu_trace)
  end)

  it("gives them for a run on the CPU, whatever its ranges are called", function()
    assert.equal(#sources.HOSTILE_NAMES, #assert_same_totals(sources.hostile(folder), "", pending).nvtx_sum)
  end)

  it("gives them for a real GPU's trace", function()
    local source = t.reference_data("traces/nsys/2026.2-pytorch-windows.sqlite", pending)
    assert.is_true(#assert_same_totals(source, "", pending).cuda_gpu_kern_sum > 0)
  end)
end)
