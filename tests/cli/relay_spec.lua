-- How often a signal reaches the program that gpuhost has started.
local t = require("tests.support")
local terminal = require("tests.support.terminal")

-- It notes each signal in the file `got`. At SIGALRM it ends, and as signals are passed on in order, it then has all.
local COUNTER = [[#!/bin/sh
for name in HUP INT TERM USR1; do trap "echo $name >>got" $name; done
trap exit ALRM
mkfifo idle.$$; exec 3<>idle.$$; rm idle.$$
: >got; echo $PPID >ready
while :; do read -r line <&3; done]]

local AWAIT = "await() { for _ in $(seq 3000); do [ -s $1 ] && break; sleep 0.02; done; }; rm -f ready got; "
local END = "; await got; kill -ALRM $(cat ready); wait; cat got"

local PARENTS = {
  repeated = "gpuhost run s.lua --repeat 1 --batch-cmd ./counter",
  nsys = "gpuhost run s.lua --nsys --nsys-bin ./counter",
}
if require("gpuhost.base.capi").gh_version_of("cuda") ~= nil then -- Other builds cannot record.
  PARENTS.record = "gpuhost record ./counter"
end

for name, parent in pairs(PARENTS) do
  describe("a signal reaches the child of " .. name .. " once", function()
    local folder = t.folder()
    folder:script("s.lua", "")
    folder:write("counter", COUNTER)
    folder:ok("chmod +x counter")
    teardown(function()
      folder:remove()
    end)

    local function got(command, sending)
      return folder:ok(AWAIT .. command .. " & await ready; " .. sending .. END).out
    end

    it("when it is sent to gpuhost, or to the whole group", function()
      assert.equal("TERM\n", got("setsid " .. parent, "kill -TERM $!"))
      assert.equal("TERM\n", got("setsid " .. parent, "kill -TERM -$!"))
      assert.equal("USR1\nUSR1\n", got("setsid " .. parent, "kill -USR1 -$!; await got; sleep 0.6; kill -USR1 $!"))
    end)

    it("when it is sent to both, as by timeout", function()
      assert.equal("HUP\n", got("setsid " .. parent, "kill -HUP $! -$!"))
    end)

    it("when the child has left the group", function()
      local apart = parent:gsub("%./counter", "./apart")
      folder:write("apart", "#!/bin/sh\nexec setsid ./counter")
      assert.equal("TERM\n", got("chmod +x apart; setsid " .. apart, "kill -TERM -$!"))
    end)

    it("when it is a terminal's Ctrl-C, and the child can read the terminal", function()
      folder:write("asking", '#!/bin/sh\nread -r line; echo "read $line"; exec ./counter')
      folder:ok("chmod +x asking; rm -f ready got")
      local session = terminal(folder, "env --default-signal=INT " .. parent:gsub("%./counter", "./asking"))
      session:press("this\n")
      session:expect("read this")
      session:wait_until("the traps", function()
        return t.exists(folder:path("ready"))
      end)
      session:press("\3")
      assert.equal("INT\n", folder:ok(AWAIT:match("^.*}") .. END).out)
      session:close()
      assert.equal("INT\n", t.read(folder:path("got")))
    end)
  end)
end
