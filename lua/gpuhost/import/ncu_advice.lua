-- What Nsight Compute's rules say about a launch, on its details page.
local ncu_advice = {}

---@class gpuhost.NcuRule
---@field name string? plain text gives only its section's
---@field kind string? such as "OPT"
---@field text string
---@field speedup string? a percentage, as printed
---@field is_local boolean? the estimate is for one unit of the GPU, not for the launch

-- Advice was a warning before ncu had the kind OPT. The other kinds describe, or report a failure of the rule.
local IS_ADVICE = { OPT = true, WRN = true }

---An estimate is at most 100, so a comma in it is a decimal mark.
---@param printed string?
---@return integer? ppm
local function millionths(printed)
  local percent = tonumber(((printed or ""):gsub(",", "."):match("^%s*([%d.eE+-]+)%s*%%?%s*$")) or "")
  return percent and percent >= 0 and percent <= 100 and math.floor(percent * 1e4 + 0.5) or nil
end

---@param stage gpuhost.Stage
---@param kernel integer
---@param rules gpuhost.NcuRule[]
function ncu_advice.add(stage, kernel, rules)
  for _, rule in ipairs(rules) do
    local said, ppm = rule.text:gsub("%s+", " "):match("%S.*%S"), millionths(rule.speedup)
    if said and IS_ADVICE[rule.kind] then
      stage:add("advice", kernel, rule.name ~= "" and rule.name or nil, said, ppm, ppm and (rule.is_local and 1 or 0))
    end
  end
end

return ncu_advice
