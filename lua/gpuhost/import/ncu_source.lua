-- From Nsight Compute's source page to the stage's counts by line. It is also the format of a page that a user saved.
local files = require("gpuhost.files")
local ncu_launches = require("gpuhost.import.ncu_launches")
local ncu_lines = require("gpuhost.import.ncu_lines")
local ncu_source_page = require("gpuhost.import.ncu_source_page")
local tables = require("gpuhost.base.tables")

local ncu_source = { tool = ncu_launches.TOOL }

-- The page leaves out a column that is 0 on every row. These metrics of the raw page then say that it was measured.
local METRIC_OF = {
  sectors = "memory_l2_theoretical_sectors_global",
  ideal_sectors = "memory_l2_theoretical_sectors_global_ideal",
  wavefronts = "memory_l1_wavefronts_shared",
  ideal_wavefronts = "memory_l1_wavefronts_shared_ideal",
  divergent_branches = "smsp__branch_targets_threads_divergent",
}

local NO_PLACE = {}

---One launch's counts.
---@class gpuhost.NcuCounted
---@field kernel string
---@field lines table[] each a gpuhost.NcuPlace with its counts
---@field line_at table<string, table> the same, by file and line

---@param launch gpuhost.NcuCounted
---@param place gpuhost.NcuPlace
---@param counts table<string, number>
local function add_instruction(launch, place, counts)
  local key = (place.line or "") .. ":" .. (place.file or "")
  if next(counts) and not launch.line_at[key] then
    launch.line_at[key] = tables.merge(place)
    table.insert(launch.lines, launch.line_at[key])
  end
  for name, count in pairs(counts) do
    launch.line_at[key][name] = (launch.line_at[key][name] or 0) + count
  end
end

---@param stage gpuhost.Stage
---@param kernel integer
---@param launch gpuhost.NcuCounted
---@param zeros table<string, 0> the counts that were measured, and have no column
local function add_lines(stage, kernel, launch, zeros)
  for i, counted in ipairs(launch.lines) do
    local line = tables.merge(zeros, counted)
    stage:add(
      "line_counts",
      kernel,
      i - 1,
      line.file,
      line.line,
      line.text,
      line.instructions,
      line.sectors,
      line.ideal_sectors,
      line.wavefronts,
      line.ideal_wavefronts,
      line.divergent_branches
    )
  end
end

---@param stage gpuhost.Stage
---@return table<integer, table<string, 0>> zeros by kernel
local function measured_zeros(stage)
  local zeros = {}
  for key, metric in pairs(METRIC_OF) do
    for _, row in ipairs(stage:query("SELECT kernel FROM counters WHERE name = ? AND value = 0", metric)) do
      zeros[row.kernel] = tables.merge(zeros[row.kernel], { [key] = 0 })
    end
  end
  return zeros
end

---Gives lines of gpuhost's own kernels their text, which ncu cannot find without the checkout.
---@param lines gpuhost.NcuPlace[]
---@param lines_of table<string, string[]> by path, the embedded files that have been split so far
local function add_own_text(lines, lines_of)
  for _, place in ipairs(lines) do
    local path = place.file and place.file:match("%f[^/%z]host/device/.*")
    if path and not lines_of[path] then
      lines_of[path] = {}
      for code in (files.embedded(path) or ""):gmatch(" *(.-)\n") do
        table.insert(lines_of[path], code)
      end
    end
    place.text = path and lines_of[path][place.line] or place.text
  end
end

---Where each instruction is from: the first line that lists it.
---@param job gpuhost.ImportJob
---@return table<string, table<string, gpuhost.NcuPlace>> places by function and address
---@return table<string, gpuhost.NcuPlace|false> any by address alone; false if functions differ on it
local function read_places(job)
  local places, any = {}, {}
  ncu_source_page.each_table(job, function(found)
    local known = places[found.kernel] or {}
    places[found.kernel] = known
    for _, instruction in ipairs(found.instructions) do
      if instruction.place and not known[instruction.address] then
        known[instruction.address] = instruction.place
        any[instruction.address] = any[instruction.address] == nil and instruction.place
      end
    end
  end)
  return places, any
end

---The pages spell a kernel's parameters differently.
---@param name string
---@return string
local function bare_name(name)
  return name:gsub("^void ", ""):match("^[^<(]*"):match("[%w_]*$")
end

---Gives counts to the launches that the stage has from a report's raw page. The counts are those of the SASS page, which
---has each launch and each instruction once, whether or not it has a line.
---@param sass gpuhost.ImportJob whose file is from --print-source sass
---@param correlated gpuhost.ImportJob from --print-source cuda,sass
---@return integer unmatched the page's launches that the stage lacks
function ncu_source.add(sass, correlated)
  local counted, places, any = {}, read_places(correlated)
  ncu_source_page.each_table(sass, function(found)
    local launch, known = { kernel = found.kernel, lines = {}, line_at = {} }, places[found.kernel]
    for _, instruction in ipairs(found.instructions) do
      -- A function that the kernel calls may be listed under its own name.
      local place = known and (known[instruction.address] or any[instruction.address])
      add_instruction(launch, place or NO_PLACE, instruction.counts)
    end
    counted[#counted + 1] = launch
  end)
  local kernels, zeros = sass.stage:query("SELECT name FROM kernels ORDER BY rowid"), measured_zeros(sass.stage)
  local last, unmatched, own_lines = 0, 0, {}
  for _, launch in ipairs(counted) do
    local id = last + 1
    while #kernels ~= #counted and kernels[id] and bare_name(kernels[id].name or "") ~= bare_name(launch.kernel) do
      id = id + 1
    end
    if sass.options.is_of_this_build then
      add_own_text(launch.lines, own_lines)
    end
    if kernels[id] then
      add_lines(sass.stage, id, launch, zeros[id] or {})
      last = id
    else
      unmatched = unmatched + 1
    end
  end
  return unmatched
end

---@param head string
---@param path string
---@return boolean
function ncu_source.recognises(head, path)
  return not head:find("%z")
    and ncu_lines.has(path, "address", '[\n\r,;\t] *"? *address *"? *[,;\t] *"? *source *"? *[,;\t]')
    and ncu_lines.has(path, " name", '[\n\r\191]"?%a+ name"?[,;\t]')
end

---A saved page does not say where a launch begins. One does when the kernel changes, or when a file comes again.
---@param job gpuhost.ImportJob
function ncu_source.read(job)
  local launches, has_file, has_address = {}, {}, {}
  ncu_source_page.each_table(job, function(found)
    if not launches[1] or launches[#launches].kernel ~= found.kernel or has_file[found.file or ""] then
      launches[#launches + 1], has_file, has_address = { kernel = found.kernel, lines = {}, line_at = {} }, {}, {}
    end
    has_file[found.file or ""] = true
    for _, instruction in ipairs(found.instructions) do
      if not has_address[instruction.address] then
        has_address[instruction.address] = true
        add_instruction(launches[#launches], instruction.place or NO_PLACE, instruction.counts)
      end
    end
  end)
  if not tables.find(launches, function(launch)
    return launch.lines[1]
  end) then
    job.stage:refuse("its source page has no counts of instructions or accesses; profile with --section SourceCounters")
  end
  for id, launch in ipairs(launches) do
    job.stage:add("kernels", nil, nil, launch.kernel, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil)
    add_lines(job.stage, id, launch, {})
  end
  job.stage:set_facts({ source = "ncu", timeline = "end to end", untimed_reason = "ncu's source page has none" })
end

return ncu_source
