-- Writes the pages that html_page.py opens, each as NAME.html.
local gh = require("gpuhost")
local opts = gh.options({ folder = { default = ".", help = "where to put them" } })

package.path = "./?.lua;" .. package.path
local sources = require("tests.support.export_sources")
local t = require("tests.support")
local text = require("gpuhost.base.text")

local folder = t.folder()

local function export(name, source)
  folder:ok(("gpuhost export %s -o %s"):format(source, text.shell_word(("%s/%s.html"):format(opts.folder, name))))
end

for name in ("untraced copies one_kernel gpu launch_bound counters training hostile hostile_gpu"):gmatch("%S+") do
  export(name, sources[name](folder))
end

folder
  :record(
    [[
for p in gh.sweep({ n = { 16, 64, 256 } }) do
  local a = gh.randn({ p.n, p.n })
  gh.bench("product", { params = p, budget_ms = 30, cache = "warm", roofline = false }, {
    matmul = function() return a:matmul(a) end,
    scaled = function() return a:matmul(a) * 1 end,
  })
end
local x = gh.randn({ 4096 })
gh.bench("</script><b>", { budget_ms = 30, cache = "warm", roofline = false }, function() return x:exp() end)]],
    "-d cpu"
  )
  :close()
export("benchmarks", "run.sqlite")

folder
  :record(
    [[
local x = gh.ones({ 8 })
gh.trace.start()
for _ = 1, 200000 do
  gh.range("turn", gh.scope, function() x:exp():add_(1) end)
end
gh.trace.stop()]],
    "-d cpu --no-report"
  )
  :close()
export("million", "run.sqlite")
folder:remove()
