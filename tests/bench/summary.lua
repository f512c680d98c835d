-- Judges the results of scripts/gpu_check.sh by their losses and the three aims, and lays them out as text.
local grid = require("gpuhost.base.grid")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local summary = {}

local MOST_STEP_RATIO, MOST_TRACED_RATIO, LEAST_COPY_SHARE = 1, 1.02, 0.8

---@class bench.Part
---@field name string
---@field status string "ok", "no PyTorch", or how it failed
---@field seconds number
---@field last_words string? the end of its log

---@class bench.Step
---@field ms number the median
---@field spread number the interquartile range over the median
---@field loss number the last
---@field losses number[]
---@field beside_eager bench.LossVerdict? of those losses
---@field nondeterministic string? a kernel of its run that does not repeat
---@field attention string?
---@field mfu number?
---@field missing number? events that its trace lacks

---@class bench.Results
---@field parts bench.Part[]
---@field depths integer[]
---@field steps table<string, bench.Step> by the part's name
---@field kernels { name: string, gb_per_s: number }[]
---@field copy_gb_per_s number?
---@field device string?
---@field model string?
---@field peer string?
---@field selftest string?
---@field is_tiny boolean

---@class bench.Aim
---@field name string
---@field bound string
---@field ratio number? nil if it was not measured
---@field is_met boolean? nil if it was not judged

local SIDES = {
  { "eager", "gpuhost" },
  { "eager-traced", "gpuhost, traced" },
  { "graph", "gpuhost --graph" },
  { "graph-traced", "gpuhost --graph, traced" },
  { "torch", "PyTorch, eager" },
  { "torch-compiled", "torch.compile" },
}

---@param results bench.Results
---@return string? caveat why no aim can be judged
local function caveat_of(results)
  if not results.model then
    return "Nothing was timed in gpuhost, so there is no verdict on the aims."
  elseif results.model:match("^Fake") or results.device == "cpu" then
    local place = results.device == "cpu" and "the CPU" or "a fake GPU"
    return ("THESE FIGURES ARE NO GPU TIMINGS: they come from %s, and give no verdict on the aims."):format(place)
  end
  return results.is_tiny and "The sizes were tiny, so there is no verdict on the aims." or nil
end

---@param results bench.Results
---@param can_judge boolean
---@return bench.Aim[]
local function aims_of(results, can_judge)
  local aims = {}
  local function add(name, bound, ratio, holds)
    aims[#aims + 1] = { name = name, bound = bound, ratio = ratio }
    if can_judge and ratio then
      aims[#aims].is_met = holds(ratio)
    end
  end
  local function compare(form, bound, top, bottom, holds)
    for _, depth in ipairs(results.depths) do
      for _, mode in ipairs({ "eager", "graph" }) do
        local function step(side)
          return results.steps[("d%d-%s"):format(depth, (side:gsub("MODE", mode)))]
        end
        local ratio = step(top) and step(bottom) and step(top).ms / step(bottom).ms
        add(form:format(depth, mode), bound, ratio, holds)
      end
    end
  end
  compare("step / torch.compile's, depth %d, %s", "at most " .. MOST_STEP_RATIO, "MODE", "torch-compiled", function(r)
    return r <= MOST_STEP_RATIO
  end)
  compare("traced / untraced step, depth %d, %s", "under " .. MOST_TRACED_RATIO, "MODE-traced", "MODE", function(r)
    return r < MOST_TRACED_RATIO
  end)
  local least
  for _, kernel in ipairs(results.kernels) do
    least = math.min(least or math.huge, kernel.gb_per_s / results.copy_gb_per_s)
  end
  add("least bandwidth / plain copy's", "above " .. LEAST_COPY_SHARE, least, function(r)
    return r > LEAST_COPY_SHARE
  end)
  return aims
end

---@param title string
---@param key string
---@param format? string without it, the column is text
---@param scale? number
---@return gpuhost.Column
local function column(title, key, format, scale)
  return {
    title = title,
    is_text = not format,
    cell = function(row)
      return format and row[key] and format:format(row[key] * (scale or 1)) or row[key]
    end,
  }
end

---@param results bench.Results
---@return string
local function step_table(results)
  local rows = {}
  for _, depth in ipairs(results.depths) do
    for _, side in ipairs(SIDES) do
      local step = results.steps[("d%d-%s"):format(depth, side[1])]
      rows[#rows + 1] = step and tables.merge(step, { depth = depth, name = side[2] })
    end
  end
  return grid.table({
    column("Step", "name"),
    column("Depth", "depth", "%d"),
    column("Median ms", "ms", "%.3f"),
    column("IQR", "spread", "%.1f%%", 100),
    column("MFU", "mfu", "%.1f%%", 100),
    column("Last loss", "loss", "%.4f"),
    column("Lost events", "missing", "%d"),
    column("Attention", "attention"),
  }, rows)
end

---@param results bench.Results
---@return string? table nil if there is nothing to compare
---@return boolean agree
local function loss_table(results)
  local rows, agree = {}, true
  for _, depth in ipairs(results.depths) do
    for _, side in ipairs(SIDES) do
      local step = results.steps[("d%d-%s"):format(depth, side[1])]
      local verdict = step and step.beside_eager
      if verdict then
        rows[#rows + 1], agree = { name = side[2], depth = depth, text = verdict.text }, agree and verdict.agree
      end
    end
  end
  local columns =
    { column("Losses", "name"), column("Depth", "depth", "%d"), column("Beside the eager step's", "text") }
  return #rows > 0 and grid.table(columns, rows) or nil, agree
end

---@param results bench.Results
---@return string
local function kernel_table(results)
  local all = tables.join({ { name = "plain copy", gb_per_s = results.copy_gb_per_s } }, results.kernels)
  return grid.table(
    { column("Bandwidth", "name"), column("GB/s", "gb_per_s", "%.4g"), column("Of the copy", "share", "%.0f%%", 100) },
    tables.map(all, function(row)
      return tables.merge(row, { share = row.gb_per_s / results.copy_gb_per_s })
    end)
  )
end

---@param aims bench.Aim[]
---@return string
local function aim_table(aims)
  return grid.table(
    { column("Ratio", "name"), column("Value", "ratio", "%.3f"), column("Aim", "bound"), column("Verdict", "verdict") },
    tables.map(aims, function(aim)
      local verdict = aim.is_met == nil and "none" or aim.is_met and "met" or "MISSED"
      return tables.merge(aim, { verdict = aim.ratio and verdict or "not measured" })
    end)
  )
end

---@param parts bench.Part[]
---@return string lines
---@return integer failed
local function part_lines(parts)
  local lines, failed, passed, seconds = {}, 0, 0, 0
  for _, part in ipairs(parts) do
    seconds = seconds + part.seconds
    if part.status == "ok" then
      passed = passed + 1
    elseif part.status == "no PyTorch" then
      lines[#lines + 1] = ("skipped %s: no PyTorch\n"):format(part.name)
    else
      local words = part.last_words and ": " .. text.shorten(text.printable(part.last_words), 200) or ""
      lines[#lines + 1], failed = ("FAILED %s (%s)%s\n"):format(part.name, part.status, words), failed + 1
    end
  end
  lines[#lines + 1] = ("Parts: %d passed, %d failed and %d skipped in %d s\n"):format(
    passed,
    failed,
    #parts - passed - failed,
    seconds
  )
  return table.concat(lines), failed
end

---@param results bench.Results
---@return { text: string, aims: bench.Aim[], exit_code: integer }
function summary.of(results)
  local caveat = caveat_of(results)
  local aims = aims_of(results, not caveat)
  local parts, failed = part_lines(results.parts)
  local compared_losses, losses_agree = loss_table(results)
  local exit_code = (failed > 0 or not losses_agree) and 1 or 0
  for _, aim in ipairs(aims) do
    exit_code = exit_code == 0 and aim.is_met == false and 3 or exit_code
  end

  local blocks = {}
  local function add(block)
    blocks[#blocks + 1] = block or nil
  end
  add(caveat and caveat .. "\n")
  add(
    ("gpuhost on %s; %s\nSelf-test: %s\n"):format(
      results.model or "no device",
      results.peer or "no timings of PyTorch",
      results.selftest or "did not finish"
    )
  )
  add(next(results.steps) and step_table(results))
  add(compared_losses)
  add(results.copy_gb_per_s and kernel_table(results))
  add(aim_table(aims))
  add(parts)
  add(not losses_agree and "FAILED: the same steps gave different losses, so their times compare nothing.\n")
  add(caveat and caveat .. "\n")
  return { text = table.concat(blocks, "\n"), aims = aims, exit_code = exit_code }
end

return summary
