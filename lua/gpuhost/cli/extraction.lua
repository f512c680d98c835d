-- rerun --extract: writes a run's sources out, and says how to run them.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local extract = require("gpuhost.files.extract")
local log = require("gpuhost.base.log")
local output = require("gpuhost.base.output")
local path_map = require("gpuhost.session.path_map")
local programs = require("gpuhost.files.programs")
local run_options = require("gpuhost.session.run_options")
local script_line = require("gpuhost.cli.execution.script_line")
local secrets = require("gpuhost.base.secrets")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local extraction = {}

---Quotes for a shell. A terminal could act on control characters, so printf spells all of them except line ends.
---@param piece string
---@return string
local function quoted(piece)
  local function spelled(character)
    return ([['"$(printf '%s')"']]):format(character:gsub(".", function(byte)
      return ("\\%03o"):format(byte:byte())
    end))
  end
  return (text.shell_word(piece):gsub("[\1-\9\11-\31\127]", spelled):gsub("\194[\128-\159]", spelled))
end

---A word for a shell. The shell takes each withheld value from its variable, and stops if the variable is not set.
---@param word string
---@return string
local function shell_word(word)
  local pieces, labels = secrets.split(word)
  local parts = {}
  for i, piece in ipairs(pieces) do
    if piece ~= "" or #pieces == 1 then
      parts[#parts + 1] = quoted(piece)
    end
    if labels[i] then
      parts[#parts + 1] = ('"${%s:?}"'):format(secrets.variable(labels[i]))
    end
  end
  return table.concat(parts)
end

---@return string
local function program()
  local own = ffi.string(C.gh_program_path())
  return C.gh_path_is_same(programs.find({ "gpuhost" }) or "", own) and "gpuhost" or own
end

---@param original gpuhost.StoredRun
---@return boolean
local function has_more_than_scripts(original)
  for path in pairs(original.contents) do
    if path ~= original.script.path and not tables.contains(original.settings.with or {}, path) then
      return true
    end
  end
  return false
end

---@param original gpuhost.StoredRun
---@param folder string
---@param may_replace boolean
function extraction.write(original, folder, may_replace)
  folder = (folder:match("^%-") and "./" or "") .. folder:gsub("(.)/+$", "%1")
  local map = nil
  if has_more_than_scripts(original) then
    map = path_map.encode(extract.targets(original.contents), original.modules)
  end
  local contents = extract.with_relative_includes(original.contents, true)
  local written, map_path = extract.write(contents, folder, may_replace, map, original.path)
  for _, path in ipairs(tables.sorted_keys(written)) do
    output.write(text.printable(written[path]) .. "\n")
  end
  if map_path then
    output.write(text.printable(map_path) .. "\n")
  end

  local words = tables.join(
    { program(), "run" },
    run_options.stored_words(original.settings, written),
    { map_path and "--path-map=" .. map_path },
    { written[original.script.path] },
    script_line.after_name(original.script_arguments)
  )
  if log.shows("info") then -- A log line would spell out the line ends within a word.
    io.stderr:write("gpuhost: to run it: ", table.concat(tables.map(words, shell_word), " "), "\n")
  end
  local is_told = {}
  for _, need in ipairs(original:needs(original.script_arguments)) do
    if not is_told[need.label] then
      log.info("it needs %s, which was withheld from %s", secrets.variable(need.label), need.origin)
    end
    is_told[need.label] = true
  end
  for _, file in ipairs(original.data_files) do
    local warning = "it read the data file %s (%s), which is not stored"
    log.info(warning, text.shell_word(file.path), text.bytes(file.size_bytes))
  end
end

return extraction
