-- The operator benchmarks of bench_ops.lua: which cases there are, and listing or running them.
local C = require("gpuhost.base.capi")
local config = require("gpuhost.opbench.config")
local errors = require("gpuhost.base.errors")
local gh = require("gpuhost")
local host = require("gpuhost.base.host")
local inputs = require("gpuhost.opbench.inputs")
local log = require("gpuhost.base.log")
local measure = require("gpuhost.opbench.measure")
local output = require("gpuhost.base.output")
local subject = require("gpuhost.opbench.subject")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local opbench = {}

---@param opts table the script's
---@return gpuhost.Plan
local function choose_cases(opts)
  if opts.config and (#opts.op > 0 or #opts.dtype > 0) then
    errors.usage("--config names its own operators and types; pick among its cases with --only")
  elseif #opts.op == 0 and (opts.shape or #opts.args > 0) then
    errors.usage("%s needs --op", opts.shape and "--shape" or "--args")
  end
  local plan = opts.config and config.from_file(opts.config) or config.from_options(opts)
  plan:keep_between(opts.resume_id, opts.stop_id)
  plan:keep_only(opts.only)
  return plan
end

---Says at once what is left out and why, and returns a function that fails the run for it.
---@param skipped { id: string, reason: string }[]
---@return fun()
local function announce(skipped)
  local names = {}
  for i, entry in ipairs(skipped) do
    log.warning("skipping %s: %s", entry.id, entry.reason)
    names[i] = entry.id
  end
  return function()
    if #names > 0 then
      errors.raise("skipped %s: %s", text.counted(#names, "operator"), table.concat(names, ", "))
    end
  end
end

---Prints the ids, one a line. No device is opened, and no operator looked up.
---@param opts table the script's
---@param with_arguments boolean after a tab
function opbench.list(opts, with_arguments)
  local settings = host.settings() --[[@as table]]
  if settings.format ~= "table" then
    errors.usage("the list of cases is plain text, so it takes no --format")
  end
  C.gh_stdout_divert(true) -- A Lua config may print.
  local plan = choose_cases(opts)
  C.gh_stdout_divert(false)
  local finish = announce(plan.refused)
  output.write(table.concat(tables.map(plan.cases, function(case)
    if not with_arguments then
      return case.id .. "\n"
    end
    local build = case.params().build
    return ("%s\t%s%s\n"):format(case.id, inputs.describe(case.inputs()), build and "\t" .. build or "")
  end)))
  finish()
end

---Measures every case whose operator we have, and then fails if there were others.
---@param opts table the script's
function opbench.run(opts)
  local plan = choose_cases(opts)
  local skipped, obstacles, cases, turns = tables.join(plan.refused), {}, {}, {}
  for _, case in ipairs(plan.cases) do
    local about = case.operator
    if obstacles[about] == nil then
      obstacles[about] = subject.obstacle(about) or false
      skipped[#skipped + 1] = obstacles[about] and { id = about.name, reason = obstacles[about] } or nil
    end
    if not obstacles[about] then
      cases[case.id], turns[#turns + 1] = case, { id = case.id }
    end
  end
  local finish = announce(skipped)
  if #turns > 0 then
    local timing = measure.timing(opts)
    gh.sweep(turns, function(turn)
      measure.case(cases[turn.id], timing)
    end)
  end
  finish()
end

return opbench
