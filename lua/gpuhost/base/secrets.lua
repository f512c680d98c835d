-- Withholds secrets from text, and puts back those that the user gives again. host/secrets/rules.c and
-- patterns.c say what a secret is. What goes into a run file, or is read from one, needs no call to this.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")

local secrets = {}

local MARK = "<withheld:([%u%d_]+)>"
local HOME = "HOME"

---@param given string
---@param kind integer a gh_text_kind
---@param home? integer a gh_home_form
---@param previous? string
---@return string
local function withhold(given, kind, home, previous)
  local form, out = ffi.new("gh_text_form"), ffi.new("gh_shareable") ---@type any, any
  form.kind, form.home, form.previous = kind, home or C.GH_HOME_KEPT, previous
  if C.gh_withhold(given, #given, form, out) ~= C.GH_OK then
    error(errors.from_host(), 0)
  elseif out.text == nil then
    return given
  end
  local shown = ffi.string(out.text, out.size_bytes)
  C.gh_shareable_free(out)
  return shown
end

---For a message. It keeps the home folder, so that its paths can be pasted.
---@param message string
---@return string
function secrets.from_text(message)
  return withhold(message, C.GH_TEXT_PLAIN)
end

---@param source string
---@return string
function secrets.from_source(source)
  return withhold(source, C.GH_TEXT_SOURCE)
end

---@param words string[] a command line
---@return string[]
function secrets.from_words(words)
  local shown = {}
  for i, word in ipairs(words) do
    shown[i] = withhold(word, C.GH_TEXT_WORD, nil, words[i - 1])
  end
  return shown
end

---@param name string an option's
---@param value any its value, or a list of them
---@return any
function secrets.from_option(name, value)
  if type(value) == "table" then
    local shown = {}
    for key, item in pairs(value) do
      shown[key] = secrets.from_option(type(key) == "string" and key or name, item)
    end
    return shown
  elseif type(value) ~= "string" and type(value) ~= "number" then
    return value
  end
  local flag = "--" .. name
  local shown = withhold(tostring(value), C.GH_TEXT_WORD, nil, flag)
  return shown == tostring(value) and value or shown
end

---For JSON that a file other than a run file is to keep.
---@param encoded string
---@return string
function secrets.from_json(encoded)
  return withhold(encoded, C.GH_TEXT_JSON, C.GH_HOME_TILDE)
end

---Undoes what storing did to a path, for this user.
---@param path string
---@return string
function secrets.expand_home(path)
  if path == "~" or path:sub(1, 2) == "~/" then
    return ffi.string(C.gh_home_folder()) .. path:sub(2)
  end
  return path
end

---Puts this user's home folder into a stored source or argument, and leaves its secrets withheld.
---@param stored string
---@return string
function secrets.restore_home(stored)
  return (stored:gsub(MARK, { [HOME] = ffi.string(C.gh_home_folder()) }))
end

---The variable in which a withheld value is given again.
---@param label string
---@return string
function secrets.variable(label)
  return "GPUHOST_SECRET_" .. label
end

---Splits text at its marks.
---@param stored string
---@return string[] pieces one more than there are labels
---@return string[] labels
function secrets.split(stored)
  local pieces, labels, from = {}, {}, 1
  for start, label, after in stored:gmatch("()" .. MARK .. "()") do
    pieces[#pieces + 1], labels[#labels + 1], from = stored:sub(from, start - 1), label, after
  end
  pieces[#pieces + 1] = stored:sub(from)
  return pieces, labels
end

---The labels that a source cannot run without: in Lua, those outside comments.
---@param source string
---@return string[]
function secrets.needed_by(source)
  local _, labels = secrets.split(source)
  -- As a variable's name, a mark also compiles in the place of a number.
  local chunk = labels[1] and load((source:gsub(MARK, "withheld_%1_end")), "=", "t")
  local kept = chunk and string.dump(chunk, true):gsub("withheld_([%u%d_]+)_end", "<withheld:%1>")
  return kept and select(2, secrets.split(kept)) or labels
end

local offered = {} ---@type table<string, string>

---Lets an option on this command line stand for what was withheld under its name.
---@param name string
---@param value string
function secrets.offer(name, value)
  if not value:find(MARK) then
    offered[name:gsub("^%-+", ""):gsub("%W", "_"):upper()] = value
  end
end

---@param label string
---@return string?
local function given_value(label)
  local value = label == HOME and ffi.string(C.gh_home_folder()) or offered[label] or os.getenv(secrets.variable(label))
  return value ~= "" and value or nil
end

---Sees to it that each label has a value, by asking at a terminal. Raises a usage error that names any without.
---@param needs { label: string, origin: string, flag: string? }[]
function secrets.ask(needs)
  local missing, remedies, is_seen = {}, {}, {}
  for _, need in ipairs(needs) do
    local label = need.label
    if not given_value(label) and not is_seen[label] then
      local prompt = ("%s was withheld from %s; enter it (not shown): "):format(label, (need.origin:gsub("%c", "?")))
      local typed = not missing[1] and C.gh_ask_unseen(prompt) or nil
      if typed ~= nil then
        errors.check(C.gh_environment_set(secrets.variable(label), typed)) -- A child process then has it too.
      else
        missing[#missing + 1] = ("%s (%s)"):format(label, need.origin)
        remedies[#remedies + 1] = (need.flag and need.flag .. " or " or "") .. secrets.variable(label)
      end
    end
    is_seen[label] = true
  end
  if missing[1] then
    local message = "this needs what was withheld as secret: %s; give it again in %s"
    errors.usage(message, table.concat(missing, ", "), table.concat(remedies, ", and in "))
  end
end

---The quote of the string in which a line of Lua, C or JSON ends, if it does.
---@param line string
---@return string?
local function open_quote(line)
  local quote = nil
  for mark in line:gsub("\\.", ""):gsub("%[=*%[.*", ""):gmatch("[\"']") do
    if not quote then
      quote = mark
    elseif quote == mark then
      quote = nil
    end
  end
  return quote
end

---@param stored string
---@param origin string for messages
---@param needed string[] labels
---@param is_source boolean
---@return string
local function restore(stored, origin, needed, is_source)
  local needs = {}
  for i, label in ipairs(needed) do
    needs[i] = { label = label, origin = origin }
  end
  secrets.ask(needs)
  local pieces, labels = secrets.split(stored)
  local restored = pieces[1]
  for i, label in ipairs(labels) do
    local value, rest = given_value(label), pieces[i + 1]
    local quote = is_source and open_quote(restored:match("[^\n]*$", math.max(1, #restored - 1000)))
    if value and label ~= HOME then
      errors.check(C.gh_secret_add(label, value))
    end
    if value and quote then
      value = value:gsub("[\\\n" .. quote .. "]", function(special)
        return special == "\n" and "\\n" or "\\" .. special
      end)
    elseif value and is_source then -- Withholding kept the value's line ends.
      for _ in value:gmatch("\n") do
        rest = rest:gsub("^\n", "")
      end
    end
    restored = restored .. (value or ("<withheld:%s>"):format(label)) .. rest
  end
  return restored
end

---Whether a label stands in Lua's code, for a number, and so not only in strings and comments.
---@param source string
---@param label string
---@return boolean
local function is_number(source, label)
  local with_one = source:gsub(MARK, function(other)
    return other ~= label and "0" or nil
  end)
  return not load(with_one, "=", "t") and load((with_one:gsub(MARK, "0")), "=", "t") ~= nil
end

---Puts the withheld values back into a source. Asks for them, or raises, as secrets.ask does.
---@param source string
---@param path string
---@return string
function secrets.restore_source(source, path)
  local needed = secrets.needed_by(source)
  local restored = restore(source, path, needed, true)
  for _, label in ipairs(needed) do
    if not tonumber((assert(given_value(label)):gsub("[uU]?[lL][lL]$", ""))) and is_number(source, label) then
      errors.usage("%s is a number in %s, but what was given for it is none", label, path)
    end
  end
  return restored
end

---As secrets.restore_source, for a word of a command line.
---@param word string
---@return string
function secrets.restore_word(word)
  return restore(word, "the command line", select(2, secrets.split(word)), false)
end

return secrets
