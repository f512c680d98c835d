-- --by metric: a row for each name that gh.metric stored.
local run_file = require("gpuhost.runfile")
local text = require("gpuhost.base.text")

---@type gpuhost.Grouping
return {
  title = "Metric",
  tab = "Metrics",
  keys = { "name", "calls", "value", "min", "mean", "max" },
  columns = "value calls min:1 mean:2 max:1",
  headings = { value = { "Last", text.number } },
  needs = "metrics",
  is_untraced = true,
  shows_metrics = true,
  diff = { view = "metrics" },
  rows = function(_, file)
    return run_file.query(file, "report/metrics")
  end,
}
