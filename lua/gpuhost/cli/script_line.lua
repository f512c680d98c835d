-- Divides the command line of `gpuhost run` between the host and the script.
--
-- After the script's name, a flag that the script declares is the script's. That is known only once the
-- script calls gh.options, so the host waits for that call if the source suggests a clash, and otherwise takes
-- its options at once.
local check = require("gpuhost.check")
local errors = require("gpuhost.errors")
local hook_options = require("gpuhost.cli.hook_options")
local host_options = require("gpuhost.cli.host_options")
local log = require("gpuhost.log")
local option = require("gpuhost.cli.option")
local parser = require("gpuhost.cli.parser")
local scripts = require("gpuhost.cli.scripts")
local tables = require("gpuhost.tables")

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
  return setmetatable({ script = script, name = name, before = before, after = after, command = "run" }, ScriptLine)
end

---Finds the first word that is neither one of the host's options nor its value.
---@param words string[]
---@return string? name
---@return string[] before
---@return string[] after
function script_line.split(words)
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

---Whether the script might declare one of the host's flags that stand after its name.
---@return boolean
function ScriptLine:may_clash()
  local source = self.script.source
  for _, word in ipairs(self:may_declare() and self.after or {}) do
    local known = parser.find(HOST_OPTIONS, word)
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
  return values
end

---Whether one of the host's flags is on the line, though the script may yet take it for its own.
---@param key string
---@return boolean
function ScriptLine:asks_for(key)
  return #self:host_words({ key }) < #self:host_words({})
end

---The script's options, and the host's as far as the script leaves them their flags.
---@return gpuhost.Grammar
function ScriptLine:grammar()
  local declared = self.declared or {}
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
  local description = scripts.description(self.script.source)
  return { usage = ("gpuhost run %s [options]"):format(self.script.path), description = description, groups = groups }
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
  return tables.join(kept, given)
end

---Raises a usage error for any word that is neither the host's nor declared.
---@return table<string, any>
function ScriptLine:script_values()
  local parsed, positional = parser.parse(self:grammar(), self:script_words())
  if positional[1] then
    errors.usage("unexpected argument '%s'; a script takes only the options that it declares", positional[1])
  end
  local values = {}
  for _, declared in ipairs(self.declared or {}) do
    values[declared.key] = parsed[declared.key]
  end
  return values
end

return script_line
