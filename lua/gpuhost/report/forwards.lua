-- --by forward: the backward pass's work, under the forward operator and the range that caused it.
local run_file = require("gpuhost.report.run_file")

local forwards = {}

local SUMS = { "calls", "forward_host_ns", "backward_host_ns", "forward_device_ns", "backward_device_ns" }

---@type gpuhost.Grouping
forwards.grouping = {
  keys = { "name", "range", unpack(SUMS) },
  sort = "backward_device_ns",
  rows = function(tree, file)
    local rows, by_key, by_site = {}, {}, {}
    for _, sums in ipairs(run_file.query(file, "forwards")) do
      by_site[sums.site_id] = sums
    end
    for _, site in ipairs(tree.sites) do
      local key = by_site[site.id] and site.name .. "\0" .. site.path
      if key and not by_key[key] then
        by_key[key] = { name = site.name, range = site.path ~= "" and site.path or nil, place = #rows }
        rows[#rows + 1] = by_key[key]
      end
      for _, sum in ipairs(key and SUMS or {}) do
        by_key[key][sum] = (by_key[key][sum] or 0) + by_site[site.id][sum]
      end
    end
    table.sort(rows, function(a, b) -- This order breaks ties, which are all there is in a trace without kernels.
      return a.backward_host_ns > b.backward_host_ns or a.backward_host_ns == b.backward_host_ns and a.place < b.place
    end)
    return rows
  end,
}

return forwards
