-- Helpers for the specs.
local ffi = require("ffi")
local gh = require("gpuhost")
local text = require("gpuhost.base.text")

local support = {}

ffi.cdef([[
char *mkdtemp(char *template);
char *realpath(const char *path, char *resolved);
]])

function support.absolute(path)
  local resolved = ffi.C.realpath(path, ffi.new("char[4096]"))
  return resolved ~= nil and ffi.string(resolved) or nil
end

support.GPUHOST = support.absolute("/proc/self/exe")

function support.read(path)
  local file = assert(io.open(path, "rb"))
  local contents = file:read("*a")
  file:close()
  return contents
end

function support.manual_pages()
  local pages = {}
  for _, part in ipairs({ "start", "guides", "reference", "internals" }) do
    for _, name in ipairs(require("gpuhost.files").list("docs/" .. part)) do
      pages[#pages + 1] = name:match("%.md$") and ("docs/%s/%s"):format(part, name)
    end
  end
  return pages
end

function support.write(path, contents)
  local file = assert(io.open(path, "wb"))
  assert(file:write(contents))
  file:close()
  return path
end

function support.exists(path)
  return support.absolute(path) ~= nil
end

function support.skip(pending, reason)
  assert(not os.getenv("GPUHOST_SKIPS_FAIL"), reason .. ", and skips are not allowed")
  pending(reason)
end

-- A file of the reference data; nil, after reporting a skip, if there is none.
function support.reference_data(name, pending)
  local path = support.absolute((os.getenv("GPUHOST_TEST_DATA") or "../shared") .. "/" .. name)
  if not path then
    support.skip(pending, name .. " is not in GPUHOST_TEST_DATA")
  end
  return path
end

-- The elements in row-major order, as numbers.
function support.numbers(value)
  local flat = {}
  local function add(item)
    if type(item) == "table" then
      for _, inner in ipairs(item) do
        add(inner)
      end
    else
      flat[#flat + 1] = item == true and 1 or item or 0
    end
  end
  add(gh.is_tensor(value) and value:tolist() or not gh.is_tensor(value) and value)
  return flat
end

-- Passes only where diff <= tolerance, so NaN fails unless NaN is expected. `scaled` is a tolerance relative
-- to the largest expected value.
function support.all_close(got, expected, tolerance, label)
  got, expected, tolerance = support.numbers(got), support.numbers(expected), tolerance or {}
  label = label and label .. ": " or ""
  assert(#got == #expected, ("%s%d elements, expected %d"):format(label, #got, #expected))
  local largest = 0
  for _, value in ipairs(expected) do
    largest = value - value == 0 and math.max(largest, math.abs(value)) or largest
  end
  for i, value in ipairs(expected) do
    local allowed = (tolerance.atol or 0) + (tolerance.rtol or 0) * math.abs(value) + (tolerance.scaled or 0) * largest
    local is_close = value - value == 0 and math.abs(got[i] - value) <= allowed
    if not (is_close or got[i] == value or got[i] ~= got[i] and value ~= value) then
      error(("%selement %d is %.9g, expected %.9g within %.3g"):format(label, i - 1, got[i], value, allowed), 2)
    end
  end
end

function support.contains(haystack, needle)
  if not tostring(haystack):find(needle, 1, true) then
    error(("expected to find %q in:\n%s"):format(needle, tostring(haystack)), 2)
  end
end

-- Checks that `fn` raises an error that contains `expected` and blames a line of a spec.
function support.raises(expected, fn)
  local ok, message = pcall(fn)
  assert(not ok, "expected an error with: " .. expected)
  support.contains(message, expected)
  assert(
    tostring(message):match("^[^:]*_spec%.lua:%d+: "),
    "the error does not blame the caller: " .. tostring(message)
  )
end

local Folder = {}
Folder.__index = Folder

function support.folder()
  local template = (os.getenv("TMPDIR") or "/tmp") .. "/gpuhost-test-XXXXXX"
  local buffer = ffi.new("char[?]", #template + 1, template)
  assert(ffi.C.mkdtemp(buffer) ~= nil)
  return setmetatable({ root = ffi.string(buffer) }, Folder)
end

function Folder:path(name)
  return self.root .. "/" .. name
end

function Folder:write(name, contents)
  return support.write(self:path(name), contents)
end

function Folder:remove()
  os.execute("rm -rf " .. text.shell_word(self.root))
end

-- Runs a shell command in the folder, where `gpuhost` is the binary under test.
function Folder:shell(command)
  local script = "cd %s && unset GPUHOST_RUNS COLUMNS && PATH=%s:$PATH && ( %s\n) >.out 2>.err; echo $? >.code"
  os.execute(script:format(text.shell_word(self.root), text.shell_word(support.GPUHOST:match("(.*)/")), command))
  return {
    out = support.read(self:path(".out")),
    err = support.read(self:path(".err")),
    code = tonumber(support.read(self:path(".code"))),
  }
end

-- As shell, but the command must succeed.
function Folder:ok(command)
  local result = self:shell(command)
  assert(result.code == 0, ("%s exited with %d:\n%s%s"):format(command, result.code, result.out, result.err))
  return result
end

-- The parsed output of a command that prints JSON.
function Folder:json(command)
  local out = self:ok(command).out
  local value, position, problem = require("dkjson").decode(out)
  assert(value and not out:find("%S", position), ("not one JSON value (%s):\n%s"):format(problem, out))
  return value
end

-- Writes a script whose line 1 is the `require`, so that line N of `body` is line N + 1.
function Folder:script(name, body)
  return self:write(name, 'local gh = require("gpuhost")\n' .. body)
end

-- Runs a script and opens its run file.
function Folder:record(body, options, variables)
  self:script("s.lua", body)
  self:ok((variables or "") .. " gpuhost run s.lua -o run.sqlite --force " .. (options or ""))
  return gh.open(self:path("run.sqlite"))
end

-- The first column of each row.
function support.column(file, query)
  local rows, columns = file:sql(query)
  local values = {}
  for i, row in ipairs(rows) do
    values[i] = row[columns[1]]
  end
  return values
end

function support.by_name(rows, key)
  local index = {}
  for _, row in ipairs(rows) do
    index[row[key or "name"]] = row
  end
  return index
end

-- One key of each row of a report, by the row's name, without the zeros.
function support.values(report, key)
  local values = {}
  for _, row in ipairs(report.rows) do
    values[row.name] = row[key] ~= 0 and row[key] or nil
  end
  return values
end

function support.sum(rows, key)
  local total = 0
  for _, row in ipairs(rows) do
    total = total + (row[key] or 0)
  end
  return total
end

return support
