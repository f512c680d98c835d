-- How the conditions of two sides differ, and whether that forbids comparing them.
local json = require("gpuhost.base.json")
local run_options = require("gpuhost.session.run_options")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local timing = require("gpuhost.device.timing")

local conditions = {}

local MOST_NAMED_VALUES = 4

local FACTS = {} ---@type string[] the facts to compare, in the order in which their differences are listed

---Adds a fact, and then the options that are compared after it.
---@param key string
local function add_fact(key)
  FACTS[#FACTS + 1] = key
  for _, declared in ipairs(run_options.ALL) do
    if declared.compared_after == key then
      add_fact(declared.key)
    end
  end
end

for key in ("source device_model device_details world_size script overrides gpuhost_version system"):gmatch("%S+") do
  add_fact(key)
end

---@class gpuhost.Difference
---@field what string such as "device", "--batch-size", "$OMP_NUM_THREADS" or "text of the script"
---@field a string? the distinct values among A's runs; missing, like b, for the text of a source
---@field b string?

---The distinct values that a list gives, in order of appearance.
---@generic T
---@param items T[]
---@param read fun(item: T): any
---@return string[]
function conditions.distinct(items, read)
  local seen, is_seen = {}, {}
  for _, item in ipairs(items) do
    local value = read(item)
    local shown = value == nil and "none" or type(value) == "string" and value or json.encode(value)
    if not is_seen[shown] then
      seen[#seen + 1], is_seen[shown] = shown, true
    end
  end
  return seen
end

---@param a gpuhost.Side
---@param b gpuhost.Side
---@param what string
---@param read fun(file: gpuhost.SideFile): any
---@return gpuhost.Difference?
local function difference(a, b, what, read)
  local function values(of)
    local all = conditions.distinct(of.files, read)
    local rest = #all > MOST_NAMED_VALUES and (" or %d more"):format(#all - MOST_NAMED_VALUES) or ""
    return table.concat(all, " or ", 1, math.min(#all, MOST_NAMED_VALUES)) .. rest
  end
  local function of_ranks(run) -- They may differ among themselves, as in the GPU that each sees.
    return table.concat(conditions.distinct(run.files, read), "\0")
  end
  local varies = #conditions.distinct(tables.join(a.runs, b.runs), of_ranks) > 1
  return varies and { what = what, a = values(a), b = values(b) } or nil
end

---@param a gpuhost.Side
---@param b gpuhost.Side
---@return gpuhost.Difference[]
function conditions.differences(a, b)
  local list = {}
  local function compare_members(read_table, title)
    local keys = {}
    for _, file in ipairs(tables.join(a.files, b.files)) do
      keys = tables.merge(keys, read_table(file))
    end
    for _, key in ipairs(tables.sorted_keys(keys)) do
      list[#list + 1] = difference(a, b, title(tostring(key)), function(file)
        return read_table(file)[key]
      end)
    end
  end
  for _, key in ipairs(FACTS) do
    list[#list + 1] = difference(a, b, key:gsub("_", " "), function(file)
      return file.facts[key]
    end)
  end
  compare_members(function(file)
    return file.facts.options
  end, function(key)
    return "--" .. key:gsub("_", "-")
  end)
  compare_members(function(file)
    return file.facts.environment
  end, function(key)
    return "$" .. key
  end)
  local first_source = #list + 1
  compare_members(function(file)
    return file.sources
  end, function(name)
    return "text of " .. (name == "" and "the script" or name)
  end)
  for i = first_source, #list do
    list[i].a, list[i].b = nil, nil
  end
  return list
end

---Whether the sides ran other code.
---@param differences gpuhost.Difference[]
---@return boolean
function conditions.has_code_changed(differences)
  for _, found in ipairs(differences) do
    if not found.a or found.what == "overrides" or found.what == "gpuhost version" then
      return true
    end
  end
  return false
end

---The kernels of either side that do not repeat bit for bit, as text.
---@param a gpuhost.Side
---@param b gpuhost.Side
---@return string? kernels
---@return string? sides such as "A and B"
function conditions.nondeterministic(a, b)
  local kernels, labels = {}, {}
  for _, of in ipairs({ a, b }) do
    for _, file in ipairs(of.files) do
      if file.facts.nondeterministic then
        kernels[file.facts.nondeterministic], labels[of.label] = true, true
      end
    end
  end
  if next(kernels) then
    return table.concat(tables.sorted_keys(kernels), " and "), table.concat(tables.sorted_keys(labels), " and ")
  end
end

---@param file gpuhost.SideFile
---@return string
local function hardware(file)
  local kind, model = (file.facts.device or "unknown"):gsub(":%d+$", ""), file.facts.device_model
  return model and ("%s (%s)"):format(kind, model) or kind
end

---@param a gpuhost.Side
---@param b gpuhost.Side
---@param device_of fun(file: gpuhost.SideFile): string
---@param tool_title string
---@param tool_of fun(file: gpuhost.SideFile): string
---@return string[]
local function problems_with(a, b, device_of, tool_title, tool_of)
  local problems = {}
  local function require_equal(what, read)
    local found = difference(a, b, what, read)
    problems[#problems + 1] = found and ("the %s is %s in A and %s in B"):format(what, found.a, found.b)
  end
  require_equal("device", device_of)
  require_equal(tool_title, tool_of)
  for _, file in ipairs(tables.join(a.files, b.files)) do
    local facts = file.facts
    if facts.status ~= "finished" then
      problems[#problems + 1] = ("the status of %s is %s"):format(facts.file, facts.status or "unknown")
    end
    if (facts.missing_events or 0) > 0 then
      problems[#problems + 1] = ("%s lacks %s"):format(facts.file, text.counted(facts.missing_events, "event"))
    end
  end
  return problems
end

---What makes the sides unfit for a gate, whatever their rows.
---@param a gpuhost.Side
---@param b gpuhost.Side
---@param is_traced boolean whether the figures come from traces
---@return string[]
function conditions.problems(a, b, is_traced)
  return problems_with(a, b, hardware, "timer", function(file)
    return (file.facts.source or "gpuhost") .. (is_traced and file.facts.untimed_reason and " without GPU times" or "")
  end)
end

---The same for counts by line. Those of emulated kernels do not depend on the CPU.
---@param a gpuhost.Side
---@param b gpuhost.Side
---@return string[]
function conditions.problems_of_counts(a, b)
  local function device_of(file)
    return file.facts.source and hardware(file) or "cpu"
  end
  return problems_with(a, b, device_of, "source of the counts", function(file)
    return file.facts.source or "the PTX on the CPU"
  end)
end

---A warning, if any run has times of emulated kernels.
---@param a gpuhost.Side
---@param b gpuhost.Side
---@return string?
function conditions.emulation(a, b)
  local is_emulated = {}
  for _, file in ipairs(tables.join(a.files, b.files)) do
    for _, name in ipairs(file.facts.emulated) do
      is_emulated[tostring(name)] = true
    end
  end
  local warning =
    "times of %s are emulated and say nothing about a GPU; --by source compares the counts of traced launches"
  return next(is_emulated) and warning:format(table.concat(tables.sorted_keys(is_emulated), ", ")) or nil
end

---What makes the figures weaker without forbidding the comparison.
---@param a gpuhost.Side
---@param b gpuhost.Side
---@return string[]
function conditions.warnings(a, b)
  local warnings = {}
  if #a.runs == 1 or #b.runs == 1 then
    warnings[1] = "one run cannot show the noise between processes; compare folders from gpuhost run --repeat 3"
  end
  for _, of in ipairs({ a, b }) do
    local least, backlog, own_work_ns = math.huge, 0, 0
    for _, file in ipairs(of.files) do
      least = math.min(least, file.facts.cpu_wait_share or 0)
      backlog = backlog + (file.facts.backlog_count or 0)
      own_work_ns = own_work_ns + (file.facts.own_work_ns or 0)
    end
    if backlog > 0 then
      warnings[#warnings + 1] = ("left out of %s: %s launched before the capture"):format(
        of.label,
        text.counted(backlog, "kernel")
      )
    end
    if own_work_ns > 0 then
      local warning = "left out of %s: %s in which gpuhost checked or compiled something at its first use"
      warnings[#warnings + 1] = warning:format(of.label, text.duration(own_work_ns))
    end
    if least > timing.CONTENDED_SHARE then
      warnings[#warnings + 1] = ("threads of %s waited for a core %s of the time or more"):format(
        of.label,
        text.percent(least)
      )
    end
  end
  return warnings
end

return conditions
