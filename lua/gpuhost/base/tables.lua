-- Small helpers for tables and argument lists.
local tables = {}

---@class gpuhost.Pack
---@field n integer
---@field [integer] any

---@param ... any
---@return gpuhost.Pack
function tables.pack(...)
  return { n = select("#", ...), ... }
end

---@param pack gpuhost.Pack
---@return any ...
function tables.unpack(pack)
  return unpack(pack, 1, pack.n)
end

---A new table with the entries of all the given ones; later ones win.
---@param ... table?
---@return table
function tables.merge(...)
  local merged = {}
  for i = 1, select("#", ...) do
    for key, value in pairs(select(i, ...) or {}) do
      merged[key] = value
    end
  end
  return merged
end

---A new list with the items of all the given ones.
---@param ... any[]
---@return any[]
function tables.join(...)
  local joined = {}
  for _, list in ipairs({ ... }) do
    for _, item in ipairs(list) do
      joined[#joined + 1] = item
    end
  end
  return joined
end

---@param listing string
---@param pattern string? of a word; by default, anything between blanks
---@return string[]
function tables.words(listing, pattern)
  local words = {}
  for word in listing:gmatch(pattern or "%S+") do
    words[#words + 1] = word
  end
  return words
end

---@param list any[]
---@param convert fun(item: any): any
---@return any[]
function tables.map(list, convert)
  local converted = {}
  for i, item in ipairs(list) do
    converted[i] = convert(item)
  end
  return converted
end

---The values that the items have for a key, without gaps.
---@param list table[]
---@param key any
---@return any[]
function tables.pluck(list, key)
  local values = {}
  for _, item in ipairs(list) do
    values[#values + 1] = item[key]
  end
  return values
end

---@generic T
---@param list T[]
---@param is_kept fun(item: T): any
---@return T[]
function tables.filter(list, is_kept)
  local kept = {}
  for _, item in ipairs(list) do
    if is_kept(item) then
      kept[#kept + 1] = item
    end
  end
  return kept
end

---The first item that passes a test.
---@generic T
---@param list T[]
---@param is_wanted fun(item: T): any
---@return T?
function tables.find(list, is_wanted)
  for _, item in ipairs(list) do
    if is_wanted(item) then
      return item
    end
  end
end

---@param list table[]
---@param key string an item without it counts as 0
---@return number
function tables.sum(list, key)
  local sum = 0
  for _, item in ipairs(list) do
    sum = sum + (item[key] or 0)
  end
  return sum
end

---@param list any[]
---@param wanted any
---@return boolean
function tables.contains(list, wanted)
  for _, item in ipairs(list) do
    if item == wanted then
      return true
    end
  end
  return false
end

---Sorts in place, upwards by the first of the items' ranks in which they differ.
---@generic T
---@param list T[]
---@param ranks_of table<T, number[]> lists of one length
function tables.sort_by_ranks(list, ranks_of)
  table.sort(list, function(a, b)
    local x, y, at = ranks_of[a], ranks_of[b], 1
    while x[at + 1] and x[at] == y[at] do
      at = at + 1
    end
    return x[at] < y[at]
  end)
end

---The keys that are numbers, in order, then those that are strings.
---@param map table
---@return any[]
function tables.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    if type(key) == "number" or type(key) == "string" then
      keys[#keys + 1] = key
    end
  end
  table.sort(keys, function(a, b)
    if type(a) ~= type(b) then
      return type(a) == "number"
    end
    return a < b
  end)
  return keys
end

return tables
