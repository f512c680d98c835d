-- What the command line tells the library.

---@class gpuhost.Settings: gpuhost.Modes
---@field device string
---@field threads integer?
---@field seed integer
---@field output string?
---@field force boolean
---@field dry_run boolean
---@field gpu string?
---@field hooks gpuhost.HookPlan?

---The command that runs a script fills these in. The settings are behind a function because the host waits with
---its options until the script calls gh.options or the library first needs them.
---@class gpuhost.Host
---@field settings fun(): gpuhost.Settings
---@field parse_options fun(declarations: table<string, gpuhost.Option>): table<string, any>
---@field before_recording fun()? ends the run if the command line has a word that nothing has declared
local host = {}

return host
