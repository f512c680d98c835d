-- The numbers and units that Nsight Compute prints, in any locale.
local ncu_numbers = {}

local OTHER_MARK = { ["."] = ",", [","] = "." }

-- Group separators that are never a decimal mark: spaces of three widths, in UTF-8 and Latin-1, and apostrophes.
local GROUP_SEPARATORS = { "\226\128[\175\137\153]", "\194?\160", "[ ']" }

---@param cell string
---@return string? digits with points, commas, and "_" for other separators; nil if the cell is no number
---@return string sign
---@return integer exponent
local function split(cell)
  if cell:find("[ '\128-\255]") then
    cell = cell:match("^%s*(.-)%s*$"):gsub("^\226\136\146", "-")
    for _, separator in ipairs(GROUP_SEPARATORS) do
      cell = cell:gsub(separator, "_")
    end
  end
  local sign, digits, rest = cell:match("^([+-]?)([%d.,_]*%d)(.*)$")
  local exponent = rest == "" and 0 or rest and tonumber(rest:match("^[eE]([+-]?%d%d?%d?)$") or "")
  return exponent and digits or nil, sign, exponent --[[@as integer]]
end

---What one cell shows of its file's decimal mark.
---@param cell string
---@return string? mark "." or ","
---@return boolean? is_certain false for the likes of 84.480, where `mark` takes the separator to be grouping
function ncu_numbers.decimal_mark(cell)
  local whole, mark, fraction = (split(cell) or ""):match("^(.*)([.,])(%d+)$")
  if not whole then
    return nil
  elseif whole:find(mark, 1, true) then
    return #fraction == 3 and OTHER_MARK[mark] or nil, true
  elseif #fraction == 3 and whole:find("^[1-9]%d?%d?$") then
    return OTHER_MARK[mark], false
  end
  return mark, true
end

local WHOLE_AND_FRACTION = { ["."] = "^([%d,_]*)%.?(%d*)$", [","] = "^([%d._]*),?(%d*)$" }

---@param cell string
---@param mark string the decimal mark
---@param power integer of ten to multiply by, which is done without rounding
---@return number? value nil for text
function ncu_numbers.parse(cell, mark, power)
  local digits, sign, exponent = split(cell)
  local whole, fraction = (digits or "?"):match(WHOLE_AND_FRACTION[mark])
  if not whole or whole:find("%D") and not whole:find("^%d.*%D%d%d%d$") then
    return nil
  end
  return tonumber(("%s0%s.%se%d"):format(sign, whole:gsub("%D", ""), fraction, exponent + power))
end

-- Powers of ten, in nanoseconds. ncu's Kbyte is 1000 bytes.
local TIMES = { ns = 0, us = 3, ["µs"] = 3, ms = 6, s = 9, nsecond = 0, usecond = 3, msecond = 6, second = 9 }
local PREFIXES = { K = 3, M = 6, G = 9, T = 12, P = 15 }

---@param unit string
---@return string base
---@return integer power
local function unscaled(unit)
  local prefix, rest = unit:match("^(%u)(%l+)$")
  if PREFIXES[prefix] and (rest == "byte" or rest == "hz") then
    return rest, PREFIXES[prefix]
  end
  return unit, 0
end

---The unit that values are stored in, so that launches can be compared: ns, byte, hz, and rates per second.
---@param unit string such as "us" or "Gbyte/second"
---@return string base
---@return integer power of ten by which values grow
function ncu_numbers.base_unit(unit)
  local above, below = unit:match("^([^/]*)/?(.*)$")
  local base, power = unscaled(above)
  if TIMES[above] then
    base, power = "ns", TIMES[above]
  end
  if TIMES[below] then
    return base .. "/s", power + TIMES.s - TIMES[below]
  end
  local divisor, divisor_power = unscaled(below)
  return below == "" and base or base .. "/" .. divisor, power - divisor_power
end

return ncu_numbers
