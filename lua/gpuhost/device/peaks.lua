-- The makers' published limits of GPUs, one row each. Rates are dense, without sparsity.
local tables = require("gpuhost.base.tables")

local peaks = {}

---@class gpuhost.Limits
---@field name string as --gpu takes it, or "cpu"
---@field title string
---@field driver_name string? what a dry run's script sees
---@field tflops table<string, number> by type, where known: f32, tf32, bf16, f16 and fp8
---@field gb_per_s number?
---@field capacity_bytes number? what the driver reports
---@field sms integer?
---@field arch integer? such as 90
---@field cache_bytes number? of the last level
---@field cache_gb_per_s number? measured on a CPU, for data that fits in half of that cache
---@field is_measured boolean?
---@field is_other boolean? it is not the device that the trace names

local NONE = false

-- The name for --gpu; a title; a pattern for the driver's name, of which the first match counts; TFLOP/s in f32, TF32,
-- 16 bits with f32 sums, and fp8; GB/s; GiB; SMs or compute units; MiB of L2; NVIDIA's architecture.
-- Each die of an MI250X is a device.
-- stylua: ignore
local GPUS = {
  { "v100-pcie", "V100 PCIe",      "V100%-PCIE",        14.1,  NONE,  112,    NONE,   900,  31.7,  80,  6,     70 },
  { "v100",      "V100 SXM2",      "V100%-[SD]",        15.7,  NONE,  125,    NONE,   900,  31.7,  80,  6,     70 },
  { "t4",        "T4",             "%f[%w]T4$",         8.1,   NONE,  65,     NONE,   300,  14.7,  40,  4,     75 },
  { "a100-pcie", "A100 80GB PCIe", "A100 80GB PCIe",    19.5,  156,   312,    NONE,   1935, 79.2,  108, 40,    80 },
  { "a100-40",   "A100 40GB",      "A100.*40GB",        19.5,  156,   312,    NONE,   1555, 39.4,  108, 40,    80 },
  { "a100",      "A100 80GB SXM",  "A100%f[%W]",        19.5,  156,   312,    NONE,   2039, 79.2,  108, 40,    80 },
  { "l4",        "L4",             "%f[%w]L4$",         30.3,  60,    121,    242,    300,  22,    58,  48,    89 },
  { "l40s",      "L40S",           "L40S",              91.6,  183,   362,    733,    864,  44.5,  142, 96,    89 },
  { "rtx4090",   "RTX 4090",       "GeForce RTX 4090$", 82.6,  82.6,  165.2,  330.3,  1008, 23.6,  128, 72,    89 },
  { "h100-pcie", "H100 PCIe",      "H100 PCIe",         51,    378,   756,    1513,   2000, 79.2,  114, 50,    90 },
  { "h100-nvl",  "H100 NVL",       "H100 NVL",          60,    417,   835,    1670,   3900, 93.1,  132, 60,    90 },
  { "h100",      "H100 SXM",       "H100 [8S][0X]",     67,    494.5, 989,    1979,   3350, 79.2,  132, 50,    90 },
  { "h200-nvl",  "H200 NVL",       "H200 NVL",          60,    417,   835,    1670,   4800, 139.8, 132, 60,    90 },
  { "h200",      "H200 SXM",       "%f[%w]H200",        67,    494.5, 989,    1979,   4800, 139.8, 132, 60,    90 },
  { "b200",      "B200",           "%f[%w]B200",        NONE,  1125,  2250,   4500,   8000, 178.3, 148, 126.5, 100 },
  { "mi250x",    "MI250X die",     "MI250X",            47.9,  NONE,  191.5,  NONE,   1640, 63.9,  110, 8,     NONE },
  { "mi300x",    "MI300X",         "MI300X",            163.4, 653.7, 1307.4, 2614.9, 5300, 191.9, 304, 256,   NONE },
}

---@type gpuhost.Limits[]
local ALL = tables.map(GPUS, function(row)
  local name, title, _, f32, tf32, f16, fp8, gb_per_s, gib, sms, cache_mib, arch = unpack(row)
  return {
    name = name,
    title = title,
    driver_name = (arch and "NVIDIA " or "AMD ") .. title,
    tflops = {
      f32 = f32 or nil,
      tf32 = tf32 or nil,
      f16 = f16,
      bf16 = arch ~= 70 and arch ~= 75 and f16 or nil,
      fp8 = fp8 or nil,
    },
    gb_per_s = gb_per_s,
    capacity_bytes = math.floor(gib * 2 ^ 30),
    sms = sms,
    arch = arch or nil,
    cache_bytes = cache_mib * 2 ^ 20,
  }
end)

peaks.NAMES = tables.pluck(ALL, "name")

---@param name string? one of peaks.NAMES
---@return gpuhost.Limits?
function peaks.named(name)
  return tables.find(ALL, function(limits)
    return limits.name == name
  end)
end

---Nil for an unknown GPU, a slice of one, or a list of several.
---@param model string the driver's name for it
---@param memory_bytes number? tells the two sizes of A100 apart where the name does not
---@return gpuhost.Limits?
function peaks.of_model(model, memory_bytes)
  for i, row in ipairs(not model:find("MIG") and not model:find(",") and GPUS or {}) do
    if model:find(row[3]) or model == ALL[i].driver_name then
      return row[1] == "a100" and (memory_bytes or math.huge) < 2 ^ 36 and peaks.named("a100-40") or ALL[i]
    end
  end
  return nil
end

-- What a run cannot reserve: the driver's context, the libraries' code and workspace, and our margin. An estimate.
local UNUSABLE_BYTES = 768 * 2 ^ 20

---@param gpu gpuhost.Limits
---@return number
function peaks.usable_bytes(gpu)
  return gpu.capacity_bytes - UNUSABLE_BYTES
end

---TFLOP/s by type; empty for an unknown device.
---@param model string
---@return table<string, number>
function peaks.of(model)
  return tables.merge((peaks.of_model(model) or {}).tflops)
end

return peaks
