-- The options with which nsys and ncu are started.
local child = require("gpuhost.cli.children.child")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local tables = require("gpuhost.base.tables")

local tool_arguments = {}

---Whether one of the words is one of the flags, alone or with its value.
---@param words string[]
---@param flags string[]
---@return string? flag
local function find_flag(words, flags)
  for _, word in ipairs(words) do
    local flag = word:match("^%-%-[^=]+") or word:match("^%-%a")
    if tables.contains(flags, flag) then
      return flag
    end
  end
  return nil
end

-- A default is a value and then the flags that set it.
-- nsys gets no capture range: it would write a report for each capture, and none for a script without one.
local NSYS_DEFAULTS = {
  { "cuda,nvtx", "--trace", "-t" },
  { "node", "--cuda-graph-trace" },
  { "none", "--sample", "-s" },
  { "none", "--cpuctxsw" },
}

---@param kernel_pattern string?
---@param own string[] the user's options
---@return string[][]
local function ncu_defaults(kernel_pattern, own)
  local defaults = {
    { "off", "--profile-from-start" },
    { "all", "--target-processes" },
    { "node", "--graph-profiling" },
    { "none", "--clock-control" }, -- Locked clocks affect the GPU's other users, and give times unlike a trace's.
    { "per-launch-config", "--filter-mode" },
  }
  if not find_flag(own, { "--set", "--section", "--metrics" }) then -- ncu's basic set, and the counts by line.
    table.insert(
      defaults,
      { "regex:^(LaunchStats|Occupancy|SpeedOfLight|WorkloadDistribution|SourceCounters)$", "--section" }
    )
  end
  if not find_flag(own, { "--kernel-name", "-k", "--kernel-id" }) or kernel_pattern then
    table.insert(defaults, { "demangled", "--kernel-name-base" }) -- Else a template's instances share one name.
  end
  -- A kernel id counts the launches of each name, grid, block and shared memory. A launch count ignores the name.
  local has_id = not find_flag(own, { "--launch-count", "-c", "--launch-skip", "-s", "--kernel-id" })
  local id_has_pattern = has_id and kernel_pattern and not kernel_pattern:find(":") -- Colons divide an id.
  if has_id then
    table.insert(defaults, { ("::regex:%s:1"):format(id_has_pattern and kernel_pattern or ".*"), "--kernel-id" })
  end
  if kernel_pattern and not id_has_pattern then
    table.insert(defaults, { "regex:" .. kernel_pattern, "--kernel-name" })
  end
  return defaults
end

---@param tool "nsys"|"ncu"
---@param path string?
---@return string[]
local function read_arguments(tool, path)
  if not path then
    return {}
  end
  local source, problem = files.read(path)
  if not source then
    errors.usage("cannot read the --%s-args-file '%s': %s", tool, path, problem)
  end
  local words = child.split(source --[[@as string]], ("'%s'"):format(path))
  local output = find_flag(words, { "-o", tool == "nsys" and "--output" or "--export" })
  if output then
    errors.usage("'%s' has %s, but the report goes beside the run file; name that with gpuhost's -o", path, output)
  end
  return words
end

---What goes between the tool's name and the child's command. An option in the user's file replaces ours.
---@param tool "nsys"|"ncu"
---@param values table<string, any> the host's options
---@param report_path string
---@return string[]
function tool_arguments.build(tool, values, report_path)
  local own, words = read_arguments(tool, values[tool .. "_args_file"]), { tool == "nsys" and "profile" or nil }
  if values.ncu_kernel and find_flag(own, { "--kernel-name", "-k" }) then
    errors.usage("both --ncu-kernel and '%s' choose kernels by name", values.ncu_args_file)
  end
  for _, default in ipairs(tool == "nsys" and NSYS_DEFAULTS or ncu_defaults(values.ncu_kernel, own)) do
    words[#words + 1] = not find_flag(own, { unpack(default, 2) }) and default[2] .. "=" .. default[1] or nil
  end
  words[#words + 1] = tool == "ncu" and not find_flag(own, { "--nvtx" }) and "--nvtx" or nil
  -- Both tools expand %p and the like in a report's name.
  words[#words + 1] = (tool == "nsys" and "--output=" or "--export=") .. report_path:gsub("%%", "%%%%")
  return tables.join(words, own)
end

return tool_arguments
