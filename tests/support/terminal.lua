-- Runs a command on a real pseudo-terminal, and types to it.
local ffi = require("ffi")
local t = require("tests.support")
local text = require("gpuhost.base.text")

ffi.cdef([[
int posix_openpt(int flags);
int grantpt(int descriptor);
int unlockpt(int descriptor);
const char *ptsname(int descriptor);
int open(const char *path, int flags, ...);
int close(int descriptor);
long read(int descriptor, void *bytes, size_t size);
long write(int descriptor, const void *bytes, size_t size);
struct terminal_poll { int descriptor; short wanted, happened; };
int poll(struct terminal_poll *entries, unsigned long count, int timeout_ms);
int ioctl(int descriptor, unsigned long request, ...);
]])

local READ_WRITE_UNOWNED, POLLIN, TIOCSWINSZ, TCGETS, ICANON = 0x80102, 1, 0x5414, 0x5401, 2
local PATIENCE_S = 60

local Terminal = {}
Terminal.__index = Terminal

-- Reads for a moment. Escape codes and carriage returns are left out.
function Terminal:receive()
  local bytes = ffi.new("char[4096]")
  if ffi.C.poll(ffi.new("struct terminal_poll[1]", { { self.master, POLLIN } }), 1, 10) > 0 then
    local size = tonumber(ffi.C.read(self.master, bytes, 4096))
    self.unread = (self.unread .. ffi.string(bytes, math.max(size, 0))):gsub("\27%[[%d;?]*[%a@]", ""):gsub("\r", "")
  end
end

function Terminal:wait_until(what, holds)
  local deadline = os.time() + PATIENCE_S
  while not holds() do
    assert(os.time() < deadline, ("waited in vain for %s; the terminal shows:\n%s"):format(what, self.unread))
    self:receive()
  end
end

-- Waits for some text, and gives all that came up to its end.
function Terminal:expect(wanted)
  self:wait_until(("%q"):format(wanted), function()
    return self.unread:find(wanted, 1, true)
  end)
  local last = select(2, self.unread:find(wanted, 1, true))
  local seen = self.unread:sub(1, last)
  self.unread = self.unread:sub(last + 1)
  return seen
end

function Terminal:is_editing()
  local modes = ffi.new("uint32_t[16]")
  assert(ffi.C.ioctl(self.slave, TCGETS, modes) == 0)
  return bit.band(modes[3], ICANON) == 0
end

function Terminal:press(keys)
  assert(ffi.C.write(self.master, keys, #keys) == #keys)
end

-- Types at a prompt that has appeared.
function Terminal:type(keys)
  self:wait_until("the line editor", function()
    return self:is_editing()
  end)
  self:press(keys)
end

-- Types a line, and gives what is printed between it and the next prompt.
function Terminal:enter(keys, prompt)
  self:type(keys .. "\r")
  self:expect("\n")
  return self:expect(prompt or "gh> "):sub(1, -5)
end

-- Waits for the command to end, and gives its exit code.
function Terminal:close()
  self:wait_until("the end", function()
    return t.exists(self.code_path) and t.read(self.code_path):match("\n")
  end)
  self:receive()
  local was_left_editing = self:is_editing()
  ffi.C.close(self.slave)
  ffi.C.close(self.master)
  assert(not was_left_editing, "the terminal was not put back in its usual mode")
  return tonumber(t.read(self.code_path))
end

return function(folder, command)
  local master = ffi.C.posix_openpt(READ_WRITE_UNOWNED)
  assert(master >= 0 and ffi.C.grantpt(master) == 0 and ffi.C.unlockpt(master) == 0, "there is no pseudo-terminal")
  local path = ffi.string(ffi.C.ptsname(master))
  ffi.C.ioctl(master, TIOCSWINSZ, ffi.new("uint16_t[4]", 50, 200))
  local terminal = { master = master, slave = ffi.C.open(path, READ_WRITE_UNOWNED), unread = "" }
  terminal.code_path = folder:path("exit-code")
  os.remove(terminal.code_path)
  local inner = text.shell_word("echo $$ >pid; exec " .. command)
  local start = "(HOME=$PWD XDG_STATE_HOME= TERM=xterm setsid -w -c sh -c %s <>%s >&0 2>&0; echo $? >exit-code) &"
  folder:ok("unset GPUHOST_HISTORY; " .. start:format(inner, path))
  return setmetatable(terminal, Terminal)
end
