-- What a cubin or a PTX text says about its kernels. NVIDIA does not document these parts of a cubin.
local errors = require("gpuhost.base.errors")
local ptx = require("gpuhost.kernel.ptx")
local tables = require("gpuhost.base.tables")

local image = {}

---@class gpuhost.KernelImage
---@field symbol string
---@field arch integer such as 90
---@field parameter_sizes integer[]
---@field max_threads integer? its launch bound
---@field required_threads integer? the only size of block that it takes
---@field registers integer? this and the rest are unknown for PTX
---@field shared_bytes integer?
---@field local_bytes integer?

local EM_CUDA, ENTRY_FLAG, NO_BITS, RESERVED_SHARED_BYTES = 190, 0x10, 8, 1024
local MAX_THREADS, REQUIRED_THREADS, FRAME_SIZE, PARAMETER, REGISTERS, LARGE_PARAMETER =
  0x05, 0x10, 0x11, 0x17, 0x2f, 0x45

---A little-endian number at an offset from 0. Reading past the end is an error.
---@param data string
---@param offset number
---@param size_bytes integer
---@return integer
local function number_at(data, offset, size_bytes)
  assert(offset + size_bytes <= #data)
  local value = 0
  for i = size_bytes, 1, -1 do
    value = value * 256 + data:byte(offset + i)
  end
  return value
end

---@param data string
---@return table<string|integer, { size: integer, link: integer, data: string }> by name and by index
local function read_sections(data)
  assert(number_at(data, 18, 2) == EM_CUDA)
  assert(number_at(data, 32, 8) + number_at(data, 54, 2) * number_at(data, 56, 2) <= #data)
  local sections, count = {}, number_at(data, 60, 2)
  for index = 0, count - 1 do
    local at = number_at(data, 40, 8) + 64 * index
    local offset, size = number_at(data, at + 24, 8), number_at(data, at + 32, 8)
    assert(offset <= #data or number_at(data, at + 4, 4) == NO_BITS)
    local link, name_at = number_at(data, at + 40, 4), number_at(data, at, 4)
    sections[index] = { size = size, link = link, data = data:sub(offset + 1, offset + size), name_at = name_at }
  end
  for index = 0, count - 1 do
    sections[sections[number_at(data, 62, 2)].data:match("%Z*", sections[index].name_at + 1)] = sections[index]
  end
  return sections
end

---An entry is a format, an attribute and 16 bits: its value, or in format 4 the size of what follows.
---@param section { data: string }?
---@param visit fun(attribute: integer, word: fun(index: integer): integer)
local function each_attribute(section, visit)
  local data, at = section and section.data or "", 0
  local function word(index)
    return number_at(data, at + 4 + 4 * index, 4)
  end
  while at < #data do
    local is_sized = number_at(data, at, 1) == 4
    if is_sized then
      visit(number_at(data, at + 1, 1), word)
    end
    at = at + 4 + (is_sized and number_at(data, at + 2, 2) or 0)
  end
end

---@param data string
---@return table<string, gpuhost.KernelImage>
local function read_cubin(data)
  local sections, kernels, by_index = read_sections(data), {}, {}
  local arch = number_at(data, number_at(data, 8, 1) >= 8 and 49 or 48, 1)
  local symbols = sections[".symtab"]
  for index = 0, #symbols.data / 24 - 1 do
    if math.floor(number_at(symbols.data, 24 * index + 5, 1) / ENTRY_FLAG) % 2 == 1 then
      local symbol = sections[symbols.link].data:match("%Z*", number_at(symbols.data, 24 * index, 4) + 1)
      local shared = sections[".nv.shared." .. symbol]
      local shared_bytes = shared and math.max(shared.size - (arch >= 90 and RESERVED_SHARED_BYTES or 0), 0) or 0
      local kernel =
        { symbol = symbol, arch = arch, parameter_sizes = {}, shared_bytes = shared_bytes, local_bytes = 0 }
      each_attribute(sections[".nv.info." .. symbol], function(attribute, word)
        if attribute == PARAMETER or attribute == LARGE_PARAMETER then
          kernel.parameter_sizes[word(1) % 2 ^ 16 + 1] = attribute == PARAMETER and math.floor(word(2) / 2 ^ 18)
            or word(2) % 2 ^ 16
        elseif attribute == MAX_THREADS or attribute == REQUIRED_THREADS then
          kernel[attribute == MAX_THREADS and "max_threads" or "required_threads"] = word(0) * word(1) * word(2)
        end
      end)
      kernels[symbol], by_index[index] = kernel, kernel
    end
  end
  each_attribute(sections[".nv.info"], function(attribute, word)
    if (attribute == REGISTERS or attribute == FRAME_SIZE) and by_index[word(0)] then
      by_index[word(0)][attribute == REGISTERS and "registers" or "local_bytes"] = word(1)
    end
  end)
  return kernels
end

---@param directives string
---@param name string
---@return integer?
local function thread_directive(directives, name)
  local product
  for size in (directives:match("%." .. name .. "([%d,%s]*)") or ""):gmatch("%d+") do
    product = (product or 1) * tonumber(size)
  end
  return product
end

---@param declaration string such as " .align 8 .b8 name[16]"
---@return integer
local function parameter_bytes(declaration)
  local size_bytes = assert(tonumber(declaration:match("%.[bsuf](%d+)"))) / 8
  for count in declaration:gmatch("%[([%w%s]*)%]") do
    size_bytes = size_bytes * assert(tonumber(count))
  end
  return size_bytes
end

---No pattern here can fail after a long match, so the time is linear in any text.
---@param text string
---@return table<string, gpuhost.KernelImage>
local function read_ptx(text)
  local code, kernels = ptx.bare_code(text), {}
  local arch = assert(tonumber(code:match("%.target%s+sm_(%d+)")))
  for symbol, heading, ending in code:gmatch("%.entry%s+([%w_$]+)([^{;]*)(.?)") do
    local sizes = {}
    for declaration in heading:gmatch("%.param([^,)]*)") do
      sizes[#sizes + 1] = parameter_bytes(declaration)
    end
    if ending == "{" then -- The others are only declared.
      kernels[symbol] = {
        symbol = symbol,
        arch = arch,
        parameter_sizes = sizes,
        max_threads = thread_directive(heading, "maxntid"),
        required_threads = thread_directive(heading, "reqntid"),
      }
    end
  end
  return kernels
end

---@param data string
---@return boolean
function image.is_cubin(data)
  return data:sub(1, 4) == "\127ELF"
end

---Finds a kernel by its symbol or, if only one fits, by its name in C++.
---@param data string
---@param name string
---@param path string for messages
---@return gpuhost.KernelImage
function image.find(data, name, path)
  local ok, kernels = pcall(image.is_cubin(data) and read_cubin or read_ptx, data)
  if not ok then
    errors.raise("'%s' is not a whole cubin or PTX file", path)
  end
  local symbols, fitting, start = tables.sorted_keys(kernels), {}, "_Z" .. #name .. name
  for _, symbol in ipairs(symbols) do
    fitting[#fitting + 1] = symbol:sub(1, #start) == start and kernels[symbol] or nil
  end
  if not kernels[name] and #fitting ~= 1 then
    local known = #symbols > 0 and table.concat(symbols, ", ") or "none"
    local message = "'%s' has %s kernel named '%s'; it has %s"
    errors.raise(message, path, #fitting > 1 and "more than one" or "no", name, known)
  end
  return kernels[name] or fitting[1]
end

return image
