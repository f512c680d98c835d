-- Tensors in and out of safetensors files: the header's length in 8 bytes, the header as JSON, and then the elements.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local binary = require("gpuhost.files.binary")
local check = require("gpuhost.base.check")
local data_files = require("gpuhost.session.data_files")
local devices = require("gpuhost.device")
local dispatch = require("gpuhost.tensor.dispatch")
local host = require("gpuhost.base.host")
local json = require("gpuhost.base.json")
local json_reader = require("gpuhost.base.json_reader")
local log = require("gpuhost.base.log")
local recording = require("gpuhost.session.recording")
local scope = require("gpuhost.tensor.scope")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local text = require("gpuhost.base.text")

local safetensors = {}

local LENGTH_BYTES, MAX_HEADER_BYTES, PIECE_BYTES, METADATA = 8, 1e8, 2 ^ 20, "__metadata__"
local DTYPES = { F32 = "f32", BF16 = "bf16", F16 = "f16", I64 = "i64", I32 = "i32", BOOL = "bool" }
local piece = ffi.new("char[?]", PIECE_BYTES)

---@class gpuhost.StoredTensor
---@field name string
---@field dtype string as the file spells it; one that gpuhost lacks fails only if it is loaded
---@field shape integer[]
---@field first integer bytes from the end of the header
---@field last integer

---@param file gpuhost.BinaryFile
---@return table header
---@return table<table, gpuhost.JsonLayout> layouts
---@return integer data_offset
local function read_header(file)
  local start = file:read(0, LENGTH_BYTES)
  if #start < LENGTH_BYTES then
    file:fail("it is cut off: it has only %d bytes", #start)
  end
  local length = tonumber(ffi.cast("const uint64_t *", start)[0]) --[[@as integer]]
  if start == "version " then
    file:fail("it looks like a Git LFS pointer; fetch the real file with git lfs pull")
  elseif length < 2 or length > MAX_HEADER_BYTES then
    file:fail("it is not a safetensors file: it claims a header of %.0f bytes", length)
  elseif LENGTH_BYTES + length > file.size_bytes then
    file:fail("it is cut off in its header, with %d of at least %d bytes", file.size_bytes, LENGTH_BYTES + length)
  end
  local ok, header, layouts = pcall(json_reader.read, file:read(LENGTH_BYTES, length), "header")
  if not ok then
    file:fail("in its header, %s", tostring(header):gsub("^header:%d+: ", ""))
  elseif not (layouts[header] or {}).keys then
    file:fail("its header is not a JSON object")
  end
  return header, layouts, LENGTH_BYTES + length
end

---@param file gpuhost.BinaryFile
---@param name string
---@param entry table from the header
---@param layouts table<table, gpuhost.JsonLayout>
---@return gpuhost.StoredTensor
local function check_entry(file, name, entry, layouts)
  local function is_sizes(list)
    return layouts[list]
      and layouts[list].count
        == #tables.filter(list, function(size)
          return check.is_integer(size) and size >= 0
        end)
  end
  local dtype, shape, offsets = entry.dtype, entry.shape, entry.data_offsets
  if
    type(dtype) ~= "string"
    or not (is_sizes(shape) and is_sizes(offsets))
    or #offsets ~= 2
    or offsets[2] < offsets[1]
  then
    file:fail("tensor '%s' needs a dtype, a shape of sizes and two data_offsets", name)
  elseif #shape > C.GH_MAX_RANK then
    file:fail("tensor '%s' has more than %d axes", name, C.GH_MAX_RANK)
  end
  local span_bytes = offsets[2] - offsets[1]
  local size_bytes = DTYPES[dtype] and C.gh_dtype_size(tensor.DTYPE_CODES[DTYPES[dtype]])
  for _, size in ipairs(size_bytes and shape or {}) do
    size_bytes = size_bytes * size
  end
  if size_bytes and size_bytes >= 2 ^ 53 then
    file:fail("tensor '%s' has too many elements", name)
  elseif size_bytes and size_bytes ~= span_bytes then
    local problem = "tensor '%s' is %s %s, or %d bytes, but its offsets span %d"
    file:fail(problem, name, DTYPES[dtype], tensor.shape_text(shape), size_bytes, span_bytes)
  end
  return { name = name, dtype = dtype, shape = shape, first = offsets[1], last = offsets[2] }
end

---Sorts the tensors by their offsets. The format has them fill the rest of the file exactly.
---@param file gpuhost.BinaryFile
---@param stored gpuhost.StoredTensor[]
---@param data_bytes integer
local function check_coverage(file, stored, data_bytes)
  table.sort(stored, function(a, b)
    return a.first < b.first or a.first == b.first and a.last < b.last
  end)
  local covered = 0
  for _, entry in ipairs(stored) do
    if entry.first ~= covered then
      local message = "tensor '%s' %s"
      file:fail(message, entry.name, entry.first < covered and "overlaps another" or "follows a gap in the data")
    elseif entry.last > data_bytes then
      local message = "it is cut off in tensor '%s', with %d of %d bytes of data"
      file:fail(message, entry.name, data_bytes, stored[#stored].last)
    end
    covered = entry.last
  end
  if covered < data_bytes then
    file:fail("it has %d bytes after its last tensor", data_bytes - covered)
  end
end

---Fills a new tensor from a file that has its elements in row-major order.
---@param file gpuhost.BinaryFile
---@param offset integer
---@param values gpuhost.Tensor
---@return integer end_offset
function safetensors.read_elements(file, offset, values)
  local size_bytes = values:numel() * values:element_size()
  for done = 0, devices.get(values.device).is_dry and -1 or size_bytes - 1, PIECE_BYTES do
    local count = math.min(PIECE_BYTES, size_bytes - done)
    file:check(C.gh_file_read(file.stream, offset + done, piece, count))
    file:check(C.gh_tensor_upload(values.handle, done, piece, count))
  end
  return offset + size_bytes
end

---@param file gpuhost.BinaryFile
---@return gpuhost.StoredTensor[]
---@return table<string, string> metadata
---@return integer data_offset
local function read_contents(file)
  local header, layouts, data_offset = read_header(file)
  local stored, metadata = {}, header[METADATA] or {}
  for _, name in ipairs(layouts[header].keys) do
    if not (layouts[header[name]] or {}).keys and (name ~= METADATA or header[name]) then
      file:fail("'%s' in its header is not an object", name)
    end
    stored[#stored + 1] = name ~= METADATA and check_entry(file, name, header[name], layouts) or nil
  end
  for _, key in ipairs(layouts[metadata] and layouts[metadata].keys or {}) do
    if type(metadata[key]) ~= "string" then
      file:fail("its metadata '%s' is not a string", key)
    end
  end
  check_coverage(file, stored, file.size_bytes - data_offset)
  recording.note_data_file(file.path)
  return stored, metadata, data_offset
end

---@param file gpuhost.BinaryFile
---@param entry gpuhost.StoredTensor
---@return gpuhost.Dtype
local function dtype_of(file, entry)
  return DTYPES[entry.dtype]
    or file:fail("tensor '%s' is %s; gpuhost has F32, BF16, F16, I64, I32 and BOOL", entry.name, entry.dtype)
end

---@param file gpuhost.BinaryFile
---@param device gpuhost.Device
---@param filter? fun(name: string): any
---@return table<string, gpuhost.Tensor>, table<string, string>
local function read(file, device, filter)
  local stored, metadata, data_offset = read_contents(file)
  local tensors = {}
  for _, entry in ipairs(stored) do
    if not filter or filter(entry.name) then
      tensors[entry.name] = dispatch.allocate(entry.shape, dtype_of(file, entry), device.name)
      safetensors.read_elements(file, data_offset + entry.first, tensors[entry.name])
    end
  end
  return tensors, metadata
end

---What a file holds, once it is known to be whole.
---@param path string
---@return gpuhost.StoredTensor[]
function safetensors.list(path)
  local file = binary.open(path, "load")
  return (file:closing(read_contents))
end

---Fills contiguous tensors of the right shapes, converting one at a time, so that a large model needs no room for a
---second copy.
---@param path string
---@param targets table<string, gpuhost.Tensor> by their names in the file
function safetensors.fill(path, targets)
  local file = binary.open(path, "load")
  file:closing(function()
    local stored, _, data_offset = read_contents(file)
    for _, entry in ipairs(stored) do
      local target = targets[entry.name]
      if target and target.dtype == dtype_of(file, entry) then
        safetensors.read_elements(file, data_offset + entry.first, target)
      elseif target then
        scope.run(function()
          local values = dispatch.allocate(entry.shape, dtype_of(file, entry), target.device)
          safetensors.read_elements(file, data_offset + entry.first, values)
          target:detach():copy_(values)
        end)
      end
    end
  end)
end

---Loads the tensors of a safetensors file: all, or those whose names `filter` accepts.
---@param path string
---@param options? { device?: string, filter?: fun(name: string): any }
---@return table<string, gpuhost.Tensor> tensors by name
---@return table<string, string> metadata
function safetensors.load(path, options)
  local checked = check.options(options, { device = check.text, filter = check.callable })
  local device = devices.get(checked.device)
  local file = binary.open(check.text(path, "the path"), "load")
  return scope.run(file.closing, file, read, device, checked.filter)
end

---@param map any
---@param role string
---@return string[]
local function names_of(map, role)
  for name in pairs(check.table(map, role)) do
    check.text(name, "each name in " .. role)
  end
  return tables.sorted_keys(map)
end

---@param file gpuhost.BinaryFile
---@param tensors table<string, gpuhost.Tensor>
---@param metadata table<string, string|number>
local function write(file, tensors, metadata)
  local names, header, notes, offset = names_of(tensors, "the tensors"), {}, {}, 0
  local function unicode(value)
    return text.valid_utf8(value) == value and value or file:fail("'%s' is not valid UTF-8", value)
  end
  for _, key in ipairs(names_of(metadata, "the metadata")) do
    local value = metadata[key]
    notes[unicode(key)] = type(value) == "number" and text.exact(value)
      or unicode(check.text(value, "metadata '" .. key .. "'"))
  end
  for _, name in ipairs(names) do
    tensor.check(tensors[name], "'" .. name .. "'")
  end
  table.sort(
    names,
    function(a, b) -- Wider types come first, so that every tensor is aligned for readers that map the file.
      local narrower = tensors[b]:element_size() - tensors[a]:element_size()
      return narrower < 0 or narrower == 0 and a < b
    end
  )
  for _, name in ipairs(names) do
    local x, first = tensors[name], offset
    offset = first + x:numel() * x:element_size()
    header[unicode(name)] = { dtype = x.dtype:upper(), shape = x:shape(), data_offsets = { first, offset } }
  end
  if header[METADATA] then
    file:fail("the format reserves the name '%s'", METADATA)
  end
  header[METADATA] = next(notes) and notes
  local encoded = json.encode(json.object(header))
  encoded = encoded .. (" "):rep(-#encoded % LENGTH_BYTES)
  file:append(ffi.new("uint64_t[1]", #encoded), LENGTH_BYTES)
  file:append(encoded, #encoded)
  for _, name in ipairs(names) do
    local values, size_bytes = tensors[name]:detach():contiguous(), tensors[name]:numel() * tensors[name]:element_size()
    for done = 0, size_bytes - 1, PIECE_BYTES do
      local count = math.min(PIECE_BYTES, size_bytes - done)
      file:check(C.gh_tensor_download(values.handle, done, piece, count))
      file:append(piece, count)
    end
  end
  file:check(C.gh_draft_seal(file.draft))
  file:check(C.gh_draft_publish(file.draft, true))
end

---Saves tensors by name, with optional metadata. The file appears whole or not at all. A dry run saves nothing.
---@param path string
---@param tensors table<string, gpuhost.Tensor>
---@param metadata? table<string, string|number> numbers are stored as text
function safetensors.save(path, tensors, metadata)
  check.text(path, "the path")
  if host.settings().dry_run then
    return log.info("a dry run has no values, so '%s' is not saved", path)
  end
  local file = binary.create(path, "save", C.GH_DRAFT_DURABLE + C.GH_DRAFT_RESTARTS)
  scope.run(file.closing, file, write, tensors, metadata or {})
  data_files.exclude(path)
end

return safetensors
