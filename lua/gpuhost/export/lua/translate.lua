-- Turns one operator of a trace into a case that runs, or says why there is none.
local Call = require("gpuhost.export.lua.call")
local source = require("gpuhost.export.lua.source")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local text = require("gpuhost.base.text")
local trial = require("gpuhost.export.lua.trial")

local translate = {}

local MOST_ATTEMPTS = 400

---@class gpuhost.Translation
---@field fields string Lua source for its inputs and code
---@field approximate string? how it may differ from the operator
---@field flops number? the trace's, where gh.bench would count others

---@param rows gpuhost.CaseRow[]
---@param namespace string for the names without one
---@return table<string, gpuhost.CaseRow[]>
local function by_name(rows, namespace)
  local found = {}
  for _, row in ipairs(rows) do
    for name in row[1]:gmatch("%S+") do
      name = name:find("::") and name or namespace .. name
      found[name] = tables.join(found[name] or {}, { row })
    end
  end
  return found
end

local TORCH_ROWS = by_name(require("gpuhost.export.lua.torch_rows"), "aten::")
local OWN_ROWS = by_name(require("gpuhost.export.lua.own_rows"), "")

---@param name string
---@param is_own boolean
---@return gpuhost.CaseRow[]
local function rows_of(name, is_own)
  if is_own then
    return OWN_ROWS[name:gsub("_backward$", ""):gsub("_$", "")] or {}
  end
  return TORCH_ROWS[name] or {}
end

---@param name string
---@param is_own boolean gpuhost ran the operator
---@param has_own_kernels boolean?
---@return boolean
function translate.has_row(name, is_own, has_own_kernels)
  local row = rows_of(name, is_own)[1]
  return row ~= nil and (has_own_kernels or not row.is_fused)
end

---Goes through every combination of the options that an attempt asks to choose from, the last choice changing fastest.
---@return fun(): function? iterator gives the `choose` of each attempt
local function combinations()
  local taken, counts, attempts = {}, nil, 0
  return function()
    if counts then
      while counts[1] and taken[#counts] == counts[#counts] do
        taken[#counts], counts[#counts] = nil, nil
      end
      if not counts[1] or attempts == MOST_ATTEMPTS then
        return nil
      end
      taken[#counts] = taken[#counts] + 1
    end
    counts, attempts = {}, attempts + 1
    return function(options)
      counts[#counts + 1] = #options
      taken[#counts] = taken[#counts] or 1
      return options[taken[#counts]]
    end
  end
end

---Makes a draft of our own forward operator into one of its backward pass. The run file does not say which inputs
---needed a gradient, so that is a choice.
---@param draft gpuhost.CaseDraft
---@param choose fun(options: any[]): any
local function reverse(draft, choose)
  local forward = trial.run(draft) or { shape = {}, dtype = "f32" }
  draft.gradient = { shape = forward.shape, dtype = forward.dtype }
  local is_partial = false
  for _, input in ipairs(draft.inputs) do
    local is_float = input.items ~= nil or tensor.is_float(input.dtype)
    local is_wanted = is_float and choose({ true, false })
    is_partial = is_partial or is_float and not is_wanted
    for _, member in ipairs(input.items or { input }) do
      member.requires_grad = is_wanted
    end
  end
  if is_partial then
    table.insert(draft.caveats, "guesses which inputs need a gradient")
  end
end

---@param operator gpuhost.TracedOperator
---@param row gpuhost.CaseRow
---@param choose fun(options: any[]): any
---@return gpuhost.CaseDraft? draft
---@return any result a gpuhost.TrialResult, or without a draft, the reason
local function attempt(operator, row, choose)
  local ok, draft = pcall(Call.attempt, operator, row, choose)
  if not ok then
    return nil, type(draft) == "table" and rawget(draft, "refusal") or "its arguments are not those that export knows"
  elseif operator.is_own and operator.name:find("_backward$") then
    reverse(draft, choose)
  end
  local result, problem = trial.run(draft)
  if not result then
    return nil, ("gpuhost refuses it (%s)"):format(text.shorten(text.printable(problem or ""), 120))
  end
  return draft, result
end

---@param counted number
---@param recorded number?
---@param draft gpuhost.CaseDraft
---@return boolean
local function is_near(counted, recorded, draft)
  return recorded ~= nil and math.abs(counted - recorded) <= draft.slack * recorded
end

---Our own operators were counted as their cases are, so the work tells a right guess from a wrong one.
---@param operator gpuhost.TracedOperator
---@param row gpuhost.CaseRow
---@return gpuhost.CaseDraft? draft
---@return any result as of `attempt`
local function best_attempt(operator, row)
  local nearest, nearest_result, reason
  for choose in combinations() do
    local draft, result = attempt(operator, row, choose)
    if not draft then
      reason = reason or result
    elseif operator.is_own and not is_near(result.flops, operator.flops, draft) then
      reason = "no guess of its options gives the FLOPs that were recorded"
    elseif not operator.is_own or is_near(result.bytes, operator.bytes, draft) then
      return draft, result
    elseif not nearest then
      nearest, nearest_result = draft, result
      table.insert(draft.caveats, "moves other bytes than were recorded")
    end
  end
  return nearest, nearest_result or reason
end

---@param operator gpuhost.TracedOperator with rows
---@return gpuhost.Translation?
---@return string? reason
function translate.operator(operator)
  local count = #Call.arguments_of(operator)
  local row = tables.find(rows_of(operator.name, operator.is_own), function(candidate)
    return (candidate.arity or count) == count
  end)
  if not row then
    return nil, ("export does not know its form with %s"):format(text.counted(count, "argument"))
  end
  local draft, result = best_attempt(operator, row)
  if not draft then
    return nil, result
  end
  return {
    fields = source.fields(draft),
    approximate = draft.caveats[1] and table.concat(draft.caveats, "; "),
    flops = (operator.flops or 0) > 0 and operator.flops ~= result.flops and operator.flops or nil,
  }
end

return translate
