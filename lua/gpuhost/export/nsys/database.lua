-- The output as an SQLite database. It is attached to an importer's stage, since a reader's connection cannot write.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local output = require("gpuhost.export.output")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local database = {}

local CHUNK_BYTES = 2 ^ 20

---@class gpuhost.ExportDatabase
---@field job gpuhost.ExportJob
---@field connection gpuhost.RunFile
---@field inserts table<string, { sql: string, columns: string[] }> by table
local Database = {}
Database.__index = Database

local COLUMNS = "SELECT name FROM pragma_table_info(?, 'export') WHERE dflt_value IS NULL"

---@param name string a table
---@param row table<string, any> by column; other keys are ignored, and so are the columns that have a default
function Database:add(name, row)
  if not self.inserts[name] then
    local columns = tables.pluck(self.connection:sql(COLUMNS, name), "name")
    local sql = "INSERT INTO export.%s (%s) VALUES (?%s)"
    self.inserts[name] =
      { sql = sql:format(name, table.concat(columns, ","), (",?"):rep(#columns - 1)), columns = columns }
  end
  local insert, values = self.inserts[name], {}
  for i, column in ipairs(insert.columns) do
    values[i] = row[column]
  end
  output.must(self.job, run_file.execute(self.connection, insert.sql, unpack(values, 1, #insert.columns)))
end

---@param job gpuhost.ExportJob
---@param path string
---@param mode openmode
---@return file*
local function open(job, path, mode)
  local file, problem = files.open(path, mode)
  return file or errors.raise("cannot create '%s': %s", job.destination, problem)
end

---Creates the job's file, and lets `fill` write it in one transaction.
---@param job gpuhost.ExportJob
---@param schema string statements, which call the database "export"
---@param fill fun(opened: gpuhost.ExportDatabase)
function database.with(job, schema, fill)
  local path, out = job.path .. (output.is_gzip(job) and ".plain" or ""), ffi.new("gh_reader *[1]")
  open(job, path, "wb"):close()
  output.must(job, C.gh_stage_open(out))
  local opened =
    setmetatable({ job = job, connection = run_file.wrap(out[0], job.destination), inserts = {} }, Database)
  local ok, problem = pcall(function()
    opened.connection:sql("ATTACH ? AS export", (path:gsub("^file:", "./file:"))) -- Or it would be read as a URI.
    output.must(job, C.gh_stage_execute(out[0], "PRAGMA export.journal_mode = OFF; PRAGMA export.synchronous = FULL"))
    output.must(job, C.gh_stage_execute(out[0], "BEGIN;" .. schema))
    fill(opened)
    output.must(job, C.gh_stage_execute(out[0], "COMMIT"))
  end)
  opened.connection:close()
  errors.rethrow(ok, problem)
  if path ~= job.path then
    output.with(job, function(compressed)
      local plain = open(job, path, "rb")
      for chunk in plain:lines(CHUNK_BYTES) do
        compressed:write(chunk)
      end
      plain:close()
    end)
  end
end

return database
