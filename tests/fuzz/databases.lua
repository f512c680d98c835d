-- Random bytes never get past SQLite, so a database's input is a recipe instead: its first byte picks one of the
-- target's originals, and each five after that are an edit (kind, table, column, row, value).
local gh = require("gpuhost")
require("tests.support.nsight_fixtures") -- Declares the functions that open a database.
local mutators = require("tests.fuzz.mutators")
local ffi = require("ffi")
local t = require("tests.support")

ffi.cdef([[
int fuzz_prepare(void *db, const char *sql, int size, void **out, const char **rest) __asm__("sqlite3_prepare_v2");
int fuzz_step(void *statement) __asm__("sqlite3_step");
const char *fuzz_text(void *statement, int column) __asm__("sqlite3_column_text");
int fuzz_finalize(void *statement) __asm__("sqlite3_finalize");
]])

local databases = {}

local MAX_EDITS = 8
-- SQL, where @ is the cell's old value.
-- stylua: ignore
local VALUES = {
  "NULL", "0", "1", "2", "3", "-1", "59", "75", "0.5", "2147483648", "4294967296", "9007199254740993",
  "4611686018427387904", "9223372036854775807", "-9223372036854775808", "1e300", "1e999", "-1e999",
  "''", "'x'", "'%s'", "'nan'", "'[]'", "'{}'", "'[[1]]'", "'{\"a\":{}}'", "'[1,'", "'null'", "'true'", "'../a'",
  "'a/'", "x''", "x'00ff'", "char(0, 10, 27)", "@ + 1", "@ - 1", "-@", "@ * 1000000", "@ || @", "substr(@, 2)", "id",
}
-- With a table, a column, one row's condition and a value.
local CELL = "UPDATE OR REPLACE {table} SET {column} = {value} WHERE {row}"
-- stylua: ignore
local EDITS = {
  CELL, CELL, CELL, CELL, CELL, CELL, CELL, CELL, "within", "within",
  "UPDATE OR REPLACE {table} SET {column} = {value}",
  "DELETE FROM {table} WHERE {row}",
  "DELETE FROM {table}",
  "INSERT OR IGNORE INTO {table} SELECT * FROM {table}",
  "PRAGMA legacy_alter_table = ON; CREATE TABLE loose AS SELECT * FROM {table}; DROP TABLE {table}; "
    .. "ALTER TABLE loose RENAME TO {table}; " .. CELL,
  "ALTER TABLE {table} DROP COLUMN {column}",
  "DROP TABLE {table}",
}

local function first_column(db, sql)
  local statement, values = ffi.new("void *[1]"), {}
  if ffi.C.fuzz_prepare(db, sql, -1, statement, nil) == 0 then
    while ffi.C.fuzz_step(statement[0]) == 100 do -- SQLITE_ROW
      local value = ffi.C.fuzz_text(statement[0], 0)
      values[#values + 1] = value ~= nil and ffi.string(value) or ""
    end
  end
  ffi.C.fuzz_finalize(statement[0])
  return values
end

local function pick(list, byte)
  return list[byte % math.max(#list, 1) + 1] or "missing"
end

local function edit(db, kind, table_byte, column_byte, row_byte, value_byte)
  local name = pick(first_column(db, "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1"), table_byte)
  local columns = first_column(db, ("SELECT '\"' || name || '\"' FROM pragma_table_info('%s')"):format(name))
  local sql, column = pick(EDITS, kind), pick(columns, column_byte)
  local key = pick(first_column(db, ("SELECT quote(%s) FROM %s"):format(pick(columns, 0), name)), row_byte)
  local row, value = pick(columns, 0) .. " IS " .. key, pick(VALUES, value_byte):gsub("@", column)
  if sql == "within" then -- The cell may hold JSON.
    local old = first_column(db, ("SELECT %s FROM %s WHERE %s"):format(column, name, row))[1] or ""
    math.randomseed(value_byte * 256 + kind)
    sql, value = CELL, "'" .. (mutators.text(old) or old):gsub("'", "''") .. "'"
  end
  -- An edit that SQLite refuses changes nothing.
  ffi.C.fixture_exec(
    db,
    (sql:gsub("{(%a+)}", { table = name, column = column, row = row, value = value })),
    nil,
    nil,
    nil
  )
end

-- Writes the database that a recipe describes, and gives its path.
function databases.write(recipe, folder)
  local path, db = folder .. "/work/input.sqlite", ffi.new("void *[1]")
  os.remove(path .. "-wal")
  os.remove(path .. "-shm")
  os.remove(path)
  t.write(path, t.read(pick(gh.data.files(folder .. "/originals/*"), recipe:byte(1) or 0)))
  assert(ffi.C.fixture_open(path, db) == 0)
  ffi.C.fixture_exec(db[0], "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF", nil, nil, nil)
  for at = 2, math.min(#recipe - 4, 5 * MAX_EDITS), 5 do
    edit(db[0], recipe:byte(at, at + 4))
  end
  ffi.C.fixture_close(db[0])
  return path
end

-- Keeps some of the edits, and adds one to three.
function databases.mutate(recipe)
  local kept = math.random(0, math.min(math.floor(math.max(#recipe - 1, 0) / 5), MAX_EDITS - 3))
  local changed = (recipe .. "\0"):sub(1, 1 + 5 * kept)
  for _ = 1, 5 * math.random(3) do
    changed = changed .. string.char(math.random(0, 255))
  end
  return changed
end

return databases
