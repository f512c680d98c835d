-- Adds up a table of events by some of its columns. The pass is add_up() of host/store/query/aggregates.h.
local ffi = require("ffi")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local sums = {}

---An SQL expression of integers, under the name of what is wanted of it. The result is nil if it is always NULL.
---@class gpuhost.Total
---@field sum? string
---@field max? string
---@field whole_sum? string a sum that is nil if any of its parts is NULL

---Calls `visit` for each group, in order of the keys, with a new table of its keys, its totals and its `calls`.
---@param file gpuhost.RunFile
---@param events string a private table
---@param keys string[] integer columns
---@param totals table<string, gpuhost.Total>
---@param visit fun(group: table<string, any>)
function sums.each(file, events, keys, totals, visit)
  local names = tables.sorted_keys(totals)
  local arguments = tables.join(
    { #keys },
    keys,
    tables.map(names, function(name)
      return totals[name].sum or totals[name].max or totals[name].whole_sum
    end)
  )
  local sql = ("SELECT add_up(%s) AS blob FROM %s"):format(table.concat(arguments, ", "), events)
  local blob = file:sql(run_file.in_part(file, sql))[1].blob or ""
  local cells, at = ffi.cast("const double *", blob), 0
  while at * 8 < #blob do
    local group = { calls = cells[at] }
    for i, key in ipairs(keys) do
      group[key] = cells[at + i] > -math.huge and cells[at + i] or nil
    end
    at = at + 1 + #keys
    for _, name in ipairs(names) do
      local count, sum, greatest = cells[at], cells[at + 1], cells[at + 2]
      if count >= (totals[name].whole_sum and group.calls or 1) then
        group[name] = totals[name].max and greatest or sum
      end
      at = at + 3
    end
    visit(group)
  end
end

return sums
