-- Random trees of ranges and operators. A failure names its seed.
local cases = require("tests.survival.cases")
local gh = require("gpuhost")
local json = require("gpuhost.base.json")
local t = require("tests.support")

local SEEDS = cases.IS_FULL and 40 or 3
local RANGE_NAMES, OP_NAMES = { "a", "b", 'c "é"' }, { "f", "g", "h" }

-- Made-up spans that fill parts of a time, with ranges only above operators. Edges often coincide.
local function grow(spans, parent, start_ns, end_ns)
  while start_ns < end_ns and parent.depth < 6 and math.random(6) > 1 do
    start_ns = math.random(2) == 1 and start_ns or math.random(start_ns, math.floor((start_ns + end_ns - 1) / 2))
    local span = { is_op = parent.is_op or math.random(3) == 1, depth = parent.depth + 1, parent = parent }
    span.name, span.thread = (span.is_op and OP_NAMES or RANGE_NAMES)[math.random(3)], parent.thread
    span.start_ns, span.end_ns = start_ns, math.random(3) == 1 and end_ns or math.random(start_ns + 1, end_ns)
    spans[#spans + 1] = span
    grow(spans, span, span.start_ns, span.end_ns)
    start_ns = span.end_ns
  end
end

local function made_up_trace(spans)
  local events = {}
  for i, span in ipairs(spans) do
    events[i] = ('{"ph":"X","cat":"%s","name":%s,"pid":1,"tid":%d,"ts":%.3f,"dur":%.3f}'):format(
      span.is_op and "cpu_op" or "user_annotation",
      json.encode(span.name),
      span.thread,
      span.start_ns / 1000,
      (span.end_ns - span.start_ns) / 1000
    )
  end
  return '{"schemaVersion":1,"traceEvents":[' .. table.concat(events, ",\n") .. "]}"
end

-- The same kind of tree, really run. It prints each span's depth and name as it begins.
local RECORDING = [[
  local x, depth, grow = gh.ones({ 2 }), 0, nil
  for _, name in ipairs({ "f", "g", "h" }) do
    gh.define_op(name, { forward = function(y) grow(true) return y end })
  end
  function grow(is_in_op)
    depth = depth + 1
    while depth < 6 and math.random(5) > 2 do
      local name = math.random(3)
      if is_in_op or math.random(3) == 1 then
        print(depth, ({ "f", "g", "h" })[name])
        gh.ops[({ "f", "g", "h" })[name] ](x)
      else
        print(depth, ({ "a", "b", "c" })[name])
        gh.range(({ "a", "b", "c" })[name], grow)
      end
    end
    depth = depth - 1
  end
  math.randomseed(gh.options({ tree = { default = 0 } }).tree)
  gh.profile(function() for _ = 1, 20 do grow() end end)]]

-- A file's spans, by its own parent ids, in the order of a walk of the tree.
local function spans_of(file)
  local spans = file:sql([[
    SELECT 'r' || id AS id, 'r' || parent_id AS parent_id, name, thread, start_ns, end_ns, 0 AS kind, id AS n
    FROM ranges
    UNION ALL
    SELECT 'o' || id, coalesce('o' || parent_id, 'r' || range_id), name, thread, start_ns, end_ns, 1, id FROM ops
    ORDER BY thread, start_ns, end_ns DESC, kind, n]])
  local by_id = t.by_name(spans, "id")
  for _, span in ipairs(spans) do
    span.is_op, span.parent = span.kind == 1, by_id[span.parent_id] or { depth = 0 }
    span.depth = span.parent.depth + 1
  end
  return spans
end

-- Times count from the first span, since each file has its own origin.
local function outline(spans)
  local lines, origin_ns = {}, math.huge
  for _, span in ipairs(spans) do
    origin_ns = math.min(origin_ns, span.start_ns)
  end
  for i, span in ipairs(spans) do
    lines[i] =
      table.concat({ span.thread, span.depth, span.name, span.start_ns - origin_ns, span.end_ns - origin_ns }, " ")
  end
  return lines
end

-- Each row's self time is that of its spans less their children's of the same kind, and together they fill the roots.
local function check_self_times(file, spans, by)
  local expected, roots_ns = {}, 0
  for _, span in ipairs(spans) do
    if (by == "op") == (span.is_op or false) or by == "range" and span.depth == 1 then
      local length_ns, is_root = span.end_ns - span.start_ns, span.depth == 1 or by == "op" and not span.parent.is_op
      span.key = by == "range" and not is_root and span.parent.key .. "/" .. span.name or span.name
      span.key = by == "range" and span.is_op and "(no range)" or span.key
      expected[span.key] = (expected[span.key] or 0) + length_ns
      if is_root then
        roots_ns = roots_ns + length_ns
      else
        expected[span.parent.key] = expected[span.parent.key] - length_ns
      end
    end
  end
  local rows, got = file:report({ by = by }).rows, {}
  for _, row in ipairs(rows) do
    got[row.path or row.name] = (got[row.path or row.name] or 0) + row.self_host_ns
  end
  assert.is_true(roots_ns > 0)
  assert.same(expected, got)
  assert.equal(roots_ns, t.sum(rows, "self_host_ns"))
end

describe("a random event tree", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  -- first.sqlite must hold these spans, and so must its export once that is imported.
  local function check_round_trip(spans)
    folder:ok(
      "gpuhost export first.sqlite --to chrome -o out.json --force && gpuhost import out.json -o second.sqlite --force"
    )
    for _, name in ipairs({ "first.sqlite", "second.sqlite" }) do
      local file = gh.open(folder:path(name))
      assert.same(outline(spans), outline(spans_of(file)), name)
      check_self_times(file, spans, "range")
      check_self_times(file, spans, "op")
      file:close()
    end
  end

  for seed = 1, SEEDS do
    it(("made up from seed %d has self times that add up, and survives export and import"):format(seed), function()
      math.randomseed(seed)
      local spans = {}
      for thread = 1, 3 do
        for turn = 0, 4 do
          grow(spans, { depth = 0, thread = thread }, 1e12 + turn * 1e6, 1e12 + turn * 1e6 + 10 ^ math.random(6))
        end
      end
      folder:write("made.json", made_up_trace(spans))
      folder:ok("gpuhost import made.json -o first.sqlite")
      check_round_trip(spans)
    end)

    it(("recorded from seed %d does the same"):format(seed), function()
      folder:script("s.lua", RECORDING)
      local begun = folder:ok("gpuhost run s.lua -o first.sqlite --no-report --tree " .. seed).out
      local file = gh.open(folder:path("first.sqlite"))
      local spans, lines = spans_of(file), {}
      file:close()
      for i, span in ipairs(spans) do
        lines[i] = span.depth .. "\t" .. span.name .. "\n"
      end
      assert.equal(begun, table.concat(lines))
      check_round_trip(spans)
    end)
  end
end)
