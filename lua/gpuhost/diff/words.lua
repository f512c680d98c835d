-- The words in the name of a metric, an option or a range.
local tables = require("gpuhost.base.tables")

local words = {}

---@param name string such as "stepMs", "--num-layers" or "GB/s"
---@return string[] words in lower case, with "per" for a slash
function words.of(name)
  return tables.words(name:gsub("(%l)(%u)", "%1 %2"):lower():gsub("/", " per "), "%w+")
end

---@param ... string words with spaces between them
---@return table<string, true>
function words.set(...)
  local set = {}
  for word in table.concat({ ... }, " "):gmatch("%S+") do
    set[word] = true
  end
  return set
end

---@param list string[]
---@param set table<string, true>
---@return boolean
function words.has_any(list, set)
  for _, word in ipairs(list) do
    if set[word] then
      return true
    end
  end
  return false
end

return words
