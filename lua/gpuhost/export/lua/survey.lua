-- Divides a trace's time among the cases that express its operators, and the gaps that remain. The outermost operator
-- that can be expressed takes all that lies below it, so nothing is counted twice.
local call_tree = require("gpuhost.report.call_tree")
local kernel_names = require("gpuhost.report.kernel_names")
local operators = require("gpuhost.export.lua.operators")
local reasons = require("gpuhost.export.lua.reasons")
local tables = require("gpuhost.base.tables")
local translate = require("gpuhost.export.lua.translate")

local survey = {}

---@class gpuhost.SurveyedCase: gpuhost.Translation
---@field name string
---@field calls integer
---@field ns number

---@class gpuhost.SurveyedGap
---@field name string
---@field reason string
---@field ns number

---@class gpuhost.Survey
---@field cases gpuhost.SurveyedCase[] like the gaps, the costliest first
---@field gaps gpuhost.SurveyedGap[]
---@field total_ns number that of all cases and gaps
---@field is_host_time boolean the trace has no kernels, so times are those of operators on the host
---@field earlier_ns number of kernels that were launched before the capture, which is not in the total

---Gives the entry of a list that has a key, after adding `fresh` if there is none.
---@param list table[]
---@param key string
---@param fresh table
---@return table
local function entry(list, key, fresh)
  if not list[key] then
    list[key], list[#list + 1], fresh.ns, fresh.key = fresh, fresh, 0, key
  end
  return list[key]
end

---@param found gpuhost.Survey
---@param name string
---@param reason string
---@return gpuhost.SurveyedGap
local function gap(found, name, reason)
  return entry(found.gaps, name .. "\0" .. reason, { name = name, reason = reason })
end

---@param list { ns: number, key: string }[]
---@return any[] those with any time, the costliest first
local function ranked(list)
  local kept = tables.filter(list, function(item)
    return item.ns > 0
  end)
  table.sort(kept, function(a, b)
    return a.ns > b.ns or a.ns == b.ns and a.key < b.key
  end)
  return kept
end

---@param site gpuhost.Site
---@return integer
local function calls_of(site)
  return site.calls + (site.replays or 0)
end

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@param is_own boolean
---@return fun(site: gpuhost.Site): gpuhost.Translation?, string? gives a reason instead, unless the site has no row
local function translator(file, tree, is_own)
  local operator_of, known = operators.reader(file, tree, is_own), {}
  return function(site)
    if not translate.has_row(site.name, is_own, site.has_own_kernels) or calls_of(site) == 0 then
      return nil, nil
    elseif not site.shapes or site.shapes == "[]" then
      return nil, reasons.NO_SHAPES
    end
    local operator = operator_of(site)
    local work = ("%s %s %s %s"):format(operator.dtypes[1], operator.is_in_linear, operator.flops, operator.bytes)
    local key = table.concat({ site.name, site.shapes, site.details or "", work }, "\0")
    known[key] = known[key] or { translate.operator(operator) }
    return known[key][1], known[key][2]
  end
end

---Gives each site the case that takes its time, or else the gap.
---@param found gpuhost.Survey gets the cases and gaps, as yet without their times
---@param tree gpuhost.CallTree
---@param translation_of function as `translator` gives it
---@return table<gpuhost.Site, gpuhost.SurveyedCase|gpuhost.SurveyedGap>
local function owners_of(found, tree, translation_of)
  local owners, is_expressed, is_refused, has_children = {}, {}, {}, {}
  for _, site in ipairs(tree.sites) do
    has_children[site.parent or tree] = true
  end
  for _, site in ipairs(tree.sites) do
    local parent = site.parent or tree
    owners[site], is_expressed[site], is_refused[site] = owners[parent], is_expressed[parent], is_refused[parent]
    if site.kind == "op" and not is_expressed[site] and (found.is_host_time or site.total_device_ns > 0) then
      local translation, reason = translation_of(site)
      if translation then
        local key = table.concat({ site.name, translation.fields, translation.approximate or "" }, "\0")
        local case = entry(found.cases, key, tables.merge(translation, { name = site.name, calls = 0 }))
        owners[site], is_expressed[site], case.calls = case, true, case.calls + calls_of(site)
      elseif reason or not is_refused[site] then -- Otherwise the refusal of the operator around it says more.
        local why = reason or reasons.without_row(site.name, found.is_host_time and has_children[site])
        owners[site], is_refused[site] = gap(found, site.name, why), reason ~= nil
      end
    end
  end
  return owners
end

---@param file gpuhost.RunFile
---@return gpuhost.Survey
function survey.of(file)
  local tree, is_own = call_tree.read(file), not file:facts().tool.unrecorded.operators
  local is_host_time = tables.sum(tree.kernels, "device_ns") == 0
  local found = { cases = {}, gaps = {}, is_host_time = is_host_time, earlier_ns = 0, total_ns = 0 }
  local owners = owners_of(found, tree, translator(file, tree, is_own))
  local function add(owner, ns)
    owner.ns, found.total_ns = owner.ns + ns, found.total_ns + ns
  end
  for _, kernels in ipairs(tree.kernels) do
    local site = call_tree.operator_at(kernels.site)
    if kernels.origin == call_tree.BEFORE_CAPTURE then
      found.earlier_ns = found.earlier_ns + kernels.device_ns
    elseif kernels.is_replayed and (not site or not is_own and site.calls > 0) then -- That site only replayed it.
      add(gap(found, call_tree.GRAPH_LAUNCH, reasons.REPLAYED), kernels.device_ns)
    else
      add(owners[site] or gap(found, kernel_names.short(kernels.name), reasons.NO_OPERATOR), kernels.device_ns)
    end
  end
  for _, site in ipairs(is_host_time and tree.sites or {}) do
    if site.kind == "op" then
      add(owners[site], site.self_host_ns or 0)
    end
  end
  found.cases, found.gaps = ranked(found.cases), ranked(found.gaps)
  return found
end

return survey
