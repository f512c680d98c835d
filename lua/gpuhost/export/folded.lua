-- Folded stacks, for flame graphs: a line for each path of ranges, frames, operators and a kernel or an API call,
-- with its nanoseconds. Times come from the call tree, so they add up to the report's.
local call_tree = require("gpuhost.report.call_tree")
local errors = require("gpuhost.base.errors")
local output = require("gpuhost.export.output")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local folded = {}

---Time that ends up in one line.
---@class gpuhost.FoldedShare
---@field kind "kernel"|"api"|"self" the last is a range's or an operator's own time on the host
---@field site gpuhost.Site?
---@field site_id integer? the site that the file gives it
---@field name string
---@field ns integer
---@field is_moved boolean? times have given it, or some like it, to another site
---@field stack_id integer?
---@field op_stack_id integer?

---Readers split at semicolons, trim blanks, and may take "#" for the start of a comment.
---@param name string
---@return string
local function label(name)
  local safe = text.printable(name):gsub(";", "\\x3b"):gsub("^ +", ""):gsub(" +$", ""):gsub("^#", "\\x23")
  return safe ~= "" and safe or "(unnamed)"
end

---Each stack's frames from the outermost inwards, joined.
---@param file gpuhost.RunFile
---@return table<integer, string>
local function read_stacks(file)
  local stacks, labels = {}, {}
  local sql = "SELECT stack_id, function AS name, file, line, is_inlined FROM stacks ORDER BY stack_id, depth DESC"
  for _, frame in ipairs((file:sql(sql))) do
    local place = frame.file and (" (%s%s)"):format(frame.file, frame.line and ":" .. frame.line or "") or ""
    local name = frame.name .. place .. (frame.is_inlined == 1 and " [inlined]" or "")
    labels[name], stacks[frame.stack_id] = labels[name] or label(name), stacks[frame.stack_id] or {}
    table.insert(stacks[frame.stack_id], labels[name])
  end
  for id, frames in pairs(stacks) do
    stacks[id] = table.concat(frames, ";")
  end
  return stacks
end

---@param tree gpuhost.CallTree
---@param is_host boolean
---@return gpuhost.FoldedShare[]
local function shares_of(tree, is_host)
  local shares = {}
  for _, site in ipairs(is_host and tree.sites or {}) do
    shares[#shares + 1] = { kind = "self", site = site, site_id = site.id, name = "", ns = site.self_host_ns or 0 }
  end
  for _, bucket in ipairs(is_host and tree.calls or tree.kernels) do
    local b = bucket --[[@as any]]
    if not is_host or b.kind == "api" then
      local share = { kind = b.kind or "kernel", site = b.site, site_id = b.site_id, name = b.name }
      share.ns, share.is_moved = b.total_ns or b.device_ns, b.moved ~= nil
      shares[#shares + 1] = share
    end
  end
  return shares
end

---@param share { kind: string, site_id: integer?, name: string }
---@return string
local function key_of(share)
  return ("%s %d %s"):format(share.kind, share.site_id or 0, share.name)
end

---Divides shares by their stacks. What has been moved stays whole, since the tree does not say which launches were.
---@param file gpuhost.RunFile
---@param shares gpuhost.FoldedShare[]
---@param is_host boolean
---@return gpuhost.FoldedShare[]
local function split_by_stack(file, shares, is_host)
  local parts, split = {}, {}
  for _, part in ipairs(run_file.query(file, "stack_times", is_host and 1 or 0)) do
    parts[key_of(part)] = parts[key_of(part)] or {}
    table.insert(parts[key_of(part)], part)
  end
  for _, share in ipairs(shares) do
    parts[key_of(share)] = not share.is_moved and parts[key_of(share)] or nil
  end
  for _, share in ipairs(shares) do
    local key = key_of(share)
    for _, part in ipairs(parts[key] or { share }) do
      part.site, split[#split + 1] = share.site, part
    end
    parts[key] = parts[key] and {}
  end
  return split
end

---A call's time is part of its maker's own time, and must not count twice.
---@param shares gpuhost.FoldedShare[]
local function take_calls_out(shares)
  local own = {}
  for _, share in ipairs(shares) do
    if share.kind == "self" then
      own[share.site_id .. " " .. (share.stack_id or 0)] = share
    end
  end
  for _, call in ipairs(shares) do
    local maker = call.kind == "api" and call.site and own[call.site.id .. " " .. (call.op_stack_id or 0)]
    if maker and call.site.id == call.site_id then
      maker.ns = math.max(0, maker.ns - call.ns)
    end
  end
end

---@param share gpuhost.FoldedShare
---@param frames string?
---@return string
local function path_of(share, frames)
  local ranges, ops, site = {}, {}, share.site
  while site do
    table.insert(ranges, 1, label(site.name))
    if site.kind == "op" then -- A range inside an operator stays there, below the frames.
      ranges, ops = {}, tables.join(ranges, ops)
    end
    site = site.parent
  end
  local owners = share.site and ranges or { "(unattributed)" }
  local leaf = share.kind ~= "self" and label(share.name) or nil
  local path = table.concat(tables.join(owners, { frames }, ops, { leaf }), ";")
  -- Two numbers at the end of a line are the two weights of a comparison.
  return path:find(" [%d.]+$") and path .. ";(self)" or path
end

---The nanoseconds of each line.
---@param file gpuhost.RunFile
---@param is_host boolean
---@return table<string, integer>
function folded.weights(file, is_host)
  local shares, stacks = shares_of(call_tree.read(file), is_host), {}
  if file:facts().stacks then
    stacks, shares = read_stacks(file), split_by_stack(file, shares, is_host)
  end
  take_calls_out(shares)
  local weights = {}
  for _, share in ipairs(shares) do
    if share.ns > 0 then
      local path = path_of(share, stacks[share.stack_id])
      weights[path] = (weights[path] or 0) + share.ns
    end
  end
  return weights
end

---@param job gpuhost.ExportJob|{ weight: "device"|"host"|nil } by default, the weights are kernels' time
function folded.write(job)
  local file, is_host = job.file, job.weight == "host"
  local weights = folded.weights(file, is_host)
  if not next(weights) then
    local hint = is_host and "" or "; --weight host shows time on the host"
    errors.raise("'%s' has no %s time, so the export would be empty%s", file.path, is_host and "host" or "kernel", hint)
  end
  output.with(job, function(opened)
    for _, path in ipairs(tables.sorted_keys(weights)) do
      opened:write(("%s %d\n"):format(path, weights[path]))
    end
  end)
end

return folded
