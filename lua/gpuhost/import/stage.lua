-- Where a reader puts what it finds: the tables of host/store/sql/stage.sql.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local costs = require("gpuhost.costs")
local errors = require("gpuhost.base.errors")
local json = require("gpuhost.base.json")
local names = require("gpuhost.base.names")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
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

---@param gpus { device: integer?, own_device: integer?, merged: string? }[]
---@param kind string
---@return string[]
local function gpu_names(gpus, kind)
  local is_ambiguous = tables.find(gpus, function(gpu)
    return gpu.own_device and gpu.own_device ~= gpu.device
  end)
  return tables.map(gpus, function(gpu)
    if is_ambiguous and gpu.merged then
      return ("%s %s:%s"):format(gpu.merged, kind, gpu.own_device)
    end
    return gpu.device and kind .. ":" .. tostring(gpu.device) or kind
  end)
end

---Sets `device` and the facts that begin so, from the GPUs that did any work.
---@param describe fun(device: integer): { model: string?, sms: number?, memory_bytes: number? }? given a GPU's number in its own trace
---@param kind string? "cuda" by default
function Stage:set_devices(describe, kind)
  local gpus = self:query([[SELECT device, own_device, merged FROM gpus UNION ALL
    SELECT device, NULL, NULL FROM (SELECT DISTINCT device FROM kernels UNION ALL SELECT DISTINCT device FROM transfers)
    GROUP BY device ORDER BY 1]])
  local shown, models, unusual, first = gpu_names(gpus, kind or "cuda"), {}, {}, nil
  for i, gpu in ipairs(gpus) do
    local about, number = describe(gpu.own_device or gpu.device) or {}, tostring(gpu.device)
    first, models[#models + 1] = first or about, not tables.contains(models, about.model) and about.model or nil
    unusual[number] = gpu.device and shown[i] ~= "cuda:" .. number and shown[i] or nil
  end
  self:set_facts({
    device = shown[1] and table.concat(shown, ", "),
    device_sms = #models == 1 and first.sms or nil,
    device_memory_bytes = #models == 1 and first.memory_bytes or nil,
    device_model = models[1] and table.concat(models, ", "),
    device_names = next(unusual) and json.encode(json.object(unusual)),
  })
end

---Sets `skipped` and `process_names`. A process of a merged trace goes by that trace's label, if it is its only one.
---@private
function Stage:set_labels()
  local skipped, labels = {}, {}
  for _, row in ipairs(self:query("SELECT name, count FROM skipped WHERE count > 0")) do
    skipped[text.valid_utf8(row.name)] = row.count
  end
  local sql = [[SELECT CAST(process AS TEXT) AS process,
    iif(count(*) OVER (PARTITION BY merged) = 1, coalesce(merged, name), name) AS name FROM processes LIMIT 4096]]
  for _, row in ipairs(self:query(sql)) do
    labels[row.process] = text.valid_utf8(row.name)
  end
  self:set_facts({
    skipped = next(skipped) and json.encode(json.object(skipped)),
    process_names = next(labels) and json.encode(json.object(labels)),
  })
end

---Gives each distinct operator its costs, which the view `ops` then has.
---@private
function Stage:add_costs()
  local count = ffi.new("int32_t[1]")
  local signatures = C.gh_staged_events_signatures(self.events, count)
  for i = 0, count[0] - 1 do
    local signature = signatures[i]
    local cost = signature.shapes ~= 0
        and costs.of({
          name = names.text(signature.name),
          shapes = names.text(signature.shapes),
          details = names.text(signature.details),
        })
      or {}
    signature.flops, signature.bytes = cost.flops or -1, cost.bytes or -1
  end
end

---@param run_path string
---@param captures ffi.cdata* a gh_graph_captures
function Stage:write(run_path, captures)
  self:set_labels()
  self:check(C.gh_stage_load_tables(self.database.handle, self.events))
  self:add_costs()
  self:check(C.gh_stage_write(self.database.handle, self.events, captures, run_path))
end

---Reads a trace in Chrome's format.
---@param path string
---@return any summary a gh_kineto_summary
function Stage:read_chrome(path)
  local summary = ffi.new("gh_kineto_summary")
  self:check(C.gh_kineto_read(path, self.database.handle, self.events, summary))
  return summary
end

function Stage:close()
  self.database:close()
  C.gh_staged_events_destroy(ffi.gc(self.events, nil))
end

return stage
