-- Folded stacks, for flame graphs: a line for each path of ranges, frames, operators and a kernel or an API call,
-- with its nanoseconds. Times come from the call tree, so they add up to the report's.
local call_tree = require("gpuhost.report.call_tree")
local errors = require("gpuhost.base.errors")
local output = require("gpuhost.export.output")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local folded = { SELF = "(self)" }

---Time that ends up in one line.
---@class gpuhost.FoldedShare
---@field kind "kernel"|"api"|"self" the last is a range's or an operator's own time on the host
---@field site gpuhost.Site?
---@field site_id integer? the site that the file gives it
---@field origin string? as in gpuhost.SiteKernels
---@field name string
---@field ns integer
---@field is_moved boolean? attribution by time has given some of this time to another site
---@field stack_id integer?
---@field op_stack_id integer?

---Readers split at semicolons, trim blanks, and may take "#" for the start of a comment.
---@param name string
---@return string
local function label(name)
  local safe = text.printable(name):gsub(";", "\\x3b"):gsub("^ +", ""):gsub(" +$", ""):gsub("^#", "\\x23")
  return safe ~= "" and safe or "(unnamed)"
end

---The labels of each stack's frames, from the outermost inwards.
---@param file gpuhost.RunFile
---@return table<integer, string[]>
local function read_stacks(file)
  local stacks, labels = {}, {}
  local sql = "SELECT stack_id, function AS name, file, line, is_inlined FROM stacks ORDER BY stack_id, depth DESC"
  for _, frame in ipairs((file:sql(sql))) do
    local line = frame.file and (" (%s%s)"):format(frame.file, frame.line and ":" .. frame.line or "") or ""
    local name = frame.name .. line .. (frame.is_inlined == 1 and " [inlined]" or "")
    labels[name], stacks[frame.stack_id] = labels[name] or label(name), stacks[frame.stack_id] or {}
    table.insert(stacks[frame.stack_id], labels[name])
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
      local share = { kind = b.kind or "kernel", site = b.site, site_id = b.site_id, name = b.name, origin = b.origin }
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

---Divides shares by their stacks. A moved share stays whole, since the tree does not say which launches were moved.
---@param file gpuhost.RunFile
---@param shares gpuhost.FoldedShare[]
---@param is_host boolean
---@return gpuhost.FoldedShare[]
local function split_by_stack(file, shares, is_host)
  local parts, split = {}, {}
  for _, part in ipairs(run_file.query(file, "export/folded", is_host and 1 or 0)) do
    parts[key_of(part)] = parts[key_of(part)] or {}
    table.insert(parts[key_of(part)], part)
  end
  for _, share in ipairs(shares) do
    parts[key_of(share)] = not share.is_moved and parts[key_of(share)] or nil
  end
  for _, share in ipairs(shares) do
    local key = key_of(share)
    for _, part in ipairs(parts[key] or { share }) do
      part.site, part.origin, split[#split + 1] = share.site, share.origin, part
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

---A path of labels. Paths form a tree, so that a deep one costs no more than a shallow one.
---@class gpuhost.FoldedNode
---@field label string? the last of the path; the root has none
---@field ns integer? the weight of its line, if it has one
---@field children table<string, gpuhost.FoldedNode>? by label

---@param node gpuhost.FoldedNode
---@param labels string[]
---@return gpuhost.FoldedNode
local function below(node, labels)
  for _, name in ipairs(labels) do
    node.children = node.children or {}
    node.children[name] = node.children[name] or { label = name }
    node = node.children[name]
  end
  return node
end

---Frames come after the ranges and before the outermost operator. A range inside an operator stays there.
---@param root gpuhost.FoldedNode
---@param frames string[]
---@return fun(site: gpuhost.Site?, origin: string?): gpuhost.FoldedNode node_of
local function site_nodes(root, frames)
  local nodes, is_in_op = {}, {}
  return function(wanted, origin)
    local new_sites, site = {}, wanted
    while site and not nodes[site] do
      new_sites[#new_sites + 1], site = site, site.parent
    end
    for i = #new_sites, 1, -1 do
      site = new_sites[i]
      local outer, is_outermost_op = nodes[site.parent] or root, site.kind == "op" and not is_in_op[site.parent]
      nodes[site] = below(is_outermost_op and below(outer, frames) or outer, { label(site.name) })
      is_in_op[site] = site.kind == "op" or is_in_op[site.parent]
    end
    return is_in_op[wanted] and nodes[wanted]
      or below(nodes[wanted] or below(root, { origin or "(unattributed)" }), frames)
  end
end

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree the file's
---@param is_host boolean
---@return gpuhost.FoldedNode root
function folded.paths(file, tree, is_host)
  local shares, stacks, root, by_stack = shares_of(tree, is_host), {}, {}, {}
  if file:facts().stacks then
    stacks, shares = read_stacks(file), split_by_stack(file, shares, is_host)
  end
  take_calls_out(shares)
  for _, share in ipairs(shares) do
    if share.ns > 0 then
      local stack_id = share.stack_id or 0
      by_stack[stack_id] = by_stack[stack_id] or site_nodes(root, stacks[stack_id] or {})
      local node =
        below(by_stack[stack_id](share.site, share.origin), { share.kind ~= "self" and label(share.name) or nil })
      -- Readers take two numbers at the end of a line for the two weights of a comparison.
      node = node.label:find(" [%d.]+$") and below(node, { folded.SELF }) or node
      node.ns = (node.ns or 0) + share.ns
    end
  end
  return root
end

---Visits a tree in the order of its lines as text: a node once for its own line, and once before the lines below it.
---@param root gpuhost.FoldedNode
---@param visit fun(node: gpuhost.FoldedNode, depth: integer, ns: integer?) `ns` only for a node's own line
function folded.walk(root, visit)
  local pending = { { node = root, depth = 0 } }
  while pending[1] do
    local next_up, entries = table.remove(pending), {}
    if next_up.node ~= root then
      visit(next_up.node, next_up.depth, next_up.ns)
    end
    for name, child in pairs(not next_up.ns and next_up.node.children or {}) do
      entries[name] = child.ns and { node = child, depth = next_up.depth + 1, ns = child.ns }
      entries[name .. ";"] = child.children and { node = child, depth = next_up.depth + 1 }
    end
    local keys = tables.sorted_keys(entries)
    for i = #keys, 1, -1 do
      pending[#pending + 1] = entries[keys[i]]
    end
  end
end

---@param job gpuhost.ExportJob by default, the weights are kernels' time
function folded.write(job)
  local file, is_host, labels = job.file, job.weight == "host", {}
  local root = folded.paths(file, call_tree.read(file), is_host)
  if not root.children then
    local hint = is_host and "" or "; --weight host shows time on the host"
    errors.raise("'%s' has no %s time, so the export would be empty%s", file.path, is_host and "host" or "kernel", hint)
  end
  output.with(job, function(opened)
    folded.walk(root, function(node, depth, ns)
      labels[depth] = node.label
      if ns then
        opened:write(("%s %d\n"):format(table.concat(labels, ";", 1, depth), ns))
      end
    end)
  end)
end

return folded
