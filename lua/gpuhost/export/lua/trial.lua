-- Tries a case on a dry device, which checks its shapes and types and counts its work, but computes nothing.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local devices = require("gpuhost.device")
local gh = require("gpuhost")
local source = require("gpuhost.export.lua.source")
local traced = require("gpuhost.opbench.traced")

local trial = {}

local SEED_BYTES = 4 -- A backward pass begins by writing the number 1.

local tally = ffi.new("gh_tally") --[[@as any]]

---@class gpuhost.TrialResult
---@field flops number as gh.bench counts them
---@field bytes number
---@field shape integer[]? of a forward pass's result
---@field dtype string?

---@param case gpuhost.TracedCase
---@param device gpuhost.Device
---@return gpuhost.TrialResult
local function count(case, device)
  local body, setup = traced.prepare(case)
  local given = setup and setup()
  ffi.fill(tally, assert(ffi.sizeof(tally)))
  C.gh_device_keep_tally(device.handle, tally)
  local result = body(given)
  local flops = tonumber(tally.product_flops ~= 0 and tally.product_flops or tally.other_flops)
  local bytes = tonumber(tally.bytes) - (case.gradient and SEED_BYTES or 0)
  return { flops = flops, bytes = bytes, shape = result and result:shape(), dtype = result and result.dtype }
end

---The source that is tried is the script's own. It comes from our rows, and has only numbers from the trace.
---@param draft gpuhost.CaseDraft
---@return gpuhost.TrialResult?
---@return string? problem
function trial.run(draft)
  local device = devices.get()
  assert(device.is_dry, "an export tries its cases on a dry device")
  local chunk, problem =
    load("return {\n" .. source.fields(draft) .. "\n}", "=case", "t", { gh = gh, math = math, tensor = traced.tensor })
  local ok, result = pcall(gh.scope, function()
    return count(assert(chunk, problem)(), device)
  end)
  C.gh_device_keep_tally(device.handle, nil)
  if ok then
    return result, nil
  end
  return nil, (tostring(result):gsub("^[^ ]*:%d+: ", ""))
end

return trial
