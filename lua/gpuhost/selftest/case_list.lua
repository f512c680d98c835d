-- What the lists in cases/ are written with.
local json = require("gpuhost.base.json")

local case_list = {}

---@class gpuhost.OpCase
---@field id string
---@field op string
---@field args any[] a table with `input` stands for a tensor, and one with `is_nil` for nil
---@field domain "f"|"i"|"b"
---@field dtypes gpuhost.Dtype[]
---@field is_large boolean
---@field family? string the name of its file in cases/

---A tensor argument. Its values are exact in every type of the case, so one reference serves them all.
---@param kind string
---@return fun(shape: integer[], limit?: integer): table
local function spec(kind)
  return function(shape, limit)
    return { input = kind, shape = shape, limit = limit }
  end
end
case_list.any, case_list.positive, case_list.nonzero = spec("any"), spec("positive"), spec("nonzero")
case_list.mask, case_list.index = spec("mask"), spec("index")
case_list.targets = spec("targets") -- as index, but every fifth is -1
case_list.rounded = spec("rounded") -- few different values, so that many are equal
case_list.NIL = { is_nil = true }

---@param dtype gpuhost.Dtype
---@param shape integer[]
---@return table
function case_list.typed(dtype, shape)
  return { input = "any", shape = shape, dtype = dtype }
end

local DOMAINS = { f = { "f32", "bf16", "f16" }, i = { "i32", "i64" }, b = { "bool" } }

---An empty list. `add` takes a letter for each family of types (f floats, i integers, b bool), the operator and its
---arguments. Cases added after `is_large` is set have no stored fixture.
---@return { cases: gpuhost.OpCase[], is_large: boolean, add: fun(domains: string, op: string, ...: any) }
function case_list.new()
  local list = { cases = {}, is_large = false }
  function list.add(domains, op, ...)
    local arguments = json.encode({ ... }):gsub('[" ]', ""):gsub("input:", ""):gsub("shape:", "")
    for domain in domains:gmatch(".") do
      table.insert(list.cases, {
        id = ("%s %s %s"):format(op, domain, arguments),
        op = op,
        args = { ... },
        domain = domain,
        dtypes = DOMAINS[domain],
        is_large = list.is_large,
      })
    end
  end
  return list
end

return case_list
