-- --by forward: the backward pass's work, under the forward operator and the range that caused it.
local json = require("gpuhost.base.json")
local measures = require("gpuhost.report.measures")
local run_file = require("gpuhost.runfile")
local text = require("gpuhost.base.text")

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
  for _, sums in ipairs(run_file.query(file, "report/by/forward_lone", json.encode(ids))) do
    by_site[sums.site_id] = sums
  end
  return by_site
end

---@type gpuhost.Grouping
return {
  title = "Forward",
  tab = "Backward",
  keys = { "name", "range", unpack(SUMS) },
  sort = "backward_device_ns",
  columns = "backward_device_ns forward_device_ns:1 backward_host_ns:2 forward_host_ns:4 calls:3 range",
  headings = {
    forward_host_ns = { "Forward host", text.duration },
    backward_host_ns = { "Backward host", text.duration },
    forward_device_ns = { "Forward device", text.duration },
    backward_device_ns = { "Backward device", text.duration },
  },
  needs = "ops",
  sums = SUMS,
  searched = { "range" },
  none = function(built)
    local count = built.totals.op_count
    return count > 0
        and ("No backward operator was traced; --by op shows the %s."):format(text.counted(count, "operator"))
      or measures.no_operators(built)
  end,
  rows = function(built, file, tree)
    local rows, by_key, paired, lone = {}, {}, {}, lone_backwards(tree, file)
    for _, sums in ipairs(run_file.query(file, "report/by/forward_pairs")) do
      paired[sums.site_id] = sums
    end
    local function add(name, path, sums)
      local key = name .. "\0" .. path
      if not by_key[key] then
        by_key[key] = { name = name, range = path ~= "" and path or nil, position = #rows }
        rows[#rows + 1] = by_key[key]
      end
      for _, sum in ipairs(SUMS) do
        if sums[sum] and not (built.run.untimed_reason and sum:find("_device_")) then
          by_key[key][sum] = (by_key[key][sum] or 0) + sums[sum]
        end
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
      return a.backward_host_ns > b.backward_host_ns
        or a.backward_host_ns == b.backward_host_ns and a.position < b.position
    end)
    return rows
  end,
}
