-- The events of the page's timeline. They stream through: only what is distinct about them stays in memory.
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local timeline = {}

local EVENTS_PER_BLOCK = 2 ^ 16

---Adds the sites and the names that some kinds of events refer to, and no others.
---@param file gpuhost.RunFile
---@param examples table[] a row of events.sql of each kind
---@param add gpuhost.PageData
local function add_references(file, examples, add)
  local sites, names, has_site, has_name = {}, {}, {}, {}
  for _, kind in ipairs(examples) do
    has_site[kind.site_id or 0] = true
    has_name[kind.name_id or 0], has_name[kind.grid_id or 0], has_name[kind.block_id or 0] = true, true, true
  end
  for _, site in ipairs((file:sql("SELECT * FROM sites ORDER BY id DESC"))) do
    if has_site[site.id] then
      local row =
        { site.id, site.parent_id or 0, site.kind, site.name_id or 0, site.shapes_id or 0, site.source_id or 0 }
      sites[#sites + 1], has_site[row[2]] = row, true
      has_name[row[4]], has_name[row[5]], has_name[row[6]] = true, true, true
    end
  end
  run_file.each(file, "export/names", function(name)
    names[#names + 1] = name.text and { name.id, text.printable(name.text) }
  end, json.encode(tables.sorted_keys(has_name)))
  add("sites", json.encode(sites))
  add("names", json.encode(names))
end

---An event is four numbers: its kind's index, its start less the previous event's, its length and its link. Each file
---has its own blocks of sites and names, and a kind ends with the file's place among them.
---@param parts gpuhost.RunFile[]
---@param ranks gpuhost.RankTrace[] with the offset of each part
---@param add gpuhost.PageData
---@return integer first_ns the job's time at which the page's is 0
function timeline.add(parts, ranks, add)
  local extents, first_ns = {}, math.huge
  for i, rank in ipairs(ranks) do
    extents[i] = run_file.query(parts[i], "export/html/extent")[1]
    first_ns = math.min(first_ns, tonumber(extents[i].first_ns) + (rank.offset_ns or 0))
  end
  local kinds, block, previous_ns = {}, {}, 0
  local function flush()
    add("events", "[" .. table.concat(block, ",") .. "]")
    block = {}
  end
  for i, rank in ipairs(ranks) do
    local examples, index_of, shift_ns = {}, {}, tonumber(extents[i].first_ns) + (rank.offset_ns or 0) - first_ns
    run_file.each(parts[i], "export/html/events", function(event)
      if not index_of[event.kind] then
        index_of[event.kind], kinds[#kinds + 1] = #kinds, ("%s,%d]"):format(event.kind:sub(1, -2), i - 1)
        examples[#examples + 1] = event
      end
      local start_ns, link = event.start_ns + shift_ns, event.link ~= 0 and event.link * #ranks + i - 1 or 0
      block[#block + 1] = ("%d,%d,%d,%d"):format(index_of[event.kind], start_ns - previous_ns, event.length_ns, link)
      previous_ns = start_ns
      if #block == EVENTS_PER_BLOCK then
        flush()
      end
    end, extents[i].first_ns, extents[i].last_ns)
    add_references(parts[i], examples, add)
  end
  flush()
  add("kinds", "[" .. table.concat(kinds, ",") .. "]")
  return first_ns
end

return timeline
