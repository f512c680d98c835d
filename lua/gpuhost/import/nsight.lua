-- Finds and runs NVIDIA's nsys and ncu.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local nsight = {}

-- A folder's name may end in "*", which stands for a version.
local TOOLS = {
  nsys = {
    product = "Nsight Systems",
    variable = "GPUHOST_NSYS",
    places = {
      "/usr/local/cuda/bin/nsys",
      "/opt/nvidia/nsight-systems/*/bin/nsys",
      "/opt/nvidia/nsight-systems-cli/*/bin/nsys",
      "/usr/local/cuda-*/bin/nsys",
      "/opt/nvidia/nsight-compute/*/host/target-linux-x64/nsys",
      "/opt/cuda/bin/nsys",
    },
  },
  ncu = {
    product = "Nsight Compute",
    variable = "GPUHOST_NCU",
    places = {
      "/usr/local/cuda/bin/ncu",
      "/opt/nvidia/nsight-compute/*/ncu",
      "/usr/local/cuda-*/bin/ncu",
      "/usr/local/NVIDIA-Nsight-Compute*/ncu",
      "/opt/cuda/bin/ncu",
    },
  },
}

---@param path string
---@return string? path if it is a file
local function existing(path)
  return C.gh_path_kind(path) == C.GH_PATH_FILE and path or nil
end

---The first file of this name on the PATH.
---@param name string
---@return string?
function nsight.on_path(name)
  for folder in (os.getenv("PATH") or ""):gmatch("[^:]+") do
    if existing(folder .. "/" .. name) then
      return folder .. "/" .. name
    end
  end
  return nil
end

---@param name string
---@return string key under which versions sort as numbers
local function version_order(name)
  return (name:gsub("%d+", function(digits)
    return ("0"):rep(12 - #digits) .. digits
  end))
end

---@param place string
---@return string? path in the newest version that has it
local function installed_at(place)
  local folder, prefix, rest = place:match("^(.*)/([^/]*)%*(/.*)$")
  if not folder then
    return existing(place)
  end
  local newest
  for _, name in ipairs(files.list(folder)) do
    local path = name:sub(1, #prefix) == prefix and name:find("^[^.]") and existing(folder .. "/" .. name .. rest)
    if path and (not newest or version_order(path) > version_order(newest)) then
      newest = path
    end
  end
  return newest
end

---The tool's path: the one given, or else from GPUHOST_NSYS or GPUHOST_NCU, the PATH, or a usual install place.
---@param name "nsys"|"ncu"
---@param explicit string?
---@return string path
function nsight.find(name, explicit)
  local tool = TOOLS[name]
  local chosen = explicit or os.getenv(tool.variable)
  if chosen and chosen ~= "" then
    local path = not chosen:find("/") and (nsight.on_path(chosen) or existing("./" .. chosen)) or existing(chosen)
    if not path then
      errors.raise("there is no %s at '%s'%s", name, chosen, explicit and "" or ", which " .. tool.variable .. " names")
    end
    return path --[[@as string]]
  end
  local path = nsight.on_path(name)
  for _, place in ipairs(tool.places) do
    path = path or installed_at(place)
  end
  if not path then
    errors.raise("cannot find %s: install %s, and put it on the PATH or in %s", name, tool.product, tool.variable)
  end
  return path --[[@as string]]
end

---@class gpuhost.ToolOptions
---@field environment? table<string, string> variables to add
---@field stdout? string a file to take standard output; the result then holds standard error alone

local EXIT_MARK = "gpuhost: tool exit "

---Runs a program to its end. No word is interpreted by a shell.
---@param words string[] the program and its arguments
---@param options gpuhost.ToolOptions?
---@return integer exit_code 128+N after signal N
---@return string output standard output and standard error together
function nsight.run(words, options)
  options = options or {}
  local line = {}
  for _, name in ipairs(tables.sorted_keys(options.environment or {})) do
    line[#line + 1] = ("export %s;"):format(text.shell_word(name .. "=" .. options.environment[name]))
  end
  for _, word in ipairs(words) do
    line[#line + 1] = ("'%s'"):format((word:gsub("'", "'\\''"))) -- Bare, A=b would be an assignment.
  end
  line[#line + 1] = options.stdout and ">" .. text.shell_word(options.stdout) or nil

  -- LuaJIT's popen does not give the exit status.
  C.gh_signals_block(false)
  local pipe, problem = io.popen(('exec 2>&1; %s; echo "%s$?"'):format(table.concat(line, " "), EXIT_MARK))
  C.gh_signals_block(true)
  if not pipe then
    errors.raise("cannot start '%s': %s", words[1], tostring(problem))
  end
  ---@cast pipe -nil
  local output, exit_code = {}, 128 + C.gh_interrupt_signal()
  for printed in pipe:lines() do
    local before, code = printed:match("^(.*)" .. EXIT_MARK .. "(%d+)$")
    output[#output + 1], exit_code = before or printed .. "\n", tonumber(code) or exit_code
  end
  pipe:close()
  return exit_code, --[[@as integer]]
    table.concat(output)
end

return nsight
