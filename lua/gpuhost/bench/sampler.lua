-- Takes the samples of one variant of a benchmark, a turn at a time.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local context = require("gpuhost.base.context")
local errors = require("gpuhost.base.errors")
local graph = require("gpuhost.tensor.graph")
local scope = require("gpuhost.tensor.scope")

local sampler = {}

---@class gpuhost.SamplingPlan
---@field device gpuhost.Device
---@field mode "discrete"|"continuous"|"continuous_events"|"graph"|"kernel"
---@field is_cold boolean
---@field batch integer? by default, as the mode and the speed of a call suggest
---@field setup function?
---@field sampling ffi.cdata* gh_sampling
---@field has_rivals boolean other variants take turns with this one

---@class gpuhost.Sampler
---@field plan gpuhost.SamplingPlan
---@field body function
---@field meter ffi.cdata*
---@field series ffi.cdata*
---@field batch integer
---@field tally any gh_tally, of one call
---@field peak_bytes number
---@field held_bytes number the most memory that was in use during one call
---@field is_emulated boolean
---@field incomplete integer samples that were dropped for want of a kernel's record
---@field host_bound integer samples that the host took about as long to queue as the device to run
---@field graph gpuhost.Graph?
---@field burst_length integer
local Sampler = {}
Sampler.__index = Sampler

-- A batch is sized to last this long, which makes the timer's own cost negligible.
local BATCH_NS = { cpu = 50e3, cuda = 500e3 }
local MOST_CALLS, MOST_GRAPH_CALLS, MOST_INCOMPLETE = 2 ^ 20, 256, 100
local TURN_NS, HOST_BOUND_SHARE = 2e6, 0.8

local readings, reading_count = ffi.new("gh_reading[?]", C.GH_METER_MOST_PENDING), ffi.new("int32_t[1]")

---@param meter ffi.cdata*
---@param body function
---@param ... any
local function time_one(meter, body, ...)
  errors.check(C.gh_meter_begin(meter))
  body(...)
  errors.check(C.gh_meter_end(meter))
end

---@param body function
---@param calls integer
local function call_often(body, calls)
  local mark = scope.mark()
  for _ = 1, calls do
    body()
    mark = scope.release_since(mark)
  end
end

local function nothing() end

---@private
function Sampler:take()
  if self.graph then
    time_one(self.meter, self.graph.replay, self.graph)
  elseif self.batch > 1 then
    time_one(self.meter, call_often, self.body, self.batch)
  else
    time_one(self.meter, self.body, (self.plan.setup or nothing)())
  end
end

---Takes some samples and leaves them in `readings`.
---@private
---@param count integer
function Sampler:burst(count)
  local mark = scope.mark()
  for _ = 1, count do
    self:take()
    mark = scope.release_since(mark)
  end
  errors.check(C.gh_meter_read(self.meter, readings, reading_count))
end

---@private
function Sampler:probe()
  local emulated, peak_bytes = context.emulated_launches, ffi.new("int64_t[1]")
  local function run(...)
    self.held_bytes = tonumber(self.plan.device.memory.allocated_bytes) or 0
    C.gh_meter_begin_probe(self.meter, self.tally)
    context.tally = self.tally
    self.body(...)
    context.tally = nil
    C.gh_meter_end_probe(self.meter, peak_bytes)
  end
  run((self.plan.setup or nothing)())
  self.peak_bytes, self.is_emulated = tonumber(peak_bytes[0]) or 0, context.emulated_launches > emulated
  self.held_bytes = self.held_bytes + self.peak_bytes
end

---Doubles the batch, or more, until a sample is long enough.
---@private
---@param most integer
function Sampler:size_batch(most)
  local wanted_ns = BATCH_NS[self.plan.device.name:match("^%a+")]
  while true do
    local shortest_ns = math.huge
    for _ = 1, 3 do
      self:burst(1)
      shortest_ns = math.min(shortest_ns, readings[0].time_ns)
      if shortest_ns > 100 * wanted_ns then
        return
      end
    end
    if shortest_ns >= wanted_ns or self.batch >= most then
      return
    end
    self.batch = math.min(most, self.batch * math.min(16, math.ceil(1.2 * wanted_ns / math.max(shortest_ns, 1))))
  end
end

---Learns what a call does, and settles the batch and the graph.
function Sampler:prepare()
  local plan = self.plan
  scope.run(self.probe, self)
  self.batch = plan.batch or 1
  if not plan.batch and not plan.is_cold and (plan.mode == "continuous" or plan.mode == "graph") then
    scope.run(self.size_batch, self, plan.mode == "graph" and MOST_GRAPH_CALLS or MOST_CALLS)
  end
  if plan.mode == "graph" then
    self.graph = graph.capture(function()
      scope.run(call_often, self.body, self.batch)
    end, { device = plan.device.name, attribution = false })
  end
end

---@return boolean
function Sampler:is_warming()
  return C.gh_series_state(self.series) == C.GH_SERIES_WARMING
end

---@return boolean
function Sampler:is_done()
  return C.gh_series_state(self.series) >= C.GH_SERIES_TIGHT
end

---@private
function Sampler:add_burst()
  local plan, started_ns = self.plan, C.gh_clock_ns()
  local queues = plan.device.name ~= "cpu" and (plan.mode == "continuous_events" or plan.mode == "graph")
  -- Bursts grow only while they are short, so that slow work overruns no budget.
  self:burst(queues and math.min(self.burst_length, C.gh_series_room(self.series)) or 1)
  local spent_ns, count = tonumber(C.gh_clock_ns() - started_ns), reading_count[0]
  self.burst_length = math.max(1, math.min(C.GH_METER_MOST_PENDING, math.floor(10 * TURN_NS * count / spent_ns)))
  local was_warming = self:is_warming()
  for i = 0, count - 1 do
    local reading = readings[i]
    if reading.kernels < 0 then
      self.incomplete = self.incomplete + 1
    elseif was_warming == self:is_warming() then
      local is_host_bound = queues and not was_warming and reading.queueing_ns > HOST_BOUND_SHARE * reading.time_ns
      self.host_bound = self.host_bound + (is_host_bound and 1 or 0)
      errors.check(C.gh_series_add(self.series, reading.time_ns / self.batch, spent_ns / count))
    end
  end
  if self.incomplete > MOST_INCOMPLETE then
    errors.raise("CUPTI lost kernels' records in over %d samples", MOST_INCOMPLETE)
  end
end

---Samples for about TURN_NS, or until the warm-up or the sampling ends.
function Sampler:turn()
  local plan, was_warming, deadline_ns = self.plan, self:is_warming(), C.gh_clock_ns() + TURN_NS
  if plan.has_rivals and not plan.is_cold then
    self:burst(1) -- The others have had the cache.
  end
  repeat
    self:add_burst()
  until C.gh_clock_ns() > deadline_ns or was_warming ~= self:is_warming() or self:is_done()
end

---@return ffi.cdata* samples_ns valid while the sampler is
---@return any summary gh_summary
function Sampler:summarize()
  local summary = ffi.new("gh_summary")
  local samples_ns = C.gh_series_samples(self.series, reading_count)
  errors.check(C.gh_summarize(samples_ns, reading_count[0], summary))
  return samples_ns, summary
end

function Sampler:close()
  context.tally = nil
  C.gh_meter_destroy(self.meter)
  self.meter = ffi.new("gh_meter *")
  if self.graph then
    self.graph:free()
  end
end

local METERS = {
  discrete = C.GH_METER_HOST,
  continuous = C.GH_METER_HOST,
  continuous_events = C.GH_METER_EVENTS,
  graph = C.GH_METER_EVENTS,
  kernel = C.GH_METER_KERNELS,
}

---The caller must close it.
---@param plan gpuhost.SamplingPlan
---@param body function
---@return gpuhost.Sampler
function sampler.open(plan, body)
  local series, meter = ffi.new("gh_series *[1]"), ffi.new("gh_meter *[1]")
  errors.check(C.gh_series_create(plan.sampling, series))
  local self =
    { plan = plan, body = body, series = ffi.gc(series[0], C.gh_series_destroy), tally = ffi.new("gh_tally") }
  errors.check(C.gh_meter_create(plan.device.handle, METERS[plan.mode], plan.is_cold, meter))
  self.meter, self.batch, self.burst_length, self.incomplete, self.host_bound = meter[0], 1, 1, 0, 0
  return setmetatable(self, Sampler)
end

return sampler
