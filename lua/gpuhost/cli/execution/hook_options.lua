-- The --profile-* options, and the environment variables that stand in for them.
local errors = require("gpuhost.base.errors")
local option = require("gpuhost.base.option")
local run_options = require("gpuhost.session.run_options")
local tables = require("gpuhost.base.tables")

local hook_options = {}

local OFF = -1

---An option's value from its flag, or else from the first of its variables that is not empty.
---@param declared gpuhost.CheckedOption
---@param values table<string, any>
---@return any value
---@return string? origin the flag or the variable
local function look_up(declared, values)
  if values[declared.key] then
    return values[declared.key], declared.flag
  end
  local suffix = declared.key:upper()
  local original = suffix == "PROFILE_DIR" and "NANOCHAT_TORCH_PROFILE_DIR" or nil
  for _, variable in ipairs({ "GPUHOST_" .. suffix, "NANOCHAT_" .. suffix, original }) do
    local given = os.getenv(variable) or ""
    if given ~= "" then
      return option.value(tables.merge(declared, { flag = variable }), { given }), variable
    end
  end
  return nil
end

---Raises a usage error for a bad variable, or a stop before the start.
---@param values table<string, any> the host's options; each hook's value becomes the one in effect, or nil if it is off
---@return gpuhost.HookPlan? plan nil if all hooks are off
function hook_options.plan(values)
  local plan = { given = {}, traces_whole_script = values.trace }
  for _, declared in ipairs(run_options.HOOKS) do
    local key, value, origin = declared.key:match("_(.*)"), look_up(declared, values)
    if value and value ~= OFF and value ~= "" and value ~= tostring(OFF) then
      plan[key], plan.given[key] = value, ("%s=%s"):format(origin, value)
    end
    values[declared.key] = plan[key]
  end
  if plan.start and plan.stop and plan.stop < plan.start then
    errors.usage("%s is before %s, so no step would be captured", plan.given.stop, plan.given.start)
  end
  return next(plan.given) and plan or nil
end

return hook_options
