-- gpuhost doctor: what this machine has, what is missing, and how to get it.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local command = require("gpuhost.cli.command")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local grid = require("gpuhost.base.grid")
local json = require("gpuhost.base.json")
local option = require("gpuhost.base.option")
local output = require("gpuhost.base.output")
local selftest = require("gpuhost.selftest")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local GRAMMAR = {
  usage = "gpuhost doctor [--selftest] [options]",
  description = "Show the driver, the GPUs and NVIDIA's libraries, and the remedy for whatever is amiss. Exits with 1 "
    .. "if a machine with an NVIDIA driver has a problem, or the self-test finds one.",
  groups = {
    {
      title = "Options",
      options = {
        option.declare("selftest", { default = false, help = "also check the GPU's results against the CPU's" }),
        option.declare("device", { default = "cuda", short = "d", help = "what the self-test checks" }, {
          placeholder = "cuda[:N]|cpu",
          expected = "cuda, cuda:N or cpu",
          accepts = devices.parse,
        }),
        option.declare("only", { default = {}, help = "only the checks with this in their name; may be repeated" }),
        option.declare("format", { default = "table", choices = { "table", "json" }, help = "how to print" }),
      },
    },
  },
}

local WITHOUT = {
  cuBLASLt = "the cuda device needs it",
  CUPTI = "until then, traces have no GPU times",
  cuDNN = "until then, attention runs as matmul and softmax",
  NVRTC = "until then, attention runs as matmul and softmax",
}

---@class gpuhost.Finding
---@field subject string
---@field found string?
---@field path string?
---@field problem string?

---@return gpuhost.Finding
local function survey_cpu()
  local out = ffi.new("gh_device *[1]")
  if C.gh_device_open("cpu", 0, 0, out) ~= C.GH_OK then
    return { subject = "cpu", problem = errors.from_host() }
  end
  local info = C.gh_device_describe(out[0])
  local found =
    table.concat({ ffi.string(info.model), text.counted(info.threads, "thread"), ffi.string(info.details) }, ", ")
  C.gh_device_release(out[0])
  return { subject = "cpu", found = found }
end

---@return gpuhost.Finding[]
local function survey()
  local raw, findings = ffi.new("gh_finding[?]", C.GH_MAX_FINDINGS), { survey_cpu() }
  for i = 0, C.gh_doctor_survey(raw) - 1 do
    local finding = {}
    for _, key in ipairs({ "subject", "found", "path", "problem" }) do
      finding[key] = raw[i][key][0] ~= 0 and ffi.string(raw[i][key]) or nil
    end
    findings[#findings + 1] = finding
  end
  return findings
end

---@param findings gpuhost.Finding[]
---@return string[] usable the GPUs that open
---@return boolean is_well
local function judge(findings)
  local usable, has_problem = {}, false
  local has_driver = C.gh_path_kind("/proc/driver/nvidia/version") ~= C.GH_PATH_MISSING
  for _, finding in ipairs(findings) do
    usable[#usable + 1] = finding.subject:match("^cuda:") and not finding.problem and finding.subject or nil
    has_driver = has_driver or finding.subject == "driver" and finding.path ~= nil
    has_problem = has_problem or finding.problem ~= nil
  end
  return usable, not (findings[1].problem or has_driver and has_problem)
end

---@param label string
---@param sentence string
local function print_line(label, sentence)
  local phrases = {}
  for phrase in (sentence .. ", "):gmatch("(.-), ") do
    phrases[#phrases + 1] = phrase
  end
  output.write(grid.phrases(label, phrases))
end

---@param findings gpuhost.Finding[]
---@param usable string[]
local function print_findings(findings, usable)
  for _, finding in ipairs(findings) do
    print_line(finding.subject, (finding.found or "none") .. (finding.path and ", at " .. finding.path or ""))
    if finding.problem then
      local effect = WITHOUT[finding.subject]
      print_line("", "PROBLEM: " .. finding.problem .. (effect and " (" .. effect .. ")" or ""))
    end
  end
  output.write(("\nScripts run on %s.\n"):format(usable[1] == "cuda:0" and "cuda:0" or "the cpu"))
end

---@param results gpuhost.SelfResult[]
---@return integer failed
---@return string summary
local function add_up(results)
  local counts, seconds = { ok = 0, failed = 0, skipped = 0 }, 0
  for _, result in ipairs(results) do
    counts[result.status], seconds = counts[result.status] + 1, seconds + result.seconds
  end
  return counts.failed,
    ("%d passed, %d failed and %d skipped in %.0f s"):format(counts.ok, counts.failed, counts.skipped, seconds)
end

return command.new(GRAMMAR, function(values, positional)
  if positional[1] then
    errors.usage("unexpected argument '%s'", positional[1])
  elseif #values.only > 0 and not values.selftest then
    errors.usage("--only goes with --selftest")
  end
  local findings, is_table = survey(), values.format == "table"
  local usable, is_well = judge(findings)
  if is_table then
    print_findings(findings, usable)
  end

  local device, results = devices.parse(values.device), nil
  local can_test = device == "cpu" or tables.contains(usable, device)
  if values.selftest and can_test then
    output.write(is_table and ("\nSelf-test of %s against the cpu:\n"):format(device) or "")
    results = selftest.run(device --[[@as string]], values.only, is_table and selftest.print or function() end)
    local failed, summary = add_up(results)
    output.write(is_table and summary .. "\n" or "")
    is_well = failed == 0
  end
  if not is_table then
    output.write(json.encode(
      json.object({
        findings = tables.map(findings, function(finding)
          return json.object(finding, { "subject", "found", "path", "problem" })
        end),
        selftest = results and tables.map(results, function(result)
          return json.object(result, { "name", "status", "cases", "seconds", "messages" })
        end),
      }, { "findings", "selftest" }),
      2
    ) .. "\n")
  end
  if values.selftest and not can_test then
    errors.raise("there is no usable %s to test; --device cpu tests the cpu's own layouts and graphs", device)
  end
  return is_well and 0 or 1
end)
