-- PARAM's config grammar: operators, each with configs, in which every build case runs every input case.
local inputs = require("gpuhost.opbench.inputs")
local log = require("gpuhost.base.log")
local tables = require("gpuhost.base.tables")
local template = require("gpuhost.opbench.template")
local text = require("gpuhost.base.text")

local param_config = {}

local OPERATOR_KEYS =
  { "config", "lua", "input_iterator", "build_iterator", "input_data_generator", "build_data_generator" }
local EXPANDS = { DefaultConfigIterator = false, RangeConfigIterator = true }

---@alias gpuhost.Combination { id: string, template: gpuhost.Template, index: integer }

---@type gpuhost.Combination
local NO_BUILD = {
  id = "0",
  index = 0,
  template = {
    count = 1,
    at = function()
      return { args = {}, kwargs = {} }
    end,
  },
}

---The combinations of a list of build or input cases, under PARAM's ids.
---@param plan gpuhost.Plan
---@param node gpuhost.ConfigNode
---@param expands boolean
---@param repeats integer how many cases each combination will give, at least
---@return gpuhost.Combination[]
local function combinations(plan, node, expands, repeats)
  local list = {}
  for position, case in ipairs(node:items()) do
    local read, own_id = template.read(case, expands), case:at("id")
    local id = own_id.value == nil and position - 1
      or type(own_id.value) == "number" and own_id:integer()
      or own_id:word()
    plan:reserve((#list + read.count) * repeats, case)
    for index = 0, read.count - 1 do
      list[#list + 1] = { id = expands and id .. "_" .. index or tostring(id), template = read, index = index }
    end
  end
  return list
end

---@param operator gpuhost.CaseOperator
---@param id string without the operator
---@param build gpuhost.Inputs
---@param input gpuhost.Combination
---@return gpuhost.Case
local function new_case(operator, id, build, input)
  local case = { id = operator.name .. "|" .. id, operator = operator, build = build }
  function case.inputs()
    return input.template.at(input.index)
  end
  function case.params()
    local is_schema = operator.name:match("^aten::") and not operator.lua
    local built = not is_schema and inputs.describe(build) or ""
    return { id = id, inputs = inputs.describe(case.inputs()), build = built ~= "" and built or nil }
  end
  return case
end

---@param node gpuhost.ConfigNode an operator's entry
---@param key string
---@param default string
---@return string
local function setting(node, key, default)
  return node.value[key] == nil and default or node:at(key):text()
end

---@param plan gpuhost.Plan
---@param name string
---@param node gpuhost.ConfigNode
---@param build_id string? "CONFIG|BUILD" in place of the positions
local function add_operator(plan, name, node, build_id)
  node:expect_object(OPERATOR_KEYS)
  local operator, expands = { name = name, target = name, lua = node.value.lua ~= nil and node:at("lua") or nil }, {}
  for _, config_kind in ipairs({ "build", "input" }) do
    local iterator = setting(node, config_kind .. "_iterator", "DefaultConfigIterator")
    expands[config_kind] = EXPANDS[iterator]
    if expands[config_kind] == nil then
      local reason = "its cases come from '%s', an iterator written in Python that gpuhost does not have%s"
      local hint = text.suggestion(iterator, tables.sorted_keys(EXPANDS))
      table.insert(plan.refused, { id = name, reason = reason:format(iterator, hint) })
      return
    end
    local generator = setting(node, config_kind .. "_data_generator", "DefaultDataGenerator")
    if not generator:match("%f[%w]DefaultDataGenerator$") then
      operator.obstacle = ("its data comes from '%s', a generator that gpuhost does not have"):format(generator)
    end
  end

  local configs, count_before = node:at("config"), #plan.cases
  configs:expect(configs:is_list(), "a list of { build, input }")
  for position, config in ipairs(configs:items()) do
    config:expect_object({ "build", "input" })
    local builds, input_cases = combinations(plan, config:at("build"), expands.build, 1), config:at("input")
    input_cases:expect(input_cases:is_list(), "a list of { args, kwargs }")
    builds[1] = builds[1] or NO_BUILD
    local all_inputs = combinations(plan, input_cases, expands.input, #builds)
    for _, build in ipairs(#all_inputs > 0 and builds or {}) do
      local prefix, built = build_id or position - 1 .. "|" .. build.id, build.template.at(build.index)
      for _, input in ipairs(all_inputs) do
        plan:add(new_case(operator, prefix .. "|" .. input.id, built, input), config)
      end
    end
  end
  if #plan.cases == count_before then
    log.warning("%sthis operator has no input cases", node:where())
  end
end

---Adds the cases of a config, or of the batch that PARAM hands to a child process.
---@param plan gpuhost.Plan
---@param root gpuhost.ConfigNode an object
function param_config.add(plan, root)
  if root.value.op_name ~= nil or root.value.op_info ~= nil then
    root:expect_object({ "op_name", "op_info", "build_id", "config_build_id", "run_options" })
    local build_id = setting(root, "config_build_id", setting(root, "build_id", ""))
    build_id = build_id:match("^[%w_]+[:|][%w_]+$")
    if root.value.run_options ~= nil then
      log.info("%sthe command line takes the place of these", root:at("run_options"):where())
    end
    return add_operator(plan, root:at("op_name"):word(), root:at("op_info"), build_id and (build_id:gsub(":", "|")))
  end
  for _, name in ipairs(root:keys()) do
    local node = root:at(name)
    if not name:match("^[^%c|]+$") then
      node:fail("an operator's name cannot be empty, or hold | or a control character")
    end
    add_operator(plan, name, node)
  end
end

return param_config
