-- Follows a run's whole steps, so that the last of them can be saved at any moment outside the optimizer.
local checkpoint = require("gpuhost.train.checkpoint")
local destination = require("gpuhost.train.destination")
local devices = require("gpuhost.device")
local log = require("gpuhost.base.log")
local random = require("gpuhost.tensor.random")

---@class gpuhost.SaverOptions
---@field path string? none if the run has no checkpoint
---@field model gpuhost.Module
---@field optimizer gpuhost.Optimizer
---@field batch_tokens integer
---@field state gpuhost.TrainingState

---@class gpuhost.Saver: gpuhost.SaverOptions
---@field saved_steps integer? how many had been done at the latest save
---@field random_state gpuhost.Tensor? as the last step left it, once something else draws from it
local Saver = {}
Saver.__index = Saver

---@param options gpuhost.SaverOptions
---@return gpuhost.Saver
function Saver.new(options)
  return setmetatable(options, Saver) --[[@as gpuhost.Saver]]
end

---Call it when a step is whole, before gh.trace.step_end.
---@param steps_done integer
---@param batches_done integer
function Saver:note_step(steps_done, batches_done)
  self.state.steps_done, self.state.tokens_done = steps_done, batches_done * self.batch_tokens
  if self.random_state then
    self.random_state:free()
    self.random_state = nil
  end
end

---Call it before drawing random numbers between steps. Until the next step, a save has the generator as it is now.
function Saver:keep_random_state()
  if self.path then
    self.random_state = random.state(devices.get().name):clone()
  end
end

function Saver:save()
  local path = destination.choose(assert(self.path), self.state)
  checkpoint.save(path, self.model, self.optimizer, self.state, self.random_state)
  self.saved_steps = self.state.steps_done
  log.info("saved '%s' after %d steps", path, self.saved_steps)
end

---Saves, unless no step has been done since the latest save, or at all.
function Saver:save_if_new()
  if self.state.steps_done > (self.saved_steps or 0) then
    self:save()
  end
end

return Saver
