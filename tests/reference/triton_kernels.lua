-- Runs the PTX that triton_kernels.py has compiled, and holds each result against the built-in operators'.
local gh = require("gpuhost")
local json_reader = require("gpuhost.base.json_reader")
local tables = require("gpuhost.base.tables")

local opts = gh.options({ folder = { type = "string", required = true, help = "where the PTX is" } })
local launches = json_reader.read(assert(io.open(opts.folder .. "/launches.json")):read("*a"), "launches.json")

local function launch(case, grid, ...)
  local about = launches[case]
  local signature = tables.join(about.types, { "*i8", "*i8" })
  local kernel = gh.kernel({ file = ("%s/%s.ptx"):format(opts.folder, case), signature = signature }, about.name)
  local values = { ... }
  return kernel:inspect({ grid = grid, block = about.block, shared = about.shared }, unpack(values, 1, #signature))
end

local function check(case, inspected, got, expected, tolerance)
  local relative = (got - expected):abs():max():item() / expected:abs():max():item()
  print(("%-16s %9d instructions, error %.1e"):format(case, inspected.totals.instructions, relative))
  assert(relative <= tolerance, case .. " is wrong")
end

local x, y = 5 * gh.randn({ 7, 781 }), gh.empty({ 7, 781 })
check("softmax", launch("softmax", 7, x, y, 781), y, x:softmax(-1), 1e-6)

local weight, bias = gh.randn({ 400 }), gh.randn({ 400 })
x, y = gh.randn({ 9, 400 }):to("bf16"), gh.empty({ 9, 400 })
check("layer_norm", launch("layer_norm", 9, x, weight, bias, y, 400), y, x:to("f32"):layer_norm(weight, bias), 1e-6)

x, y = gh.randn({ 40, 200 }), gh.zeros({ 200 })
check("locked_sum", launch("locked_sum", 40, x, y, gh.zeros({ 1 }, { dtype = "i32" }), 200), y, x:sum(0), 1e-6)

x = gh.randn({ 40 })
y = x:clone()
check("double_in_place", launch("double_in_place", 3, y, 40), y, 2 * x, 0)

-- An f32 product is one of tf32, which keeps 10 bits.
for _, case in ipairs({ { "f16", 64, 112, 1e-6 }, { "bf16", 32, 75, 1e-6 }, { "f32", 64, 112, 2 ^ -9 } }) do
  local dtype, tile, size, tolerance = unpack(case)
  local a, b = gh.randn({ size, 2 * size }):to(dtype), gh.randn({ 2 * size, size }):to(dtype)
  local c, tiles = gh.empty({ size, size }), math.ceil(size / tile)
  local inspected = launch("matmul_" .. dtype, { tiles, tiles }, a, b, c, size, size, 2 * size)
  check("matmul_" .. dtype, inspected, c, a:to("f32"):matmul(b:to("f32")), tolerance)
end

-- Its probabilities are rounded to f16.
local q, k, v = unpack(tables.map({ 1, 2, 3 }, function()
  return gh.randn({ 1, 2, 192, 64 }):to("f16")
end))
y = gh.empty({ 1, 2, 192, 64 })
local expected = q:to("f32"):attention(k:to("f32"), v:to("f32"), { causal = true })
check("attention", launch("attention", { 3, 2 }, q, k, v, y, 192, 1 / 8), y, expected, 2 ^ -11)
