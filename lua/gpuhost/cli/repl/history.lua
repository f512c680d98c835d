-- The lines typed at the terminal, kept from one REPL to the next, but for those with a secret.
local C = require("gpuhost.base.capi")
local files = require("gpuhost.files")
local log = require("gpuhost.base.log")
local prompt = require("gpuhost.cli.repl.prompt")
local secrets = require("gpuhost.base.secrets")

local history = {}

local KEPT_LINES, CONTEXT_LINES = 1000, 20

local path ---@type string?
local latest ---@type string?

---@param name string
---@return string?
local function variable(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

---@return string?
local function choose_path()
  if os.getenv("GPUHOST_HISTORY") then
    return variable("GPUHOST_HISTORY")
  end
  local folder = variable("XDG_STATE_HOME") or variable("HOME") and variable("HOME") .. "/.local/state"
  return folder and folder .. "/gpuhost/history"
end

local is_in_key = false
local recent = {} ---@type string[] A value's name, or the start of its long string, may be on an earlier line.

---Whether the next line has a secret, or is part of one. It is left out whole, as it would be of no use without.
---@param line string
---@return boolean
local function has_secret(line)
  local is_key_line = is_in_key and (line:match("^[%w+/=]+$") or line:match("^[%w-]+: ")) ~= nil
  is_in_key = is_key_line or line:match("%-BEGIN [%u ]*PRIVATE KEY") ~= nil
  table.insert(recent, line)
  if #recent > CONTEXT_LINES then
    table.remove(recent, 1)
  end
  return is_in_key
    or secrets.from_source(line) ~= line
    or ("\n" .. secrets.from_source(table.concat(recent, "\n"))):sub(-#line - 1) ~= "\n" .. line
end

function history.load()
  path = choose_path()
  local lines, had_secret = {}, false
  for line in (path and files.read(path) or ""):gmatch("[^\n]+") do
    if has_secret(line) then
      had_secret = true
    else
      lines[#lines + 1] = line
    end
  end
  local first = math.max(1, #lines - KEPT_LINES + 1)
  for i = first, #lines do
    prompt.remember(lines[i])
  end
  latest = lines[#lines]
  if path and (first > KEPT_LINES or had_secret) then
    files.write(path, table.concat(lines, "\n", first) .. "\n", { is_private = true })
  end
end

---Each line is appended at once, so that a kill loses none and several REPLs can share the file.
---@param line string
function history.add(line)
  if line == latest or not line:find("%S") then
    return
  end
  latest = line
  prompt.remember(line)
  if has_secret(line) then
    return
  elseif path and C.gh_path_kind(path) == C.GH_PATH_MISSING then
    C.gh_folder_create(files.folder_of(path))
    files.write(path, "", { is_private = true })
  end
  local file = path and io.open(path, "ab")
  if file then
    file:write(line, "\n")
    file:close()
  elseif path then
    log.warning("cannot write the history to '%s'; GPUHOST_HISTORY names another file", path)
    path = nil
  end
end

return history
