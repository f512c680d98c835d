-- Prints the counts of every built-in kernel in the models' steps. It needs the fake GPU's libraries and no GPU:
--   cmake --build build --target fake_cuda && build/gpuhost run tests/bench/kernel_counts.lua --step nanochat
local gh = require("gpuhost")
local step_counts = require("tests.support.step_counts")

local names = {}
for i, step in ipairs(step_counts.STEPS) do
  names[i] = step.name
end
local opts = gh.options({
  step = { choices = names, help = "the step to count (default: all)" },
  shapes = { default = false, help = "a row for each kernel and set of tensors" },
})

-- A row has the worst ratios of its launches. Brief launches have rows of their own.
local function rows_of(launches)
  local rows, by_key = {}, {}
  for _, launch in ipairs(launches) do
    local is_brief, tensors = step_counts.is_brief(launch), opts.shapes and launch.tensors or ""
    local key = launch.kernel .. tostring(is_brief) .. tensors
    if not by_key[key] then
      by_key[key] =
        { kernel = launch.kernel, is_brief = is_brief, tensors = tensors, launches = 0, bytes = 0, ratios = {} }
      rows[#rows + 1] = by_key[key]
    end
    local row = by_key[key]
    row.launches, row.bytes = row.launches + 1, row.bytes + launch.bytes
    for name, ratio in pairs(launch.ratios) do
      row.ratios[name] = math.max(row.ratios[name] or 0, ratio)
    end
  end
  table.sort(rows, function(a, b)
    return a.bytes > b.bytes
  end)
  return rows
end

local function verdict_on(row)
  local excesses = step_counts.excesses(row)
  if #excesses == 0 then
    return ""
  end
  return row.is_brief and "brief" or "OVER: " .. table.concat(excesses, ", ")
end

print("Counts of PTX, not times. Sectors and wavefronts are against their ideals; instructions are of threads.")
for _, name in ipairs(opts.step and { opts.step } or names) do
  print(("\n%-34s %8s %9s %8s %10s %12s"):format(name, "Launches", "MB", "Sectors", "Wavefronts", "Instr./byte"))
  for _, row in ipairs(rows_of(step_counts.of_step(name))) do
    local ratios = row.ratios
    local line = ("  %-32s %8d %9.1f %8.2f %10s %12.1f  %s %s"):format(
      row.kernel,
      row.launches,
      row.bytes / 1e6,
      ratios.sectors,
      ratios.wavefronts > 0 and ("%.2f"):format(ratios.wavefronts) or "",
      ratios.instructions,
      verdict_on(row),
      row.tensors
    )
    print((line:gsub("%s+$", "")))
  end
end
