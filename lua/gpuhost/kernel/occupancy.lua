-- How many blocks of a kernel fit on one multiprocessor, by the rules of the toolkit's cuda_occupancy.h.
local occupancy = {}

local WARP_THREADS, REGISTERS, REGISTER_PARTITIONS, REGISTER_UNIT = 32, 65536, 4, 256

-- By compute capability: resident warps, resident blocks and KiB of shared memory.
local LIMITS = {
  [75] = { 32, 16, 64 },
  [80] = { 64, 32, 164 },
  [86] = { 48, 16, 100 },
  [87] = { 48, 16, 164 },
  [89] = { 48, 24, 100 },
  [90] = { 64, 32, 228 },
  [100] = { 64, 32, 228 },
  [103] = { 64, 32, 228 },
  [120] = { 48, 24, 100 },
  [121] = { 48, 24, 100 },
}

---@param value number
---@param unit integer
---@return number
local function round_up(value, unit)
  return math.ceil(value / unit) * unit
end

---Gives nothing for an architecture whose limits are not known.
---@param arch integer such as 90
---@param registers integer of each thread
---@param threads integer of a block
---@param shared_bytes integer of a block, static and dynamic
---@return { occupancy?: number, blocks_per_sm?: integer, limited_by?: string }
function occupancy.of(arch, registers, threads, shared_bytes)
  if not LIMITS[arch] then
    return {}
  end
  local max_warps, max_blocks, shared_kib = unpack(LIMITS[arch])
  local warps, warp_registers =
    math.ceil(threads / WARP_THREADS), round_up(math.max(registers, 1) * WARP_THREADS, REGISTER_UNIT)
  local block_shared_bytes = arch >= 80 and round_up(shared_bytes + 1024, 128) or round_up(shared_bytes, 256)
  local best, reason = math.huge, nil
  for _, limit in ipairs({
    { "warps", max_warps / warps },
    { "blocks", max_blocks },
    { "registers", math.floor(REGISTERS / REGISTER_PARTITIONS / warp_registers) * REGISTER_PARTITIONS / warps },
    { "shared memory", shared_kib * 1024 / block_shared_bytes },
  }) do
    if math.floor(limit[2]) < best then
      best, reason = math.floor(limit[2]), limit[1]
    end
  end
  return { occupancy = best * warps / max_warps, blocks_per_sm = best, limited_by = reason }
end

return occupancy
