-- The critical path, as the page's timeline draws it.
local critical_path = require("gpuhost.report.critical_path")
local text = require("gpuhost.base.text")

local path = {}

-- A longer path is thinned to about so many pieces.
local MOST_PIECES = 50000

---@class gpuhost.PagePath
---@field kinds [string, string, integer][] a name, where the time is spent, and the rank, or -1
---@field pieces number[] three numbers each: a kind's index, a start and a length

---Joins each run of short pieces into one, of the kind that has most of its time.
---@param pieces number[] the last first
---@param least_ns number
---@return number[]
local function thinned(pieces, least_ns)
  local kept, kind_ns = {}, {}
  for i = 1, #pieces, 3 do
    local kind, start_ns, ns, last = pieces[i], pieces[i + 1], pieces[i + 2], #kept - 2
    if not (last > 0 and kept[last + 1] == start_ns + ns and math.max(kept[last + 2], ns) < least_ns) then
      last, kind_ns = last + 3, {}
      kept[last], kept[last + 1], kept[last + 2] = kind, start_ns, 0
    end
    kind_ns[kind] = (kind_ns[kind] or 0) + ns
    kept[last] = kind_ns[kind] > kind_ns[kept[last]] and kind or kept[last]
    kept[last + 1], kept[last + 2] = start_ns, kept[last + 2] + ns
  end
  return kept
end

---@param ranks gpuhost.RankTrace[] each gets its `offset_ns`, if there is a path
---@return gpuhost.PagePath with the job's times
function path.read(ranks)
  local kinds, index_of, kind_of, pieces, all_ns = {}, {}, {}, {}, 0
  critical_path.walk(ranks, function(label, start_ns, end_ns)
    if not kind_of[label] then
      local name, place = critical_path.name_of(label)
      local rank = ranks[2] and label.rank and label.rank.run.rank or -1
      local key = ("%d %s %s"):format(rank, place, name)
      if not index_of[key] then
        index_of[key], kinds[#kinds + 1] = #kinds, { text.printable(name), place, rank }
      end
      kind_of[label] = index_of[key]
    end
    local last = #pieces - 2
    if last > 0 and pieces[last] == kind_of[label] and pieces[last + 1] == end_ns then
      pieces[last + 1], pieces[last + 2] = start_ns, pieces[last + 2] + end_ns - start_ns
    else
      pieces[last + 3], pieces[last + 4], pieces[last + 5] = kind_of[label], start_ns, end_ns - start_ns
    end
    all_ns = all_ns + end_ns - start_ns
  end)
  return { kinds = kinds, pieces = #pieces > 3 * MOST_PIECES and thinned(pieces, 2 * all_ns / MOST_PIECES) or pieces }
end

return path
