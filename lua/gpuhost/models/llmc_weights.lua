-- Reads llm.c's GPT-2 checkpoints: 256 int32 words, then the parameters by kind, each kind with all its layers.
local binary = require("gpuhost.files.binary")
local dispatch = require("gpuhost.tensor.dispatch")
local inputs = require("gpuhost.files.inputs")
local llmc = require("gpuhost.files.llmc")
local recording = require("gpuhost.session.recording")
local safetensors = require("gpuhost.tensor.safetensors")
local scope = require("gpuhost.tensor.scope")

local llmc_weights = {}

local MAGIC, HEADER_BYTES, word = llmc.MODEL, llmc.HEADER_BYTES, llmc.word
local VERSIONS = { [3] = { dtype = "f32", bytes = 4 }, [5] = { dtype = "bf16", bytes = 2 } }
local OTHER_FILES = {
  [llmc.TOKENS_16] = "a token file",
  [llmc.TOKENS_32] = "a token file",
  [llmc.TOKENIZER] = "a tokenizer",
  [20240327] = "a debug state",
}
-- The parts of a layer, with their outputs and, for a matrix, inputs, in widths.
local LAYER = {
  { "ln_1", 1 },
  { "attn.c_attn", 3, 1 },
  { "attn.c_proj", 1, 1 },
  { "ln_2", 1 },
  { "mlp.c_fc", 4, 1 },
  { "mlp.c_proj", 1, 4 },
}

---Whether a file is to be read as llm.c's: by its magic number, or by a name ending in .bin unless it is safetensors.
---@param path string
---@return boolean
function llmc_weights.claims(path)
  local start = inputs.head(path, 9)
  return word(start, 0) == MAGIC or path:match("%.bin$") ~= nil and start:sub(9) ~= "{"
end

---@param header string
---@param size_bytes integer of the file
---@return string? problem
local function check_header(header, size_bytes)
  local magic = word(header, 0)
  if header:sub(1, 2) == "PK" or header:sub(1, 2) == "\128\2" then
    return "it is a PyTorch pickle, which gpuhost does not read; use the model's safetensors"
  elseif OTHER_FILES[magic] then
    return ("it is %s, not a model"):format(OTHER_FILES[magic])
  elseif magic ~= MAGIC then
    return ("its magic number is %d, where an llm.c checkpoint has %d"):format(magic, MAGIC)
  elseif #header < HEADER_BYTES then
    return ("it is cut off in its header, with %d of %d bytes"):format(#header, HEADER_BYTES)
  elseif not VERSIONS[word(header, 1)] then
    return ("its version is %d; 3 (f32) and 5 (bf16) can be read"):format(word(header, 1))
  end
  local P, V, L, H, width, rows =
    word(header, 2), word(header, 3), word(header, 4), word(header, 5), word(header, 6), word(header, 7)
  if math.min(P, V, L, H, width) < 1 or rows < V then
    local sizes = "%d positions, %d tokens padded to %d, %d layers, %d heads and a width of %d"
    return "its header gives impossible sizes: " .. sizes:format(P, V, rows, L, H, width)
  end
  local expected = HEADER_BYTES + VERSIONS[word(header, 1)].bytes * width * (rows + P + L * (12 * width + 13) + 2)
  if size_bytes ~= expected then
    return ("it has %d bytes, but the sizes in its header need %.0f"):format(size_bytes, expected)
  end
  return nil
end

---@param file gpuhost.BinaryFile
---@return gpuhost.Gpt2Weights
local function read(file)
  local path, header, offset = file.path, file:read(0, HEADER_BYTES), HEADER_BYTES
  local problem = check_header(header, file.size_bytes)
  if problem then
    file:fail("%s", problem)
  end
  recording.note_data_file(path)
  local config = {}
  for i, key in ipairs({ "n_positions", "vocab_size", "n_layer", "n_head", "n_embd" }) do
    config[key] = word(header, i + 1)
  end

  local function take(...)
    local values = dispatch.allocate({ ... }, VERSIONS[word(header, 1)].dtype)
    offset = safetensors.read_elements(file, offset, values)
    return values
  end

  local width, tensors = config.n_embd, {}
  tensors["wte.weight"] = take(word(header, 7), width):slice(0, 0, config.vocab_size)
  tensors["wpe.weight"] = take(config.n_positions, width)
  for _, part in ipairs(LAYER) do
    local name, outputs, width_in = part[1], part[2] * width, part[3] and part[3] * width
    for i = 0, config.n_layer - 1 do
      tensors[("h.%d.%s.weight"):format(i, name)] = width_in and take(outputs, width_in):t() or take(outputs)
    end
    for i = 0, config.n_layer - 1 do
      tensors[("h.%d.%s.bias"):format(i, name)] = take(outputs)
    end
  end
  tensors["ln_f.weight"] = take(width)
  tensors["ln_f.bias"] = take(width)
  return { path = path, config = config, tensors = tensors }
end

---@param path string
---@return gpuhost.Gpt2Weights
function llmc_weights.read(path)
  local file = binary.open(path, "load")
  return (scope.run(file.closing, file, read))
end

return llmc_weights
