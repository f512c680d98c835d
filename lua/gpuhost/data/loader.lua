-- Batches of tokens in llm.c's order.
--
-- A batch reaches the device as one stretch of B·T + 1 tokens, from which the inputs and targets are copied. On a
-- GPU the next stretch then follows on a stream of its own, beside the step. Events keep the two streams in order.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local dispatch = require("gpuhost.tensor.dispatch")
local errors = require("gpuhost.base.errors")
local log = require("gpuhost.base.log")
local operator = require("gpuhost.tensor.operator")
local scope = require("gpuhost.tensor.scope")
local streams = require("gpuhost.tensor.streams")
local tensor = require("gpuhost.tensor")
local tokens = require("gpuhost.data.tokens")

local loader = {}

---@class gpuhost.LoaderOptions
---@field batch_size integer
---@field sequence_len integer
---@field vocab_size? integer every token must be below it
---@field device? string by default, the one that --device chose

---@class gpuhost.Loader
---@field package source gpuhost.Tokens
---@field package vocab_size integer?
---@field package device string
---@field package shape integer[]
---@field package stride integer the tokens by which a batch advances
---@field package batch_count integer
---@field package consumed integer
---@field package ids ffi.cdata* a stretch in host memory
---@field package stretch gpuhost.Tensor one on the device
---@field package views gpuhost.Tensor[] its inputs and its targets
---@field package prefetched integer? the batch that it holds, or will
---@field package copy { stream: gpuhost.Stream, arrived: gpuhost.Event, vacated: gpuhost.Event }? on a GPU
local Loader = { __name = "a loader" }
Loader.__index = Loader

---@type table<string, gpuhost.Stream> by device; loaders share one, since a change of stream takes a new pinned buffer
local copy_streams = {}

---@param value any
---@param role string
---@return integer
local function positive(value, role)
  return check.integer(value, role, 1)
end

local OPTIONS =
  { batch_size = positive, sequence_len = positive, vocab_size = tokens.check_vocab_size, device = check.text }

---@param value any
---@return gpuhost.Loader
local function check_loader(value)
  return check.that(getmetatable(value) == Loader, value, "what stands before the colon", "a loader")
end

---@param shard gpuhost.Shard
---@param stride integer
---@return integer
local function batches_in(shard, stride)
  return math.floor(math.max(shard.count - 1, 0) / stride)
end

---@param source gpuhost.Tokens
---@param rows integer
---@param columns integer
---@return integer
local function count_batches(source, rows, columns)
  local total, largest, short = 0, 0, {}
  for _, shard in ipairs(source.shards) do
    local count = batches_in(shard, rows * columns)
    total, largest, short[#short + 1] = total + count, math.max(largest, shard.count), count == 0 and shard or nil
  end
  local need = ("one batch of %d x %d, which takes %.0f tokens"):format(rows, columns, rows * columns + 1)
  if total == 0 then
    local have = (#source.shards > 1 and "the largest has %d" or "it has %d"):format(largest)
    errors.raise("too little data in %s for %s: %s", tokens.describe(source), need, have)
  elseif short[1] then
    log.warning("%s is left out%s: too little data for %s", short[1].name, short[2] and ", with others" or "", need)
  end
  return total
end

---@param self gpuhost.Loader
local function upload(self)
  errors.check(C.gh_tensor_upload(self.stretch.handle, 0, self.ids, 4 * (self.stride + 1)))
end

---Queues the copy of the batch that comes next, unless that has been done.
---@param self gpuhost.Loader
local function prefetch(self)
  local batch = self.consumed % self.batch_count
  if self.prefetched == batch then
    return
  end
  local index = batch
  for _, shard in ipairs(self.source.shards) do
    if index < batches_in(shard, self.stride) then
      tokens.read(self.source, shard, index * self.stride, self.stride + 1, self.ids, self.vocab_size)
      break
    end
    index = index - batches_in(shard, self.stride)
  end
  self.prefetched = nil
  local copy = self.copy
  if copy then
    copy.stream:wait(copy.vacated):run(upload, self)
    copy.arrived:record(copy.stream)
  else
    upload(self)
  end
  self.prefetched = batch
end

---A failure belongs to the step that asks for the batch, which tries the copy again.
---@param self gpuhost.Loader
local function try_prefetch(self)
  if self.copy then
    pcall(prefetch, self)
  end
end

local load_batch = operator.create("load_batch", {
  has_temporaries = true,
  prepare = function(self, inputs, targets)
    if context.graph then
      check.fail("a graph cannot capture a loader; call next_into before each replay")
    end
    return self, inputs, targets
  end,
  ---@param self gpuhost.Loader
  forward = function(self, inputs, targets)
    prefetch(self)
    local copy = self.copy
    if copy then
      streams.current(self.device):wait(copy.arrived)
    end
    inputs = (inputs or dispatch.allocate(self.shape, "i32", self.device)):copy_(self.views[1])
    targets = (targets or dispatch.allocate(self.shape, "i32", self.device)):copy_(self.views[2])
    if copy then
      copy.vacated:record()
    end
    self.consumed = self.consumed + 1
    try_prefetch(self)
    return inputs, targets
  end,
})

---@param source gpuhost.Tokens
---@param given gpuhost.LoaderOptions
---@return gpuhost.Loader
function loader.new(source, given)
  tokens.check(source, "what a loader reads")
  local options = check.options(given, OPTIONS)
  local rows, columns = positive(options.batch_size, "batch_size"), positive(options.sequence_len, "sequence_len")
  local device = devices.get(options.device)
  local self = setmetatable({
    source = source,
    vocab_size = options.vocab_size,
    device = device.name,
    shape = { rows, columns },
    stride = rows * columns,
    batch_count = count_batches(source, rows, columns),
    consumed = 0,
  }, Loader)
  tokens.check_start(source, self.vocab_size)

  self.ids = ffi.new("int32_t[?]", self.stride + 1)
  scope.run(function()
    self.stretch = dispatch.allocate({ self.stride + 1 }, "i32", self.device):persist()
    self.views = {}
    for first = 0, 1 do
      self.views[first + 1] = self.stretch:slice(0, first, first + self.stride):view(self.shape):persist()
    end
  end)
  if ffi.string(device.info.kind) ~= "cpu" then
    local on_device = { device = self.device }
    copy_streams[self.device] = copy_streams[self.device] or streams.stream(on_device)
    -- Work that is still queued may be using the stretch's memory for an earlier tensor.
    local vacated = streams.event(on_device):record()
    self.copy = { stream = copy_streams[self.device], arrived = streams.event(on_device), vacated = vacated }
  end
  try_prefetch(self)
  return self
end

---The next batch, as new i32 tensors [batch_size, sequence_len]. The targets are the inputs one place later.
---@return gpuhost.Tensor inputs
---@return gpuhost.Tensor targets
function Loader:next()
  return load_batch(check_loader(self))
end

---@param self gpuhost.Loader
---@param value any
---@param role string
---@return gpuhost.Tensor
local function check_destination(self, value, role)
  local x, expected = tensor.check(value, role), tensor.shape_text(self.shape)
  local shape = tensor.shape_text(x:shape())
  if shape ~= expected or x.device ~= self.device or x.dtype ~= "i32" and x.dtype ~= "i64" then
    check.fail("%s must be i32 or i64 %s on %s, got %s %s on %s", role, expected, self.device, x.dtype, shape, x.device)
  end
  return x
end

---Writes the next batch into existing tensors, such as those that a graph reads.
---@param inputs gpuhost.Tensor
---@param targets gpuhost.Tensor
---@return gpuhost.Tensor inputs
---@return gpuhost.Tensor targets
function Loader:next_into(inputs, targets)
  check_loader(self)
  return load_batch(
    self,
    check_destination(self, inputs, "the inputs"),
    check_destination(self, targets, "the targets")
  )
end

---The number of batches after which they repeat.
---@return integer
function Loader:batches()
  return check_loader(self).batch_count
end

---The number of batches given so far, over all epochs.
---@return integer
function Loader:position()
  return check_loader(self).consumed
end

---Goes on as if `position` batches had been given.
---@param position integer
function Loader:seek(position)
  check_loader(self).consumed = check.count(position, "the position")
  try_prefetch(self)
end

return loader
