-- Where the REPL records when the working folder is read-only.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local recording = require("gpuhost.session.recording")

local run_folder = {}

---@param name string
---@return string?
local function variable(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

---@return boolean
local function can_record()
  return (pcall(recording.check_destination, {}))
end

---If the usual folder for run files cannot be written, points GPUHOST_RUNS at the user's state folder, or else at
---the temporary one.
function run_folder.choose()
  local folders = { variable("TMPDIR") or "/tmp" }
  local state = variable("XDG_STATE_HOME") or variable("HOME") and variable("HOME") .. "/.local/state"
  if state then
    table.insert(folders, 1, state .. "/gpuhost/runs")
  end
  for _, folder in ipairs(folders) do
    if can_record() then
      return
    end
    errors.check(C.gh_environment_set("GPUHOST_RUNS", folder))
  end
end

return run_folder
