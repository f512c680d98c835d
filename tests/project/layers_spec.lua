-- The order of layers, which the tables in docs/internals/architecture.md give.
local t = require("tests.support")

local function sources(pattern)
  local found = {}
  local listing = assert(io.popen("find " .. pattern))
  for path in listing:lines() do
    found[path] = t.read(path)
  end
  listing:close()
  assert(next(found), "no file matches " .. pattern)
  return found
end

---Gives a file's layer: the row of the longest listed path that it starts with.
local function layers_under(root)
  local paths = {}
  local section = t.read("docs/internals/architecture.md"):match("\n| In `" .. root .. "` |.-\n\n")
  for path in section:gmatch("\n| `([^`]+)` |") do
    paths[#paths + 1] = root .. path
  end
  return function(file)
    local found
    for i, path in ipairs(paths) do
      if file:sub(1, #path) == path and (not found or #path > #paths[found]) then
        found = i
      end
    end
    return (assert(found, file .. " is in no layer"))
  end
end

local function upward_uses(uses, layer_of)
  local found = {}
  for file, used in pairs(uses) do
    local layer = layer_of(file)
    for other in pairs(used) do
      if layer_of(other) > layer then
        found[#found + 1] = file .. " uses " .. other
      end
    end
  end
  table.sort(found)
  return found
end

local function cycles(uses)
  local found, path, position, is_done = {}, {}, {}, {}
  local function visit(file)
    if position[file] then
      found[#found + 1] = table.concat(path, " -> ", position[file]) .. " -> " .. file
    elseif not is_done[file] then
      path[#path + 1], position[file] = file, #path + 1
      for other in pairs(uses[file]) do
        visit(other)
      end
      path[#path], position[file], is_done[file] = nil, nil, true
    end
  end
  for file in pairs(uses) do
    visit(file)
  end
  return found
end

---The files that each file requires, wherever the call stands. A computed name counts as all that it could be.
local function lua_uses(modules)
  local uses = {}
  for file, code in pairs(modules) do
    uses[file] = {}
    code = code:gsub("%-%-[^\n]*", ""):gsub("'[^'\n]*require[^'\n]*'", "")
    for start, name, after in code:gmatch('%f[%w_]require[(,]%s*("?)([%w_.]*)"?%s*(.)') do
      assert(start == '"', file .. " requires a module whose name cannot be read")
      local stem = "lua/" .. name:gsub("%.", "/")
      for other in pairs(modules) do
        local is_computed = after == "." and other ~= file and other:sub(1, #stem) == stem
        if is_computed or other == stem .. ".lua" or other == stem .. "/init.lua" then
          uses[file][other] = true
        end
      end
    end
  end
  return uses
end

---The files whose headers each file includes, or whose functions it names. Those in bindings/ have no layer.
local function c_uses(files)
  local uses, definer = {}, {}
  for file, code in pairs(files) do
    for kind, name in code:gmatch("\n(%a[%w_ *]-)(gh_[%w_]+)%b()%s*{") do
      definer[name] = not kind:find("static") and file or definer[name]
    end
  end
  for file, code in pairs(files) do
    uses[file] = {}
    for header in code:gmatch('#include "([^"]+)"') do
      uses[file]["host/" .. header] = files["host/" .. header] and true
    end
    for name in code:gsub("/%*.-%*/", ""):gsub("//[^\n]*", ""):gmatch("gh_[%w_]+") do
      uses[file][definer[name] or file] = true
    end
  end
  return uses
end

describe("the Lua library", function()
  local modules = sources("lua -name '*.lua'")

  it("has only init.lua at its top", function()
    assert.same({ ["lua/gpuhost/init.lua"] = t.read("lua/gpuhost/init.lua") }, sources("lua -maxdepth 2 -type f"))
  end)

  it("requires nothing from a later layer", function()
    assert.same({}, upward_uses(lua_uses(modules), layers_under("lua/gpuhost/")))
  end)

  it("has no cycle of modules", function()
    assert.same({}, cycles(lua_uses(modules)))
  end)

  it("would be caught at a lazy or computed require", function()
    for _, lazy in ipairs({
      'require("gpuhost.cli.b")',
      'require("gpuhost.cli." .. x)',
      'pcall(require, "gpuhost.cli.b")',
    }) do
      local uses = lua_uses({
        ["lua/gpuhost/base/a.lua"] = "return function(x)\n  return " .. lazy .. "\nend",
        ["lua/gpuhost/cli/b.lua"] = 'local a = require("gpuhost.base.a")',
      })
      assert.equal(1, #cycles(uses))
      assert.equal(1, #upward_uses(uses, layers_under("lua/gpuhost/")))
    end
  end)
end)

describe("the C host", function()
  it("includes and calls nothing from a later layer", function()
    assert.same({}, upward_uses(c_uses(sources("host -type f ! -name '*.sql'")), layers_under("host/")))
  end)

  it("would be caught at a call through bindings/", function()
    local uses = c_uses({
      ["host/base/a.c"] = "\nvoid gh_low(void)\n{\n    gh_high();\n}\n",
      ["host/vm/b.c"] = "\nvoid gh_high(void)\n{\n}\n",
    })
    assert.same({ "host/base/a.c uses host/vm/b.c" }, upward_uses(uses, layers_under("host/")))
  end)
end)
