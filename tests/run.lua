-- Runs busted inside gpuhost, from the project's root: gpuhost run tests/run.lua --specs tests/tensor
local gh = require("gpuhost")

local opts = gh.options({
  specs = { default = {}, required = true, help = "folders or files" },
  filter = { help = "only tests whose name matches this Lua pattern" },
})

local arguments = { [0] = "busted", "--output=plainTerminal", "--no-auto-insulate", unpack(opts.specs) }
arguments[#arguments + 1] = opts.filter and "--filter=" .. opts.filter
rawset(_G, "arg", arguments)
require("busted.runner")({ standalone = false })
