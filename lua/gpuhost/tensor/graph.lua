-- gh.graph: work that is captured once, without running, and then replayed as a whole.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local native = require("gpuhost.base.native")
local random = require("gpuhost.tensor.random")
local ranges = require("gpuhost.session.ranges")
local tables = require("gpuhost.base.tables")

local graph = {}

---@class gpuhost.Capture
---@field before_replay function[] brings what the graph reads up to date with Lua's own state
---@field draws gpuhost.CapturedDraws
---@field emulated_launches integer how many of its launches are CUDA source on the CPU

---@class gpuhost.Graph: gpuhost.Capture
---@field package handle ffi.cdata*? nil once freed
---@field package results gpuhost.Pack
local Graph = { __name = "a graph" }
Graph.__index = Graph

---@param self any
---@return ffi.cdata*
local function handle_of(self)
  check.that(getmetatable(self) == Graph, self, "what stands before the colon", "a graph")
  if not self.handle then
    errors.raise("this graph has been freed")
  end
  return self.handle
end
graph.handle_of = handle_of

---Queues the captured work on the current stream.
---@return any ... what the captured function returned; its tensors get their values from this replay
function Graph:replay()
  local handle = handle_of(self)
  for _, update in ipairs(self.before_replay) do
    update()
  end
  if self.draws.count > 0 then
    random.prepare_replay(self.draws)
  end
  context.emulated_launches = context.emulated_launches + self.emulated_launches
  errors.check(C.gh_graph_replay(handle, native.source_line(true)))
  return tables.unpack(self.results)
end

---The memory that the graph keeps for the tensors made in its capture.
---@return integer
function Graph:pool_bytes()
  return tonumber(C.gh_graph_pool_bytes(handle_of(self))) --[[@as integer]]
end

---Lets go of the graph's memory and of the tensors that it reads. A second call does nothing.
function Graph:free()
  if self.handle then
    C.gh_graph_release(ffi.gc(self.handle, nil))
    self.draws.start:free()
    self.handle, self.results, self.before_replay = nil, tables.pack(), {}
  end
end

local OPTIONS = { device = check.text, attribution = check.boolean }

---Calls `fn` once to capture its work, none of which runs until a replay.
---@param fn function
---@param options? { device?: string, attribution?: boolean } without attribution, CUPTI is not attached, and traces
---do not know where a GPU's replayed kernels came from
---@return gpuhost.Graph
---@return any ... what fn returned
function graph.capture(fn, options)
  check.callable(fn, "what gh.graph captures")
  local checked = check.options(options, OPTIONS, { attribution = true })
  local device, out = devices.get(checked.device), ffi.new("gh_graph *[1]")
  local draws = random.prepare_capture(device.name)
  errors.check(C.gh_graph_begin(device.handle, checked.attribution, out))
  local handle = ffi.gc(out[0], C.gh_graph_release)
  local self = setmetatable({ handle = handle, before_replay = {}, draws = draws, emulated_launches = 0 }, Graph)

  context.graph, context.observed = self, true
  local floor = ranges.enter()
  local outcome = tables.pack(xpcall(fn, errors.locate))
  ranges.leave(floor, outcome[1])
  context.graph, context.observed = nil, context.tracing

  local problem = C.gh_graph_end(self.handle, outcome[1]) ~= C.GH_OK and errors.from_host()
  if problem or not outcome[1] then
    self:free()
  elseif draws.count == 0 then
    draws.start:free()
  end
  local results = tables.pack(errors.rethrow(tables.unpack(outcome)))
  if problem then
    errors.raise("%s", problem)
  end
  self.results = results
  return self, tables.unpack(results)
end

return graph
