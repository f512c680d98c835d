-- Finds and starts NVIDIA's nsys and ncu.
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local log = require("gpuhost.base.log")
local programs = require("gpuhost.files.programs")
local tables = require("gpuhost.base.tables")

local nsight = {}

-- A "*" stands for a version, of which the newest is taken.
local TOOLS = {
  nsys = {
    product = "Nsight Systems",
    variable = "GPUHOST_NSYS",
    installed = {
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
    installed = {
      "/usr/local/cuda/bin/ncu",
      "/opt/nvidia/nsight-compute/*/ncu",
      "/usr/local/cuda-*/bin/ncu",
      "/usr/local/NVIDIA-Nsight-Compute*/ncu",
      "/opt/cuda/bin/ncu",
    },
  },
}

-- Now and then the handshake between `nsys profile` and its own agent process fails. nsys has not started the program
-- by then, and prints one of these and nothing else.
local HANDSHAKE_ERRORS = { "Connection reset by peer\n", "Connection timed out\n", "End of file\n", "Broken pipe\n" }
local HANDSHAKE_TRIES = 3

---@param name string
---@return string key under which versions sort as numbers
local function version_order(name)
  return (name:gsub("%d+", function(digits)
    return ("0"):rep(12 - #digits) .. digits
  end))
end

---The tool's path: the one given, or else from GPUHOST_NSYS or GPUHOST_NCU, the PATH, or where it is usually installed.
---@param name "nsys"|"ncu"
---@param explicit string?
---@return string path
function nsight.find(name, explicit)
  local tool = TOOLS[name]
  local chosen = explicit or os.getenv(tool.variable)
  if chosen and chosen ~= "" then
    local path = programs.find({ chosen, not chosen:find("/") and "./" .. chosen or nil })
    if not path then
      errors.raise("there is no %s at '%s'%s", name, chosen, explicit and "" or ", which " .. tool.variable .. " names")
    end
    return path --[[@as string]]
  end
  local candidates = { name }
  for _, pattern in ipairs(tool.installed) do
    local versions = files.glob(pattern)
    table.sort(versions, function(a, b)
      return version_order(a) > version_order(b)
    end)
    candidates = tables.join(candidates, versions)
  end
  return programs.find(candidates)
    or errors.raise("cannot find %s: install %s, and put it on the PATH or in %s", name, tool.product, tool.variable)
end

---Calls `start`, and again while nsys fails before it has started the program. So the program runs at most once.
---@param start fun(): integer, string runs the tool, and returns its exit code and all that it printed
---@return integer exit_code
---@return string printed
function nsight.profile(start)
  local tries, exit_code, printed = 1, start()
  while exit_code == 1 and tables.contains(HANDSHAKE_ERRORS, printed) do
    if tries == HANDSHAKE_TRIES then
      errors.raise("nsys could not reach its own agent process in %d tries", tries)
    end
    log.info("nsys could not reach its own agent process, so it is started again")
    tries, exit_code, printed = tries + 1, start()
  end
  return exit_code, printed
end

return nsight
