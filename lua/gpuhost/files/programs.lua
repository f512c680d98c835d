-- Finds and runs other programs. No word is interpreted by a shell.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local programs = { EXIT_MARK = "gpuhost: tool exit " }

---The first of these that is a file. A name without a slash is looked for on the PATH.
---@param names string[]
---@return string? path
function programs.find(names)
  for _, name in ipairs(names) do
    for folder in (name:find("/") and "." or os.getenv("PATH") or ""):gmatch("[^:]+") do
      local path = name:find("/") and name or folder .. "/" .. name
      if C.gh_path_kind(path) == C.GH_PATH_FILE then
        return path
      end
    end
  end
end

---@class gpuhost.ProgramOptions
---@field environment? table<string, string> variables to add
---@field stdout? string a file to take standard output

---@param words string[] the program and its arguments
---@param options gpuhost.ProgramOptions?
---@return file* pipe gives standard output and error, and then EXIT_MARK with the exit code, which popen would not
function programs.start(words, options)
  local line = { "exec 2>&1;" }
  for name, value in pairs(options and options.environment or {}) do
    line[#line + 1] = ("export %s;"):format(text.shell_word(name .. "=" .. value))
  end
  line = tables.join(
    line,
    { ": |" }, -- No input, even in a root without /dev/null.
    tables.map(words, function(word)
      return ("'%s'"):format((word:gsub("'", "'\\''"))) -- Bare, A=b would be an assignment.
    end),
    { options and options.stdout and ">" .. text.shell_word(options.stdout) }
  )
  C.gh_signals_block(false)
  local pipe, problem = io.popen(('%s; echo "%s$?"'):format(table.concat(line, " "), programs.EXIT_MARK))
  C.gh_signals_block(true)
  return pipe or errors.raise("cannot start '%s': %s", words[1], tostring(problem))
end

---Runs a program to its end.
---@param words string[]
---@param options gpuhost.ProgramOptions?
---@return integer exit_code 128+N after signal N
---@return string output
function programs.run(words, options)
  local pipe = programs.start(words, options)
  local printed = pipe:read("*a") or ""
  pipe:close()
  local output, code = printed:match("^(.*)" .. programs.EXIT_MARK .. "(%d+)\n$")
  return tonumber(code) or (128 + C.gh_interrupt_signal()), output or printed
end

return programs
