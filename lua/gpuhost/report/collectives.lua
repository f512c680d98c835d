-- The calls of collectives, and what each moved.
local arguments = require("gpuhost.costs.arguments")
local details = require("gpuhost.costs.details")
local host_collectives = require("gpuhost.report.host_collectives")
local kernel_names = require("gpuhost.report.kernel_names")
local matching = require("gpuhost.report.collective_matching")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local types = require("gpuhost.costs.types")
local usage = require("gpuhost.report.usage")

local collectives = {}

---@class gpuhost.Collective
---@field name string
---@field group_size number?
---@field group string the same on all ranks that take part
---@field bytes number? of one call: the result's for an all-gather, and otherwise the input's

---@class gpuhost.CollectiveCall
---@field id integer its kernel's; negative for a call on the host
---@field site gpuhost.Site?
---@field what gpuhost.Collective
---@field rank gpuhost.RankTrace
---@field lane string the file, the process and any GPU that it ran on
---@field start_ns number on the job's clock
---@field ns number
---@field transfer_ns number? if it was matched with other ranks' calls; the rest was waiting

---One of a job's files, or the only file.
---@class gpuhost.RankTrace
---@field file gpuhost.RunFile
---@field tree gpuhost.CallTree
---@field run table<string, any>
---@field offset_ns number? puts its times on the job's clock

---@param name string
---@return string in lower case, with letters alone
local function plain(name)
  return (name:lower():gsub("%A", ""))
end

---NCCL's factor from bytes over time to bus bandwidth, which is comparable with a link's.
---@param what gpuhost.Collective
---@return number?
function collectives.bus_factor(what)
  local name, size = plain(what.name), what.group_size
  if name:find("allreduce") then
    return size and 2 * (size - 1) / size
  elseif name:find("allgather") or name:find("reducescatter") or name:find("alltoall") then
    return size and (size - 1) / size
  end
  return 1
end

---@param value any
---@return number?
local function count_of(value)
  return type(value) == "number" and value > 0 and value or nil
end

---@param known table<string, any> details that name a collective
---@return gpuhost.Collective
local function described(known)
  local name, element = tostring(known.collective), types.named(known.type)
  local count = count_of(plain(name):find("allgather") and known.count_out or known.count_in)
  local ranks = type(known.group_ranks) == "table" and table.concat(tables.map(known.group_ranks, tostring), " ") or ""
  return {
    name = name,
    group_size = count_of(known.group_size),
    group = tostring(known.group_name or "") .. " " .. ranks,
    bytes = count and element and count * element.size,
  }
end

---What the shapes of a range such as nccl:all_reduce, or of an operator, say. Its group is taken to be the whole job.
---@param name string
---@param shapes any
---@param known table<string, any>
---@param world_size number?
---@return gpuhost.Collective
local function by_shapes(name, shapes, known, world_size)
  local shape = type(shapes) == "table" and type(shapes[1]) == "table" and shapes[1][1] and shapes[1]
  local element = type(known.types) == "table" and types.named(known.types[1])
  local bytes = shape and element and count_of(arguments.count(shape) * element.size) or nil
  if plain(name):find("allgather") then
    bytes = bytes and world_size and bytes * world_size
  end
  return { name = name, group_size = world_size, group = "", bytes = bytes }
end

---@param site gpuhost.Site
---@param world_size number?
---@return gpuhost.Collective? nil unless it is a range of PyTorch's around a collective of NCCL or gloo
local function of_range(site, world_size)
  local name, known = site.name:match("^nccl:(.+)") or site.name:match("^gloo:(.+)"), details.read(site.details)
  return name and by_shapes(name, known.shapes or site.shapes and details.value(site.shapes), known, world_size)
end

---@param row table of collective_calls.sql
---@param site gpuhost.Site?
---@param world_size number?
---@return gpuhost.Collective
local function describe(row, site, world_size)
  local known, guess = details.read(row.details), nil
  while site and not known.collective do
    known = details.read(site.details)
    guess = guess or of_range(site, world_size)
    if not guess and site.kind == "op" and site.shapes and kernel_names.is_communication(site.name) then
      guess = by_shapes(site.name, details.value(site.shapes), known, world_size)
    end
    site = site.parent
  end
  if known.collective then
    return described(known)
  end
  local name = row.kernel:match("^nccl%a*Kernel_(%a+)") or kernel_names.short(row.kernel)
  return guess or { name = name, group = "" }
end

---@param site gpuhost.Site
---@param world_size number?
---@return gpuhost.Collective
local function describe_on_host(site, world_size)
  return tables.merge(of_range(site, world_size) or { group = "" }, { name = site.name })
end

---Reads the calls of all ranks, aligns the ranks' clocks, and matches the calls.
---@param ranks gpuhost.RankTrace[]
---@return gpuhost.CollectiveCall[] calls
---@return gpuhost.CollectiveCall[][] matched the calls that were one collective, for each that ran on several ranks
function collectives.read(ranks)
  matching.use_system_clocks(ranks)
  local calls = {}
  for number, rank in ipairs(ranks) do
    local names, known = usage.communication_names(rank.file), {}
    local on_gpus = names and run_file.query(rank.file, "report/collective_calls", names) or {}
    for _, row in ipairs(tables.join(on_gpus, host_collectives.read(rank))) do
      local site, key = rank.tree.by_id[row.site_id], ("%d %s %s"):format(row.site_id or 0, row.kernel, row.details)
      known[key] = known[key]
        or row.kernel and describe(row, site, rank.run.world_size)
        or describe_on_host(site, rank.run.world_size)
      calls[#calls + 1] = {
        id = row.id,
        site = site,
        what = known[key],
        rank = rank,
        lane = ("%09d %s %s"):format(number, row.process, row.device),
        start_ns = row.start_ns + rank.offset_ns,
        ns = row.end_ns - row.start_ns,
      }
    end
  end
  local of_groups = tables.filter(calls, function(call)
    return not plain(call.what.name):find("send") and not plain(call.what.name):find("recv")
  end)
  return calls, matching.match(ranks, of_groups, calls)
end

return collectives
