local files = require("gpuhost.files")
local gh = require("gpuhost")
local t = require("tests.support")

local function blocks(path, language)
  local found = {}
  for block in t.read(path):gmatch("```" .. language .. "\n(.-)```") do
    found[#found + 1] = block
  end
  assert(#found > 0, path .. " has no example")
  return found
end

describe("the docs", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local STEP = "gpuhost run profile_step.lua --depth 1 --seq-len 8 --vocab-size 50 "

  it("have Lua examples that run", function()
    for _, path in ipairs({
      "README.md",
      "docs/reference/lua-api.md",
      "docs/guides/benchmarks.md",
      "docs/guides/kernels.md",
    }) do
      for _, example in ipairs(blocks(path, "lua")) do
        folder:write("example.lua", example)
        local command = example:find("override_op") and STEP .. "--with example.lua" or "gpuhost run example.lua"
        assert.is_true(#folder:json(command .. " --format json").rows > 0, example)
      end
    end
  end)

  it("have a tutorial and shell examples that run", function()
    folder:write("layer.lua", blocks("docs/start/tutorial.md", "lua layer.lua")[1])
    for _, path in ipairs({ "docs/start/tutorial.md", "docs/guides/sharing.md" }) do
      for _, commands in ipairs(blocks(path, "sh")) do
        local result = folder:ok("set -e\n" .. commands)
        assert(#result.out > 0 and not result.err:find("repl.lua:"), commands .. result.err)
      end
    end
    local by_line = t.by_name(folder:json("gpuhost report before.sqlite --by line --format json").rows)
    t.contains(by_line["layer.lua:13"].text, "x:square()")
  end)

  it("show what the REPL prints", function()
    local typed, shown = {}, {}
    for line in blocks("docs/guides/repl.md", "repl")[1]:gmatch("[^\n]+") do
      table.insert(line:match("^..> ") and typed or shown, line:match("^..> (.*)") or line)
    end
    folder:write("typed", table.concat(typed, "\n"))
    local out = folder:ok("gpuhost <typed && gpuhost run norm.lua").out
    for _, line in ipairs(shown) do
      t.contains(out, line .. "\n")
    end
  end)

  it("link to pages and headings that exist, and the README to every page", function()
    local readme = t.read("README.md")
    for _, name in ipairs({ "README.md", "CHANGELOG.md", unpack(t.manual_pages()) }) do
      assert(name == "README.md" or readme:find("(" .. name .. ")", 1, true), name .. " has no link")
      for path, anchor in t.read(name):gsub("```.-```", ""):gmatch("%]%(([%w_./-]*)#?([%w_-]*)%)") do
        local target = t.read(path == "" and name or files.folder_of(name) .. "/" .. path)
        local anchors = { [""] = true }
        for heading in target:gmatch("\n#+ ([^\n]*)") do
          anchors[heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")] = true
        end
        assert(anchors[anchor], ("%s links to %s#%s"):format(name, path, anchor))
      end
    end
  end)

  it("have SQL recipes that find something, and list each view's columns", function()
    folder:ok(STEP .. "-o run.sqlite")
    local file = gh.open(folder:path("run.sqlite"))
    for _, recipe in ipairs(blocks("docs/reference/run-file.md", "sql")) do
      assert.is_true(#file:sql(recipe) > 0, recipe)
    end
    local page = t.read("docs/reference/run-file.md"):gsub(" %b()", "")
    for _, view in ipairs((file:sql("SELECT name FROM sqlite_master WHERE type = 'view'"))) do
      local _, columns = file:sql("SELECT * FROM " .. view.name)
      t.contains(page, ("| `%s` | `%s` |"):format(view.name, table.concat(columns, "`, `")))
    end
  end)

  it("name every function and operator", function()
    local page = t.read("docs/reference/lua-api.md")
    for _, names in ipairs({ gh, gh.trace, gh.nn, gh.optim, gh.ops }) do
      for name in pairs(names) do
        local stem = name:gsub("_$", ""):gsub("_like$", "")
        assert(name:match("^spec_") or page:find("[`.:]" .. stem .. "_?[`(.]"), name .. " is not in the manual")
      end
    end
  end)
end)
