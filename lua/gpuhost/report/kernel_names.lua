-- What a kernel's name says: its short form, and whether it moves data between GPUs.
local tables = require("gpuhost.base.tables")

local kernel_names = {}

-- Lua's patterns take quadratic time on some text, so a longer name is judged by its start.
local MOST_BYTES, MOST_ARGUMENTS = 4096, 3

---@param list string
---@return table<string, true>
local function set_of(list)
  local set = {}
  for word in list:gmatch("%S+") do
    set[word] = true
  end
  return set
end

local TYPES = set_of(
  "float double Half BFloat16 __half __nv_bfloat16 half_t bfloat16_t __hip_bfloat16 Float8_e4m3fn Float8_e5m2 "
    .. "__nv_fp8_e4m3 float_e4m3_t long int bool char short"
)
-- What nearly every kernel of its family has.
local FILLER = set_of(
  "void const unsigned signed true false operator lambda auto ul u l Array array tuple C Int integral_constant "
    .. "OffsetCalculator TrivialOffsetCalculator LoadWithoutCast StoreWithoutCast gpu_kernel_impl "
    .. "gpu_kernel_impl_nocast BinaryFunctor AUnaryFunctor BUnaryFunctor ReduceOp func_wrapper_t TensorListMetadata "
    .. "TensorListScalarListMetadata enable_if type Tuple Layout"
)

---The name in a symbol that the tool could not demangle, as on ROCm those with bf16.
---@param symbol string
---@return string?
local function mangled_name(symbol)
  local parts, at = {}, symbol:match("^_Z[NL]?()")
  for _ = 1, symbol:find("^_ZN") and math.huge or 1 do
    local digits, first = symbol:match("^L?(%d%d?%d?)()", at)
    if not digits then
      break
    end
    at = first + tonumber(digits)
    parts[#parts + 1] = symbol:sub(first, at - 1)
  end
  return parts[1] and table.concat(parts, "::")
end

---A C++ function's name with its namespaces, and its template arguments.
---@param name string
---@return string? qualified nil if it is no such name
---@return string arguments
local function split(name)
  name = name:sub(1, MOST_BYTES):gsub("%(anonymous namespace%)::", ""):gsub("<unnamed>::", "")
  name = name:gsub("^[%w_:]+%b<>::[%w_]+ ", ""):gsub("^void ", "")
  if name:find("^_Z") then
    return mangled_name(name), ""
  end
  local qualified, rest = name:match("^([%a_][%w_:]*)(.*)$")
  if not qualified or not (rest == "" or rest:find("^[<(]")) then
    return nil, ""
  end
  return qualified, rest:match("^%b<>") or rest:match("^<.*") or ""
end

---@param name string
---@return string
function kernel_names.short(name)
  local qualified, arguments = split(name)
  if not qualified then
    return (name:gsub("^void ", ""))
  end
  -- A lambda's parameters have the type of the data, and a function's have nothing of use.
  arguments = arguments:gsub(">::", ">,"):gsub("lambda%(([^()]*)%)", ",%1,"):gsub("%b()", " ")
  local kept, first_type = {}, nil
  for word, follower in arguments:gmatch("%f[%w_]([%a_][%w_]*)(:?:?)") do
    if TYPES[word] then
      first_type = first_type or word
    elseif follower ~= "::" and not FILLER[word] and #kept < MOST_ARGUMENTS and not tables.contains(kept, word) then
      kept[#kept + 1] = word
    end
  end
  kept[#kept + 1] = first_type
  return (qualified:match("[%w_]+$") or qualified) .. (kept[1] and "<" .. table.concat(kept, ", ") .. ">" or "")
end

---Adds to each short name the first of the name's words that tell it from the others.
---@param group { short: string, words: string[] }[] with equal short names
---@param from integer the first word in which they may differ
local function tell_apart(group, from)
  for at = from, math.huge do
    local by_word, order = {}, {}
    for _, member in ipairs(group) do
      local word = member.words[at] or ""
      order[#order + 1], by_word[word] = not by_word[word] and word or nil, by_word[word] or {}
      table.insert(by_word[word], member)
    end
    if order[2] then
      for _, word in ipairs(order) do
        for _, member in ipairs(by_word[word]) do
          member.short = member.short .. (word ~= "" and " " .. word or "")
        end
        if by_word[word][2] then
          tell_apart(by_word[word], at + 1)
        end
      end
      return
    elseif order[1] == "" then
      for i = 2, #group do
        group[i].short = ("%s (%d)"):format(group[i].short, i)
      end
      return
    end
  end
end

---Gives each row a `short_name` that no other of them has.
---@param rows { name: string, short_name: string? }[] with different names
function kernel_names.shorten_all(rows)
  local groups = {}
  for _, row in ipairs(rows) do
    row.short_name = kernel_names.short(row.name)
    groups[row.short_name] = groups[row.short_name] or {}
    table.insert(groups[row.short_name], { row = row, short = row.short_name })
  end
  for _, group in pairs(groups) do
    if group[2] then
      for _, member in ipairs(group) do
        local name = member.row.name:sub(1, MOST_BYTES)
        member.words = tables.words(name, name:find("^_Z") and "[%u_]%l*%d*" or "[#%-]?[%w_]+")
      end
      tell_apart(group, 1)
      for _, member in ipairs(group) do
        member.row.short_name = member.short
      end
    end
  end
end

-- Patterns for a function's qualified name, in lower case. Each contains one of COMMUNICATION_HINTS.
local COMMUNICATION = {
  "%f[%a][nr]ccl.*kernel",
  "%f[%a]msccl",
  "%f[%a]oneccl",
  "nvshmem",
  "all_?reduce", -- PyTorch's symmetric memory, FlashInfer, TensorRT-LLM, QuickReduce
  "all_?gather",
  "reduce_?scatter",
  "all_?to_?all",
  "cross_device_reduce", -- vLLM, SGLang and AITER
  "multimem_",
  "symmetric_memory::",
}
-- DeepEP's kernels have plain names, in these namespaces.
local EXPERT_SPACES, EXPERT_KERNELS =
  { "deep_ep::", "intranode::", "internode::", "internode_ll::" }, { "dispatch", "combine", "notify", "barrier" }

-- Words of which the name of any such kernel has one.
kernel_names.COMMUNICATION_HINTS =
  tables.words("ccl nvshmem reduce gather toall to_all multimem symmetric deep_ep ranode ernode")

---@param name string
---@param patterns string[]
---@return boolean
local function has_any(name, patterns)
  return tables.find(patterns, function(pattern)
    return name:find(pattern)
  end) ~= nil
end

---Inductor names a fused kernel after the operators near it, which may be collectives.
---@param name string
---@return boolean
function kernel_names.is_communication(name)
  local qualified = (split(name) or name:sub(1, MOST_BYTES)):lower()
  if qualified:find("^triton_") then
    return false
  end
  return has_any(qualified, COMMUNICATION)
    or has_any(qualified, EXPERT_SPACES) and has_any(qualified, EXPERT_KERNELS) and not qualified:find("layout")
end

return kernel_names
