-- A kernel's source: where it stands in the user's files, the text that compilers get, and their complaints.
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local log = require("gpuhost.base.log")
local recording = require("gpuhost.session.recording")
local secrets = require("gpuhost.base.secrets")
local sources = require("gpuhost.session.sources")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local source = {}

-- What source is called whose place in a script is not known.
source.NO_FILE = "(kernel source)"

local NO_SUCH_KERNEL = "its name fits no single __global__ function; a template needs its arguments, as in "
  .. "name<float>, and an overload its parameters, as in name(float *)"

local HEADERS = "lua/gpuhost/kernel/headers/"

---@class gpuhost.KernelSource
---@field name string the kernel's, with any template arguments
---@field address string the same as an expression of C++
---@field text string one translation unit, in which gh_kernel_codes describes the kernel's parameters
---@field own_text string the same without what names the kernel
---@field folders string[] where its includes are looked for
---@field paths string[] of the user's files that its code may come from
---@field code string the user's own
---@field included string[] the contents of the user's files that it may include

---@class gpuhost.Location
---@field path string
---@field line integer

---The calls that led here from outside the library, innermost first.
---@return gpuhost.Location[]
local function callers()
  local locations, level = {}, 2
  while debug.getinfo(level, "l") do
    local frame = debug.getinfo(level, "Sl")
    if frame.source:match("^@") and frame.currentline > 0 then
      locations[#locations + 1] = { path = frame.source:sub(2), line = frame.currentline }
    end
    level = level + 1
  end
  return locations
end

---@param code string
---@param position integer
---@return integer
local function line_at(code, position)
  return select(2, code:sub(1, position - 1):gsub("\n", "")) + 1
end

---The line of a script at which `code` starts. If it was put together, as by format, it is found by its first
---line that the script has just once.
---@param code string
---@param script string
---@param call_line integer of several copies, the last that starts before this line is meant
---@return integer?
local function find_start(code, script, call_line)
  local best, at = nil, script:find(code, 1, true)
  while at and (not best or line_at(script, at) <= call_line) do
    best, at = line_at(script, at), script:find(code, at + #code, true)
  end
  for start, line in (best and "" or code):gmatch("()([^\n]*%w[^\n]*)") do
    at = script:find(line, 1, true)
    if at and not script:find(line, at + 1, true) then
      best = line_at(script, at) - line_at(code, start --[[@as integer]]) + 1
      return best > 0 and best or nil
    end
  end
  return best
end

---The contents of a file of the user's, or of a ready script.
---@param path string
---@return string?
function source.text_of(path)
  return sources.find({ path }) and sources.read(path) or files.embedded("scripts/" .. path)
end

---@param code string
---@param locations gpuhost.Location[]
---@return gpuhost.Location
local function locate(code, locations)
  local first = nil
  for _, location in ipairs(locations) do
    local script = source.text_of(location.path)
    local line = script and find_start(code, (script:gsub("\r\n?", "\n")), location.line)
    if line and line <= location.line then
      return { path = location.path, line = line }
    end
    first = first or line and { path = location.path, line = line }
  end
  return first or { path = source.NO_FILE, line = 1 }
end

---@param location gpuhost.Location
---@return string
local function line_directive(location)
  return ('#line %d "%s"'):format(location.line, (location.path:gsub('[\\"]', "\\%0"):gsub("%c", "?")))
end

---Reads a file that a script names: beside the script, or else from the working folder.
---@param name string
---@return string contents
---@return string path
function source.read(name)
  local caller = callers()[1]
  local beside = caller and not name:match("^/") and (caller.path:match("^.*/") or "") .. name
  local path = beside and sources.find({ beside, name }) or name
  local contents, problem = sources.read(path)
  if not contents then
    errors.raise("cannot read the kernel file '%s': %s", name, problem)
  end
  ---@cast contents -nil
  return contents, path
end

---@class gpuhost.IncludedFiles
---@field seen table<string, boolean> by contents
---@field contents string[]
---@field paths string[]
---@field used_folders table<string, boolean>

---Gathers the user's files that `code` includes, whatever conditions stand around them, and stores them in the run.
---@param code string
---@param own_folder string
---@param folders string[] where else to look
---@param found gpuhost.IncludedFiles
local function gather_includes(code, own_folder, folders, found)
  for name in code:gmatch('#%s*include%s*["<]([^">\n]+)[">]') do
    for _, folder in ipairs(tables.join({ own_folder }, folders)) do
      local path = (name:match("^/") or folder == ".") and name or folder .. "/" .. name
      local contents = sources.find({ path }) and sources.read(path)
      found.used_folders[folder] = found.used_folders[folder] or contents ~= nil
      if contents and not found.seen[contents] then
        found.seen[contents] = true
        table.insert(found.contents, contents)
        table.insert(found.paths, path)
        recording.add_source(path, "kernel", contents)
        gather_includes(contents, files.folder_of(path), folders, found)
      end
    end
  end
end

---The kernel's own folder, those that the script names, and any `include` beside it or above it.
---@param own string
---@param script_folder string
---@param named string[] each beside the script or in the working folder
---@return string[]
local function include_folders(own, script_folder, named)
  local folders = { own }
  for _, name in ipairs(named) do
    folders[#folders + 1] = not name:match("^/") and script_folder ~= "." and script_folder .. "/" .. name or nil
    folders[#folders + 1] = name
  end
  local prefix = own == "." and "" or own .. "/"
  return tables.join(folders, { prefix .. "include", prefix .. "../include" })
end

---@param code string
---@param path string? the file that it came from; nil for a string in a script
---@param name string
---@param defines table<string, string>
---@param named_folders string[] to include from
---@return gpuhost.KernelSource
function source.assemble(code, path, name, defines, named_folders)
  local locations = callers()
  local call = locations[1] or { path = "(gh.kernel)", line = 1 }
  local start = path and { path = path, line = 1 } or locate(code, locations)
  local bare, types = name:match("^(.-[%w_>])%s*(%b())$") -- The parameters choose among overloads.
  local address = bare and ("static_cast<void (*)%s>(&%s)"):format(types, bare) or "&" .. name
  local lines = { files.embedded(HEADERS .. "prelude.cuh"), files.embedded(HEADERS .. "signature.cuh") }
  for _, key in ipairs(tables.sorted_keys(defines)) do
    lines[#lines + 1] = ("%s\n#define %s %s"):format(line_directive(call), key, defines[key])
  end
  lines[#lines + 1] = line_directive(start)
  lines[#lines + 1] = text.without_bom(code) .. "\n"
  local own_text = table.concat(lines, "\n")
  lines[#lines + 1] = line_directive(call)
  lines[#lines + 1] = ("typedef decltype(gh_kernel::describe(%s)) gh_kernel_codes; "):format(address)

  if path then
    recording.add_source(path, "kernel", code)
  end
  local own = files.folder_of(path or call.path)
  local folders = include_folders(own, files.folder_of(call.path), named_folders)
  local found = { seen = {}, contents = {}, paths = { start.path }, used_folders = {} }
  gather_includes(code, own, folders, found)
  local searched = tables.filter(folders, function(folder)
    return found.used_folders[folder] or tables.contains(named_folders, folder)
  end)
  return {
    name = name,
    address = address,
    code = code,
    own_text = own_text,
    text = table.concat(lines, "\n"),
    folders = tables.map(searched, sources.real_folder),
    paths = found.paths,
    included = found.contents,
  }
end

local SHOWN_ERRORS = 3

---Raises a compiler's first errors, at the line of the first. The log at level debug has all its output.
---@param name string the kernel's
---@param target string completes "does not compile for ..."
---@param output string NVRTC's, nvcc's or its preprocessor's
---@param hint? string
function source.fail(name, target, output, hint)
  if log.shows("debug") then
    io.stderr:write(secrets.from_text(output), "\n")
  end
  local found, first = {}, nil
  for line in output:gmatch("[^\n]+") do
    local path, number, message = line:match("^(.-)%((%d+)%): [%a ]*error[^:]*: (.*)")
    if not path then
      path, number, message = line:match("^(.-):(%d+):[%d:]* [%a ]*error: (.*)")
    end
    local is_ours = line:find("gh_kernel") or line:find("gh_signature")
    if path and not first and is_ours then
      message = NO_SUCH_KERNEL
    end
    -- After an earlier error, what goes wrong in our own lines only follows from it.
    if path and not (first and (is_ours or path == "__nv_name_map")) then
      local location = ("%s:%s: "):format(path, number)
      first = first or location
      found[#found + 1] = (location == first and "" or location) .. message:gsub("^#error ", "")
    end
  end
  local summary = first and table.concat(found, "; ", 1, math.min(#found, SHOWN_ERRORS))
    or output:match("[^\n]*error[^\n]*")
    or output:match("[^\n]*fatal[^\n]*")
    or output:match("%S[^\n]*")
    or "the compiler failed"
  local rest = #found > SHOWN_ERRORS and ("; and %d more, which -l debug shows"):format(#found - SHOWN_ERRORS) or ""
  local ending = rest .. (hint and "; " .. hint or "")
  error(
    ("%sthe kernel %s does not compile for %s: %s%s"):format(first or errors.location(), name, target, summary, ending),
    0
  )
end

return source
