-- Records a step every 10 ms, and says so on standard output, until it is stopped or a file named "stop" appears.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local gh = require("gpuhost")

ffi.cdef([[
int usleep(unsigned microseconds);
int puts(const char *text);
void *mmap(void *address, size_t size_bytes, int protection, int flags, int descriptor, long offset);
void abort(void);
void exit(int code);
]])

local READ_WRITE_EXECUTE, PRIVATE_ANONYMOUS = 7, 0x22
local FAULTY_KERNEL = "__global__ void scribble(float *x) { x[1LL << 44] = 1; }"

local ENDINGS = {
  segfault = function()
    ffi.C.puts(ffi.cast("const char *", 8))
  end,
  -- One instruction, which calls itself.
  overflow = function()
    local code = ffi.C.mmap(nil, 4096, READ_WRITE_EXECUTE, PRIVATE_ANONYMOUS, -1, 0)
    ffi.copy(code, "\xe8\xfb\xff\xff\xff")
    ffi.cast("void (*)(void)", code)()
  end,
  -- The closing thread needs the lock on names, which this call takes with it.
  segfault_with_lock = function()
    gh.mark("a name that the file does not have yet")
    C.gh_name_intern(nil)
  end,
  abort = function()
    ffi.C.abort()
  end,
  exit = function()
    ffi.C.exit(3)
  end,
  kernel = function(x)
    gh.kernel(FAULTY_KERNEL, "scribble"):launch({ grid = 1, block = 1 }, x)
    x:tolist()
  end,
}

local opts = gh.options({
  ending = { help = "what happens after the last step" },
  steps = { default = 6000 },
})

local x, start_ns = gh.ones({ 4 }), C.gh_clock_ns()
gh.trace.start()
gh.trace.push("all")
for step = 1, opts.steps do
  gh.range("step", x.neg_, x)
  gh.metric("step", step)
  io.stdout:write(("step %d at %.3f\n"):format(step, tonumber(C.gh_clock_ns() - start_ns) / 1e9))
  if C.gh_path_kind("stop") ~= C.GH_PATH_MISSING then
    break
  end
  ffi.C.usleep(10000)
end
if opts.ending then
  ENDINGS[opts.ending](x)
end
