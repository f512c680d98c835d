-- Times one textbook kernel on the cpu device: to the end of its first launch, and its later launches.
-- It uses nothing that the first release lacked, since textbook.py runs it under that too.
local ffi = require("ffi")
local gh = require("gpuhost")

local opts = gh.options({
  kernel = { default = "matmul", choices = { "matmul", "transpose", "softmax", "histogram" }, help = "which" },
  launches = { default = 9, min = 1, help = "how many to time" },
})

-- The name, the launch's options and its arguments.
local CASES = {
  matmul = function(side)
    local a, b, c = gh.randn({ side, side }), gh.randn({ side, side }), gh.empty({ side, side })
    local blocks = math.ceil(side / 16)
    return "textbook::matmul<float, 16>", { grid = { blocks, blocks }, block = { 16, 16 } }, a, b, c, side, side, side
  end,
  transpose = function(size)
    local side = 4 * size
    local x, y = gh.randn({ side, side }), gh.empty({ side, side })
    return "transpose", { grid = { side / 32, side / 32 }, block = { 32, 8 } }, x, y, side, side
  end,
  softmax = function(size)
    local x, y = gh.randn({ 4 * size, 1024 }), gh.empty({ 4 * size, 1024 })
    return "softmax", { grid = 4 * size, block = 32 }, x, y, 256
  end,
  histogram = function(size)
    local values, bins = gh.randint(64, { 4096 * size }), gh.zeros({ 65 }, { dtype = "i32" })
    return "histogram", { grid = 16 * size, block = 256, shared = 260 }, values, 4096 * size, bins, 64
  end,
}

local kernel
local function timed_launch(name, options, ...)
  local start_ns = ffi.C.gh_clock_ns()
  kernel = kernel or gh.kernel({ file = "../support/textbook_kernels.cu", defines = { TILE = 32 } }, name)
  kernel:launch(options, ...)
  return tonumber(ffi.C.gh_clock_ns() - start_ns)
end

local first_ns, later = timed_launch(CASES[opts.kernel](16)), {}
local case = { CASES[opts.kernel](256) }
for i = 1, opts.launches do
  later[i] = timed_launch(unpack(case))
end
table.sort(later)
print(first_ns, later[math.ceil(#later / 2)])
