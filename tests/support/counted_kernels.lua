-- Scripts whose operators stand in for emulated kernels, with made-up counts by line.
local counted = {}

-- The start of a script. launch(name, lines) is a kernel of that name; a line is
-- { file, line, instructions, sectors, ideal_sectors, wavefronts, ideal_wavefronts, divergent_branches }.
counted.PRELUDE = ([[
local ffi, C, names = require("ffi"), require("gpuhost.base.capi"), require("gpuhost.base.names")
local function count(lines)
  local array = ffi.new("gh_line_counts[?]", #lines)
  for i, line in ipairs(lines) do array[i - 1] = { line[1] and names.intern(line[1]) or 0, unpack(line, 2) } end
  C.gh_record_line_counts(array, #lines)
end
local function launch(name, lines)
  C.gh_op_begin(names.intern(name .. " (emulated)"), 0, 0, 0)
  C.gh_op_end(0, 0, true)
  count(lines)
end
]]):gsub("\n", " ") .. "\n"

-- Runs `body`, traced, into NAME.sqlite. Its first line is line 3 of NAME.lua.
function counted.record(folder, name, body, options)
  folder:script(name .. ".lua", counted.PRELUDE .. body)
  folder:ok(("gpuhost run %s.lua -d cpu -o %s.sqlite --force --no-report %s"):format(name, name, options or "--trace"))
  return folder:path(name .. ".sqlite")
end

return counted
