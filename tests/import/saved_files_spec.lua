-- Files as editors and spreadsheets save them, in places as people name them.
local gh = require("gpuhost")
local kineto = require("tests.support.kineto_fixtures")
local nsight = require("tests.support.nsight_fixtures")
local t = require("tests.support")

local BOM = "\239\187\191"

describe("a file that someone saved", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  local function figures(contents)
    local file = gh.open(folder:write("ncu.csv", contents))
    local rows = file:sql([[SELECT k.name, end_ns - start_ns AS ns, grid, stream, c.name AS metric, value, unit
                            FROM kernels AS k JOIN counters AS c ON c.kernel_id = k.id ORDER BY 1, 5]])
    file:close()
    return rows
  end

  local function ncu_table(page, metrics)
    local launches = { { name = "f<a, b>", metrics = metrics }, { name = "g", metrics = metrics } }
    return t.read(nsight.ncu_csv(folder:path("ncu.csv"), page, "C", launches)):match('"ID".-\n%f[=]')
  end

  it("reads the same if it is ncu's CSV", function()
    for _, page in ipairs({ "raw", "details" }) do
      local clean = ncu_table(page, { { "gpu__time_duration.sum", "us", "84.48" }, { "l2__hits.pct", "%", "7.25" } })
      local expected = figures(clean)
      assert.same({ 4, 84480, 7.25 }, { #expected, expected[1].ns, expected[2].value })
      for change, contents in pairs({
        ["BOM and CRLF"] = BOM .. clean:gsub("\n", "\r\n"),
        ["CR"] = clean:gsub("\n", "\r"),
        ["a German spreadsheet"] = clean
          :gsub('","', '";"')
          :gsub("(%d)%.(%d)", "%1,%2")
          :gsub('"([%w ,]+)"', "%1")
          :gsub(",\n", "\n"),
        ["spaces"] = clean:gsub('","', '", "'),
        ["capitals"] = clean:gsub("^[^\n]*", string.upper),
        ["moved columns"] = ("\n" .. clean):gsub('\n("%w*"),("[%w ]*"),', "\n%2,%1,"),
        ["pandas' ids"] = clean:gsub('\n"(%d)"', '\n"%1.0"'),
      }) do
        assert.same(expected, figures(contents), page .. ": " .. change)
      end
    end
  end)

  it("is warned of if only some of its numbers got decimal commas", function()
    folder:write("mixed.csv", ncu_table("raw", { { "gpu__time_duration.sum", "us", "1.5" }, { "a__b", "", "141,54" } }))
    t.contains(folder:ok("gpuhost report mixed.csv").err, "'141,54' on line 3")
  end)

  it("goes through every command, under an accented path and a German locale", function()
    if folder:shell("localedef -i de_DE -f UTF-8 ./de_DE.UTF-8").code ~= 0 then
      return t.skip(pending, "the locales package is not installed")
    end
    local here = "Größe's é 100%"
    folder:ok(('mkdir "%s"'):format(here))
    local function run(line)
      local german = ('export LOCPATH=%s LC_ALL=de_DE.UTF-8 D="$PWD/%s"; '):format(folder.root, here)
      return folder:ok(german .. 'export TMPDIR="$D" GPUHOST_RUNS="$D/läufe" XDG_STATE_HOME="$D"; ' .. line).out
    end
    assert.equal(",\n", run("locale decimal_point"))

    local script = 'local gh = require("gpuhost")\r\nlocal x = gh.options({ x = { default = 0.5, help = "x" } }).x\r\n'
      .. 'gh.profile(function() return gh.ones({ 2 }) * x end)\r\ngh.metric("x", x + 0.25)\r\n'
    folder:write(here .. "/ü b.lua", BOM .. script)
    folder:write(here .. "/ü b.json", BOM .. kineto.trace({ kineto.kernel("k", 1, 2.5, 1) }):gsub("\n", "\r\n"))
    run('gpuhost run "$D/ü b.lua" --x 1.5 -o "$D/ä 1"')
    run('gpuhost rerun "$D/ä 1" -o "$D/ä 2" && gpuhost rerun "$D/ä 1" --extract "$D/ö x"')
    assert.equal("value\n1.75\n", run('gpuhost sql "$D/ä 2" "SELECT value FROM metrics" --format csv'):gsub("\r", ""))
    t.contains(run('gpuhost diff "$D/ä 1" "$D/ä 2"'), "mul")
    run('gpuhost import "$D/ü b.json" -o "$D/ä 3" && gpuhost export "$D/ä 3" -o "$D/ä 3.json.gz"')
    t.contains(run('gpuhost report "$D/ä 3.json.gz"'), "2.50 us")
    t.contains(run('gpuhost run "$D/ü b.lua" >/dev/null && gpuhost list'), "ü b")
    t.contains(run("echo 'gh.ones({ 1 }):item() / 4' | gpuhost repl"), "0.25")
  end)
end)
