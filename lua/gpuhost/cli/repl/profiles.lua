-- The REPL's :diff and :predict, which work on what :profile has traced.
local cut = require("gpuhost.runfile.cut")
local errors = require("gpuhost.base.errors")
local output = require("gpuhost.base.output")
local parser = require("gpuhost.cli.parser")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local profiles = {}

---@param number integer
---@return string
function profiles.range_name(number)
  return "profile " .. number
end

---@param usage string
---@param options gpuhost.CheckedOption[]
---@param words string[]
---@return table<string, any>? values nil if the help was wanted, and has been printed
---@return string[] positional
local function parse(usage, options, words)
  local grammar = { usage = usage, groups = { { title = "Options", options = options } } }
  if parser.wants_help(grammar, words) then
    output.write(parser.help(grammar))
    return nil, {}
  end
  return parser.parse(grammar, words)
end

---@param words string[]
---@param current_file fun(): string
---@param count integer of the profiles so far
function profiles.diff(words, current_file, count)
  local cli_diff = require("gpuhost.cli.diff")
  local values, sides = parse(":diff [A [B]] [options]", cli_diff.REPL_OPTIONS, words)
  if not values then
    return
  elseif #sides > 2 then
    errors.usage(":diff takes two profiles or files, got %d", #sides)
  elseif count < 2 - #sides then
    errors.raise(":diff needs two things to compare; trace each with :profile EXPR")
  end
  local paths, ranges = {}, {}
  for i, label in ipairs({ "A", "B" }) do
    local given = sides[i] or tostring(count - 2 + i)
    local number = tonumber(given:match("^%d+$") or "")
    if number and (number < 1 or number > count) then
      errors.raise("there is no profile %s; %d have been made", given, count)
    end
    paths[i], ranges[label] = number and current_file() or given, number and profiles.range_name(number)
  end
  local options = { by = values.by or "op", match = values.match, range_of_side = ranges }
  local built = require("gpuhost.diff").build(paths[1], paths[2], options)
  output.write(require("gpuhost.diff.render").diff(built, values.format, values.top))
end

local WINDOW =
  "SELECT 1.0 * start_ns AS start_ns, 1.0 * end_ns AS end_ns FROM ranges WHERE name = ? AND end_ns IS NOT NULL"

---Without a profile, it replays all that has been traced.
---@param words string[]
---@param current_file fun(): string
---@param count integer
function profiles.predict(words, current_file, count)
  local cli_predict = require("gpuhost.cli.predict")
  local values, speedups = parse(":predict [WHAT=FACTOR]... [options]", cli_predict.OPTIONS, words)
  if values then
    values.speedup = tables.join(values.speedup, speedups)
    cli_predict.print(values, function()
      local file = run_file.open_own(current_file())
      local window = file:sql(WINDOW, profiles.range_name(count))[1]
      return { window and cut.part(file, { { window.start_ns, window.end_ns } }) or file }
    end, true)
  end
end

return profiles
