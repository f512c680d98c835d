-- gpuhost rerun FILE: runs what a run file holds, or writes it out.
local C = require("gpuhost.capi")
local data_files = require("gpuhost.data_files")
local errors = require("gpuhost.errors")
local execution = require("gpuhost.cli.execution")
local extract = require("gpuhost.extract")
local log = require("gpuhost.log")
local option = require("gpuhost.cli.option")
local output = require("gpuhost.cli.output")
local parser = require("gpuhost.cli.parser")
local script_line = require("gpuhost.cli.script_line")
local scripts = require("gpuhost.cli.scripts")
local sources = require("gpuhost.sources")
local stored_run = require("gpuhost.stored_run")
local tables = require("gpuhost.tables")
local text = require("gpuhost.text")

local HOST_OPTIONS = parser.options_of(script_line.GRAMMAR)
local EXTRACT = tables.merge(
  option.declare("extract", { help = "write the sources into this folder, and run nothing" }),
  { placeholder = "DIR" }
)
local GRAMMAR = {
  usage = "gpuhost rerun FILE [options]",
  description = "Run the script stored in a run file, with its modules, kernels, options and seed, and compare the "
    .. "two runs. Options, the script's own too, replace the stored ones. The script runs with your rights.",
  groups = tables.join({ { title = "Options", options = { EXTRACT } } }, script_line.GRAMMAR.groups),
}
-- What a stored run may set. It must not choose where files are written, or which programs start.
local STORED_KEYS = "device threads attention tf32 seed trace stacks with profile_start profile_stop profile_exit"

---The stored settings that differ from the defaults, as words.
---@param settings table<string, any>
---@param path_of table<string, string> new paths of the --with files
---@return string[]
local function host_words(settings, path_of)
  local words = {}
  for key in STORED_KEYS:gmatch("%S+") do
    local declared, value = assert((parser.find(HOST_OPTIONS, "--" .. key:gsub("_", "-")))), settings[key]
    for _, item in ipairs(type(value) == "table" and value or { value ~= declared.default and value or nil }) do
      local shown = type(item) == "number" and ("%.0f"):format(item) or path_of[item] or tostring(item)
      words[#words + 1] = item == true and declared.flag or declared.flag .. "=" .. shown
    end
  end
  return words
end

---@param original gpuhost.StoredRun
---@param folder string
---@param may_replace boolean
local function write_sources(original, folder, may_replace)
  local written = extract.write(original.contents, folder, may_replace)
  for _, path in ipairs(tables.sorted_keys(written)) do
    output.write(text.printable(written[path]) .. "\n")
  end
  local words =
    tables.join(host_words(original.settings, written), { written[original.script.path] }, original.script_arguments)
  log.info("to run it: gpuhost run %s", table.concat(tables.map(words, text.shell_word), " "))
  for _, file in ipairs(original.data_files) do
    log.info(
      "it read the data file %s (%s), which is not stored",
      text.shell_word(file.path),
      text.bytes(file.size_bytes)
    )
  end
end

---@param original gpuhost.StoredRun
local function describe(original)
  local function safe(lines)
    return (lines:gsub("[^\n]+", text.printable))
  end
  local words = tables.map(tables.join({ original.script.path }, original.script_arguments), text.shell_word)
  output.write(
    safe(("\nStored: %s\n%s\n"):format(table.concat(words, " "), scripts.description(original.script.source)))
  )
  for _, key in ipairs(tables.sorted_keys(original.facts.options)) do
    local value = original.facts.options[key]
    value = type(value) == "table" and table.concat(tables.map(value, tostring), ",") or tostring(value)
    output.write(safe(("   --%s %s\n"):format(tostring(key):gsub("_", "-"), value)))
  end
end

---The stored settings, checked as if they had been typed. A thread count that was left to the machine is kept too,
---if this one has as many cores, since it can change the last bits of a result.
---@param original gpuhost.StoredRun
---@param line gpuhost.ScriptLine
---@return table<string, any>
local function checked_settings(original, line)
  local settings = parser.parse(script_line.GRAMMAR, host_words(original.settings, {}))
  local threads = original.facts.threads
  if not settings.threads and threads and threads >= 1 and not line:asks_for("threads") then
    settings.threads = threads <= C.gh_core_count() and math.floor(threads) or nil
    if not settings.threads then
      log.warning("the original had %d threads, more than there are cores here; --threads %d insists", threads, threads)
    end
  end
  return settings
end

---@param words string[]
---@return integer exit_code
local function run(words)
  for _, word in ipairs(words) do
    if parser.find({ EXTRACT }, word) and not parser.wants_help(GRAMMAR, words) then
      local options = { EXTRACT, (parser.find(HOST_OPTIONS, "--force")), (parser.find(HOST_OPTIONS, "--log-level")) }
      local values, paths =
        parser.parse({ usage = GRAMMAR.usage, groups = { { title = "", options = options } } }, words)
      log.set_level(values.log_level)
      if #paths ~= 1 or values.extract == "" then
        errors.usage("--extract takes a folder, and goes with one run file")
      end
      write_sources(stored_run.read(paths[1]), values.extract, values.force)
      return 0
    end
  end
  if parser.wants_help(GRAMMAR, words) then
    output.write(parser.help(GRAMMAR))
    if words[1]:match("^[^-]") then
      describe(stored_run.read(words[1]))
    end
    return 0
  end

  local path, before, after = script_line.split(words)
  if not path then
    errors.usage("rerun needs a run file; gpuhost list names those kept here")
  end
  local original = stored_run.read(path --[[@as string]])
  local line = script_line.new(original.script, original.path, before, after)
  log.info("running %s from %s with your rights; --extract DIR only writes it out", original.script.path, original.path)
  for _, file in ipairs(original.data_files) do
    local difference = data_files.compare(file)
    if difference then
      log.warning("the data file '%s' %s", file.path, difference)
    end
  end
  original.settings = checked_settings(original, line)
  line.command, line.original = "rerun", original
  sources.use_stored(original.contents, original.modules)
  return execution.run(line)
end

return { grammar = GRAMMAR, run = run }
