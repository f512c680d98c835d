-- A kernel's parameters, from a compiler (headers/signature.cuh) or from a declaration.
local check = require("gpuhost.base.check")
local tables = require("gpuhost.base.tables")

local signature = {}

---@class gpuhost.ScalarType
---@field name string as C writes it
---@field size_bytes integer
---@field aliases string Triton's name, and others
---@field dtype gpuhost.Dtype? of the tensors that hold it
---@field least number? with `limit`: an integer's range, without its end
---@field limit number?

---@class gpuhost.Parameter
---@field type gpuhost.ScalarType? its own, or its target's; nil for a struct, a vector or void
---@field is_pointer boolean
---@field is_const boolean
---@field size_bytes integer
---@field alignment integer a pointer's target's

---@return gpuhost.ScalarType
local function integer(name, bits, aliases, dtype)
  local least = name:match("^u") and 0 or -2 ^ (bits - 1)
  return {
    name = name,
    size_bytes = bits / 8,
    aliases = aliases,
    dtype = dtype,
    least = least,
    limit = least + 2 ^ bits,
  }
end

---@type gpuhost.ScalarType[]
local TYPES = {
  { name = "bool", size_bytes = 1, aliases = "i1,u1", dtype = "bool" },
  integer("int8_t", 8, "i8,char,signed char"),
  integer("uint8_t", 8, "u8,unsigned char"),
  integer("int16_t", 16, "i16,short"),
  integer("uint16_t", 16, "u16,unsigned short"),
  integer("int", 32, "i32,int32_t", "i32"),
  integer("unsigned", 32, "u32,uint32_t,unsigned int", "i32"),
  integer("int64_t", 64, "i64,long,long long,ptrdiff_t", "i64"),
  integer("uint64_t", 64, "u64,unsigned long,unsigned long long,size_t", "i64"),
  { name = "__half", size_bytes = 2, aliases = "fp16,f16,half", dtype = "f16" },
  { name = "__nv_bfloat16", size_bytes = 2, aliases = "bf16,nv_bfloat16", dtype = "bf16" },
  { name = "float", size_bytes = 4, aliases = "fp32,f32", dtype = "f32" },
  { name = "double", size_bytes = 8, aliases = "fp64,f64" },
}

local BY_NAME = {}
for _, scalar in ipairs(TYPES) do
  for name in (scalar.name .. "," .. scalar.aliases):gmatch("[^,]+") do
    BY_NAME[name] = scalar
  end
end

---@param symbol string the mangled name of gh_signature for the kernel
---@return gpuhost.Parameter[]
function signature.decode(symbol)
  local parameters = {}
  for digits in symbol:gmatch("Ly(%d+)E") do
    local code = tonumber(digits)
    parameters[#parameters + 1] = {
      is_pointer = code % 4 > 0,
      is_const = code % 4 == 2,
      type = TYPES[math.floor(code / 4) % 16],
      alignment = math.floor(code / 64) % 4096,
      size_bytes = math.floor(code / 64 / 4096),
    }
  end
  return parameters
end

---@param declaration any such as "const float *x", or Triton's "*fp32" and, for const, "*kfp32"
---@return gpuhost.Parameter
local function parse_parameter(declaration)
  local in_c = check.text(declaration, "each parameter"):gsub("^%s*%*k(%w+)", "const %1 *")
  local bare = in_c:gsub("%f[%w_]const%f[^%w_]", "")
  local is_pointer = bare:find("*", 1, true) ~= nil
  local words = bare:gsub("__restrict_*", ""):gsub("[*%s]+", " "):match("^ ?(.-) ?$")
  local name = (BY_NAME[words] or words == "void") and words or words:match("^(.*) [%a_][%w_]*$") or words
  local scalar = BY_NAME[name]
  if not scalar and not (is_pointer and name == "void") then
    local message = "the signature has '%s', which is neither a number type of C or Triton nor a pointer to one"
    check.fail(message, declaration)
  end
  if bare:find("%*.*%*") then
    return { is_pointer = true, is_const = false, size_bytes = 8, alignment = 8 }
  end
  return {
    type = scalar,
    is_pointer = is_pointer,
    is_const = in_c:match("%f[%w_]const%f[^%w_].*%*") ~= nil,
    size_bytes = is_pointer and 8 or scalar.size_bytes,
    alignment = scalar and scalar.size_bytes or 1,
  }
end

---@param declared any the parameters, between commas or in a list
---@return gpuhost.Parameter[]
function signature.parse(declared)
  local list = declared
  if type(declared) == "string" then
    list = {}
    for declaration in (declared:match("^%s*%((.*)%)%s*$") or declared):gmatch("%s*([^,%s][^,]*)") do
      list[#list + 1] = declaration
    end
  end
  local is_list = check.is_plain_table(list) and (#list > 0 or not next(list))
  check.that(is_list, declared, "the signature", "a string or a list")
  return tables.map(list, parse_parameter)
end

---@param parameter gpuhost.Parameter
---@return string
function signature.describe(parameter)
  if not parameter.type and not parameter.is_pointer then
    return ("%d-byte struct"):format(parameter.size_bytes)
  end
  local name = parameter.type and parameter.type.name or "void"
  return (parameter.is_const and "const " or "") .. name .. (parameter.is_pointer and " *" or "")
end

---@param parameters gpuhost.Parameter[]
---@return string
function signature.text(parameters)
  return "(" .. table.concat(tables.map(parameters, signature.describe), ", ") .. ")"
end

return signature
