-- Our side of ordering.py: the median time of each of its cases, as a line of "NAME<tab>NANOSECONDS".
local gh = require("gpuhost")

local function bench(name, fn)
  print(("%s\t%f"):format(name, gh.bench(name, { cache = "warm", budget_ms = 200 }, fn).median_ns))
end

for _, size in ipairs({ 49152, 152000 }) do
  local logits = gh.randn({ 1, size })
  local weights = logits:softmax(-1)
  -- stylua: ignore start
  bench("topk 50 of " .. size, function() logits:topk(50) end)
  bench("sort " .. size, function() logits:sort({ descending = true }) end)
  bench("cumsum " .. size, function() weights:cumsum(-1) end)
  bench("multinomial 1 of " .. size, function() weights:multinomial(1) end)
  bench("multinomial 8 of " .. size, function() weights:multinomial(8) end)
  -- stylua: ignore end
end

local x, router, ids = gh.randn({ 2048, 768 }), gh.randn({ 4096, 64 }), gh.randint(0, 100000, { 2048, 768 })
local rows, columns = gh.randint(0, 2048, { 2048, 1 }):expand(-1, 768), gh.randint(0, 768, { 2048, 768 })
local cache, key, position =
  gh.zeros({ 1, 3, 2048, 64 }), gh.randn({ 1, 3, 1, 64 }), gh.tensor({ 9 }, { dtype = "i64" })
-- stylua: ignore start
bench("index_copy_ of one token", function() cache:index_copy_(2, position, key) end)
bench("topk 2 of 64", function() router:topk(2) end)
bench("topk 8 of 64", function() router:topk(8) end)
bench("sort rows of 64", function() router:sort() end)
bench("sort rows of 768", function() x:sort() end)
bench("cumsum down", function() x:cumsum(0) end)
bench("gather rows", function() x:gather(0, rows) end)
bench("gather elements", function() x:gather(1, columns) end)
bench("scatter_add rows", function() x:scatter_add(0, rows, x) end)
bench("scatter_add elements", function() x:scatter_add(1, columns, x) end)
bench("scatter elements", function() x:scatter(1, columns, x) end)
bench("var along", function() x:var(1) end)
bench("var down", function() x:var(0) end)
bench("remainder f32", function() x:remainder(0.3) end)
bench("floor_divide f32", function() x:floor_divide(0.3) end)
bench("remainder i64", function() ids:remainder(7) end)
bench("pad", function() x:pad({ 1, 1, 1, 1 }) end)
bench("dropout", function() x:dropout(0.1) end)
-- stylua: ignore end
