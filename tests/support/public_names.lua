-- Prints every public name: Lua functions, commands, flags, views and JSON keys. After adding one:
--   build/gpuhost run tests/support/public_names.lua -d cpu --no-report -l error >tests/fixtures/public_names.txt
local commands = require("gpuhost.cli.commands")
local gh = require("gpuhost")
local members = require("gpuhost.cli.repl.complete").members
local parser = require("gpuhost.cli.parser")
local scripts = require("gpuhost.session.scripts")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

local names, folder = {}, t.folder()

local function add(owner, list)
  for _, name in ipairs(list) do
    names[owner .. " " .. name] = true
  end
end

local function add_lua_names(run)
  for _, path in ipairs({ "trace", "nn", "optim", "ops", "data" }) do
    add("gh." .. path, tables.sorted_keys(gh[path]))
  end
  add("gh", tables.sorted_keys(gh))
  add("gh.memory()", tables.sorted_keys(gh.memory()))
  add("gh.device()", tables.sorted_keys(gh.device()))

  -- Of an object's methods, the public ones are the operators and those that the manual names.
  local manual = table.concat(tables.map(t.manual_pages(), t.read))
  local layer, tokens = gh.nn.Linear(1, 1), gh.data.tokens_of({ 0, 1, 2 })
  for class, object in pairs({
    Tensor = gh.ones({}),
    Module = layer,
    Optimizer = gh.optim.SGD(layer:parameters()),
    Graph = gh.graph(function() end),
    Stream = gh.stream(),
    Event = gh.event(),
    Kernel = gh.kernel("__global__ void k() {}", "k"),
    RunFile = run,
    Tokens = tokens,
    Loader = gh.data.loader(tokens, { batch_size = 1, sequence_len = 1 }),
    Tokenizer = gh.data.byte_tokenizer(),
  }) do
    for name, value in pairs(members(object)) do
      local is_public = class == "Tensor" and rawget(gh.ops, name) or manual:find(":" .. name .. "[(`]")
      add(class, { type(value) == "function" and is_public and name or nil })
    end
  end
end

local function add_flags()
  for _, entry in ipairs(commands.LIST) do
    add("gpuhost", { entry.name })
    for _, declared in ipairs(parser.options_of(commands.find(entry.name).grammar)) do
      add("gpuhost " .. entry.name, parser.flags(declared))
      add(("gpuhost %s %s"):format(entry.name, declared.flag), declared.choices or {})
    end
  end
  add("repl", require("gpuhost.cli.repl.commands").NAMES)
  for _, script in ipairs(scripts.ready()) do
    add("script", { script })
    local own = folder:ok("gpuhost run " .. script .. " --help").out:match("Script options:(.-)Host options:") or ""
    for flag in own:gmatch("\n   (%-%-[%w-]+)") do
      add("script " .. script, { flag })
    end
  end
end

local function add_views_and_keys(run)
  for _, view in ipairs(t.column(run, "SELECT name FROM sqlite_master WHERE type = 'view'")) do
    add("view " .. view, select(2, run:sql(("SELECT * FROM %s LIMIT 0"):format(view))))
  end
  add("fact", t.column(run, "SELECT key FROM run WHERE key <> 'cpu_wait_share'"))
  local function add_keys(owner, line)
    for key in folder:ok(line .. " --format json").out:gmatch('[{,]%s*"([%w_]+)":') do
      add(owner, { key })
    end
  end
  for _, by in ipairs(require("gpuhost.report.by").NAMES) do
    add("report --by " .. by, run:report({ by = by }).grouping.keys)
  end
  add("report totals", require("gpuhost.report.overview").TOTAL_KEYS)
  add("report", tables.sorted_keys(folder:json("gpuhost report run.sqlite --format json")))
  add_keys("diff", "gpuhost diff run.sqlite run.sqlite --by op")
  add_keys("list", "GPUHOST_RUNS=. gpuhost list")
end

-- With fewer kernels, the run would have the fact `limits` only if this machine's were in the cache.
local script = "gh.options({})\ngh.profile(gh.range, 'r', function() for _ = 1, 1000 do gh.ones({ 1 }) end end)"
local run = folder:record(script, "-d cpu")
add_lua_names(run)
add_flags()
add_views_and_keys(run)
folder:remove()
print(table.concat(tables.sorted_keys(names), "\n"))
