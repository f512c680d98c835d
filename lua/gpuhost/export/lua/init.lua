-- A script of gh.bench cases for the costliest operators of a trace.
local errors = require("gpuhost.base.errors")
local log = require("gpuhost.base.log")
local output = require("gpuhost.export.output")
local secrets = require("gpuhost.base.secrets")
local source = require("gpuhost.export.lua.source")
local summary = require("gpuhost.export.lua.summary")
local survey = require("gpuhost.export.lua.survey")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local script = {}

local ENOUGH_SHARE, MOST_CASES = 0.95, 100

local OPENING = [[
local gh = require("gpuhost")
local traced = require("gpuhost.opbench.traced")
local tensor = traced.tensor

local cases = {]]

local CLOSING = [[
}

local opts = gh.options({
  case = { default = {}, type = "integer", min = 1, max = #cases, help = "only these cases, by number" },
  cache = { default = "cold", choices = { "cold", "warm" }, help = "the cache's state before each call" },
  budget_ms = { default = 500, min = 1, help = "the time for sampling each case" },
})

local numbers, total_ns = { unpack(opts.case) }, 0
for number = 1, numbers[1] and 0 or #cases do
  numbers[number] = number
end

gh.sweep({ case = numbers }, function(p)
  local case = cases[p.case]
  local body, setup = traced.prepare(case)
  local result = gh.bench(case.name, {
    params = traced.params(case, p.case),
    setup = setup,
    flops = case.flops,
    cache = opts.cache,
    budget_ms = opts.budget_ms,
  }, body)
  total_ns = total_ns + case.calls * (result.median_ns or 0 / 0)
end)

if total_ns == total_ns then
  gh.metric("all_calls_ms", total_ns / 1e6) -- Each case counts as often as the trace calls it.
end
]]

---@param cases gpuhost.SurveyedCase[]
---@param top integer?
---@return gpuhost.SurveyedCase[]
local function costliest(cases, top)
  local most = top == 0 and #cases or top or MOST_CASES
  local chosen, wanted_ns = {}, top and math.huge or ENOUGH_SHARE * tables.sum(cases, "ns")
  while wanted_ns > 0 and #chosen < math.min(most, #cases) do
    chosen[#chosen + 1] = cases[#chosen + 1]
    wanted_ns = wanted_ns - chosen[#chosen].ns
  end
  return chosen
end

---@param case gpuhost.SurveyedCase
---@param number integer
---@param found gpuhost.Survey
---@return string
local function case_text(case, number, found)
  local heading = "  { -- Case %d: %s of the time, at %s a call in the trace"
  local lines = {
    heading:format(number, summary.share(case.ns, found), text.duration(case.ns / case.calls)),
    ("    name = %s,\n    calls = %d,"):format(source.literal(case.name), case.calls),
  }
  if case.approximate then
    lines[#lines + 1] = ("    approximate = %s,"):format(source.literal(case.approximate))
  end
  if case.flops then
    lines[#lines + 1] = ("    flops = %s, -- as the trace's report counts them"):format(source.literal(case.flops))
  end
  return table.concat(tables.join(lines, { case.fields, "  }," }), "\n")
end

---@param file gpuhost.ExportPart
---@return string
local function title_of(file)
  local name = tostring(file:facts().source_file or file.path):match("[^/]*$")
  local title = file.within and ("'%s' in %s"):format(file.within, name) or name
  return text.shorten(text.printable(secrets.from_text(title)), 200)
end

---The script. It also tells the user what the script covers, and raises if that is nothing.
---@param file gpuhost.RunFile
---@param top integer? how many cases; 0 for all
---@return string
function script.text(file, top)
  local found = survey.of(file)
  local chosen, gaps = costliest(found.cases, top), summary.gaps(found)
  if not chosen[1] then
    errors.raise("nothing in '%s' can be expressed as a benchmark: %s", file.path, summary.cause(found))
  end
  local title = title_of(file --[[@as gpuhost.ExportPart]])
  local lines = { ("-- The costliest operators of %s, from gpuhost export.\n--"):format(title) }
  for _, sentence in ipairs(summary.coverage(found, chosen)) do
    lines[#lines + 1] = source.comment(sentence .. ".", "-- ")
    log.info("%s", sentence)
  end
  lines[#lines + 1] = gaps[1] and "--\n-- Not expressed:"
  for _, sentence in ipairs(gaps) do
    lines[#lines + 1] = source.comment(sentence .. ".", "--   ", "--     ")
    log.info("not expressed: %s", sentence)
  end
  lines[#lines + 1] = OPENING
  for number, case in ipairs(chosen) do
    lines[#lines + 1] = case_text(case, number, found)
  end
  return table.concat(lines, "\n") .. "\n" .. CLOSING
end

---@param job gpuhost.ExportJob
function script.write(job)
  local written = script.text(job.file, job.top)
  output.with(job, function(opened)
    opened:write(written)
  end)
end

return script
