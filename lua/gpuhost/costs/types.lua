-- The types of elements, by the names that PyTorch and kernels give them.
local types = {}

---@class gpuhost.ElementType
---@field name string the key of its peak rate
---@field size number in bytes
---@field is_float boolean

local BY_NAME = {}

-- Our name, the size, and PyTorch's names in lower case, without spaces or a namespace.
for _, row in ipairs({
  { "f64", 8, "double complex<float> complexfloat" },
  { "f64", 16, "complex<double> complexdouble" },
  { "f32", 4, "float" },
  { "bf16", 2, "bfloat16" },
  { "f16", 2, "half" },
  { "fp8", 1, "float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu" },
  { "fp4", 1, "float4_e2m1fn_x2" },
  { "i64", 8, "long longint longlong __int64 longunsignedint unsignedlong" },
  { "i32", 4, "int unsignedint" },
  { "i16", 2, "short shortint shortunsignedint unsignedshort" },
  { "i8", 1, "char signedchar unsignedchar byte" },
  { "bool", 1, "bool" },
}) do
  local found = { name = row[1], size = row[2], is_float = row[1]:find("f") ~= nil }
  for name in row[3]:gmatch("%S+") do
    BY_NAME[name] = found
  end
end

---@param name any
---@return gpuhost.ElementType?
function types.named(name)
  return type(name) == "string" and BY_NAME[name:lower():gsub("^c10::", "")] or nil
end

local SCALAR_TYPES = { [5] = "half", [6] = "float", [7] = "double", [15] = "bfloat16" }

---The type that a number of c10::ScalarType stands for, if it is a usual float.
---@param number any
---@return gpuhost.ElementType?
function types.numbered(number)
  return types.named(SCALAR_TYPES[number])
end

-- Patterns for a kernel's name in lower case. The narrowest comes first, since such kernels also compute in float.
local HINTS = {
  { "float8_e4m3fn", "e4m3 e5m2 fp8 opaquetype<1u" },
  { "bfloat16", "bf16 bfloat16 nvjet_t _bbs_ opaquetype<2u" },
  { "half", "half f16 fp16 hgemm h884 h1688 h16816 nvjet_h _hhs_" },
  { "float", "float f32 sgemm scudnn nvjet_s _sb_ opaquetype<4u" },
  { "double", "double dgemm f64 opaquetype<8u" },
}

---The type that a kernel's name says it works on, for operators whose trace gives none.
---@param kernel string
---@return gpuhost.ElementType?
function types.of_kernel(kernel)
  kernel = kernel:lower()
  for _, hint in ipairs(HINTS) do
    for word in hint[2]:gmatch("%S+") do
      if kernel:find(word, 1, true) then
        return BY_NAME[hint[1]]
      end
    end
  end
  return nil
end

return types
