-- Checks on an exported trace that hold for any source.
local assert = require("luassert")
local t = require("tests.support")

local chrome_events = {}

function chrome_events.ns(microseconds)
  return math.floor(microseconds * 1000 + 0.5)
end
local ns = chrome_events.ns

-- The events that have all of these members.
function chrome_events.having(trace, members)
  local found = {}
  for _, event in ipairs(trace.traceEvents) do
    local matches = true
    for key, value in pairs(members) do
      matches = matches and event[key] == value
    end
    found[#found + 1] = matches and event or nil
  end
  return found
end

-- The events of a category have the names and times of a view's rows.
function chrome_events.match_view(trace, category, file, view)
  local got = {}
  for i, event in ipairs(chrome_events.having(trace, { cat = category })) do
    got[i] = ("%s %d %d"):format(event.name, ns(event.ts), ns(event.dur))
  end
  local stored = t.column(file, "SELECT printf('%s %d %d', name, start_ns, end_ns - start_ns) FROM " .. view)
  table.sort(got)
  table.sort(stored)
  assert.is_true(#stored > 0, view)
  assert.same(stored, got)
end

-- On each thread, events come in an order in which they nest; and each flow has one start and one end.
function chrome_events.are_well_formed(trace)
  local spans, open = chrome_events.having(trace, { ph = "X" }), {}
  table.sort(spans, function(a, b)
    return a.ts < b.ts or a.ts == b.ts and a.dur > b.dur
  end)
  for _, span in ipairs(spans) do
    local thread, end_ns = span.pid .. " " .. span.tid, ns(span.ts) + ns(span.dur)
    local ends = open[thread] or {}
    while ends[1] and ends[#ends] <= ns(span.ts) do
      ends[#ends] = nil
    end
    assert.is_true(end_ns <= (ends[#ends] or end_ns), span.name .. " outlasts what it began in")
    open[thread], ends[#ends + 1] = ends, end_ns
  end
  local flows = {}
  for _, event in ipairs(trace.traceEvents) do
    if event.id then
      flows[event.cat .. event.id] = (flows[event.cat .. event.id] or "") .. event.ph
    end
  end
  for id, phases in pairs(flows) do
    assert.equal("sf", phases, id)
  end
end

return chrome_events
