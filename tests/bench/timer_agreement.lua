-- Does gh.bench agree with a plain C loop around the same product, and what does an empty body measure?
-- Run it on the cpu, from the project's root, after building the target matmul_loop.
local gh = require("gpuhost")

local opts = gh.options({
  loop = { default = "build/tests/matmul_loop", help = "the C program" },
  rounds = { default = 9, type = "integer", min = 1, help = "turns of each side" },
})

local function median(values)
  table.sort(values)
  return (values[math.ceil(#values / 2)] + values[math.floor(#values / 2) + 1]) / 2
end

local x = (gh.arange(1024 * 1024) * 1e-6):view(1024, 1024)
local ratios = { cold = {}, warm = {} }
for round = 1, opts.rounds do
  local pipe = assert(io.popen(require("gpuhost.base.text").shell_word(opts.loop)))
  local loop_ns = assert(tonumber(pipe:read("*a")), "the C program printed no time")
  pipe:close()
  for _, cache in ipairs({ "warm", "cold" }) do
    local options = { params = { round = round }, cache = cache, warmup = 5, samples = 31, roofline = false }
    ratios[cache][round] = gh.bench("matmul " .. cache, options, function()
      x:matmul(x)
    end).median_ns / loop_ns
  end
end
for _, cache in ipairs({ "warm", "cold" }) do
  local middle, all = median(ratios[cache]), ratios[cache]
  print(("%s gh.bench over the C loop: %.3f (rounds %.3f to %.3f)"):format(cache, middle, all[1], all[#all]))
end
for _, options in ipairs({ {}, { mode = "discrete", cache = "warm" } }) do
  local result = gh.bench("empty", options, function() end)
  print(("an empty body, %s: %.1f ns"):format(result.timer, result.median_ns))
end
