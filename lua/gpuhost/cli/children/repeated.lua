-- run --repeat N: the script in N processes, one after another, each with a run file in one folder.
local C = require("gpuhost.base.capi")
local child = require("gpuhost.cli.children.child")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local inputs = require("gpuhost.files.inputs")
local log = require("gpuhost.base.log")
local recording = require("gpuhost.session.recording")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local repeated = {}

---The names of the files that an earlier --repeat left in the folder, Nsight's reports included.
---@param folder string
---@return string[]
local function earlier_runs(folder)
  local names = {}
  for _, name in ipairs(files.list(folder)) do
    local ending = name:match("^run%-%d+%.(.*)$")
    local is_ours = tables.contains({ "sqlite", "sqlite-wal", "sqlite-shm", "nsys-rep", "ncu-rep" }, ending)
    names[#names + 1] = is_ours and name or nil
  end
  return names
end

---Hides an earlier series until it is known whether a new run replaces it. The whole series goes, as diff would take
---a stale run for a new one.
---@param folder string
---@param names string[]
---@return fun(is_replaced: boolean) settle removes the files, or puts them back
local function set_aside(folder, names)
  local function hidden(name)
    return ("%s/.%s.old"):format(folder, name)
  end
  for _, name in ipairs(names) do
    os.rename(folder .. "/" .. name, hidden(name))
  end
  return function(is_replaced)
    for _, name in ipairs(names) do
      if is_replaced then
        os.remove(hidden(name))
      else
        os.rename(hidden(name), folder .. "/" .. name)
      end
    end
  end
end

---@param line gpuhost.ScriptLine
---@param values table<string, any> the host's options
---@return integer exit_code that of the first run that fails
function repeated.run(line, values)
  local count, has_tool = values["repeat"], values.nsys or values.ncu
  local folder = values.output and values.output:gsub("(.)/+$", "%1") or recording.unused_name({ "" })
  local kind, earlier = C.gh_path_kind(folder), earlier_runs(folder)
  if kind ~= C.GH_PATH_FOLDER and kind ~= C.GH_PATH_MISSING then
    errors.raise("with --repeat the output is a folder, but '%s' is a file", folder)
  elseif #earlier > 0 and not values.force then
    errors.raise("the folder '%s' already holds %s; --force replaces its runs", folder, earlier[1])
  end
  for _, name in ipairs(earlier) do
    inputs.check(folder .. "/" .. name)
  end
  errors.check(C.gh_folder_create(folder))

  -- Under a tool, --batch-cmd is for the process that the tool starts, so the child gets it as an option.
  local program = child.program(not has_tool and values.batch_cmd or nil)
  local for_tool = { has_tool and values.batch_cmd and "--batch-cmd=" .. values.batch_cmd or nil }
  for number = 1, count do
    local path = ("%s/run-%0" .. #tostring(count) .. "d.sqlite"):format(folder, number)
    local extra = { "--output=" .. path, number < count and "--no-report" or nil }
    local words = tables.join(program, line:for_child("repeat", tables.join(for_tool, extra)))
    log.info("run %d of %d", number, count)
    local settle = set_aside(folder, number == 1 and earlier or {})
    local exit_code, stop_signal = child.run(words)
    settle(C.gh_path_kind(path) ~= C.GH_PATH_MISSING)
    if stop_signal then
      log.error("interrupted in run %d of %d", number, count)
      return 128 + stop_signal
    elseif exit_code ~= 0 then
      log.error("run %d of %d ended with exit code %d", number, count, exit_code)
      return exit_code
    elseif C.gh_path_kind(path) == C.GH_PATH_MISSING then
      errors.raise("the script recorded nothing to compare; --trace traces all of it")
    end
  end
  log.info("%s in %s", text.counted(count, "run"), text.shell_word(folder))
  return 0
end

return repeated
