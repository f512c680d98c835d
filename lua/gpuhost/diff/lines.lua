-- An edit moves the lines below it. So a line of B takes the name of A's line with the same text.
local tables = require("gpuhost.base.tables")

local lines = {}

---@param files gpuhost.SideFile[]
---@return gpuhost.Sums[]
local function all_sums(files)
  local list = {}
  for _, file in ipairs(files) do
    for _, trace in ipairs(file.traces) do
      list = tables.join(list, { trace.whole, trace.in_steps ~= trace.whole and trace.in_steps or nil })
    end
  end
  return list
end

---@param list gpuhost.Sums[]
---@return table<string, string|false> names by text; false if several lines have it
---@return table<string, string> texts by name
local function survey(list)
  local names, texts = {}, {}
  for _, sums in ipairs(list) do
    for _, sum in ipairs(sums.rows) do
      if sum.text then
        names[sum.text], texts[sum.name] =
          (names[sum.text] == nil or names[sum.text] == sum.name) and sum.name, sum.text
      end
    end
  end
  return names, texts
end

---@param a_files gpuhost.SideFile[]
---@param b_files gpuhost.SideFile[] their rows are changed
function lines.match(a_files, b_files)
  local of_b = all_sums(b_files)
  local a_names, a_texts = survey(all_sums(a_files))
  local b_names = survey(of_b)
  for _, sums in ipairs(next(a_names) and of_b or {}) do
    sums.by_key = {}
    for _, sum in ipairs(sums.rows) do
      local old_text = a_texts[sum.name]
      if sum.text and a_names[sum.text] and b_names[sum.text] then
        sum.name = a_names[sum.text] --[[@as string]]
      elseif sum.text and old_text and a_names[old_text] and b_names[old_text] then -- Another has taken its name.
        sum.name = sum.name .. " (in B)"
      end
      sum.key = sum.text and sum.name .. "\0" or sum.key
      sums.by_key[sum.key] = sum
    end
  end
end

return lines
