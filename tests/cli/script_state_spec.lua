-- What a script can change about its process, and what it starts with.
local t = require("tests.support")

describe("a script", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  it("has math.random follow --seed, unless it seeds that itself", function()
    local function printed(source, options)
      folder:script("s.lua", source)
      return folder:ok("gpuhost run s.lua " .. options).out
    end
    local draw = "gh.options({ size = { default = 1 } }) print(math.random(), math.random(1000))"
    assert.equal(printed("math.randomseed(7) " .. draw, ""), printed(draw, "--seed 7"))
    assert.equal(printed(draw, ""), printed(draw, "--seed 42"))
    assert.are_not.equal(printed(draw, ""), printed(draw, "--seed 7"))
  end)

  it("changes no number that is written by setting the locale", function()
    folder:ok("mkdir locales && localedef -i de_DE -f ISO-8859-1 locales/de_DE")
    folder:script(
      "s.lua",
      [[
      assert(os.setlocale("de_DE") == "de_DE" and os.date("%B", 86400 * 70):match("rz$"))
      gh.profile(function() gh.metric("half", gh.full({}, 0.5):item()) end)
      assert(select(2, pcall(gh.full_like, gh.arange(2), 1.5)):find("1.5 does not fit", 1, true))
      require("gpuhost.export").write(gh.open(gh.trace.file()), "chrome", "trace.json")]]
    )
    assert.equal(0.5, folder:json("LOCPATH=locales gpuhost run s.lua --format json").metrics.half)
    folder:json("cat trace.json")
    t.contains(t.read(folder:path("trace.json")), "0.5")
  end)

  it("has the operators of code that it loads on that code's lines", function()
    local file = folder:record([[
      local x, parts = gh.ones({ 2 }), { "local x = ...\n\n", "return x:sin()" }
      local function read() return table.remove(parts, 1) end
      gh.profile(function()
        load("local x = ...\nreturn x:exp()", "@made.lua")(x)
        load(read, "@read.lua")(x)
        loadstring("return x:cos()", "@own.lua", "t", { x = x })()
      end)
      assert(load(string.dump(load("return tostring(1)")))() == "1")
      assert(select(2, load("return (")):find("near '<eof>'"))
      assert(select(2, pcall(load("return error('no')"))) == [=[[string "return error('no')"]:1: no]=])]])
    assert.same({ "made.lua:2", "read.lua:3", "own.lua:1" }, t.column(file, "SELECT source FROM ops ORDER BY id"))
  end)

  it("finds NaN in fresh memory with GPUHOST_POISON_MEMORY, even where a tensor has been", function()
    folder:script("s.lua", "gh.ones({ 9 }):free() print(gh.empty({ 9 }):sum():item())")
    assert.equal("nan\n", folder:ok("GPUHOST_POISON_MEMORY=1 gpuhost run s.lua").out)
    assert.equal("9\n", folder:ok("GPUHOST_POISON_MEMORY= gpuhost run s.lua").out)
  end)

  it("can run LuaJIT's profiler while it trains", function()
    folder:script("p.lua", 'require("jit.p").start("li1", "profile.txt")')
    local train = "gpuhost run train.lua --steps 4 --eval-batches 0 --sample-tokens 0 --format json"
    assert.equal(folder:json(train).metrics.loss, folder:json(train .. " --with p.lua").metrics.loss)
    t.contains(t.read(folder:path("profile.txt")), "%")
  end)

  it("takes the profiler's samples on its own thread, and loses none while that blocks them", function()
    folder:script(
      "s.lua",
      [[
local ffi, profile = require("ffi"), require("jit.profile")
ffi.cdef("int sigprocmask(int, const void *, void *); int tgkill(int, int, int);")
ffi.cdef("int getpid(void); int usleep(unsigned);")
local SIGPROF, BLOCK, UNBLOCK = 27, 0, 1
local only_sigprof, pid, samples = ffi.new("uint64_t[16]", 2 ^ (SIGPROF - 1)), ffi.C.getpid(), 0
local other = tonumber(io.popen(("ls /proc/%d/task | grep -vx %d"):format(pid, pid)):read("*l"))
local function signal_other()
  assert(ffi.C.tgkill(pid, other, SIGPROF) == 0)
  local status, pending = ("/proc/%d/task/%d/status"):format(pid, other), nil
  repeat
    ffi.C.usleep(1000)
    local file = io.open(status)
    local text = file:read("*a")
    file:close()
    pending = text:match("SigPnd:%s*0*[1-9a-f]") or not text:match("State:%s*S")
  until not pending
end
jit.off()
profile.start("i1000000", function(_, count) samples = samples + count end)
ffi.C.sigprocmask(BLOCK, only_sigprof, nil)
for _ = 1, 3 do signal_other() end
print(samples)
ffi.C.sigprocmask(UNBLOCK, only_sigprof, nil)
print(samples)
profile.stop()
signal_other()]]
    )
    assert.equal("0\n3\n", folder:ok("gpuhost run s.lua").out)
  end)
end)
