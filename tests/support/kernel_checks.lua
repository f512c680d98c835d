-- The bugs that a launch must name, and the idioms that it must not, on a device that runs PTX on the host.
local devices = require("gpuhost.device")
local gh = require("gpuhost")
local t = require("tests.support")

-- The kernels of a file, each with the launch and the text of the comment before it, and its marked lines.
-- Each is compiled alone, after the start of the file, which is much quicker than the whole file for each.
local function cases_of(path)
  local cases, number, start = {}, 0, ""
  for line in t.read(path):gmatch("(.-)\n") do
    number = number + 1
    local grid, block, shared, expected = line:match("^// (%d+) x (%d+)[ +]*(%d*): (.*)")
    if grid then
      local launch = { grid = tonumber(grid), block = tonumber(block), shared = tonumber(shared) }
      cases[#cases + 1] = { launch = launch, expected = expected, marks = {} }
      cases[#cases].source = ('%s#line %d "%s"\n'):format(start, number + 1, path)
    elseif cases[1] then
      local case = cases[#cases]
      case.name = case.name or line:match("^KERNEL%(([%w_]+)") or line:match("([%w_]+)%(float %*x")
      case.marks[line:match("// <(%a)>$") or "none"] = number
      case.source = case.source .. line .. "\n"
    else
      start = start .. line .. "\n"
    end
  end
  return cases
end

local function launch(device, case)
  return devices.with_default(device, function()
    local x, y = gh.arange(256):to("f32"), gh.zeros({ 256 })
    local kernel = gh.kernel(case.source, case.name)
    kernel:launch(case.launch, x, y)
    return y:sum():item()
  end)
end

-- Puts the marks in place of the lines that have them.
local function marked(message, case)
  return (
    message:gsub("[^ ]*bugs%.cu:(%d+)", function(digits)
      local number = tonumber(digits)
      return number == case.marks.a and "<a>" or number == case.marks.b and "<b>" or nil
    end)
  )
end

return function(it, assert, device)
  for _, case in ipairs(cases_of("tests/support/bugs.cu")) do
    it("names the bug " .. case.name, function()
      local ok, message = pcall(launch, device, case)
      assert.is_false(ok)
      assert(marked(message, case):find(case.expected), ("no '%s' in: %s"):format(case.expected, message))
    end)
  end

  for _, case in ipairs(cases_of("tests/support/idioms.cu")) do
    it("finds no bug in " .. case.name, function()
      assert.equal(tonumber(case.expected), launch(device, case))
    end)
  end
end
