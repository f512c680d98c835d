-- The window of gpuhost record: its options, and the command gpuhost window, which opens and closes it.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local command = require("gpuhost.cli.command")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local log = require("gpuhost.base.log")
local option = require("gpuhost.base.option")
local run_options = require("gpuhost.session.run_options")
local tables = require("gpuhost.base.tables")

local window = {}

local LONGEST_S = 1e9

---@param given string "A:B", "A:" or "A"
---@return integer? first nil if it is none of those
---@return integer? last
local function parse_steps(given)
  local first, colon, last = given:match("^(%d+)(:?)(%d*)$")
  first = tonumber(first or "")
  last = colon == "" and first or last == "" and 2 ^ 53 or tonumber(last or "")
  if first and first <= last and last <= 2 ^ 53 then
    return first, last
  end
end

---@type gpuhost.OptionGroup
window.OPTIONS = {
  title = "Window options (default: the whole program)",
  options = {
    option.declare(
      "steps",
      { help = "only these steps of a PyTorch program; they count from 0, and B is included" },
      { placeholder = "A:B", accepts = parse_steps, expected = "steps such as 3:5, 3: or 3" }
    ),
    option.declare(
      "delay",
      { type = "number", min = 0, max = LONGEST_S, help = "start after so many seconds" },
      { placeholder = "S" }
    ),
    option.declare(
      "duration",
      { type = "number", min = 0.001, max = LONGEST_S, help = "stop after so many seconds; the program goes on" },
      { placeholder = "S" }
    ),
    option.declare(
      "paused",
      { default = false, help = "wait for gpuhost window open, or for SIGUSR1; SIGUSR2 closes" }
    ),
    option.declare("window", { default = false, help = "only from cudaProfilerStart to cudaProfilerStop" }),
  },
}

---@param values table<string, any> parsed with window.OPTIONS
---@return ffi.cdata* options a gh_record_options
function window.choose(values)
  local given = tables.filter({ "steps", "window", "paused", "delay" }, function(key)
    return values[key]
  end)
  if given[2] or values.duration and (values.steps or values.window) then
    errors.usage("--%s and --%s choose the window in different ways; give one", given[1], given[2] or "duration")
  end
  local options = ffi.new("gh_record_options") --[[@as any]]
  if values.steps then
    options.window, options.first_step, options.last_step = C.GH_WINDOW_STEPS, parse_steps(values.steps)
  elseif values.window then
    options.window = C.GH_WINDOW_PROFILER_CALLS
  elseif given[1] or values.duration then
    options.window, options.takes_signals = C.GH_WINDOW_SWITCHED, values.paused
    options.delay_ns, options.duration_ns =
      values.paused and -1 or (values.delay or 0) * 1e9, (values.duration or 0) * 1e9
  end
  return options
end

---This user's recordings whose window can be switched.
---@return { folder: string, process: integer }[]
local function switchable()
  local found, is_listed = {}, {}
  for _, parent in ipairs({ files.temporary_folder(), "." }) do
    for _, name in ipairs(files.list(parent)) do
      local process = name:find("^%.gpuhost%-record%-") and C.gh_record_owner(parent .. "/" .. name) or 0
      if process ~= 0 and not is_listed[process] then
        found[#found + 1], is_listed[process] = { folder = parent .. "/" .. name, process = process }, true
      end
    end
  end
  return found
end

window.command = command.new({
  usage = "gpuhost window open|close [PID...] [options]",
  description = "Open or close the window of a running gpuhost record that has --paused, --delay or --duration. "
    .. "It returns once the program and the run file have followed. PID is gpuhost's, and is needed only if "
    .. "several are running.",
  groups = { { title = "Options", options = { run_options.BY_KEY.log_level } } },
}, function(_, words)
  local action = table.remove(words, 1)
  if action ~= "open" and action ~= "close" then
    errors.usage("window takes open or close%s", action and (", not '%s'"):format(action) or "")
  end
  local running = switchable()
  local processes = table.concat(tables.pluck(running, "process"), ", ")
  if not running[1] then
    errors.raise("no gpuhost record --paused is running for this user, with this TMPDIR")
  elseif running[2] and not words[1] then
    errors.usage("several recordings are running; name one or more of %s", processes)
  end
  local chosen = tables.map(words, function(word)
    return tables.find(running, function(recording)
      return recording.process == tonumber(word)
    end) or errors.usage("'%s' is not the process of a recording; those running are %s", word, processes)
  end)
  for _, recording in ipairs(chosen[1] and chosen or running) do
    errors.check(C.gh_record_switch(recording.folder, action == "open"))
    log.info("the window of recording %d is %s", recording.process, action == "open" and "open" or "closed")
  end
end)

return window
