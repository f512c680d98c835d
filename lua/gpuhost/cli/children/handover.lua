-- Gets secrets to a script under nsys or ncu, whose reports keep the environment and the command line.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local secrets = require("gpuhost.base.secrets")
local tables = require("gpuhost.base.tables")

local handover = {}

local RANDOM_BYTES = 8
-- For the words of a variable's name. One of the second kind often names a file or socket that the tool needs.
local TELLING_WORDS = { "TOKEN$", "KEYS?$", "SECRET", "^PASS" }
local DOUBTFUL_WORDS = { "AUTH$", "PASS", "PWD?$", "^CRED", "COOKIE", "TOKENS$", "^PIN$", "^PSK$", "^SALT$", "^DSN$" }

---@return table<string, string>
local function environment()
  local variables, index = {}, 0
  while C.gh_environment_at(index) ~= nil do
    local name, value = ffi.string(C.gh_environment_at(index)):match("^([^=]+)=(.*)$")
    if name then
      variables[name] = value
    end
    index = index + 1
  end
  return variables
end

---@param word string
---@param patterns string[]
---@return boolean
local function matches_any(word, patterns)
  return tables.find(patterns, function(pattern)
    return word:find(pattern)
  end) ~= nil
end

---The script gets the variable either way, so a doubtful one is taken for secret.
---@param name string
---@param value string
---@return boolean
local function may_be_secret(name, value)
  for word in name:upper():gmatch("%u+") do
    if matches_any(word, TELLING_WORDS) or matches_any(word, DOUBTFUL_WORDS) and not value:find("^/") then
      return true
    end
  end
  local entry = name .. "=" .. value
  return C.gh_is_secret(name, value) or secrets.from_text(entry) ~= entry
end

---Has what was withheld from a text erased from the tool's report as well.
---@param shown string
---@return table<string, string> values by label
local function note_secrets(shown)
  local values = {}
  for _, label in ipairs((select(2, secrets.split(shown)))) do
    local value = C.gh_secret_value(label)
    if value ~= nil then
      values[label] = ffi.string(value)
      errors.check(C.gh_secret_add(label, value))
    end
  end
  return values
end

---Takes the secrets out of this process's environment and out of a command, for handover.take.
---@param words string[]
---@return string[] words with marks in place of secrets
function handover.give(words)
  local shown, variables = secrets.from_words(words), environment()
  for name, value in pairs(variables) do
    if may_be_secret(name, value) then
      note_secrets(secrets.from_text(value))
      local is_mixed = value:find("%d") and (value:find("%a") or #value >= 2 * RANDOM_BYTES) or value:find("%l%u")
      if #value >= RANDOM_BYTES and is_mixed and not value:find("^[/~.]") and not value:find("%s") then
        errors.check(C.gh_secret_add(name, value)) -- Such a value can be erased without harm to anything else.
      end
      errors.check(C.gh_hand_over(name, value))
    end
  end
  for label, value in pairs(note_secrets(table.concat(shown, " "))) do
    errors.check(C.gh_hand_over(secrets.variable(label), value))
  end
  return shown
end

---In the child: restores the environment, with any variable that the command itself has set on the way.
function handover.take()
  if not os.getenv("GPUHOST_HANDOVER") then
    return
  end
  errors.check(C.gh_take_over())
  for name, value in pairs(environment()) do
    errors.check(C.gh_environment_set(name, secrets.restore_word(value)))
  end
  errors.check(C.gh_secrets_add_environment())
end

return handover
