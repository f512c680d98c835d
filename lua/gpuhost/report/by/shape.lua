-- --by shape: a row for each operator's name and input shapes.
local measures = require("gpuhost.report.measures")
local op = require("gpuhost.report.by.op")
local tables = require("gpuhost.base.tables")

---@type gpuhost.Grouping
return tables.merge(op, {
  tab = "Shapes",
  columns = "shapes " .. op.columns,
  needs = "sites WHERE shapes_id",
  diff = { case = "shapes", has_own_calls = true },
  rows = function(built, _, tree)
    return measures.of_operators(built, tree, function(site)
      return site.name .. "\0" .. (site.shapes or "")
    end)
  end,
})
