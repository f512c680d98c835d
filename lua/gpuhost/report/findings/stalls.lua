-- The findings about calls that make the host wait for the GPU: reads of its values, and copies of pageable memory.
local call_tree = require("gpuhost.report.call_tree")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local wording = require("gpuhost.report.findings.wording")

local stalls = {}

-- With a shorter copy, or a smaller share of the host's wait there, the wait is what matters.
local LEAST_COPY_NS, LEAST_SHARE_OF_WAIT = 20e3, 0.1
-- What a copy's time is taken to shrink to, once it needs no staging.
local PINNED_SCALE = 0.5

local PYTHON_NAMES = { ["aten::item"] = ".item()", ["aten::_local_scalar_dense"] = ".item()", item = ":item()" }

---What the program called: the outermost of the built-in operators around a call, or else the call.
---@param label gpuhost.TimeLabel
---@return string
local function caller_of(label)
  local operator = call_tree.operator_at(label.site)
  while operator and operator.parent and operator.parent.name:find("^aten::") and not PYTHON_NAMES[operator.name] do
    operator = operator.parent
  end
  return operator and (PYTHON_NAMES[operator.name] or operator.name) or label.name or "a call"
end

---@class gpuhost.Stall
---@field name string
---@field where gpuhost.Where
---@field labels table<gpuhost.TimeLabel, true>
---@field sites table<gpuhost.Site|false, true>
---@field count number
---@field total_ns number

---@param context gpuhost.FindingContext
---@param labels gpuhost.TimeLabel[]
---@return gpuhost.Stall[]
local function by_caller(context, labels)
  local list, by_key = {}, {}
  for _, label in ipairs(labels) do
    local where, name = wording.where(label.site, context.modules), caller_of(label)
    local key = name .. wording.place(where):gsub("[# ]%d+$", "")
    if not by_key[key] then
      by_key[key] = { name = name, where = where, labels = {}, sites = {}, count = 0, total_ns = 0 }
      list[#list + 1] = by_key[key]
    end
    local stall = by_key[key]
    stall.sites[label.site or false], stall.labels[label] = true, true
    stall.count, stall.total_ns = stall.count + label.count, stall.total_ns + label.total_ns
  end
  return list
end

---@param stall gpuhost.Stall
---@return gpuhost.Candidate
local function pageable_copy(stall)
  return {
    id = "pageable_copy",
    text = ("%s%s copies pageable memory %s, for %s"):format(
      wording.short(stall.name),
      wording.place(stall.where),
      text.counted(stall.count, "time"),
      text.duration(stall.total_ns)
    ),
    change = "a non-blocking copy of pinned memory",
    where = stall.where,
    evidence = { name = stall.name, calls = stall.count, copy_ns = stall.total_ns },
    replay = {
      scale_of = function(label)
        return stall.labels[label] and PINNED_SCALE
          or label.use == "wait" and stall.sites[label.site or false] and -1
          or nil
      end,
    },
    most_ns = stall.total_ns / LEAST_SHARE_OF_WAIT,
  }
end

---@param stall gpuhost.Stall
---@return gpuhost.Candidate
local function host_sync(stall)
  return {
    id = "host_sync",
    text = ("%s%s stalls the queue: the host waits for the GPU %s, for %s"):format(
      wording.short(stall.name),
      wording.place(stall.where),
      text.counted(stall.count, "time"),
      text.duration(stall.total_ns)
    ),
    change = "not waiting there",
    where = stall.where,
    evidence = { name = stall.name, calls = stall.count, wait_ns = stall.total_ns },
    replay = {
      scale_of = function(label)
        return stall.labels[label] and -1 or nil
      end,
    },
    most_ns = stall.total_ns,
  }
end

---@param context gpuhost.FindingContext
---@param graph gpuhost.Dependencies
---@return gpuhost.Candidate[]
function stalls.find(context, graph)
  local copies_at, wait_ns_at = {}, {}
  local labels = tables.filter(graph.labels, function(label)
    return context.tree.is_whole or label.site and label.site.is_selected
  end)
  for _, label in ipairs(labels) do
    wait_ns_at[label.site or false] = (wait_ns_at[label.site or false] or 0)
      + (label.use == "wait" and label.total_ns or 0)
  end
  local copies = tables.filter(labels, function(label)
    local least_ns = math.max(LEAST_COPY_NS * label.count, LEAST_SHARE_OF_WAIT * wait_ns_at[label.site or false])
    local is_large = label.use == "pageable_copy" and label.total_ns >= least_ns
    copies_at[label.site or false] = is_large or copies_at[label.site or false]
    return is_large
  end)
  local waits = tables.filter(labels, function(label)
    return label.use == "wait" and not copies_at[label.site or false]
  end)
  return tables.join(
    tables.map(by_caller(context, copies), pageable_copy),
    tables.map(by_caller(context, waits), host_sync)
  )
end

return stalls
