-- Where a reader puts what it finds: the tables of host/store/sql/stage.sql.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local run_file = require("gpuhost.runfile")
local text = require("gpuhost.base.text")

local stage = {}

---@class gpuhost.Stage
---@field path string the user's file
---@field events ffi.cdata* a gh_staged_events, for readers in C
---@field private database gpuhost.RunFile
local Stage = {}
Stage.__index = Stage

---@param path string
---@param scratch string a folder for events that do not fit in memory
---@return gpuhost.Stage
function stage.open(path, scratch)
  local out, made = ffi.new("gh_reader *[1]"), ffi.new("gh_staged_events *[1]")
  errors.check(C.gh_staged_events_create(scratch, made))
  local events = ffi.gc(made[0], C.gh_staged_events_destroy)
  errors.check(C.gh_stage_open(out))
  local opened = setmetatable({ path = path, events = events, database = run_file.wrap(out[0], path) }, Stage)
  opened:execute("BEGIN")
  return opened
end

---Raises an error that names the file.
---@param format string
---@param ... any
function Stage:refuse(format, ...)
  errors.raise("cannot import '%s': %s", self.path, format:format(...))
end

---@private
---@param status integer
function Stage:check(status)
  if status ~= C.GH_OK then
    self:refuse("%s", errors.from_host())
  end
end

---Makes an SQLite file's tables readable as source.NAME.
---@param path string
function Stage:attach(path)
  self:check(C.gh_stage_attach(self.database.handle, path))
end

---@param sql string statements, with nothing in them that came from the file
function Stage:execute(sql)
  self:check(C.gh_stage_execute(self.database.handle, sql))
end

---@param sql string
---@param ... any
---@return table<string, any>[]
function Stage:query(sql, ...)
  return (self.database:sql(sql, ...))
end

---@param name string a table
---@param ... number|string|nil a value for each of its columns
function Stage:add(name, ...)
  local sql = "INSERT INTO " .. name .. " VALUES (?" .. (",?"):rep(select("#", ...) - 1) .. ")"
  self:check(run_file.execute(self.database, sql, ...))
end

---@param facts table<string, any>
function Stage:set_facts(facts)
  for key, value in pairs(facts) do
    self:add("facts", key, type(value) == "number" and text.exact(value) or tostring(value))
  end
end

---Sets `device` and `device_model` from the GPUs that did any work.
---@param model_of fun(device: integer): string?
---@param used { device: integer }[]? by default, those in the tables
function Stage:set_devices(model_of, used)
  local names, models, is_listed = {}, {}, {}
  local sql = "SELECT DISTINCT device FROM kernels UNION SELECT DISTINCT device FROM transfers ORDER BY 1"
  for _, row in ipairs(used or self:query(sql)) do
    names[#names + 1] = row.device and "cuda:" .. tostring(row.device) or "cuda"
    local model = model_of(row.device)
    if model and not is_listed[model] then
      models[#models + 1], is_listed[model] = model, true
    end
  end
  self:set_facts({
    device = names[1] and table.concat(names, ", "),
    device_model = models[1] and table.concat(models, ", "),
  })
end

---@param run_path string
function Stage:write(run_path)
  self:check(C.gh_stage_write(self.database.handle, self.events, run_path))
end

function Stage:close()
  self.database:close()
  C.gh_staged_events_destroy(ffi.gc(self.events, nil))
end

return stage
