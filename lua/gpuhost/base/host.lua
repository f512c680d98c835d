-- What the command line tells the library.

---@class gpuhost.Settings: gpuhost.Modes
---@field device string
---@field threads integer?
---@field seed integer
---@field output string?
---@field force boolean
---@field hooks gpuhost.HookPlan?

---The command that runs a script fills these in. The settings are behind a function because options after
---the script's name are the host's only if the script turns out not to declare them.
---@class gpuhost.Host
---@field settings fun(): gpuhost.Settings
---@field parse_options fun(declarations: table<string, gpuhost.Option>): table<string, any>
local host = {}

return host
