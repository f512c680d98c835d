-- Matches names that differ between two sides only in a path or a counter, as those of generated kernels do.
local renamed = {}

local MOST_BYTES = 4096
local SOURCE_ENDINGS = { py = true, cu = true, cuh = true, h = true, hpp = true, cc = true, cpp = true, lua = true }

---A name with "*" for each folder, line number, hash and counter in it.
---@param name string
---@return string
local function pattern_of(name)
  if #name > MOST_BYTES then
    return name
  end
  local general = name:gsub("%f[%w_./~-][%w_./~-]+", function(word)
    local file, ending = word:match("/([^/]+%.(%a+))$")
    return SOURCE_ENDINGS[ending] and "*/" .. file or word:find("^/.*/") and "*/" .. word:match("[^/]*$") or nil
  end)
  general = general:gsub("(%.(%a+))[:(]%d[%d:]*%)?", function(dotted, ending)
    return SOURCE_ENDINGS[ending] and dotted .. ":*" or nil
  end)
  general = general:gsub("%f[%w][%l%d]+%f[%W]", function(word)
    return (#word >= 32 and word:find("%d") or word:find("^0x%x%x%x%x%x%x+$")) and "*" or nil
  end)
  general = (general .. "/"):gsub(": %d+/%d+/", ": */"):gsub("([_#. -])%d+/", "%1*/"):gsub("([_#])%d+([(<])", "%1*%2")
  return general:sub(1, -2)
end

---@param files gpuhost.SideFile[]
---@param visit fun(trace: gpuhost.Trace)
local function each_trace(files, visit)
  for _, file in ipairs(files) do
    for _, trace in ipairs(file.traces) do
      visit(trace)
    end
  end
end

---@param files gpuhost.SideFile[]
---@return table<string, true>
local function names_in(files)
  local names = {}
  each_trace(files, function(trace)
    for _, list in ipairs({ trace.whole.rows, trace.work }) do
      for _, sum in pairs(list) do
        names[sum.name] = true
      end
    end
  end)
  return names
end

---The patterns of the names that the other side lacks.
---@param names table<string, true>
---@param others table<string, true>
---@return table<string, true>
local function unmatched_patterns(names, others)
  local patterns = {}
  for name in pairs(names) do
    if not others[name] then
      patterns[pattern_of(name)] = true
    end
  end
  return patterns
end

---Renames entries, and adds up those that then have one key.
---@param by_key table<string, table>
---@param new_names table<string, string>
---@param summed string[]
local function merge(by_key, new_names, summed)
  local moved = {}
  for key, entry in pairs(by_key) do
    if new_names[entry.name] and not entry.is_total then
      moved[#moved + 1], by_key[key] = { entry, new_names[entry.name] .. key:sub(#entry.name + 1) }, nil
    end
  end
  for _, move in ipairs(moved) do
    local entry, key = move[1], move[2]
    entry.name, entry.key = new_names[entry.name], key
    for _, field in ipairs(by_key[key] and summed or {}) do
      by_key[key][field] = by_key[key][field] + entry[field]
    end
    by_key[key] = by_key[key] or entry
  end
end

---@param sums gpuhost.Sums
---@param new_names table<string, string>
local function merge_rows(sums, new_names)
  merge(sums.by_key, new_names, { "calls", "device_ns", "host_ns" })
  local kept = {}
  for _, sum in ipairs(sums.rows) do
    kept[#kept + 1] = sums.by_key[sum.key] == sum and sum or nil
  end
  sums.rows = kept
end

---Where each side has a name of one pattern that the other lacks, all names of that pattern become one row. Counters
---shift when a kernel is added, so even equal names of that pattern need not be the same thing.
---@param a gpuhost.SideFile[]
---@param b gpuhost.SideFile[]
function renamed.match(a, b)
  local a_names, b_names, new_names = names_in(a), names_in(b), {}
  local only_in_a, only_in_b = unmatched_patterns(a_names, b_names), unmatched_patterns(b_names, a_names)
  for _, names in ipairs(next(only_in_a) and next(only_in_b) and { a_names, b_names } or {}) do
    for name in pairs(names) do
      local pattern = pattern_of(name)
      new_names[name] = pattern ~= name and only_in_a[pattern] and only_in_b[pattern] and pattern or nil
    end
  end
  for _, files in ipairs(next(new_names) and { a, b } or {}) do
    each_trace(files, function(trace)
      merge_rows(trace.whole, new_names)
      merge_rows(trace.in_steps, new_names)
      merge(trace.work, new_names, { "calls", "ns" })
    end)
  end
end

return renamed
