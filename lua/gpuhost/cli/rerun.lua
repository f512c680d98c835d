-- gpuhost rerun FILE: runs what a run file holds, or writes it out.
local C = require("gpuhost.base.capi")
local data_files = require("gpuhost.session.data_files")
local errors = require("gpuhost.base.errors")
local execution = require("gpuhost.cli.execution")
local extraction = require("gpuhost.cli.extraction")
local inputs = require("gpuhost.files.inputs")
local log = require("gpuhost.base.log")
local option = require("gpuhost.base.option")
local output = require("gpuhost.base.output")
local parser = require("gpuhost.cli.parser")
local run_options = require("gpuhost.session.run_options")
local script_line = require("gpuhost.cli.execution.script_line")
local scripts = require("gpuhost.session.scripts")
local secrets = require("gpuhost.base.secrets")
local sources = require("gpuhost.session.sources")
local stored_run = require("gpuhost.runfile.stored_run")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local HOST_OPTIONS = parser.options_of(script_line.GRAMMAR)
local EXTRACT = option.declare(
  "extract",
  { help = "write the sources into this folder, and run nothing" },
  { placeholder = "DIR" }
)
local GRAMMAR = {
  usage = "gpuhost rerun FILE [options]",
  description = "Run the script stored in a run file, with its modules, kernels, options and seed, and compare the "
    .. "two runs. Options, the script's own too, replace the stored ones. The script runs with your rights.",
  groups = tables.join({ { title = "Options", options = { EXTRACT } } }, script_line.GRAMMAR.groups),
}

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

---The stored settings, checked as if they had been typed. The thread count can change the last bits of a result, so
---even a count that the original's machine chose is kept, if this machine has as many cores.
---@param original gpuhost.StoredRun
---@param line gpuhost.ScriptLine
---@return table<string, any>
local function checked_settings(original, line)
  local settings = parser.parse(script_line.GRAMMAR, run_options.stored_words(original.settings))
  local threads = original.facts.threads
  if not settings.threads and threads and threads >= 1 then
    settings.threads = threads <= C.gh_core_count() and math.floor(threads) or nil
    if not settings.threads and not line:asks_for("threads") then
      log.warning("the original had %d threads, more than there are cores here; --threads %d insists", threads, threads)
    end
  end
  return settings
end

---Before anything runs, asks for every withheld value that the rerun needs, and puts the values back into the sources.
---@param original gpuhost.StoredRun
---@param given string[] the words after the run file's name
local function restore_secrets(original, given)
  local is_given, has_short_flag = {}, false
  for i, word in ipairs(given) do
    has_short_flag = has_short_flag or word:match("^%-%a") ~= nil and not parser.find(HOST_OPTIONS, word)
    local flag, value = word:match("^(%-[^=]+)=(.*)")
    flag, value = flag or word, value or given[i + 1]
    if flag:match("^%-") and value then
      is_given[flag] = true
      if C.gh_is_secret(flag, value) then
        secrets.offer(flag, value)
      end
    end
  end
  secrets.ask(tables.filter(original:needs(original.script_arguments), function(need)
    -- Any short flag may give the secret. If none does, gh.options asks for the secret later.
    return not need.flag or not (is_given[need.flag] or has_short_flag)
  end))
  for path, source in pairs(original.contents) do
    original.contents[path] = secrets.restore_source(source, path)
  end
  original.script.source = original.contents[original.script.path]
end

---@param words string[]
---@return integer exit_code
local function run(words)
  for _, word in ipairs(words) do
    if word == "--" then
      break
    elseif parser.find({ EXTRACT }, word) and not parser.wants_help(GRAMMAR, words) then
      local options = { EXTRACT, run_options.BY_KEY.force, run_options.BY_KEY.log_level }
      local values, paths =
        parser.parse({ usage = GRAMMAR.usage, groups = { { title = "", options = options } } }, words)
      log.set_level(values.log_level)
      if #paths ~= 1 or values.extract == "" then
        errors.usage("--extract takes a folder, and goes with one run file")
      end
      extraction.write(stored_run.read(paths[1]), values.extract, values.force)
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
  restore_secrets(original, line.after)
  for _, file in ipairs(original.data_files) do
    inputs.note(file.path)
    local difference = data_files.compare(file)
    if difference then
      log.warning("the data file '%s' %s", file.path, difference)
      data_files.note_changed(file.path)
    end
  end
  original.settings = checked_settings(original, line)
  line.original = original
  inputs.note(original.path)
  for source_path in pairs(original.contents) do
    inputs.note(source_path)
  end
  sources.use_stored(original.contents, original.modules)
  return execution.run(line)
end

return { grammar = GRAMMAR, run = run }
