-- Which file a checkpoint may replace: never an input, a file of another kind, or one that has trained further.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local checkpoint = require("gpuhost.train.checkpoint")
local data_files = require("gpuhost.session.data_files")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local log = require("gpuhost.base.log")

local destination = {}

---@alias gpuhost.TrainingReach { steps_done: integer, tokens_done: integer }

---@class gpuhost.CheckpointPlan
---@field resume string? the file that the run goes on from, which it may replace
---@field init string?
---@field run_file string?
---@field is_forced boolean whether it may replace another run's checkpoint
---@field reach gpuhost.TrainingReach of the resumed file, or else of the run's first save

---Whether two checkpoints are one file under two names, or copies.
---@param a string
---@param b string
---@return boolean
local function is_same_run(a, b)
  local hashes = { ffi.new("char[33]"), ffi.new("char[33]") }
  return a == b
    or C.gh_file_hash(a, hashes[1]) == C.GH_OK
      and C.gh_file_hash(b, hashes[2]) == C.GH_OK
      and ffi.string(hashes[1]) == ffi.string(hashes[2])
end

---@param path string
---@return gpuhost.TrainingState? state nil unless a checkpoint is there
local function state_at(path)
  data_files.exclude(path) -- Looking at it does not make it an input.
  local ok, state = pcall(checkpoint.read_stored_state, path)
  return ok and state or nil
end

---@param a gpuhost.TrainingReach
---@param b gpuhost.TrainingReach
---@return boolean
local function is_further(a, b)
  return a.steps_done > b.steps_done or a.tokens_done > b.tokens_done
end

---@param path string of a file that exists
---@param plan gpuhost.CheckpointPlan
local function check_replaceable(path, plan)
  if plan.resume and is_same_run(path, plan.resume) or plan.is_forced and C.gh_file_size(path) == 0 then
    return
  elseif plan.init and C.gh_path_is_same(path, plan.init) then
    errors.raise("the checkpoint '%s' is what --init reads, which not even --force replaces", path)
  end
  local found = state_at(path)
  if not found then
    errors.raise("'%s' exists and is no checkpoint of train.lua; remove it, or name another file", path)
  elseif not plan.is_forced or is_further(found, plan.reach) then
    errors.raise(
      "the checkpoint '%s' exists, with %d steps done%s; go on from it with --resume, remove it, or name another file",
      path,
      found.steps_done,
      plan.is_forced and ", and --force replaces none that has trained further" or ""
    )
  end
end

---Finds out, before any work is done, whether a checkpoint can be written, and creates its folder.
---@param path string
---@param plan gpuhost.CheckpointPlan
function destination.prepare(path, plan)
  local folder, kind = files.folder_of(path), C.gh_path_kind(path)
  if path == "" or kind ~= C.GH_PATH_MISSING and kind ~= C.GH_PATH_FILE then
    errors.raise("cannot write the checkpoint '%s': it is not a file", path)
  elseif plan.run_file and files.is_same(path, plan.run_file) then
    errors.usage("'%s' cannot be both the checkpoint and the run file", path)
  elseif kind == C.GH_PATH_FILE then
    check_replaceable(path, plan)
  end
  if C.gh_folder_create(folder) ~= C.GH_OK or C.gh_folder_check_writable(folder) ~= C.GH_OK then
    errors.raise("cannot write the checkpoint '%s': %s", path, errors.from_host())
  end
end

---The file to save in now. That is one beside `path` if the checkpoint there has trained further, as when a run is
---stopped early or another has saved there meanwhile.
---@param path string
---@param reach gpuhost.TrainingReach
---@return string
function destination.choose(path, reach)
  local found = state_at(path)
  if not (found and is_further(found, reach)) then
    return path
  end
  log.warning("'%s' has trained further, for %d steps, so it stays as it is", path, found.steps_done)
  return ("%s.step-%d"):format(path, reach.steps_done)
end

return destination
