-- A launch's options: its grid, block, shared memory and cluster.
local check = require("gpuhost.base.check")
local occupancy = require("gpuhost.kernel.occupancy")

local shape = {}

---@alias gpuhost.Dim3 integer|integer[] x, or up to x, y and z

---@class gpuhost.LaunchOptions
---@field grid? gpuhost.Dim3 in blocks; a launch needs this and `block`
---@field block? gpuhost.Dim3 in threads
---@field shared? integer bytes of dynamic shared memory
---@field cluster? gpuhost.Dim3 in blocks
---@field stream? gpuhost.Stream by default, the current one
---@field strided? boolean allows tensors that are not contiguous
---@field flops? number with `bytes`: the cost that reports show
---@field bytes? number
---@field blocks? integer for `inspect`: how many to run

local MAX_THREADS = 1024

---@param limits integer[]
---@return fun(value: any, role: string): integer[]
local function dim3(limits)
  return function(value, role)
    local list = check.is_plain_table(value) and value or { value }
    check.that(#list >= 1 and #list <= 3, value, role, "an integer, or a list of one to three")
    local sizes = { list[1], list[2] or 1, list[3] or 1 }
    for axis = 1, 3 do
      if check.integer(sizes[axis], role, 1) > limits[axis] then
        check.fail("%s can be at most %d along %s, got %d", role, limits[axis], ("xyz"):sub(axis, axis), sizes[axis])
      end
    end
    return sizes
  end
end

---@param sizes integer[]
---@return integer
function shape.volume(sizes)
  return sizes[1] * sizes[2] * sizes[3]
end

local block_sizes = dim3({ MAX_THREADS, MAX_THREADS, 64 })

shape.CHECKERS = {
  grid = dim3({ 2 ^ 31 - 1, 65535, 65535 }),
  block = function(value, role)
    local sizes = block_sizes(value, role)
    if shape.volume(sizes) > MAX_THREADS then
      check.fail("a block has at most %d threads, got %d", MAX_THREADS, shape.volume(sizes))
    end
    return sizes
  end,
  shared = function(value, role)
    return check.that(check.count(value, role) < 2 ^ 31, value, role, "a number of bytes that a block can have")
  end,
  cluster = dim3({ 8, 8, 8 }),
}

local NO_CLUSTER = { 0, 0, 0 }

---@param options table
---@param program gpuhost.Program
local function check_cluster(options, program)
  local cluster, grid = options.cluster, options.grid
  if program.is_emulated then
    check.fail("clusters cannot be run on the CPU")
  elseif program.arch < 90 then
    check.fail("clusters need sm_90 or later, and %s is sm_%d", program.device, program.arch)
  elseif shape.volume(cluster) > 8 then
    check.fail("a cluster has at most 8 blocks, got %d", shape.volume(cluster))
  elseif grid[1] % cluster[1] + grid[2] % cluster[2] + grid[3] % cluster[3] > 0 then
    check.fail("the grid must be a multiple of the cluster along each axis")
  end
end

---Checks checked options against a program, and puts them into a gh_launch_shape.
---@param options table
---@param program gpuhost.Program
---@param out any
function shape.write(options, program, out)
  if not options.grid or not options.block then
    check.fail("a launch needs a grid and a block")
  end
  local threads, has_cluster = shape.volume(options.block), options.cluster and shape.volume(options.cluster) > 1
  local start = program.start and program.start .. ": " or ""
  if threads > (program.max_threads or threads) then
    check.fail("%sits launch bound is %d threads, and the block has %d", start, program.max_threads, threads)
  elseif threads ~= (program.required_threads or threads) then
    check.fail(
      "%sit was compiled for blocks of %d threads, and the block has %d",
      start,
      program.required_threads,
      threads
    )
  elseif program.registers and occupancy.of(90, program.registers, threads, 0).blocks_per_sm == 0 then
    local message = "%sa GPU has too few registers for %d threads with %d each; give it __launch_bounds__(%d)"
    check.fail(message, start, threads, program.registers, threads)
  elseif has_cluster then
    check_cluster(options, program)
  end
  local cluster = has_cluster and options.cluster or NO_CLUSTER
  for axis = 1, 3 do
    out.grid[axis - 1], out.block[axis - 1], out.cluster[axis - 1] =
      options.grid[axis], options.block[axis], cluster[axis]
  end
  out.shared_bytes, out.is_cooperative = options.shared or 0, program.is_cooperative
end

return shape
