-- Divides the command line of `gpuhost run` between the host and the script.
--
-- After the script's name, a flag that the script declares is the script's. That is known only once the
-- script calls gh.options, so the host waits for that call if the source suggests a clash, and otherwise takes
-- its options at once.
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local handover = require("gpuhost.cli.children.handover")
local hook_options = require("gpuhost.cli.execution.hook_options")
local host_options = require("gpuhost.cli.host_options")
local inputs = require("gpuhost.files.inputs")
local json = require("gpuhost.base.json")
local log = require("gpuhost.base.log")
local option = require("gpuhost.base.option")
local parser = require("gpuhost.cli.parser")
local recording = require("gpuhost.session.recording")
local scripts = require("gpuhost.session.scripts")
local secrets = require("gpuhost.base.secrets")
local tables = require("gpuhost.base.tables")

local script_line = {}

---@type gpuhost.Grammar
script_line.GRAMMAR = {
  usage = "gpuhost run SCRIPT [options]",
  description = "Run an experiment, print its report and keep a run file. SCRIPT is a path or the name of a ready "
    .. "experiment; gpuhost run SCRIPT --help shows its own options.",
  groups = { host_options.run, hook_options.group, host_options.children, host_options.report },
}
local HOST_OPTIONS = parser.options_of(script_line.GRAMMAR)

---@class gpuhost.ScriptLine
---@field script gpuhost.Script
---@field name string the word that named it
---@field command "run"|"rerun"
---@field original gpuhost.StoredRun? for a rerun: what gives the options that this line leaves out
---@field before string[] the words before the script's name
---@field after string[]
---@field declared gpuhost.CheckedOption[]? once the script has called gh.options
local ScriptLine = {}
ScriptLine.__index = ScriptLine

---@param script gpuhost.Script
---@param name string
---@param before string[]
---@param after string[]
---@return gpuhost.ScriptLine
function script_line.new(script, name, before, after)
  before, after = tables.map(before, secrets.restore_word), tables.map(after, secrets.restore_word)
  local line =
    setmetatable({ script = script, name = name, before = before, after = after, command = "run" }, ScriptLine)
  local words = line:host_words({})
  for i, word in ipairs(words) do -- The script may load a module before the host's other options are settled.
    local map = word:match("^%-%-path%-map=(.+)") or word == "--path-map" and words[i + 1]
    if map then
      require("gpuhost.session.path_map").use(map)
    end
  end
  return line
end

---Finds the first word that is neither one of the host's options nor its value.
---@param words string[]
---@return string? name
---@return string[] before
---@return string[] after
function script_line.split(words)
  handover.take()
  local at = 1
  while words[at] and words[at]:match("^%-.") do
    local known, takes_next = parser.find(HOST_OPTIONS, words[at])
    if not known and not parser.wants_help(script_line.GRAMMAR, { words[at] }) then
      parser.parse(script_line.GRAMMAR, { words[at] }) -- Raises, unless the word is "--".
    end
    at = at + (takes_next and 2 or 1)
  end
  return words[at], { unpack(words, 1, at - 1) }, { unpack(words, at + 1) }
end

---Whether the script might call gh.options, itself or in a module of its own.
---@return boolean
function ScriptLine:may_declare()
  local source = self.script.source
  return source:gsub("self%.options", ""):find("[.\"']options%f[^%w_]") ~= nil
    or source:gsub("require%W+gpuhost", ""):find("require", 1, true) ~= nil
end

---Whether a source seems to give a short flag to an option with a secret's name.
---@param source string
---@return boolean
local function has_short_secret(source)
  for key, declaration in source:gmatch("%f[%w_]([%w_]+)%s*=%s*(%b{})") do
    local inner = declaration:sub(2, -2)
    if inner:find("short%s*=") and (C.gh_is_secret(key, "value") or has_short_secret(inner)) then
      return true
    end
  end
  return false
end

---Whether the words after the script's name cannot be judged before it declares its options: it might take one of
---the host's flags, or a secret by a short flag.
---@return boolean
function ScriptLine:may_clash()
  local source = self.script.source
  for _, word in ipairs(self:may_declare() and self.after or {}) do
    local known = parser.find(HOST_OPTIONS, word)
    if not known and word:match("^%-%a") and has_short_secret(source) then
      return true
    end
    local key = known and (word:match("^%-%-") and known.key or "short")
    if key and source:find("%f[%w_]" .. key .. "[\"'%]]*%s*=") then
      return true
    end
  end
  return false
end

---The words after the script's name: those of the host's options, and the rest.
---@return string[] for_host
---@return string[] for_script
function ScriptLine:divide()
  local for_host, for_script, at = {}, {}, 1
  while self.after[at] do
    local own, takes_next = parser.find(self.declared or {}, self.after[at])
    local known = nil
    if not own then
      known, takes_next = parser.find(HOST_OPTIONS, self.after[at])
    end
    local share = known and for_host or for_script
    for _ = 1, takes_next and 2 or 1 do
      share[#share + 1], at = self.after[at], at + 1
    end
  end
  return for_host, for_script
end

---The words of the host's options, from both sides of the script's name.
---@param without string[] the keys of options to leave out
---@return string[]
function ScriptLine:host_words(without)
  local before, kept, at = {}, {}, 1
  for _, word in ipairs(self.before) do
    before[#before + 1] = not parser.wants_help(script_line.GRAMMAR, { word }) and word ~= "--" and word or nil
  end
  local words = tables.join(before, (self:divide()))
  while words[at] do
    local known, takes_next = parser.find(HOST_OPTIONS, words[at])
    for _ = 1, takes_next and 2 or 1 do
      kept[#kept + 1], at = not (known and tables.contains(without, known.key)) and words[at] or nil, at + 1
    end
  end
  return kept
end

---@return table<string, any>
function ScriptLine:host_values()
  local earlier = self.original and self.original.settings
  local values = parser.parse(script_line.GRAMMAR, self:host_words({}), earlier)
  host_options.check_children(values)
  values.hooks = hook_options.plan(values)
  local _, for_script = self:divide()
  for _, key in ipairs({ "path_map", "nsys_args_file", "ncu_args_file", "nsys_bin", "ncu_bin" }) do
    if values[key] then
      inputs.note(values[key])
    end
  end
  inputs.note_words(for_script, not self.declared and #for_script > 0)
  return values
end

---Whether one of the host's flags is on the line, though the script may yet take it for its own.
---@param key string
---@return boolean
function ScriptLine:asks_for(key)
  return #self:host_words({ key }) < #self:host_words({})
end

---The script's options, and the host's as far as the script leaves them their flags.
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

---For the help, so without secrets.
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
      secrets.from_option(key, declaration.default) -- From now on it is withheld wherever it turns up.
    end
    local next_option = option.declare(key, declaration)
    for _, flag in ipairs(parser.flags(next_option)) do
      if parser.find(declared, flag) then
        errors.raise("two options are both named %s", flag)
      elseif parser.find(HOST_OPTIONS, flag) then
        log.warning(
          "%sthe script's %s hides the host's, which can still be given before the script's name",
          errors.location(),
          flag
        )
      end
    end
    declared[#declared + 1] = next_option
  end
  table.sort(declared, function(a, b)
    return a.key < b.key
  end)
  self.declared = declared
  self:spell_out_secret_flags()
end

---Only the long flag of a secret option says that it is secret, so that takes the place of a short one.
---@private
function ScriptLine:spell_out_secret_flags()
  local after, has_changed = {}, false
  for i, word in ipairs(self.after) do
    local declared, takes_next = parser.find(self.declared, word)
    local value = takes_next and self.after[i + 1] or word:sub(3)
    after[i] = word
    if declared and word:match("^%-%a") and declared.type ~= "boolean" and C.gh_is_secret(declared.key, value) then
      after[i], has_changed = declared.flag .. (takes_next and "" or "=" .. value), true
    end
  end
  if has_changed then
    self.after = after
    secrets.from_words(after)
    recording.set("arguments", json.encode(tables.join(self.before, after)))
  end
end

---The words of the script's own options. Those of a rerun follow the original's, less any that they replace.
---@return string[]
function ScriptLine:script_words()
  local _, given = self:divide()
  local stored, kept, is_given, at = self.original and self.original.script_arguments or {}, {}, {}, 1
  for _, word in ipairs(given) do
    is_given[parser.find(self.declared or {}, word) or false] = true
  end
  while stored[at] do
    local declared, takes_next = parser.find(self.declared or {}, stored[at])
    for _ = 1, takes_next and 2 or 1 do
      kept[#kept + 1], at = not (declared and is_given[declared]) and stored[at] or nil, at + 1
    end
  end
  return tables.join(tables.map(kept, secrets.restore_word), given)
end

---Raises a usage error for any word that is neither the host's nor declared.
---@return table<string, any>
function ScriptLine:script_values()
  local grammar = { usage = script_line.GRAMMAR.usage, groups = groups_with(self.declared or {}) }
  local parsed, positional = parser.parse(grammar, self:script_words())
  if positional[1] then
    errors.usage("unexpected argument '%s'; a script takes only the options that it declares", positional[1])
  end
  inputs.note_words(self:script_words())
  local values = {}
  for _, declared in ipairs(self.declared or {}) do
    values[declared.key] = parsed[declared.key]
  end
  return values
end

return script_line
