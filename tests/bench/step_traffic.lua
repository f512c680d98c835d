-- Prints the launches, bytes and floor of a depth-12, batch-16 bf16 step. It needs the fake GPU's libraries and no GPU:
--   cmake --build build --target fake_cuda && build/gpuhost run tests/bench/step_traffic.lua
local step_traffic = require("tests.support.step_traffic")
local tables = require("gpuhost.base.tables")

local function row(label, figure, aim)
  print((("%-44s %10s  %s"):format(label, figure, aim and "aim: at most " .. aim or ""):gsub("%s+$", "")))
end

local function gigabytes(bytes)
  return ("%.2f GB"):format(bytes / 1e9)
end

local step, total = step_traffic.count(), 0
print("Counts and a floor, not times.")
row("launches on the fake GPU", step.launches, step_traffic.MOST_LAUNCHES)
row(
  "elementwise kernels, norms, copies and sums",
  gigabytes(step.elementwise_bytes),
  gigabytes(step_traffic.MOST_BYTES)
)
for _, kind in ipairs(tables.sorted_keys(step.bytes)) do
  row("  kind " .. kind, gigabytes(step.bytes[kind]))
  total = total + step.bytes[kind]
end
row("all kernels", gigabytes(total))
row("peak memory", gigabytes(step.peak_bytes))
row("floor on an H100", ("%.1f ms"):format(step.floor_ns / 1e6))
