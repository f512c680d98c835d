-- Makes traces' sums comparable: per step, per call, or as they are.
local amounts = require("gpuhost.diff.amounts")
local conditions = require("gpuhost.diff.conditions")
local elapsed = require("gpuhost.diff.elapsed")
local longer = require("gpuhost.diff.longer")
local readings = require("gpuhost.diff.readings")
local tables = require("gpuhost.base.tables")

local basis = {}

-- A trace has one sum for each row and no samples. On the host, one interrupt or page fault can double a small row,
-- so each is in doubt by a share of the whole and a fixed time. A GPU's kernels are spared those.
local HOST_DOUBT_SHARE, HOST_DOUBT_NS, GPU_DOUBT_NS = 0.002, 20000, 250
-- Among a trace's many rows on the host, some row takes this much longer by chance in most runs. Steps even it out.
local DELAY_SHARE, DELAY_NS = 0.03, 1e6
-- The kernels outside the steps count as a total of their own if they take this share of all.
local WEIGHTY_SHARE = 0.25

---@class gpuhost.Basis
---@field per "step"|"call"? nil where whole sums are compared
---@field is_outside_per_call boolean? with steps: what lies outside them is compared per call
---@field skips_first_step boolean? in the elapsed time: what it sets up would weigh more in fewer steps
---@field factor number? per call: how many times A's calls B has
---@field doubt string? with sums: why more calls of the same work are not taken for a longer capture
---@field hidden_ratio number? with sums: B/A for the work that they share, had B made no fewer calls than A

---@param trace gpuhost.Trace
---@param sum gpuhost.Sum
---@param divisor number
---@return gpuhost.Reading
local function reading_of(trace, sum, divisor)
  local function estimate(ns, doubt_ns)
    return { value = ns / divisor, low = ns / (1 + doubt_ns / ns) / divisor, high = (ns + doubt_ns) / divisor }
  end
  local function on_host(ns, whole_ns)
    local found = estimate(ns, HOST_DOUBT_SHARE * whole_ns + HOST_DOUBT_NS)
    found.delay = (DELAY_SHARE * whole_ns / math.sqrt(math.max(trace.step_count, 1)) + DELAY_NS) / divisor
    return readings.with_waiting(found, trace.facts)
  end
  local function on_device(ns)
    return trace.facts.device == "cpu" and on_host(ns, trace.whole.kernel_ns) or estimate(ns, GPU_DOUBT_NS)
  end
  return {
    key = sum.key,
    name = sum.name,
    case = sum.case,
    calls = sum.calls,
    is_total = sum.is_total,
    estimate = sum.device_ns > 0 and on_device(sum.device_ns) or nil,
    host = sum.host_ns > 0 and on_host(sum.host_ns, trace.whole.wall_ns) or nil,
  }
end

---@param trace gpuhost.Trace
---@param whole gpuhost.Sum
---@return gpuhost.Sum? rest what of it lies outside the steps
local function outside_steps(trace, whole)
  local inside = trace.in_steps.by_key[whole.key] or { calls = 0, device_ns = 0, host_ns = 0 }
  local rest = { key = whole.key .. "\0outside", name = whole.name .. " (outside steps)", case = whole.case }
  rest.calls = math.max(0, whole.calls - inside.calls)
  rest.device_ns, rest.host_ns =
    math.max(0, whole.device_ns - inside.device_ns), math.max(0, whole.host_ns - inside.host_ns)
  return (rest.calls > 0 or rest.device_ns > 0) and rest or nil
end

---@param trace gpuhost.Trace
---@param is_outside_per_call boolean
---@return gpuhost.Reading[]
local function per_step(trace, is_outside_per_call)
  local list = tables.map(trace.in_steps.rows, function(sum)
    return tables.merge(reading_of(trace, sum, trace.step_count), { calls = sum.calls / trace.step_count })
  end)
  for _, whole in ipairs(trace.whole.rows) do
    local rest = outside_steps(trace, whole)
    if rest and not (whole.is_total and is_outside_per_call) then
      local reading = reading_of(trace, rest, is_outside_per_call and math.max(rest.calls, 1) or 1)
      reading.is_outside = true
      reading.is_weighty = whole.is_total and rest.device_ns >= WEIGHTY_SHARE * whole.device_ns
      list[#list + 1] = reading
    end
  end
  return list
end

---A row whose calls did not grow with the capture, such as a range around the whole loop or a kernel that its operator
---now launches twice, is scaled to the base's amount of work and divided by the base's calls. So is the total.
---@param trace gpuhost.Trace
---@param base gpuhost.Trace
---@param amount gpuhost.Amount
---@param grouping gpuhost.Grouping
---@return gpuhost.Reading[]
local function per_call(trace, base, amount, grouping)
  return tables.map(trace.whole.rows, function(sum)
    local base_calls = (base.whole.by_key[sum.key] or {}).calls
    local has_own_calls = not base_calls
      or grouping.diff.has_own_calls
      or amounts.is_about(sum.calls, amount.factor * base_calls)
      or grouping.ignores_owners and sum.calls == base_calls and trace.input_kernels[sum.name]
    if has_own_calls and not sum.is_total then
      return reading_of(trace, sum, math.max(sum.calls, 1))
    end
    return reading_of(trace, sum, amount.time_factor * math.max(base_calls or sum.calls, 1))
  end)
end

---@param trace gpuhost.Trace
---@param chosen gpuhost.Basis
---@param base gpuhost.Trace
---@param amount gpuhost.Amount? per call
---@return gpuhost.Reading?
local function elapsed_reading(trace, chosen, base, amount)
  local time, count = trace.whole.elapsed, 1
  if chosen.skips_first_step then
    time, count = trace.later_elapsed, trace.step_count - 1
  elseif chosen.per == "step" then
    time, count = trace.in_steps.elapsed, trace.step_count
  elseif amount and base.whole.by_key[""] then
    count = base.whole.by_key[""].calls
  end
  return time and elapsed.reading(time, trace.facts, count, amount)
end

---@param run gpuhost.SideRun
---@return gpuhost.Trace[]
local function traces_of(run)
  local list = {}
  for _, file in ipairs(run.files) do
    for _, trace in ipairs(file.traces) do
      list[#list + 1] = trace
    end
  end
  return list
end

---Each run's amount of the first one's work, if they plainly hold different amounts of the same work.
---@param a gpuhost.Side
---@param b gpuhost.Side
---@return table<gpuhost.SideRun, gpuhost.Amount>?
---@return string? doubt why B's greater amount is not plainly a longer capture
local function differing_amounts(a, b)
  local base, found, does_differ = traces_of(a.runs[1]), {}, false
  for _, run in ipairs(tables.join(a.runs, b.runs)) do
    local amount = amounts.of(base, traces_of(run))
    if not amount then
      return nil
    end
    found[run], does_differ = amount, does_differ or amount.factor ~= 1
  end
  local most_of_a, least_of_b = 0, math.huge
  for _, run in ipairs(a.runs) do
    most_of_a = math.max(most_of_a, found[run].factor)
  end
  for _, run in ipairs(b.runs) do
    least_of_b = math.min(least_of_b, found[run].factor)
  end
  if least_of_b > most_of_a then
    local differences, run = conditions.differences(a, b), b.runs[1]
    for rank, trace in ipairs(traces_of(run)) do
      local doubt = longer.doubt(differences, base[rank] or trace, trace, found[run].factor)
      if doubt then
        return nil, doubt
      end
    end
  end
  return does_differ and found or nil
end

---@param a gpuhost.Side
---@param b gpuhost.Side
---@return number? ratio nil unless B makes fewer calls of something
local function hidden_ratio(a, b)
  local base, least_a_ns, least_b_ns = traces_of(a.runs[1]), math.huge, math.huge
  for _, run in ipairs(b.runs) do
    local ns, ns_with_all_calls = amounts.shared_time(base, traces_of(run))
    if amounts.is_about(ns_with_all_calls, ns) then
      return nil
    end
    least_b_ns = math.min(least_b_ns, ns_with_all_calls)
  end
  for _, run in ipairs(a.runs) do
    least_a_ns = math.min(least_a_ns, (amounts.shared_time(traces_of(b.runs[1]), traces_of(run))))
  end
  return least_a_ns > 0 and least_b_ns / least_a_ns or nil
end

---@param of gpuhost.Side
---@return integer fewest
---@return integer most
function basis.step_counts(of)
  local fewest, most = math.huge, 0
  for _, file in ipairs(of.files) do
    for _, trace in ipairs(file.traces) do
      fewest, most = math.min(fewest, trace.step_count), math.max(most, trace.step_count)
    end
  end
  return fewest, most
end

---@param a gpuhost.Side
---@param b gpuhost.Side
---@param grouping gpuhost.Grouping
---@return gpuhost.Basis
---@return fun(run: gpuhost.SideRun): gpuhost.Reading[][] read gives the readings of each rank
function basis.choose(a, b, grouping)
  local a_fewest, a_most = basis.step_counts(a)
  local b_fewest, b_most = basis.step_counts(b)
  local fewest, chosen, amount_of = math.min(a_fewest, b_fewest), {}, nil
  if fewest > 0 then
    chosen.per, chosen.is_outside_per_call = "step", fewest ~= math.max(a_most, b_most)
    chosen.skips_first_step = chosen.is_outside_per_call and fewest > 1
  else
    amount_of, chosen.doubt = differing_amounts(a, b)
    if amount_of then
      chosen.per, chosen.factor = "call", amount_of[b.runs[1]].factor
    else
      chosen.hidden_ratio = hidden_ratio(a, b)
    end
  end
  local base = traces_of(a.runs[1])
  return chosen,
    function(run)
      local ranks = {}
      for rank, trace in ipairs(traces_of(run)) do
        if chosen.per == "step" then
          ranks[rank] = per_step(trace, chosen.is_outside_per_call)
        elseif amount_of then
          ranks[rank] = per_call(trace, base[rank] or trace, amount_of[run], grouping)
        else
          ranks[rank] = tables.map(trace.whole.rows, function(sum)
            return reading_of(trace, sum, 1)
          end)
        end
        table.insert(ranks[rank], elapsed_reading(trace, chosen, base[rank] or trace, amount_of and amount_of[run]))
      end
      return ranks
    end
end

return basis
