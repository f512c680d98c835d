-- The file of a format that is an SQLite database. It is attached to a stage, the one kind of connection that writes.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local output = require("gpuhost.export.output")
local run_file = require("gpuhost.runfile")

local database = {}

local CHUNK_BYTES = 2 ^ 20

---@class gpuhost.ExportDatabase
---@field job gpuhost.ExportJob
---@field handle ffi.cdata*
---@field statements ffi.cdata*[] to be closed with it
local Database = {}
Database.__index = Database

---@param sql string statements, which call the database "export"
function Database:execute(sql)
  output.must(self.job, C.gh_stage_execute(self.handle, sql))
end

---@param sql string one statement
---@return fun(...: any) run takes the values of its parameters
function Database:prepare(sql)
  local out = ffi.new("gh_query *[1]")
  output.must(self.job, C.gh_stage_prepare(self.handle, sql, out))
  local statement = out[0]
  table.insert(self.statements, statement)
  return function(...)
    for i = 1, select("#", ...) do
      output.must(self.job, run_file.bind(statement, i - 1, (select(i, ...))))
    end
    output.must(self.job, C.gh_stage_step(statement))
  end
end

---Adds the rows of a query on the job's file to a table that has columns of the same names.
---@param name string
---@param sql string
function Database:copy_rows(name, sql)
  local job, out, columns = self.job, ffi.new("gh_query *[1]"), {}
  output.must(job, C.gh_query_open(job.file.handle, run_file.in_part(job.file, sql), out))
  local query, cell, has_row = out[0], ffi.new("gh_cell"), ffi.new("bool[1]")
  table.insert(self.statements, query)
  for i = 1, C.gh_query_column_count(query) do
    columns[i] = ffi.string(C.gh_query_column_name(query, i - 1))
  end
  self:prepare(
    ("INSERT INTO export.%s (%s) VALUES (?%s)"):format(name, table.concat(columns, ","), (",?"):rep(#columns - 1))
  )
  local insert = self.statements[#self.statements]
  output.must(job, C.gh_query_step(query, has_row))
  while has_row[0] do
    for column = 0, #columns - 1 do
      C.gh_query_cell(query, column, cell)
      output.must(job, C.gh_query_bind(insert, column, cell))
    end
    output.must(job, C.gh_stage_step(insert))
    output.must(job, C.gh_query_step(query, has_row))
  end
end

---@param job gpuhost.ExportJob
---@param path string
---@param mode openmode
---@return file*
local function open(job, path, mode)
  local file, problem = io.open(path, mode)
  if not file then
    errors.raise("cannot create '%s': %s", job.destination, tostring(problem):match(".*: (.*)"))
  end
  return file --[[@as file*]]
end

---Creates the job's file, and lets `fill` write it in one transaction.
---@param job gpuhost.ExportJob
---@param fill fun(opened: gpuhost.ExportDatabase)
function database.with(job, fill)
  local path, out = job.path .. (output.is_gzip(job) and ".plain" or ""), ffi.new("gh_reader *[1]")
  open(job, path, "wb"):close()
  output.must(job, C.gh_stage_open(out))
  local opened = setmetatable({ job = job, handle = out[0], statements = {} }, Database)
  local ok, problem = pcall(function()
    opened:prepare("ATTACH ? AS export")((path:gsub("^file:", "./file:"))) -- Or it would be read as a URI.
    opened:execute("PRAGMA export.journal_mode = OFF; PRAGMA export.synchronous = FULL; BEGIN")
    fill(opened)
    opened:execute("COMMIT")
  end)
  for _, statement in ipairs(opened.statements) do
    C.gh_query_close(statement)
  end
  C.gh_reader_close(opened.handle)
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
