-- The cases that a run is asked for, in order, and the choice among them.
local errors = require("gpuhost.base.errors")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

---@class gpuhost.CaseOperator
---@field name string as the config has it, which is also the benchmark's name
---@field target string the name to look up
---@field lua? gpuhost.ConfigNode its definition, if the config has one
---@field obstacle? string why its cases can be listed but not run

---@class gpuhost.Case
---@field id string
---@field operator gpuhost.CaseOperator
---@field build gpuhost.Inputs what makes a module, or a config's own operator; cases of one build share the table
---@field inputs fun(): gpuhost.Inputs
---@field params fun(): table<string, string> what tells the benchmark from the operator's others

---@class gpuhost.Plan
---@field cases gpuhost.Case[]
---@field refused { id: string, reason: string }[] operators, by name, whose cases cannot even be listed
---@field private ids table<string, integer> positions among all cases
local Plan = {}
Plan.__index = Plan

local MAX_CASES = 100000

---@return gpuhost.Plan
function Plan.new()
  return setmetatable({ cases = {}, refused = {}, ids = {} }, Plan)
end

---Fails, before any of them is made, if this many more cases are too many.
---@param count number
---@param node gpuhost.ConfigNode
function Plan:reserve(count, node)
  local total = #self.cases + count
  if total > MAX_CASES then
    local shown = total < 1e15 and text.number(total) or "over 10^15"
    node:fail("this brings the cases to %s, and the limit is %s; narrow the ranges", shown, text.number(MAX_CASES))
  end
end

---@param case gpuhost.Case
---@param node gpuhost.ConfigNode
function Plan:add(case, node)
  if self.ids[case.id] then
    node:fail("the case %s is given twice", case.id)
  end
  self.cases[#self.cases + 1], self.ids[case.id] = case, #self.cases + 1
end

---Whether `wanted` is one or more whole fields of an id; * stands for any text.
---@param wanted string
---@return fun(id: string): boolean
local function matcher(wanted)
  local pieces = {}
  for piece in ("|" .. wanted .. "|"):gmatch("[^*]+") do
    pieces[#pieces + 1] = piece
  end
  return function(id)
    local fields, at = "|" .. id .. "|", 0 ---@type string, integer?
    for _, piece in ipairs(pieces) do
      at = at and select(2, fields:find(piece, at + 1, true))
    end
    return at ~= nil
  end
end

---Keeps the cases from `resume_id` up to, but without, `stop_id`.
---@param resume_id string?
---@param stop_id string?
function Plan:keep_between(resume_id, stop_id)
  local function find(id, flag)
    return id and (self.ids[id] or errors.usage("%s: there is no case '%s'; --list names them", flag, id))
  end
  local first, stop, kept = find(resume_id, "--resume-id") or 1, find(stop_id, "--stop-id") or #self.cases + 1, {}
  if stop_id and stop <= first then
    errors.usage("no case comes before --stop-id '%s'%s", stop_id, resume_id and " from --resume-id on" or "")
  end
  for i = first, stop - 1 do
    kept[#kept + 1] = self.cases[i]
  end
  self.cases = kept
end

---Undoes the splitting of a list option at the commas between shapes.
---@param pieces string[]
---@return string[]
local function rejoin_shapes(pieces)
  local patterns = {}
  for _, piece in ipairs(pieces) do
    local continues = (patterns[#patterns] or ""):match("%f[^%z|,]%d[%dx]*$") and piece:match("^%d[%dx]*%f[%z|*]")
    patterns[#patterns + (continues and 0 or 1)] = continues and patterns[#patterns] .. "," .. piece or piece
  end
  return patterns
end

---Keeps what matches any of the patterns, or all if there are none. One that matches nothing is a usage error.
---@param patterns string[]
function Plan:keep_only(patterns)
  local is_kept = {}
  for _, wanted in ipairs(rejoin_shapes(patterns)) do
    local matches, found = matcher(wanted), false
    for _, entry in ipairs(tables.join(self.cases, self.refused)) do
      if matches(entry.id) then
        is_kept[entry], found = true, true
      end
    end
    if not found then
      errors.usage("--only '%s' matches no case; --list names them", wanted)
    end
  end
  local function kept(entries)
    local list = {}
    for _, entry in ipairs(entries) do
      list[#list + 1] = (is_kept[entry] or #patterns == 0) and entry or nil
    end
    return list
  end
  self.cases, self.refused = kept(self.cases), kept(self.refused)
end

return Plan
