-- Writes tokens for a batch of prompts: prefill reads the prompts, and each step of decoding reads one new token.
local check = require("gpuhost.base.check")
local gh = require("gpuhost")
local kv_cache = require("gpuhost.models.kv_cache")
local sampling = require("gpuhost.models.sampling")

local decoder = {}

---Only `read` waits for the device. Steps are ranges with names like SGLang's, which `--by phase` reads.
---@class gpuhost.Decoder
---@field cache gpuhost.KvCache
---@field package model gpuhost.Module
---@field package options gpuhost.SamplingOptions
---@field package ids gpuhost.Tensor the latest tokens, [batch, 1]
---@field package answer gpuhost.Tensor the same as floats, or NaN where the logits were not finite
---@field package graph gpuhost.Graph?
local Decoder = { __name = "a decoder" }
Decoder.__index = Decoder

---@param model gpuhost.Module
---@param batch_size integer
---@param capacity integer the positions of the cache
---@param options? gpuhost.SamplingOptions
---@return gpuhost.Decoder
function decoder.new(model, batch_size, capacity, options)
  return setmetatable({
    model = model,
    options = check.options(options, sampling.OPTIONS, sampling.DEFAULTS),
    cache = kv_cache.new(capacity),
    ids = gh.zeros({ batch_size, 1 }, { dtype = "i64" }):persist(),
    answer = gh.zeros({ batch_size, 1 }):persist(),
  }, Decoder)
end

---@param self gpuhost.Decoder
---@param logits gpuhost.Tensor
local function sample(self, logits)
  local ids, largest = sampling.draw(logits:select(1, -1), self.options)
  self.ids:copy_(ids)
  self.answer:copy_(largest * 0 + ids)
end

---@param self gpuhost.Decoder
---@param tokens gpuhost.Tensor
---@param cache gpuhost.KvCache?
local function continue(self, tokens, cache)
  gh.no_grad(gh.scope, function()
    gh.range("sample", sample, self, self.model(tokens, cache))
  end)
end

---Forgets all, reads prompts of shape [batch, positions], and draws the first token.
---@param tokens gpuhost.Tensor
function Decoder:prefill(tokens)
  self.cache.length = 0
  local name = ("step[PREFILL bs=%d toks=%d]"):format(tokens:size(0), tokens:numel())
  gh.range(name, continue, self, tokens, self.model.takes_cache and self.cache or nil)
end

---Reads the latest token, and draws the next.
function Decoder:step()
  local name = ("step[DECODE bs=%d]"):format(self.ids:size(0))
  if self.graph then
    gh.range(name, self.graph.replay, self.graph)
  else
    gh.range(name, continue, self, self.ids, self.cache)
  end
end

---From now on, a step replays one graph. Call it after a prefill.
---@param options? { attribution?: boolean }
function Decoder:capture(options)
  if self.graph then
    self.graph:free()
  end
  self.graph = gh.graph(function()
    continue(self, self.ids, self.cache)
  end, options)
end

---Waits for the latest token of each sequence.
---@return integer[]
function Decoder:read()
  local ids = {}
  for i, row in ipairs(self.answer:tolist()) do
    if row[1] ~= row[1] and not gh.device().dry_run then
      check.fail("the model's largest logit is not finite, so no token can be drawn")
    end
    ids[i] = row[1] == row[1] and row[1] or 0
  end
  return ids
end

function Decoder:free()
  if self.graph then
    self.graph:free()
  end
  self.cache:free()
  self.ids:free()
  self.answer:free()
end

return decoder
