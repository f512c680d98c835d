-- The report of a dry run, which has work and memory, and no times but floors.
local errors = require("gpuhost.base.errors")
local groupings = require("gpuhost.report.by")
local peaks = require("gpuhost.device.peaks")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local dry_run = {}

-- What is left of rows: they have these keys, and none that ends like a time, a rate or a share of time.
local KEPT_TIMES = { floor_ns = true, compute_floor_ns = true, product_ns = true }
local OLDER = "before the trace, such as weights"
local LIVE_SHOWN, PHASES_SHOWN = 4, 6

local GROUPINGS = tables.words("op shape kind kernel range module line memory metric")

---Refuses a grouping that needs times.
---@param by string
function dry_run.check_grouping(by)
  if not tables.contains(GROUPINGS, by) then
    errors.usage("a dry run has no times, so --by takes %s", table.concat(GROUPINGS, ", "))
  end
end

---@param key string
---@return boolean
function dry_run.is_measured(key)
  return not KEPT_TIMES[key]
    and key ~= "live_share"
    and (key:find("_ns$") or key:find("_share$") or key:find("_per_s$")) ~= nil
end

---@param row table a row, or the totals
function dry_run.blank_times(row)
  for key in pairs(row) do
    if dry_run.is_measured(key) then
      row[key] = nil
    end
  end
end

---@class gpuhost.DryRun
---@field phases table[] the outermost ranges that have work, in order
---@field live table[] what is live at the traced peak, by range, the largest first

---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return table[]
local function live_by_range(built, file, tree)
  local by_range, rows = {}, {}
  for _, made in ipairs(groupings.get("memory").rows(built, file, tree)) do
    local range = made.range and made.range:match("^[^/]*") or made.name:find("^%(before") and OLDER or "no range"
    if not by_range[range] then
      by_range[range] = { range = range, bytes = 0 }
      rows[#rows + 1] = by_range[range]
    end
    by_range[range].bytes = by_range[range].bytes + made.live_bytes
  end
  table.sort(rows, function(a, b)
    return a.bytes > b.bytes or a.bytes == b.bytes and a.range < b.range
  end)
  return rows
end

---Blanks the totals' times, and adds `fits` and the report's `dry_run`.
---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
function dry_run.add_to(built, file, tree)
  local phases, by_name = {}, {}
  for _, site in ipairs(tree.sites) do
    if
      site.kind == "range"
      and site.floor_ns
      and not (site.parent and site.parent.is_selected and site.parent.kind ~= "interval")
    then
      if not by_name[site.name] then
        by_name[site.name] = { name = site.name, floor_ns = 0 }
        phases[#phases + 1] = by_name[site.name]
      end
      by_name[site.name].floor_ns = by_name[site.name].floor_ns + site.floor_ns
    end
  end
  built.dry_run = { phases = phases, live = live_by_range(built, file, tree) }
  dry_run.blank_times(built.totals)
  built.devices, built.totals.mfu = {}, nil
  local run, limits = built.run, built.limits or {}
  if run.dry_peak_bytes and limits.is_other then
    built.totals.fits = run.dry_peak_bytes <= peaks.usable_bytes(limits)
  elseif run.dry_peak_bytes and run.dry_capacity_bytes and run.dry_ran_out then
    built.totals.fits = run.dry_ran_out == 0
  end
end

---@param built gpuhost.Report
---@return string[]?
local function fit_phrases(built)
  local run, limits = built.run, built.limits or {}
  if built.totals.fits == nil then
    return nil
  end
  local capacity = limits.is_other and peaks.usable_bytes(limits) or run.dry_capacity_bytes
  local whose = limits.capacity_bytes and ("the %s"):format(limits.title)
    or run.device == "cpu" and "this machine"
    or "this GPU"
  local figures = ("the run's peak is %s of %s usable on %s"):format(
    text.bytes(run.dry_peak_bytes),
    text.bytes(capacity),
    whose
  )
  if built.totals.fits then
    return { "yes", figures }
  end
  return {
    "no",
    figures,
    run.dry_peak_bytes <= capacity and "but the allocator's free space is in pieces that are too small" or nil,
  }
end

---@param built gpuhost.Report
---@return gpuhost.Note[]
function dry_run.notes(built)
  local lines, phases, live = {}, {}, {}
  if not built.dry_run then
    return lines
  end
  for i, phase in ipairs(built.dry_run.phases) do
    phases[#phases + 1] = i <= PHASES_SHOWN and ("%s %s"):format(phase.name, text.duration(phase.floor_ns)) or nil
  end
  for i, part in ipairs(built.dry_run.live) do
    live[#live + 1] = i <= LIVE_SHOWN and part.bytes > 0 and ("%s from %s"):format(text.bytes(part.bytes), part.range)
      or nil
  end
  phases[#phases + 1] = #built.dry_run.phases > PHASES_SHOWN and "--by range has the rest" or nil
  lines[#lines + 1] = phases[2] and built.options.by ~= "range" and { "Phases", phases } or nil
  lines[#lines + 1] = live[1]
      and built.options.by ~= "memory"
      and { "At peak", tables.join(live, { "see --by memory" }) }
    or nil
  lines[#lines + 1] = built.totals.capture_count == 0
      and { "Traced", { "nothing, so there are no floors", "--trace traces the whole script" } }
    or nil
  lines[#lines + 1] = fit_phrases(built) and { "Fits", fit_phrases(built) }
  return lines
end

return dry_run
