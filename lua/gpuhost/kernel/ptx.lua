-- What the text of PTX says about a kernel, and tidying that text.
local ptx = {}

-- Such as atom.global.add.f32, red.add.noftz.bf16x2, and the bulk copies that add.
local ADDITIONS = { "%f[%w]atom%.[%w.:_]*", "%f[%w]red%.[%w.:_]*", "%f[%w]cp%.reduce%.[%w.:_]*" }

---Takes out comments, strings and pragmas, any of which may hold what looks like code.
---@param text string
---@return string
function ptx.bare_code(text)
  local parts, at = {}, 1
  while true do
    local start = text:find('[/"]', at)
    if not start then
      break
    end
    local opening, last = text:sub(start, start + 1), start
    if opening == "//" then
      last = text:match("^[^\n]*()", start) - 1
    elseif opening == "/*" then
      last = select(2, text:find("*/", start + 2, true)) or #text
    elseif opening:sub(1, 1) == '"' then
      last = text:find('["\n]', start + 1) or #text
    end
    parts[#parts + 1], at = text:sub(at, start - 1), last + 1
  end
  parts[#parts + 1] = text:sub(at)
  return (table.concat(parts, " "):gsub("%.pragma[%s,]*;", ""))
end

---A kernel's body, and then the rest of the code but other kernels: functions that were not inlined count for all.
---@param text string
---@param symbol string
---@return string
local function reachable(text, symbol)
  local code, parts, at = ptx.bare_code(text), {}, 1
  while true do
    local first, name, heading_end = code:match("()%.entry%s+([%w_$]+)[^{;]*()", at)
    local after = first and (code:match("^;()", heading_end) or code:match("^%b{}()", heading_end))
    if not after then
      return table.concat(parts) .. code:sub(at)
    end
    parts[#parts + 1], at = code:sub(at, first - 1), after
    if name == symbol then
      table.insert(parts, 1, code:sub(heading_end, after - 1))
    end
  end
end

---@param code string
---@return string?
local function float_addition(code)
  for _, pattern in ipairs(ADDITIONS) do
    for instruction in code:gmatch(pattern) do
      if instruction:find(".add.", 1, true) and instruction:match("%.b?f%d") then
        return instruction
      end
    end
  end
end

---The paths of the .file directives, by number.
---@param text string
---@return table<string, string>
function ptx.files(text)
  local paths = {}
  for number, quoted in text:gmatch('%.file%s+(%d+)%s+"([^\n]*)"') do
    paths[number] = ptx.unquote(quoted)
  end
  return paths
end

---@param quoted string with C's escapes
---@return string
function ptx.unquote(quoted)
  return (
    quoted:gsub("\\(.)([0-7]?[0-7]?)", function(first, rest)
      return first:match("[0-3]") and #rest == 2 and string.char(tonumber(first .. rest, 8)) or first .. rest
    end)
  )
end

---@class gpuhost.PtxFacts
---@field float_addition string? its first atomic one, whose order varies on a GPU, and with it a sum's last bits
---@field is_cooperative boolean it has the grid's barrier of cooperative groups
---@field start string? "FILE:LINE" of its source

---@param text string
---@param symbol string the kernel's
---@return gpuhost.PtxFacts
function ptx.facts(text, symbol)
  local code = reachable(text, symbol)
  local file, line = code:match("%.loc%s+(%d+)%s+(%d+)")
  local paths = ptx.files(text)
  return {
    float_addition = float_addition(code),
    -- Any use of the grid reads the barrier's address, and only a wait goes on to poll it.
    is_cooperative = code:find("%envreg1", 1, true) ~= nil and code:find("atom.add.release.gpu", 1, true) ~= nil,
    start = paths[file] and paths[file] .. ":" .. line,
  }
end

---The symbol of a variable, which for a static one or one in a namespace is mangled.
---@param text string
---@param name string
---@return string
function ptx.variable_symbol(text, name)
  local ending = name:gsub("([%w_]+):*", function(part)
    return #part .. part
  end)
  for symbol in text:gmatch("\n[%a. ]*%.align[^\n=;]* (_Z[%w_]+)") do
    if symbol:gsub("E$", ""):sub(-#ending) == ending then
      return symbol
    end
  end
  return name
end

---The symbols of its kernels.
---@param text string
---@return string[]
function ptx.kernels(text)
  local symbols = {}
  for symbol in text:gmatch("%.entry%s+([%w_$]+)[^{;]*{") do
    symbols[#symbols + 1] = symbol
  end
  return symbols
end

---Compilers make paths absolute. This finds the name that the run knows a file by.
---@param full string
---@param paths string[]
---@return string?
function ptx.known_path(full, paths)
  local best, best_length = nil, 0
  full = "/" .. full:gsub("/%./", "/")
  for _, path in ipairs(paths) do
    local ending = ("/" .. path):gsub("/%./", "/"):gsub("^.*/%.%./", "/"):gsub("^/+", "/")
    if #ending > best_length and full:sub(-#ending) == ending then
      best, best_length = path, #ending
    end
  end
  return best
end

---@param text string
---@param paths string[] the names that its .file directives should use
---@return string
function ptx.with_paths(text, paths)
  return (
    text:gsub('(%.file%s+%d+%s+)"([^\n]*)"', function(directive, quoted)
      local path = ptx.known_path(ptx.unquote(quoted), paths)
      return path and ('%s"%s"'):format(directive, (path:gsub('[\\"]', "\\%0"):gsub("%c", "?")))
    end)
  )
end

---Takes out what only served to learn the kernel's symbol and parameters.
---@param text string
---@return string
function ptx.without_probes(text)
  if text:find("\n%.target[^\n]*debug") then -- Its debugging sections refer to them.
    return text
  end
  return (
    text
      :gsub("\n[^\n]*gh_kernel_entries[^\n]*", "")
      :gsub("\n[^\n]*%.entry%s+_Z12gh_signature[%w_]*%s*%b()%s*;", "")
      :gsub("\n[^\n]*%.entry%s+_Z12gh_signature[%w_]*%s*%b()%s*%b{}", "")
      :gsub("\n%s*// %.%a+%s+_Z12gh_signature[^\n]*", "")
      :gsub("\n%.global [^\n]* _ZN9gh_kernel%d[^\n]*", "")
      :gsub('\n%s*%.file%s+%d+%s+"[^\n]*/gh%.kernel"', "")
  )
end

return ptx
