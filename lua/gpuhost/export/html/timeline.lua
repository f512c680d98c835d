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

---An event is four numbers: its kind's index, its start less the previous event's, its length and its link.
---@param file gpuhost.RunFile
---@param add gpuhost.PageData
---@return integer first_ns the run's time at which the page's is 0
function timeline.add(file, add)
  local extent = run_file.query(file, "export/html/extent")[1]
  local kinds, examples, index_of, block, previous_ns = {}, {}, {}, {}, 0
  local function flush()
    add("events", "[" .. table.concat(block, ",") .. "]")
    block = {}
  end
  run_file.each(file, "export/html/events", function(event)
    if not index_of[event.kind] then
      index_of[event.kind], kinds[#kinds + 1] = #kinds, event.kind
      examples[#kinds] = event
    end
    local elapsed_ns = event.start_ns - previous_ns
    block[#block + 1] = ("%d,%d,%d,%d"):format(index_of[event.kind], elapsed_ns, event.length_ns, event.link)
    previous_ns = event.start_ns
    if #block == EVENTS_PER_BLOCK then
      flush()
    end
  end, extent.first_ns, extent.last_ns)
  flush()
  add("kinds", "[" .. table.concat(kinds, ",") .. "]")
  add_references(file, examples, add)
  return extent.first_ns
end

return timeline
