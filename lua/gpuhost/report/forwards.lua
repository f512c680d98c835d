-- --by forward: the backward pass's work, under the forward operator and the range that caused it.
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")

local forwards = {}

local SUMS = { "calls", "forward_host_ns", "backward_host_ns", "forward_device_ns", "backward_device_ns" }

---What a backward operator's name says of its forward: our operator, or PyTorch's node, such as MmBackward0.
---@param site gpuhost.Site
---@return string? name nil for any other site
local function forward_name(site)
  local name = site.kind == "op" and site.name:gsub("^autograd::engine::evaluate_function: ", "") or ""
  return name:match("^([^:]+)_backward$") or name:match("^[%w_]+Backward%d*$")
end

---The sums of backward operators whose forward ran before the capture, by their own site.
---@param tree gpuhost.CallTree
---@param file gpuhost.RunFile
---@return table<integer, table>
local function lone_backwards(tree, file)
  local ids, is_backward, by_site = {}, {}, {}
  for _, site in ipairs(tree.sites) do
    is_backward[site] = is_backward[site.parent] or forward_name(site) ~= nil
    if is_backward[site] and not is_backward[site.parent] then
      ids[#ids + 1] = site.id
    end
  end
  for _, sums in ipairs(run_file.query(file, "lone_backwards", json.encode(ids))) do
    by_site[sums.site_id] = sums
  end
  return by_site
end

---@type gpuhost.Grouping
forwards.grouping = {
  keys = { "name", "range", unpack(SUMS) },
  sort = "backward_device_ns",
  rows = function(tree, file)
    local rows, by_key, paired, lone = {}, {}, {}, lone_backwards(tree, file)
    for _, sums in ipairs(run_file.query(file, "forwards")) do
      paired[sums.site_id] = sums
    end
    local function add(name, path, sums)
      local key = name .. "\0" .. path
      if not by_key[key] then
        by_key[key] = { name = name, range = path ~= "" and path or nil, place = #rows }
        rows[#rows + 1] = by_key[key]
      end
      for _, sum in ipairs(SUMS) do
        by_key[key][sum] = sums[sum] and (by_key[key][sum] or 0) + sums[sum] or by_key[key][sum]
      end
    end
    for _, site in ipairs(tree.sites) do
      if paired[site.id] then
        add(site.name, site.path, paired[site.id])
      end
      if lone[site.id] then
        add(forward_name(site), site.path, lone[site.id])
      end
    end
    table.sort(rows, function(a, b) -- This order breaks ties, which are all there is in a trace without kernels.
      return a.backward_host_ns > b.backward_host_ns or a.backward_host_ns == b.backward_host_ns and a.place < b.place
    end)
    return rows
  end,
}

return forwards
