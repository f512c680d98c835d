-- The findings about chains of small kernels that could be one.
local call_tree = require("gpuhost.report.call_tree")
local kernel_names = require("gpuhost.report.kernel_names")
local steps = require("gpuhost.session.steps")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local wording = require("gpuhost.report.findings.wording")

local fusion = {}

local FUSABLE = { elementwise = true, copy = true, reduction = true }
local MOST_NAMES = 4
-- About what an operator costs the host. It only decides which groups are worth a replay.
local LAUNCH_NS = 20e3

---A compiler has fused Triton's kernels already. A loss or a softmax is a fused reduction.
---@param kind string?
---@param name string a kernel's
---@param site gpuhost.Site?
---@return boolean
local function is_fusable(kind, name, site)
  local operator = call_tree.operator_at(site)
  local is_plain = kind ~= "reduction" or operator and (operator.name:find("sum$") or operator.name:find("mean$"))
  return FUSABLE[kind] and is_plain and not name:find("^triton_") or false
end

---@param labels gpuhost.TimeLabel[] of one group
---@return string names of the operators with the most time
---@return gpuhost.Site? site with the most time
local function members_of(labels)
  local ns_by_name, longest = {}, labels[1]
  for _, label in ipairs(labels) do
    local operator = call_tree.operator_at(label.site)
    -- Old traces of PyTorch have steps as operators.
    local name = operator and not steps.number_in(operator.name) and operator.name:gsub("^aten::", "")
      or kernel_names.short(label.name)
    ns_by_name[name], longest =
      (ns_by_name[name] or 0) + label.total_ns, label.total_ns > longest.total_ns and label or longest
  end
  local names = tables.sorted_keys(ns_by_name)
  table.sort(names, function(a, b)
    return ns_by_name[a] > ns_by_name[b] or ns_by_name[a] == ns_by_name[b] and a < b
  end)
  return wording.short(
    table.concat(names, ", ", 1, math.min(#names, MOST_NAMES)) .. (#names > MOST_NAMES and ", ..." or "")
  ),
    longest.site
end

---Kernels are grouped by the class of their module, or else by their range.
---@param context gpuhost.FindingContext
---@param graph gpuhost.Dependencies
---@return gpuhost.Candidate[]
function fusion.find(context, graph)
  local numbers, number_of, members = {}, {}, {}
  for _, label in ipairs(graph.labels) do
    local is_ours = label.use == "kernel" and label.kernels and label.kernels[1].origin ~= call_tree.BEFORE_CAPTURE
    if is_ours and is_fusable(label.kind, assert(label.name), label.site) then
      local where = wording.where(label.site, context.modules)
      local key = where.class or (where.range or ""):gsub("%d+", "")
      numbers[key] = numbers[key] or #members + 1
      number_of[label], members[numbers[key]] = numbers[key], members[numbers[key]] or {}
      table.insert(members[numbers[key]], label)
    end
  end
  local all_sums = graph:chains(function(label)
    return number_of[label]
  end, #members)
  local found = {}
  for number, sums in ipairs(all_sums) do
    local names, site = members_of(members[number])
    local where = wording.where(site, context.modules)
    found[number] = {
      id = "fusable_chains",
      text = ("%s%s (%s) run in %s and take %s"):format(
        text.counted(sums.kernel_count, "memory-bound kernel"),
        wording.place(where),
        names,
        text.counted(sums.chain_count, "chain"),
        text.duration(sums.kernel_ns)
      ),
      change = "fusing each chain",
      where = where,
      evidence = { kernel_count = sums.kernel_count, chain_count = sums.chain_count, device_ns = sums.kernel_ns },
      replay = {
        group_of = function(label)
          return number_of[label] == number and 1 or nil
        end,
      },
      most_ns = sums.saved_ns + (sums.kernel_count - sums.chain_count) * LAUNCH_NS,
    }
  end
  return found
end

return fusion
