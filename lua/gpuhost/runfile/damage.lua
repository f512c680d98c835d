-- Finds a cell of a run file that gpuhost cannot have written. That reads every row, so it is done only to explain
-- an error which the library did not expect.
local run_file = require("gpuhost.runfile")

local damage = {}

-- The table that a column refers to, by the first pattern that fits its name.
local REFERENCES = {
  { "^site_id$", "sites" },
  { "^range_id$", "range_events" },
  { "^op_id$", "op_events" },
  { "^api_call_id$", "api_call_events" },
  { "^kernel_id$", "kernel_events" },
  { "^benchmark_id$", "benchmark_cases" },
  { "^frame_id$", "frames" },
  { "name_id$", "names" },
}
-- Columns that are never NULL, beyond ids and those which the schema declares so.
local REQUIRED = {
  source_files = "path text",
  sites = "name_id",
  capture_events = "start_ns end_ns",
  range_events = "site_id start_ns end_ns",
  op_events = "site_id start_ns end_ns self_ns",
  kernel_events = "name_id",
  transfer_events = "name_id",
  api_call_events = "name_id start_ns end_ns",
  overhead_events = "start_ns end_ns",
  allocation_events = "bytes",
  mark_events = "name_id time_ns",
  metric_events = "name_id",
  benchmark_cases = "name params",
  sample_values = "benchmark_id duration_ns",
  counter_values = "kernel_id name_id value",
  stack_frames = "stack_id",
  names = "text",
}

---@param owner string
---@param column { name: string, type: string, is_required: integer }
---@return [string, string][] faults each with its SQL, where @ is the cell, and its description
local function faults_of(owner, column)
  local name, faults = column.name, {}
  if column.type:find("^INT") or column.type == "REAL" then
    faults[1] = { "typeof(@) IN ('text', 'blob')", "is no number" }
    local is_free = owner == "metric_events" or name == "address" or name == "graph_node"
    faults[2] = not is_free and { "@ NOT BETWEEN -9007199254740992 AND 9007199254740992", "is beyond 2^53" } or nil
  end
  if column.is_required == 1 or (" id " .. (REQUIRED[owner] or "") .. " "):find(" " .. name .. " ", 1, true) then
    faults[#faults + 1] = { "@ IS NULL", "is missing" }
  end
  if owner == "sites" and name == "parent_id" then
    faults[#faults + 1] = { "@ >= id OR @ NOT IN (SELECT id FROM sites)", "names no earlier site" }
  elseif (owner == "kernel_events" or owner == "transfer_events") and (name == "start_ns" or name == "end_ns") then
    faults[#faults + 1] = { "@ IS NULL AND coalesce(start_ns, end_ns) IS NOT NULL", "is missing" } -- Both may be.
  elseif owner == "sites" and name == "kind" then
    faults[#faults + 1] = { "@ NOT IN (0, 1, 2)", "is no kind of site" }
  end
  for _, reference in ipairs(REFERENCES) do
    if name:find(reference[1]) then
      local sql = ("@ IS NOT NULL AND @ NOT IN (SELECT id FROM %s)"):format(reference[2])
      faults[#faults + 1] = { sql, "names no row of " .. reference[2] }
    end
  end
  return faults
end

local COLUMNS = [[
  SELECT t.name AS owner, c.name, c.type, c."notnull" AS is_required
  FROM sqlite_master AS t, pragma_table_info(t.name) AS c
  WHERE t.type = 'table' AND t.name || c.name NOT GLOB '*[^a-z_]*']]

---@param path string
---@return string?
local function search(path)
  local file, found = run_file.open_own(path), nil
  for _, column in ipairs((file:sql(COLUMNS))) do
    for _, fault in ipairs(found and {} or faults_of(column.owner, column)) do
      local sql = ('SELECT 1 FROM "%s" WHERE %s LIMIT 1'):format(column.owner, fault[1])
      -- A check fails if a table that it refers to is gone, and the others may still find the fault.
      local ok, rows = pcall(file.sql, file, (sql:gsub("@", '"' .. column.name .. '"')))
      if not found and ok and rows[1] then
        found = ("'%s' is damaged: a value of %s.%s %s"):format(path, column.owner, column.name, fault[2])
      end
    end
  end
  file:close()
  return found
end

---A message about the first fault in the run files that this process has opened, if there is one.
---@return string?
function damage.explain()
  for path in pairs(run_file.opened_paths) do
    local ok, found = pcall(search, path)
    if ok and found then
      return found
    end
  end
  return nil
end

return damage
