-- The state that decides what calling an operator does.

---The chain of module calls that was running when an operator was called.
---@class gpuhost.ModulePath
---@field name integer interned
---@field parent gpuhost.ModulePath?
---@field depth integer

---@class gpuhost.Context
---@field grad_enabled boolean
---@field tracing boolean
---@field graph gpuhost.Capture? the graph being captured
---@field observed boolean a trace or a graph is being captured, so every operator needs its span
---@field emulated_launches integer how many times CUDA source has been run on the CPU
---@field has_lent_pointers boolean the script has had an address or a stream, so other libraries may be at work
---@field tally any? the gh_tally of a benchmark that is counting its work
---@field folded boolean inside a built-in operator, where other operators are only its kernels
---@field operator string? the built-in operator being run, for messages
---@field source integer the interned line of the innermost recorded operator, or 0
---@field streams table<string, gpuhost.Stream> the current one by device; none means the device's default
---@field has_side_streams boolean the script has made a stream
---@field open_modes integer how many calls of gh.no_grad, gh.enable_grad and stream:run have not yet returned
---@field module_path gpuhost.ModulePath?
---@field may_consume_saved boolean a gradient formula may overwrite saved tensors that nothing else uses
local context = {
  grad_enabled = true,
  tracing = false,
  emulated_launches = 0,
  has_lent_pointers = false,
  observed = false,
  folded = false,
  source = 0,
  streams = {},
  has_side_streams = false,
  open_modes = 0,
  may_consume_saved = false,
}

return context
