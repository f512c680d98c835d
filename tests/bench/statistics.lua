-- Order statistics of timings.
local statistics = {}

---Interpolates between the two nearest values. nil for an empty list.
---@param values number[]
---@param share number 0.5 for the median
---@return number?
function statistics.quantile(values, share)
  local sorted = { unpack(values) }
  table.sort(sorted)
  local place = 1 + share * (#sorted - 1)
  local low, high = sorted[math.floor(place)], sorted[math.ceil(place)]
  return low and high and low + (high - low) * (place % 1)
end

return statistics
