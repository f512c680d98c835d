-- Divides the command line of `gpuhost run` between the host and the script:
--
--   gpuhost run [the host's] SCRIPT [the script's if the script declares the flag, else the host's] -- [the script's]
--
-- The host may have to act on the middle part before the script has called gh.options (see effects.lua). If the script
-- then declares a flag that the host has taken, that is a usage error.
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local handover = require("gpuhost.cli.children.handover")
local hook_options = require("gpuhost.cli.execution.hook_options")
local host_options = require("gpuhost.cli.host_options")
local inputs = require("gpuhost.files.inputs")
local log = require("gpuhost.base.log")
local option = require("gpuhost.base.option")
local parser = require("gpuhost.cli.parser")
local path_map = require("gpuhost.session.path_map")
local run_options = require("gpuhost.session.run_options")
local scripts = require("gpuhost.session.scripts")
local secrets = require("gpuhost.base.secrets")
local tables = require("gpuhost.base.tables")

local script_line = {}

---@type gpuhost.Grammar
script_line.GRAMMAR = {
  usage = "gpuhost run SCRIPT [options]",
  description = "Run an experiment, print its report and keep a run file. SCRIPT is a path or the name of a ready "
    .. "script; gpuhost run SCRIPT --help shows its own options. After SCRIPT, a flag that it declares is its own, "
    .. "and so is everything after --.",
  groups = {
    { title = "Host options", options = run_options.GENERAL },
    {
      title = "Options for scripts that call gh.trace.step() (also GPUHOST_PROFILE_START and so on; -1 is off)",
      options = run_options.HOOKS,
    },
    { title = "Options for running in other processes", options = run_options.CHILDREN },
    host_options.report,
  },
}
local HOST_OPTIONS = parser.options_of(script_line.GRAMMAR)
-- Carries ScriptLine.taken to a child, which is the process that sees the script's declarations.
local TAKEN_VARIABLE = "GPUHOST_TAKEN_FLAGS"

---@class gpuhost.ScriptLine
---@field script gpuhost.Script
---@field name string the word that names the script, or for a rerun the run file
---@field original gpuhost.StoredRun? for a rerun: gives the options that this line leaves out
---@field before string[] the words before the name
---@field after string[]
---@field declared gpuhost.CheckedOption[]? once the script has called gh.options
---@field taken string[] the flags after the name that the host has acted on without knowing the script's options
local ScriptLine = {}
ScriptLine.__index = ScriptLine

---@param script gpuhost.Script
---@param name string
---@param before string[]
---@param after string[]
---@return gpuhost.ScriptLine
function script_line.new(script, name, before, after)
  before, after = tables.map(before, secrets.restore_word), tables.map(after, secrets.restore_word)
  local line = setmetatable({ script = script, name = name, before = before, after = after, taken = {} }, ScriptLine)
  for flag in (os.getenv(TAKEN_VARIABLE) or ""):gmatch("%S+") do
    table.insert(line.taken, flag)
    errors.check(C.gh_environment_set(TAKEN_VARIABLE, "")) -- The script may start a gpuhost of its own.
  end
  for _, use in ipairs(line:host_uses()) do -- A parent process that waits for gh.options needs the modules too.
    local map = use.option == run_options.BY_KEY.path_map and (use.words[2] or use.words[1]:match("=(.+)"))
    if map then
      path_map.use(map)
    end
  end
  return line
end

---Finds the script's name: the first word that is neither one of the host's options nor its value.
---@param words string[]
---@return string? name
---@return string[] before
---@return string[] after
function script_line.split(words)
  handover.take()
  local before, rest = parser.leading_options(HOST_OPTIONS, words)
  for _, use in ipairs(parser.uses(HOST_OPTIONS, before)) do
    if not use.option and not parser.wants_help(script_line.GRAMMAR, use.words) then
      parser.parse(script_line.GRAMMAR, use.words) -- Raises, with a suggestion.
    end
  end
  return rest[1], before, { unpack(rest, 2) }
end

---A script's own words as they should follow its name: after "--", if the host has any of the same flags.
---@param words string[]
---@return string[]
function script_line.after_name(words)
  for _, word in ipairs(words) do
    if parser.find(HOST_OPTIONS, word) then
      return tables.join({ "--" }, words)
    end
  end
  return words
end

---Divides the words after the script's name, by the options that the script has declared so far.
---@private
---@return gpuhost.OptionUse[] for_host
---@return string[] for_script
function ScriptLine:divide()
  local for_host, for_script, is_after_dashes = {}, {}, false
  for _, use in ipairs(parser.uses(tables.join(self.declared or {}, HOST_OPTIONS), self.after)) do
    if use.words[1] == "--" and not is_after_dashes then
      is_after_dashes = true
    else
      table.insert(not is_after_dashes and tables.contains(HOST_OPTIONS, use.option) and for_host or for_script, use)
    end
  end
  return for_host, parser.words_of(for_script)
end

---The host's options, from both sides of the script's name.
---@return { option: gpuhost.RunOption, words: string[] }[]
function ScriptLine:host_uses()
  return tables.filter(tables.join(parser.uses(HOST_OPTIONS, self.before), (self:divide())), function(use)
    return use.option ~= nil -- Not --help.
  end)
end

---Whether one of the host's flags is on the line. The script may yet declare the flag.
---@param key string
---@return boolean
function ScriptLine:asks_for(key)
  return #tables.filter(self:host_uses(), function(use)
    return use.option.key == key
  end) > 0
end

---Whether the host should leave its options alone until the script has had the chance to call gh.options.
---@return boolean
function ScriptLine:should_wait()
  local stored = self.original and run_options.stored_words(self.original.settings) or {}
  local acts_first, starts_children = false, false
  for _, use in ipairs(tables.join(parser.uses(HOST_OPTIONS, stored), self:host_uses())) do
    local is_on = not use.words[1]:match("^%-%-no%-")
    acts_first = acts_first or is_on and use.option.acts_first
    starts_children = starts_children or is_on and use.option.starts_children
  end
  return self:wants_help() or #self.after > 0 and (starts_children or not acts_first)
end

---Raises a usage error for options that do not go together.
---@param values table<string, any>
local function check_combinations(values)
  local has_children = values.nsys or values.ncu or values["repeat"]
  if values.nsys and values.ncu then
    errors.usage("--nsys and --ncu each need a run of their own")
  elseif values.batch_cmd and not has_children then
    errors.usage("--batch-cmd goes with --nsys, --ncu or --repeat")
  elseif values.interactive and has_children then
    errors.usage("the REPL does not go with --nsys, --ncu or --repeat; :save a script for those")
  end
  for _, declared in ipairs(run_options.ALL) do
    if declared.goes_with and values[declared.key] and not values[declared.goes_with] then
      errors.usage("%s goes with --%s", declared.flag, declared.goes_with)
    end
  end
end

---Parses the host's options. From now on their flags are the host's, whatever the script declares.
---@return table<string, any>
function ScriptLine:take_host_values()
  local for_host, for_script = self:divide()
  for _, use in ipairs(self.declared and {} or for_host) do
    table.insert(self.taken, use.words[1]:match("^%-%-[^=]+") or use.words[1]:sub(1, 2))
  end
  local earlier = self.original and self.original.settings
  local values = parser.parse(script_line.GRAMMAR, parser.words_of(self:host_uses()), earlier)
  check_combinations(values)
  values.hooks = hook_options.plan(values)
  for _, declared in ipairs(run_options.ALL) do
    if declared.is_input and values[declared.key] then
      inputs.note(values[declared.key])
    end
  end
  inputs.note_words(for_script, not self.declared and #for_script > 0)
  return values
end

---The first of the script's short flags, unless the script has declared them. Its value may be a secret, since
---only an option's long name tells.
---@return string?
function ScriptLine:unknown_short_flag()
  for _, word in ipairs(self.declared and {} or select(2, self:divide())) do
    if word:match("^%-%a") then
      return word:sub(1, 2)
    end
  end
end

---The command line for the run file, up to any unknown short flag. A rerun's has the script's stored words too.
---@return string[]
function ScriptLine:arguments()
  if self.original then
    return self.declared and tables.join(self:script_words(), parser.words_of(self:host_uses()))
      or self.original.arguments
  end
  local words, unknown = tables.join(self.before), self:unknown_short_flag()
  for _, word in ipairs(self.after) do
    if word:sub(1, 2) == unknown then
      break
    end
    words[#words + 1] = word
  end
  return words
end

---The arguments for a child gpuhost that is to run the same script.
---@param parent "repeat"|"tool" what this process is
---@param extra string[] further host options
---@return string[]
function ScriptLine:for_child(parent, extra)
  if self.taken[1] then
    errors.check(C.gh_environment_set(TAKEN_VARIABLE, table.concat(self.taken, " ")))
  end
  local passed = parser.words_of(tables.filter(self:host_uses(), function(use)
    return not tables.contains(use.option.used_up_by or {}, parent)
  end))
  local _, for_script = self:divide()
  local command = self.original and "rerun" or "run"
  return tables.join({ command }, passed, extra, { self.name }, script_line.after_name(for_script))
end

---The script's options, and then the host's without the flags that the script has declared too.
---@param declared gpuhost.CheckedOption[]
---@return gpuhost.OptionGroup[]
local function groups_with(declared)
  local groups = { #declared > 0 and { title = "Script options", options = declared } or nil }
  for _, group in ipairs(script_line.GRAMMAR.groups) do
    local visible = {}
    for _, known in ipairs(group.options) do
      local copy = tables.merge(known, { key = "host " .. known.key })
      copy.short = copy.short and not parser.find(declared, "-" .. copy.short) and copy.short or nil
      visible[#visible + 1] = not parser.find(declared, known.flag) and copy or nil
    end
    groups[#groups + 1] = { title = group.title, options = visible }
  end
  return groups
end

---The grammar that the help shows, so with its secrets withheld.
---@return gpuhost.Grammar
function ScriptLine:grammar()
  local shown = tables.map(self.declared or {}, function(declared)
    local default = secrets.from_option(declared.key, declared.default)
    return tables.merge(declared, { default = default, help = declared.help and secrets.from_text(declared.help) })
  end)
  return {
    usage = ("gpuhost run %s [options]"):format(self.script.path),
    description = secrets.from_text(scripts.description(self.script.source)),
    groups = groups_with(shown),
  }
end

---@return boolean
function ScriptLine:wants_help()
  return parser.wants_help(self:grammar(), tables.join(self.before, self.after))
end

---@param declarations any
function ScriptLine:declare(declarations)
  if self.declared then
    errors.raise("gh.options can be called only once; declare all options together")
  end
  local declared = {}
  for key, declaration in pairs(check.table(declarations, "the options")) do
    if type(key) == "string" and type(declaration) == "table" then
      secrets.from_option(key, declaration.default) -- A secret default is withheld from now on, wherever it turns up.
    end
    local next_option = option.declare(key, declaration)
    for _, flag in ipairs(parser.flags(next_option)) do
      if parser.find(declared, flag) then
        errors.raise("two options are both named %s", flag)
      end
    end
    declared[#declared + 1] = next_option
  end
  table.sort(declared, function(a, b)
    return a.key < b.key
  end)
  self.declared = declared
  self:spell_out_secret_flags()
  for _, flag in ipairs(self.taken) do
    if parser.find(declared, flag) then
      errors.usage(
        "gpuhost took %s before the script declared it; give it before the script's name for gpuhost, "
          .. "or after -- for the script",
        flag
      )
    end
  end
end

function ScriptLine:warn_of_hidden_flags()
  for _, flag in ipairs(tables.join(unpack(tables.map(self.declared, parser.flags)))) do
    if parser.find(HOST_OPTIONS, flag) then
      local warning = "%sthe script's %s hides the host's, which can still be given before the script's name"
      log.warning(warning, errors.location(), flag)
    end
  end
end

---Replaces the short flag of a secret option by its long flag, from which secrets.from_words knows the secret.
---@private
function ScriptLine:spell_out_secret_flags()
  local uses = parser.uses(self.declared, self.after)
  for _, use in ipairs(uses) do
    local declared, value = use.option, use.words[2] or use.words[1]:sub(3)
    local is_short = use.words[1]:match("^%-%a")
    if declared and is_short and declared.type ~= "boolean" and C.gh_is_secret(declared.key, value) then
      use.words[1] = declared.flag .. (use.words[2] and "" or "=" .. value)
    end
  end
  self.after = parser.words_of(uses)
  secrets.from_words(self.after)
end

---The words of the script's own options. A rerun's words follow the stored ones, without those that they replace.
---@return string[]
function ScriptLine:script_words()
  local declared, given, is_given = self.declared or {}, select(2, self:divide()), {}
  for _, use in ipairs(parser.uses(declared, given)) do
    is_given[use.option or false] = true
  end
  local stored = parser.uses(declared, self.original and self.original.script_arguments or {})
  local kept = parser.words_of(tables.filter(stored, function(use)
    return not (use.option and is_given[use.option])
  end))
  return tables.join(tables.map(kept, secrets.restore_word), given)
end

---Raises a usage error for any word that is neither the host's nor declared.
---@return table<string, any>
function ScriptLine:script_values()
  local words = self:script_words()
  for _, use in ipairs(parser.uses(self.declared or {}, words)) do
    local hosts = not use.option and parser.find(HOST_OPTIONS, use.words[1])
    if hosts then
      errors.usage("the script has no option %s; gpuhost's options go before --", hosts.flag)
    end
  end
  -- The host's options are in the grammar only so that they are suggested for a misspelt flag.
  local grammar = { usage = script_line.GRAMMAR.usage, groups = groups_with(self.declared or {}) }
  local parsed, positional = parser.parse(grammar, words)
  if positional[1] then
    errors.usage("unexpected argument '%s'; a script takes only the options that it declares", positional[1])
  end
  inputs.note_words(words)
  local values = {}
  for _, declared in ipairs(self.declared or {}) do
    values[declared.key] = parsed[declared.key]
  end
  return values
end

return script_line
