-- The ranks of a job are one run, which is as slow as the slowest of them.
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local jobs = {}

---@param file gpuhost.SideFile
---@return boolean
local function is_rank(file)
  return file.facts.rank ~= nil and file.facts.world_size ~= 1
end

---@param files gpuhost.SideFile[]
---@return gpuhost.SideFile[]
local function in_order_of_start(files)
  local sorted = tables.join(files)
  table.sort(sorted, function(x, y)
    local x_ns, y_ns = tonumber(x.facts.start_epoch_ns) or 0, tonumber(y.facts.start_epoch_ns) or 0
    return x_ns < y_ns or x_ns == y_ns and x.facts.file < y.facts.file
  end)
  return sorted
end

---Puts files of one label together, and starts another job whenever a rank comes again.
---@param files gpuhost.SideFile[] ranks, in order of start
---@param label_of fun(file: gpuhost.SideFile): string
---@return gpuhost.SideRun[]
local function gather(files, label_of)
  local runs, by_key, turns = {}, {}, {}
  for _, file in ipairs(files) do
    local label = ("%s\0%s\0"):format(label_of(file), file.facts.world_size)
    local rank_key = label .. file.facts.rank
    turns[rank_key] = (turns[rank_key] or 0) + 1
    local key = label .. turns[rank_key]
    if not by_key[key] then
      by_key[key] = { files = {} }
      runs[#runs + 1] = by_key[key]
    end
    table.insert(by_key[key].files, file)
  end
  return runs
end

---Files whose paths differ only in "rank-N" are one job. If that makes more jobs than there need be, as when the paths
---name hosts, each rank's first file belongs to the first job, and so on.
---@param files gpuhost.SideFile[]
---@return gpuhost.SideRun[]
function jobs.group(files)
  local runs, ranks = {}, in_order_of_start(tables.filter(files, is_rank))
  for _, file in ipairs(files) do
    if not is_rank(file) then
      runs[#runs + 1] = { files = { file } }
    end
  end
  local by_path = gather(ranks, function(file)
    return (file.facts.file:gsub("rank[-_]?%d+", ""))
  end)
  local by_turn = gather(ranks, function()
    return ""
  end)
  for _, run in ipairs(#by_path == #by_turn and by_path or by_turn) do
    table.sort(run.files, function(x, y)
      return x.facts.rank < y.facts.rank
    end)
    runs[#runs + 1] = run
  end
  return runs
end

---A job that lacks ranks may lack its slowest. That is fair only if all runs are the same ranks, or single files.
---@param a gpuhost.Side
---@param b gpuhost.Side
---@return string[]
function jobs.problems(a, b)
  local function ranks_of(run)
    return table.concat(tables.pluck(tables.pluck(run.files, "facts"), "rank"), " ")
  end
  local runs, are_alike, most = tables.join(a.runs, b.runs), true, 0
  for _, run in ipairs(runs) do
    are_alike, most = are_alike and ranks_of(run) == ranks_of(runs[1]), math.max(most, #run.files)
  end
  local problems = {}
  for _, run in ipairs((are_alike or most == 1) and {} or runs) do
    local facts = run.files[1].facts
    local size = facts.world_size or most
    if is_rank(run.files[1]) and #run.files < size then
      local message = "the job of %s has %d of its %s"
      problems[#problems + 1] = message:format(facts.file, #run.files, text.counted(size, "rank"))
    end
  end
  return problems
end

---@param x gpuhost.Estimate?
---@param y gpuhost.Estimate?
---@param higher_is_better boolean
---@return gpuhost.Estimate?
local function worse(x, y, higher_is_better)
  if x and y then
    return (higher_is_better and y.value < x.value or not higher_is_better and y.value > x.value) and y or x
  end
  return x or y
end

---Two ranks' readings of one thing, as the job's.
---@param x gpuhost.Reading
---@param y gpuhost.Reading
---@param higher_is_better boolean
---@return gpuhost.Reading
function jobs.slower(x, y, higher_is_better)
  if x == y then
    return x
  end
  local estimate, host = worse(x.estimate, y.estimate, higher_is_better), worse(x.host, y.host, higher_is_better)
  local is_y = estimate and estimate == y.estimate or not estimate and host == y.host
  return tables.merge(is_y and y or x, { estimate = estimate, host = host, error = x.error or y.error })
end

return jobs
