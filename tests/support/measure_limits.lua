-- Puts this CPU's limits into the cache, for the tests that follow.
require("gpuhost") -- It gives tensors their methods.
local devices = require("gpuhost.device")
local roofline = require("gpuhost.bench.roofline")

for _, what in ipairs({ "bytes", "cached bytes", "read bytes", "f32", "bf16" }) do
  assert(roofline.peak(devices.get(), what) > 0, what)
end
