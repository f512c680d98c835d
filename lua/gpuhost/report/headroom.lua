-- What a report says of the whole: its floor, its MFU, its kinds of work and its serving phases.
local call_tree = require("gpuhost.report.call_tree")
local floors = require("gpuhost.report.floors")
local kinds = require("gpuhost.report.kinds")
local phases = require("gpuhost.report.phases")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local headroom = { KEYS = tables.words("flops bytes modelled_ns floor_ns headroom_ns bound mfu") }

-- With more than this share of the products' time unmodelled, MFU is unknown.
local MOST_UNMODELLED = 0.05
local PRODUCTS = { matmul = true, attention = true, convolution = true }

---@class gpuhost.Headroom
---@field kind_ns table<string, number>
---@field early_ns number of kernels that were launched before the capture
---@field flops_by_type table<string, number>
---@field phases table[] rows

---The time in which the GPUs could have worked on the modelled products.
---@param built gpuhost.Report
---@param early_ns number
---@return number
local function available_ns(built, early_ns)
  local ns = 0
  for _, device in ipairs(built.devices) do
    ns = ns + math.max(device.busy_ns or math.huge, built.window_ns - device.edge_idle_ns)
  end
  return ns - early_ns
end

---Fills in headroom.KEYS of the totals, and the report's `headroom`.
---@param built gpuhost.Report
---@param tree gpuhost.CallTree
function headroom.add_to(built, tree)
  local totals, kind_of, sums = built.totals, kinds.classifier(built.run), {}
  local found, product_ns, unmodelled_ns =
    { kind_ns = {}, flops_by_type = {}, early_ns = 0, phases = phases.rows(tree) }, 0, 0
  for _, kernels in ipairs(tree.kernels) do
    local kind = kind_of(kernels.name, kernels.site)
    found.kind_ns[kind] = (found.kind_ns[kind] or 0) + kernels.device_ns
    floors.add_kernels(sums, kernels)
    if kernels.origin == call_tree.BEFORE_CAPTURE then
      found.early_ns = found.early_ns + kernels.device_ns
    elseif PRODUCTS[kind] then
      product_ns, unmodelled_ns =
        product_ns + kernels.device_ns, unmodelled_ns + (kernels.each and 0 or kernels.device_ns)
    end
  end
  for _, site in ipairs(tree.sites) do
    for _, key in ipairs(site == site.unit and { "flops", "bytes" } or {}) do
      totals[key] = site.cost[key] and (totals[key] or 0) + site.cost[key] or totals[key]
    end
    for element, flops in pairs(site == site.unit and site.cost.flops_by_type or {}) do
      found.flops_by_type[element] = (found.flops_by_type[element] or 0) + flops
    end
  end
  sums.modelled_ns = totals.kernel_ns and (sums.modelled_ns or 0)
  floors.derive(sums)
  totals.modelled_ns, totals.floor_ns, totals.headroom_ns, totals.bound =
    sums.modelled_ns, sums.floor_ns, sums.headroom_ns, sums.bound
  local is_known = (sums.product_ns or 0) > 0 and unmodelled_ns <= MOST_UNMODELLED * product_ns and totals.idle_ns
  local ns = is_known and not built.limits.is_other and available_ns(built, found.early_ns) or 0
  totals.mfu, built.headroom = ns > 0 and ns < math.huge and sums.product_ns / ns or nil, found
end

---The bandwidth, and the peak of the type that most FLOPs are in.
---@param built gpuhost.Report
---@return string
local function limits_phrase(built)
  local limits, flops_by_type, element = assert(built.limits), built.headroom.flops_by_type, nil
  for _, name in ipairs(tables.sorted_keys(flops_by_type)) do
    element = limits.tflops[name] and flops_by_type[name] > (flops_by_type[element] or 0) and name or element
  end
  local rate = element and ("%s in %s and "):format(text.rate(1000 * limits.tflops[element], "FLOP/s"), element) or ""
  local whose = limits.is_measured and "the CPU's measured" or ("the %s's"):format(limits.title)
  return ("at %s %s%s"):format(whose, rate, text.rate(limits.gb_per_s, "B/s"))
end

---@param built gpuhost.Report
---@return string[]?
local function floor_phrases(built)
  local totals, early_ns = built.totals, built.headroom.early_ns
  if not totals.floor_ns then
    local lacks_limits = (totals.modelled_ns or 0) > 0 and not built.limits and built.run.device ~= "cpu"
    local lacks_shapes = built.run.source_file
      and totals.op_count > 0
      and totals.modelled_ns == 0
      and totals.kernel_ns > 0
      and not totals.flops
    return lacks_limits and { "unknown, as are this GPU's limits", "--gpu NAME gives them" }
      or lacks_shapes and { "unknown without the operators' shapes, which PyTorch records with record_shapes=True" }
      or nil
  end
  local phrases = { text.duration(totals.floor_ns) .. " " .. limits_phrase(built) }
  if totals.modelled_ns then
    local rest_ns = totals.kernel_ns - totals.modelled_ns - early_ns
    phrases[1] = ("%s for %s of kernels"):format(text.duration(totals.floor_ns), text.duration(totals.modelled_ns))
    phrases[2] = limits_phrase(built)
    phrases[#phrases + 1] = totals.mfu and "MFU " .. text.percent(totals.mfu)
    if rest_ns > 0 then
      phrases[#phrases + 1] = ("no cost model for %s of kernel time"):format(text.percent(rest_ns / totals.kernel_ns))
    end
    if early_ns > 0 then
      phrases[#phrases + 1] = ("%s was launched before the capture"):format(text.percent(early_ns / totals.kernel_ns))
    end
  end
  return phrases
end

local KINDS_SHOWN = 5

---@param built gpuhost.Report
---@return string[]?
local function kind_phrases(built)
  local kind_ns, all_ns = built.headroom.kind_ns, built.totals.kernel_ns or 0
  local names = tables.filter(kinds.NAMES, function(name)
    return all_ns > 0 and (kind_ns[name] or 0) >= 0.01 * all_ns
  end)
  table.sort(names, function(a, b)
    return kind_ns[a] > kind_ns[b] or kind_ns[a] == kind_ns[b] and a < b
  end)
  return names[2]
    and tables.map({ unpack(names, 1, math.min(#names, KINDS_SHOWN)) }, function(name)
      return ("%s %.0f%%"):format(name, 100 * kind_ns[name] / all_ns)
    end)
end

---@param row table of a serving phase
---@return string
local function phase_phrase(row)
  local tokens = row.tokens and " of " .. text.counted(row.tokens, "token") or ""
  return ("%s%s with %s of kernels"):format(
    text.counted(row.calls, row.name .. " step"),
    tokens,
    text.duration(row.total_device_ns)
  )
end

---@param built gpuhost.Report
---@return gpuhost.Note[]
function headroom.notes(built)
  local lines = {}
  if built.headroom then
    local of_kinds, of_floor = built.options.by ~= "kind" and kind_phrases(built), floor_phrases(built)
    local is_wanted = built.options.by ~= "phase" and not built.run.dry_run -- A dry run's kernels have no times.
    local of_phases = is_wanted and tables.map(built.headroom.phases, phase_phrase) or {}
    lines[#lines + 1] = of_phases[1]
      and { "Serving", tables.join(of_phases, { "see --by phase or --in " .. built.headroom.phases[1].name }) }
    lines[#lines + 1] = of_kinds and { "Kinds", of_kinds } or nil
    lines[#lines + 1] = of_floor and { "Floor", of_floor }
  end
  return lines
end

return headroom
