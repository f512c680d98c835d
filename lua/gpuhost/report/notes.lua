-- The lines above and below a report's table.
local dry_run = require("gpuhost.report.dry_run")
local findings = require("gpuhost.report.findings")
local headroom = require("gpuhost.report.headroom")
local source_counts = require("gpuhost.report.source_counts")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local notes = {}

local CONTENDED_SHARE, NOTABLE_OVERHEAD_SHARE = 0.1, 0.01

---The script and its arguments, as they could be typed again.
---@param run table<string, any>
---@return string
function notes.command(run)
  local words = tables.map(tables.join({ run.script or "?" }, run.arguments or {}), tostring)
  return table.concat(tables.map(words, text.shell_word), " ")
end

---@param list any[]
---@param item any nothing is added for nil or false
local function add(list, item)
  list[#list + 1] = item or nil
end

---What ran, and under which conditions.
---@param built gpuhost.Report
---@return gpuhost.Note[]
function notes.heading(built)
  local run = built.run
  local device = { (run.device or "unknown") .. (run.device_reason and " (" .. run.device_reason .. ")" or "") }
  add(device, run.device_model)
  add(device, run.threads and text.counted(run.threads, "thread"))
  for detail in (run.device_details or ""):gmatch("[^,%s][^,]*") do
    add(device, detail)
  end
  add(device, run.tf32 == "on" and "f32 products in TF32")
  add(
    device,
    run.attention
      and run.attention .. " attention" .. (run.attention_reason and " (" .. run.attention_reason .. ")" or "")
  )
  local lines = {}
  add(lines, (run.script or not run.tool.unrecorded.script) and { "Run", { notes.command(run) } })
  add(lines, run.source and { "Source", { run.tool.title or run.source, run.source_file } })
  add(lines, run.rank and { "Rank", { run.rank .. (run.world_size and " of " .. run.world_size or ""), run.host } })
  add(lines, (run.device or not run.tool.unrecorded.script) and { "Device", device })
  add(
    lines,
    run.dry_run and { "Dry run", { "nothing was computed or timed; floors are lower bounds, not predictions" } }
  )
  if run.status ~= "finished" and not built.is_live then
    add(lines, { "Status", { (run.status or "unknown") .. "; this is what was recorded until then" } })
  end
  add(lines, run.nondeterministic and { "Repeats", { "not bit for bit", "it ran " .. run.nondeterministic } })
  add(lines, #run.overrides > 0 and { "Replaced", tables.map(run.overrides, tostring) })
  add(lines, built.options["in"] and { "Within", { built.options["in"] } })
  add(
    lines,
    built.options.attribute == "process" and { "Ranges", { "with the launches of all their process's threads" } }
  )
  return lines
end

---@param built gpuhost.Report
---@return string[]
local function traced(built)
  local totals, phrases = built.totals, {}
  local function add_time(ns, count, noun)
    add(phrases, count and (ns and text.duration(ns) .. " in " or "") .. text.counted(count, noun))
  end
  local captures = totals.capture_count > 1 and " in " .. text.counted(totals.capture_count, "capture") or ""
  add(phrases, totals.wall_ns and text.duration(totals.wall_ns) .. (built.options["in"] and "" or captures))
  add_time(
    totals.op_ns,
    (totals.op_count > 0 or not built.run.tool.unrecorded.operators) and totals.op_count,
    "operator"
  )
  add_time(totals.kernel_ns, totals.kernel_count, "kernel")
  add_time(totals.transfer_ns, totals.transfer_count ~= 0 and totals.transfer_count, "transfer")
  add(
    phrases,
    totals.peak_bytes
      and "peak memory "
        .. text.bytes(totals.peak_bytes)
        .. (totals.peak_device and " on " .. totals.peak_device or "")
  )
  return phrases
end

---A GPU's busy and idle time, overlap and launch latency.
---@param built gpuhost.Report
---@param device table
---@return string[]
local function device_time(built, device)
  local phrases = {}
  add(phrases, device.busy_ns and "busy for " .. text.duration(device.busy_ns))
  if device.idle_ns and built.window_ns > 0 then
    local share = text.percent(device.idle_ns / built.window_ns)
    local within = built.options["in"] and " of the range" or ""
    add(phrases, ("idle for %s (%s%s)"):format(text.duration(device.idle_ns), share, within))
  end
  for _, kind in ipairs({ { "copy", "copies" }, { "communication", "communication" } }) do
    local all_ns, hidden_ns = device[kind[1] .. "_ns"] or 0, device[kind[1] .. "_overlap_ns"]
    add(
      phrases,
      all_ns > 0
        and ("%s %s (%s beside compute)"):format(kind[2], text.duration(all_ns), text.percent(hidden_ns / all_ns))
    )
  end
  add(phrases, device.launch_latency_ns and "median launch latency " .. text.duration(device.launch_latency_ns))
  if device.queue_ns then
    local queued = text.counted(device.queued_launch_count, "kernel")
    add(phrases, ("%s queued for a median of %s"):format(queued, text.duration(device.queue_ns)))
  end
  return phrases
end

---Whatever makes the figures less than the whole truth.
---@param built gpuhost.Report
---@return string[]
function notes.caveats(built)
  local totals, unrecorded, phrases = built.totals, built.run.tool.unrecorded, {}
  local function add_launches(count, fate)
    add(
      phrases,
      count > 0 and ("%s of %s GPU launches %s"):format(text.number(count), text.number(totals.launch_count or 0), fate)
    )
  end
  add(phrases, built.run.jit == "off" and "--stacks native turned Lua's JIT compiler off, so host times are longer")
  add(phrases, built.run.source_damage and "the trace is incomplete: " .. built.run.source_damage)
  add(phrases, built.run.tracing_failure and "the GPU's trace ends early: " .. built.run.tracing_failure)
  add(phrases, built.run.own_profiler and "the program ran its own profiler, so operators and kernels may be missing")
  add(
    phrases,
    built.run.unfinished_launches
      and ("the program exited before %s of its GPU launches had finished"):format(
        text.number(built.run.unfinished_launches)
      )
  )
  add(phrases, built.run.untimed_reason and "no GPU times: " .. built.run.untimed_reason)
  add(phrases, built.run.product_reason and "gh_product ran without tensor cores, as " .. built.run.product_reason)
  local emulated = table.concat(tables.map(built.run.emulated or {}, tostring), ", ")
  add(phrases, emulated ~= "" and "times of " .. emulated .. " are emulated and say nothing about a GPU")
  add_launches(totals.lost or 0, "without a record")
  add_launches(totals.untimed, "without times")
  add(phrases, (totals.lost or 0) + totals.untimed > 0 and totals.kernel_ns and "so device times are too low")
  add(phrases, (totals.dropped or 0) > 0 and text.counted(totals.dropped, "event") .. " dropped")
  if (totals.unattributed_ns or 0) > 0 and (totals.range_count > 0 or not unrecorded.operators) then
    add(phrases, text.duration(totals.unattributed_ns) .. " unattributed")
    add(phrases, built.process_would_help and "--attribute process also counts other threads' launches")
  end
  if built.run.graph_launch_count then
    local count, time = text.number(built.run.graph_launch_count), text.duration(built.run.graph_launch_ns or 0)
    add(phrases, ("graph launches (%s, %s) are in no figure"):format(count, time))
    add(phrases, "nsys --cuda-graph-trace=node records their kernels")
  end
  add(phrases, built.run.tool.caveat)
  add(
    phrases,
    (totals.clock_step_ns or 0) > 0
      and ("the system clock jumped by %s, so GPU times may be off"):format(text.duration(totals.clock_step_ns))
  )
  add(phrases, (totals.overhead_ns or 0) > 0 and text.duration(totals.overhead_ns) .. " spent waiting for the recorder")
  if (built.run.cpu_wait_share or 0) > CONTENDED_SHARE and not built.run.dry_run then
    add(phrases, ("threads waited for a core %s of the time"):format(text.percent(built.run.cpu_wait_share)))
    add(phrases, built.run.threads and "so times are inflated" or "so host times are inflated")
  end
  return phrases
end

---What is known of replayed kernels that have no operator, if there is something to do about them.
---@param built gpuhost.Report
---@return string?
local function graph_advice(built)
  local has_replays = not built.grouping.shows_ranges
    and tables.find(built.rows, function(row)
      return row.kernels
    end)
  if has_replays and built.run.capture_files then
    return "no capture in " .. built.run.capture_files .. " fits the kernels under (graph launch)"
  end
  return has_replays
      and built.run.source_file
      and built.totals.op_count > 0
      and "--capture FILE gives replayed kernels their operators, from a trace of their capture"
    or nil
end

---Where the counts by line come from, and how to see them.
---@param built gpuhost.Report
---@return string[]
local function counts_phrases(built)
  local phrases = { source_counts.origin(built.run) }
  if not source_counts.files(built.counted)[1] then
    add(phrases, "with no lines, as the kernels were compiled without -lineinfo")
  end
  add(phrases, built.options.by ~= "source" and "--by source lists them")
  return phrases
end

---The categories of events that the reader left out, the largest first.
---@param skipped table<string, any>
---@return string[]
local function skipped_events(skipped)
  local names = tables.filter(tables.sorted_keys(skipped), function(name)
    return type(skipped[name]) == "number"
  end)
  table.sort(names, function(a, b)
    return skipped[a] > skipped[b] or skipped[a] == skipped[b] and a < b
  end)
  return tables.map(names, function(name)
    return text.number(skipped[name]) .. " " .. name
  end)
end

---@param built gpuhost.Report
---@return gpuhost.Note[]
function notes.verdicts(built)
  local lines = tables.map(built.findings, function(finding)
    return { "Finding", { findings.sentence(finding) } }
  end)
  add(lines, built.no_straggler_reason and { "Ranks", { "no straggler: " .. built.no_straggler_reason } })
  return lines
end

---@param built gpuhost.Report
---@return gpuhost.Note[]
function notes.footing(built)
  local lines, overheads, warnings = {}, {}, notes.caveats(built)
  add(lines, built.totals.capture_count > 0 and { "Traced", traced(built) })
  for _, device in ipairs(built.devices) do
    local phrases = device.name ~= "cpu" and device_time(built, device) or {}
    add(lines, phrases[1] and { #built.devices > 1 and device.name or "GPU", phrases })
  end
  lines = tables.join(lines, headroom.notes(built), dry_run.notes(built))
  lines = built.grouping.notes and built.grouping.notes(built, lines) or lines
  add(lines, built.counted and built.counted[1] and { "Counts", counts_phrases(built) })
  for _, name in ipairs(tables.sorted_keys(built.overheads)) do
    local ns = built.overheads[name]
    add(overheads, ns > NOTABLE_OVERHEAD_SHARE * (built.totals.wall_ns or 0) and text.duration(ns) .. " " .. name)
  end
  add(lines, #overheads > 0 and { "Overhead", overheads })
  add(lines, built.run.skipped and { "Skipped", skipped_events(built.run.skipped) })
  add(lines, graph_advice(built) and { "Graphs", { graph_advice(built) } })
  add(lines, #warnings > 0 and { "Beware", warnings })
  lines = tables.join(lines, notes.verdicts(built))
  if #built.metric_names > 0 and not built.grouping.shows_metrics then
    add(lines, {
      "Metrics",
      tables.map(built.metric_names, function(name)
        return name .. " = " .. text.number(built.metrics[name])
      end),
    })
  end
  add(lines, built.run.file and { "File", { built.run.file } })
  return lines
end

return notes
