-- Which calls on a job's ranks were the same collective. The evidence is that one ends at about the same time on all.
local straggler = require("gpuhost.report.straggler")
local tables = require("gpuhost.base.tables")

local matching = {}

local SAME_END_NS = 1e6

---@alias gpuhost.Lane gpuhost.CollectiveCall[] one GPU's or one process's calls of one name and group, in order

---Gives each rank its `offset_ns`, by the clocks of the hosts.
---@param ranks gpuhost.RankTrace[]
function matching.use_system_clocks(ranks)
  local sql = "SELECT CAST(value AS INTEGER) AS epoch_ns FROM facts WHERE key = 'start_epoch_ns'"
  local first = (ranks[1].file:sql(sql)[1] or {}).epoch_ns
  for _, rank in ipairs(ranks) do
    local own = (rank.file:sql(sql)[1] or {}).epoch_ns
    rank.offset_ns = first and own and tonumber(own - first) or 0
  end
end

---@param calls gpuhost.CollectiveCall[]
---@return gpuhost.Lane[][] the lanes of each name and group
local function lanes_of(calls)
  local by_key = {}
  for _, call in ipairs(calls) do
    local key = call.what.name .. "\0" .. call.what.group
    by_key[key] = by_key[key] or {}
    by_key[key][call.lane] = by_key[key][call.lane] or {}
    table.insert(by_key[key][call.lane], call)
  end
  return tables.map(tables.sorted_keys(by_key), function(key)
    return tables.map(tables.sorted_keys(by_key[key]), function(lane)
      return by_key[key][lane]
    end)
  end)
end

---@param a gpuhost.CollectiveCall
---@param b gpuhost.CollectiveCall
---@return number how much later `a` ends
local function lead(a, b)
  return a.start_ns + a.ns - b.start_ns - b.ns
end

---@param a gpuhost.CollectiveCall
---@param b gpuhost.CollectiveCall
---@return boolean
local function overlap(a, b)
  return a.start_ns <= b.start_ns + b.ns and b.start_ns <= a.start_ns + a.ns
end

---A rank has another clock if it made as many calls as the first rank, they mostly do not even overlap that one's,
---and their ends mostly keep one distance.
---@param first gpuhost.RankTrace
---@param rank gpuhost.RankTrace
---@param groups gpuhost.Lane[][]
---@return number that distance, or 0
local function clock_error(first, rank, groups)
  local leads, apart, steady = {}, 0, 0
  for _, lanes in ipairs(groups) do
    local own = tables.find(lanes, function(lane)
      return lane[1].rank == rank
    end) or {}
    for i = 1, lanes[1][1].rank == first and #own == #lanes[1] and #own or 0 do
      leads[#leads + 1], apart = lead(lanes[1][i], own[i]), apart + (overlap(lanes[1][i], own[i]) and 0 or 1)
    end
  end
  local median = 2 * apart > #leads and math.floor(straggler.median(leads)) or 0
  for _, ns in ipairs(leads) do
    steady = steady + (math.abs(ns - median) < SAME_END_NS and 1 or 0)
  end
  return 2 * steady > #leads and median or 0
end

---@param first gpuhost.Lane
---@param other gpuhost.Lane
---@return table<gpuhost.CollectiveCall, gpuhost.CollectiveCall>? nil unless each call overlaps the other lane's in turn
local function pair_in_order(first, other)
  local partners = {}
  for i = 1, math.max(#first, #other) do
    if not (first[i] and other[i] and overlap(first[i], other[i])) then
      return nil
    end
    partners[first[i]] = other[i]
  end
  return partners
end

---Counts may differ, as a trace can begin or end at another step on each rank. So two calls pair up if each is the one
---that ends nearest to the other, and they overlap or end close together.
---@param first gpuhost.Lane
---@param other gpuhost.Lane
---@return table<gpuhost.CollectiveCall, gpuhost.CollectiveCall> by the call of `first`
local function pair_by_ends(first, other)
  local function nearest(from, among)
    local found, at = {}, 1
    for _, call in ipairs(from) do
      while among[at + 1] and math.abs(lead(call, among[at + 1])) <= math.abs(lead(call, among[at])) do
        at = at + 1
      end
      found[call] = among[at]
    end
    return found
  end
  local partners, back = nearest(first, other), nearest(other, first)
  for call, partner in pairs(partners) do
    if back[partner] ~= call or not overlap(call, partner) and math.abs(lead(call, partner)) >= SAME_END_NS then
      partners[call] = nil
    end
  end
  return partners
end

---Corrects the ranks' clocks, and gives each matched call its `transfer_ns`: the shortest of the ranks' times.
---@param ranks gpuhost.RankTrace[]
---@param calls gpuhost.CollectiveCall[] those that all of a group make
---@param all gpuhost.CollectiveCall[] every call, whose times follow the clocks
---@return gpuhost.CollectiveCall[][] the calls that were one collective, for each that was seen on several ranks
function matching.match(ranks, calls, all)
  local groups, errors, sets = lanes_of(calls), {}, {}
  for i, rank in ipairs(ranks) do
    errors[rank] = i > 1 and clock_error(ranks[1], rank, groups) or 0
    rank.offset_ns = rank.offset_ns + errors[rank]
  end
  for _, call in ipairs(all) do
    call.start_ns = call.start_ns + errors[call.rank]
  end
  for _, lanes in ipairs(groups) do
    local partners = {}
    for i = 2, #lanes do
      partners[i - 1] = pair_in_order(lanes[1], lanes[i]) or pair_by_ends(lanes[1], lanes[i])
    end
    for _, call in ipairs(lanes[1]) do
      local set, shortest_ns = { call }, call.ns
      for _, of_lane in ipairs(partners) do
        set[#set + 1], shortest_ns = of_lane[call], math.min(shortest_ns, (of_lane[call] or call).ns)
      end
      sets[#sets + 1] = set[2] and set or nil
      for _, member in ipairs(set[2] and set or {}) do
        member.transfer_ns = shortest_ns
      end
    end
  end
  return sets
end

return matching
