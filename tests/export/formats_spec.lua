local dkjson = require("dkjson")
local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local sources = require("tests.support.export_sources")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local folder = t.folder()
teardown(function()
  folder:remove()
end)

local function export(source, name, options)
  folder:ok(("gpuhost export %s -o %s --force %s"):format(source, name, options or ""))
  return t.read(folder:path(name))
end

-- The values of a page's data blocks; a later one of a name replaces an earlier one.
local function data_of(page)
  local data = {}
  for name, encoded in page:gmatch('<script type="application/json" data%-name="([%a_]+)">(.-)</script>\n') do
    assert.is_nil(encoded:find("<"))
    data[name] = assert(dkjson.decode(encoded))
  end
  return data
end

local function totals_of(source, options)
  return folder:json(("gpuhost report %s --format json %s"):format(source, options or "")).totals
end

describe("export --to nsys", function()
  local function rows(name, sql)
    local file = gh.open(folder:path(name))
    local found = file:sql(sql)
    file:close()
    return found
  end

  it("is read back with every event, and each kernel's launch and range", function()
    local source = sources.gpu(folder)
    export(source, "back.sqlite")
    for _, sql in ipairs({
      "SELECT name, process, thread, start_ns, end_ns, parent_id IS NULL FROM ranges",
      "SELECT name, process, thread, time_ns FROM marks",
      "SELECT name, process, thread, start_ns, end_ns FROM api_calls",
      "SELECT name, process, device, stream, bytes, start_ns, end_ns, api_call_id FROM transfers",
      "SELECT name, process, device, stream, start_ns, end_ns, api_call_id, range_id FROM kernels",
      "SELECT grid, registers, shared_bytes FROM kernels",
    }) do
      assert.is_true(#rows(source, sql) > 0)
      assert.same(rows(source, sql), rows("back.sqlite", sql))
    end
    assert.is_nil(t.read(folder:path("back.sqlite")):find(fixtures.SECRET, 1, true))
    t.contains(folder:ok("sqlite3 back.sqlite 'SELECT value FROM StringIds'").out, "\ngemm\n")
  end)

  it("cuts out a range, compresses, and warns of a name that nsys refuses", function()
    local source = sources.training(folder)
    export(source, "part.sqlite.gz", "--in backward")
    folder:ok("gunzip -f part.sqlite.gz")
    local wanted, got = totals_of(source, "--in backward"), totals_of("part.sqlite")
    assert.same({ wanted.kernel_count, wanted.kernel_ns, 3 }, { got.kernel_count, got.kernel_ns, got.range_count })
    t.contains(folder:ok("gpuhost export training.sqlite --to nsys -o out.db").err, "end in .sqlite")
  end)

  it("keeps apart threads whose ids do not fit", function()
    local change = "UPDATE range_events SET thread = iif(id & 1, id << 40, -id), process = 1 << 33"
    fixtures.sqlite(folder:path(sources.training(folder)), change)
    export("training.sqlite", "wide.sqlite")
    local sql = "SELECT count(DISTINCT thread) AS threads, count(DISTINCT process) AS processes FROM ranges"
    assert.same({ { threads = 9, processes = 1 } }, rows("wide.sqlite", sql))
  end)

  it("leaves the old file if the disk fills", function()
    folder:write("old.sqlite", "old")
    local result = folder:shell("trap '' XFSZ; ulimit -f 80; gpuhost export training.sqlite -o old.sqlite --force")
    assert.same({ 1, "old" }, { result.code, t.read(folder:path("old.sqlite")) })
    t.contains(result.err, "to 'old.sqlite'")
  end)
end)

describe("export --to html", function()
  local KERNEL = 5

  local function kernel_totals(data)
    local count, ns = 0, 0
    for i = 1, #data.events, 4 do
      if data.kinds[data.events[i] + 1][1] == KERNEL then
        count, ns = count + 1, ns + data.events[i + 2]
      end
    end
    return { count, ns }
  end

  it("has the report's totals in its summary, timeline, flame graph and memory", function()
    local source = sources.training(folder)
    for _, within in ipairs({ "", "--in backward", "--in 'step 1'", "--in 'step 1/forward'" }) do
      local data, totals = data_of(export(folder:path(source), "out.html", within)), totals_of(source, within)
      assert.same(totals, data.reports.totals)
      assert.same({ totals.kernel_count, totals.kernel_ns }, kernel_totals(data))
      assert.equal(totals.kernel_ns, t.sum(data.flames[1].nodes, 3))
      assert.equal(totals.peak_bytes, math.max(unpack(data.memory[1].y)))
      assert.is_nil(t.read(folder:path("out.html")):find(folder.root, 1, true))
    end
  end)

  it("has the report's findings, and the place of each gap in the timeline", function()
    local source = sources.launch_bound(folder)
    local data, report =
      data_of(export(source, "out.html")), folder:json("gpuhost report --by gap --format json " .. source)
    t.contains(data.reports.findings[1], report.findings[1].text .. "; " .. report.findings[1].change)
    local span = t.by_name(data.reports.tables, "by").gap.rows[1].span
    assert.same({ 1000, report.rows[1].start_ns, report.rows[1].idle_ns }, { data.first_ns, span[1], span[2] })
  end)

  it("has only the tables that have rows, and forbids every request", function()
    local page = export(sources.copies(folder), "out.html")
    local listed = t.by_name(data_of(page).reports.tables, "by")
    assert.same({ "cudaMemcpyAsync", nil, nil }, { listed.api.rows[1].cells[1], listed.kernel, listed.op })
    t.contains(page:match("^.-</head>"), [[content="default-src 'none';]])
  end)
end)

describe("every export", function()
  for name, counts in pairs({ copies = { 0, 2 }, one_kernel = { 1, 0 } }) do
    it("works on the source " .. name, function()
      local source, found = sources[name](folder), { kernel = 0, gpu_memcpy = 0 }
      for _, event in ipairs(dkjson.decode(export(source, "out.json")).traceEvents) do
        found[event.cat or ""] = (found[event.cat or ""] or 0) + 1
      end
      assert.same(counts, { found.kernel, found.gpu_memcpy })
      if counts[1] == 1 then
        assert.equal("(unattributed);only 7\n", export(source, "out.folded"))
      end
      export(source, "out.sqlite")
      for _, totals in ipairs({ totals_of("out.sqlite"), data_of(export(source, "out.html")).reports.totals }) do
        assert.same(counts, { totals.kernel_count, totals.transfer_count })
      end
    end)
  end
end)

describe("hostile names", function()
  local VALID = tables.map(sources.HOSTILE_NAMES, text.valid_utf8)
  local PRINTABLE = tables.map(sources.HOSTILE_NAMES, text.printable)

  local function assert_has_all(haystack, names)
    for _, name in ipairs(names) do
      t.contains(haystack, name)
    end
  end

  local function assert_inert(out)
    assert.equal(text.valid_utf8(out), out)
    assert.is_nil(out:find("[%z\1-\8\11\12\14-\31]"))
  end

  -- Every string of a JSON value, joined.
  local function strings_in(value)
    local all = type(value) == "string" and value or ""
    for _, inner in pairs(type(value) == "table" and value or {}) do
      all = all .. "\0" .. strings_in(inner)
    end
    return all
  end

  local CHECKS = {
    table = function(out)
      assert_has_all(out, PRINTABLE)
    end,
    json = function(out)
      assert_has_all(strings_in(dkjson.decode(out)), VALID)
    end,
    csv = function(out)
      t.contains(out, "'=1+1")
      assert.is_nil(out:find('[,\n]"?='))
      for line in out:gsub('%b""', ""):gmatch("[^\n]+") do
        assert.equal(select(2, out:match("[^\n]*"):gsub(",", "")), select(2, line:gsub(",", "")))
      end
    end,
    markdown = function(out)
      t.contains(out, "script")
      assert.is_nil(out:find("[^\\]<"))
      assert.is_nil(out:find("\nlines"))
    end,
  }

  for _, name in ipairs({ "hostile", "hostile_gpu" }) do
    it("stay text in the reports, diffs and SQL of " .. name, function()
      local source = sources[name](folder)
      for format, check in pairs(CHECKS) do
        for _, command in ipairs({ "report F --by range", "diff F F --by range", "sql F 'SELECT name FROM ranges'" }) do
          local result =
            folder:ok(("COLUMNS=400 gpuhost %s --format %s"):format(command:gsub("F%f[ ]", source), format))
          assert_inert(result.out .. result.err)
          check(result.out)
        end
      end
    end)

    it("stay text in the exports of " .. name, function()
      local source = sources[name](folder)
      local chrome, folded, page = export(source, "out.json"), export(source, "out.folded"), export(source, "out.html")
      assert_inert(chrome .. folded .. page)
      CHECKS.json(chrome)
      assert_has_all(folded:gsub("\\x3b", ";"), PRINTABLE)
      assert.equal("", (folded:gsub("[^\n]+ %d+\n", "")))
      local data = data_of(page)
      for _, part in ipairs({ data.names, data.flames, data.reports.tables }) do
        assert_has_all(strings_in(part), PRINTABLE)
      end
      assert.is_nil(page:find("<b>", 1, true) or page:find("<!--", 1, true))
      export(source, "out.sqlite")
      local file = gh.open(folder:path("out.sqlite"))
      assert.same(VALID, t.column(file, "SELECT name FROM ranges ORDER BY start_ns"))
      file:close()
    end)
  end
end)
