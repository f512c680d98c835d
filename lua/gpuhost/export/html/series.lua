-- What the page draws besides its timeline: memory over time, metrics and flame graphs.
local call_tree = require("gpuhost.report.call_tree")
local chrome = require("gpuhost.export.chrome")
local folded = require("gpuhost.export.folded")
local run_file = require("gpuhost.runfile")
local text = require("gpuhost.base.text")

local series = {}

---@class gpuhost.PageCurve
---@field name string
---@field x number[]
---@field y number[]

---@param curves gpuhost.PageCurve[]
---@return fun(name: string): gpuhost.PageCurve curve_of which adds it to the list if it is new
local function by_name(curves)
  local known = {}
  return function(name)
    if not known[name] then
      known[name] = { name = text.printable(name), x = {}, y = {} }
      curves[#curves + 1] = known[name]
    end
    return known[name]
  end
end

---Each device's allocated bytes, from each time on.
---@param file gpuhost.RunFile
---@param first_ns integer
---@return gpuhost.PageCurve[]
function series.memory(file, first_ns)
  local curves = {}
  local curve_of = by_name(curves)
  chrome.each_memory_total(file, function(device, time_ns, bytes)
    local curve, x = curve_of(device), math.max(0, tonumber(time_ns - first_ns) --[[@as number]])
    local at = x == 0 and 1 or #curve.x + 1 -- Of all that precedes the timeline, only the outcome shows.
    curve.x[at], curve.y[at] = x, bytes
  end)
  return curves
end

---Each metric's values by step, or by their index if some have no step of their own.
---@param file gpuhost.RunFile
---@return gpuhost.PageCurve[]
function series.metrics(file)
  local curves = {}
  local curve_of = by_name(curves)
  run_file.each(file, "export/html/metrics", function(row)
    local curve = curve_of(row.name) --[[@as any]]
    local count = #curve.y
    curve.by_step = (count == 0 or curve.by_step) and row.step ~= nil and (count == 0 or row.step > curve.x[count])
    curve.x[count + 1], curve.y[count + 1] = row.step or 0, row.value
  end)
  for _, curve in ipairs(curves) do
    for i = 1, curve.by_step and 0 or #curve.x do
      curve.x[i] = i - 1
    end
  end
  return curves
end

---The tree of the folded export.
---@param root gpuhost.FoldedNode
---@return [integer, string, integer][] rows each has its parent's index from 1 (0 for none), its name and its own time
local function flame(root)
  local rows, index_of, open = {}, {}, { [0] = 0 }
  folded.walk(root, function(node, depth, ns)
    if ns and depth > 1 and node.label == folded.SELF then
      depth = depth - 1
    else
      if not index_of[node] then
        rows[#rows + 1] = { open[depth - 1], (node.label:gsub("\\x3b", ";"):gsub("^\\x23", "#")), 0 }
        index_of[node] = #rows
      end
      open[depth] = index_of[node]
    end
    rows[open[depth]][3] = rows[open[depth]][3] + (ns or 0)
  end)
  return rows
end

---@param file gpuhost.RunFile
---@return { title: string, nodes: table[] }[]
function series.flames(file)
  local tree = call_tree.read(file)
  return {
    { title = "Kernel time", nodes = flame(folded.paths(file, tree, false)) },
    { title = "Host time", nodes = flame(folded.paths(file, tree, true)) },
  }
end

return series
