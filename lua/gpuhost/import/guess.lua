-- Says what a file that is no trace seems to be.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")

local guess = {
  HEAD_BYTES = 4096,
  UNKNOWN_FORMAT = "not a gpuhost run file, nor a report of Nsight Systems or Nsight Compute, nor a PyTorch trace",
}

local GZIP = "^\31\139"

-- Patterns for a file's first bytes, with what they mean. The first that matches is taken.
local SIGNS = {
  { "^%%PDF%-", "a PDF document" },
  { "^PK\3\4.*data%.pkl", "a PyTorch checkpoint" },
  { "^PK[\3\5][\4\6]", "a zip archive, so unpack it first" },
  { "^" .. ("."):rep(257) .. "ustar", "a tar archive, so unpack it first" },
  { "^\40\181\47\253", "compressed with zstd, so unpack it first" },
  { "^\2537zXZ", "compressed with xz, so unpack it first" },
  { "^BZh%d", "compressed with bzip2, so unpack it first" },
  { GZIP, "compressed twice, so unpack it with gunzip" },
  { "^\255\254", "UTF-16 text, so save it as UTF-8" },
  { "^\254\255", "UTF-16 text, so save it as UTF-8" },
  { "^\127ELF", "a program or library" },
  { "^\137PNG", "a PNG image" },
  { "^\255\216\255", "a JPEG image" },
  { "^GIF8", "a GIF image" },
  { "^\147NUMPY", "a NumPy array" },
  { "^\137HDF", "an HDF5 file" },
  { "^GGUF", "a GGUF model" },
  { "^PAR1", "a Parquet table" },
  { "^PERFILE2", "a recording of Linux perf" },
  { "^SQLite format 3", "an SQLite database" },
  { "^....%z%z%z%z{", "a safetensors file" },
  { "^\128[\2-\5].*segments", "a Python pickle, perhaps a snapshot of PyTorch's memory" },
  { "^\128[\2-\5]", "a Python pickle" },
  { "^version https://git%-lfs", "a Git LFS pointer, so fetch the file with git lfs pull" },
  { "==PROF==", "ncu's output without a table, which --csv asks for" },
}

local TEXT_SIGNS = {
  { "^%s*$", "blank" },
  { "^%s*<!?[DdHh][OoTt][CcMm]", "an HTML page" },
  { "^%s*<", "XML" },
  { '^%s*[{%[].*"ph"%s*:', "a trace in Chrome's format from another tool than PyTorch" },
  { '^%s*{.*"traceEvents"', "a trace in Chrome's format from another tool than PyTorch" },
  { '^%s*{.*"nodes"%s*:.*"ctrl_deps"', "an execution trace of PyTorch, which has no times" },
  { '^%s*{.*"benchmarks"%s*:', "JSON with benchmark results" },
  { '^%s*{.*"input_data_generator"', "a PARAM config, which bench_ops.lua takes" },
  { '^%s*{.*"totals"%s*:.*"rows"', "JSON that gpuhost report printed" },
  { '^%s*{%s*["}]', "JSON without a list of trace events" },
  { '^%s*%[%s*[%d"{%[%]%-]', "JSON without a list of trace events" },
  { "^#![^\n]*python", "a Python script" },
  { "^#![^\n]*sh", "a shell script" },
  { "%f[%w]import [%w_]", "a Python script" },
  { '#include%s*[<"]', "C or CUDA source" },
}

---A file's first bytes, after gunzip if that applies.
---@param head string as they are stored
---@param path string
---@return string
function guess.unpacked(head, path)
  if not head:find(GZIP) then
    return head
  end
  local buffer = ffi.new("char[?]", guess.HEAD_BYTES)
  return ffi.string(buffer, C.gh_unpacked_head(path, buffer, guess.HEAD_BYTES))
end

---@param head string
---@param signs [string, string][]
---@return string?
local function first_match(head, signs)
  for _, sign in ipairs(signs) do
    if head:find(sign[1]) then
      return sign[2]
    end
  end
end

---@param head string
---@return string
local function describe(head)
  local known = first_match(head, SIGNS)
  if known then
    return known
  elseif head:find("[%z\1-\8\14-\26]") then
    return head:find("^\n") and "a protobuf, perhaps a trace of Perfetto or XProf"
      or head:find("[^%z]") and "binary data"
      or "all zeros"
  end
  head = head:gsub("^\239\187\191", "")
  local is_lua = head:find("%a") and loadstring(head) -- Only compiled.
    or head:find("%f[%w]local [%w_, ]+=")
    or head:find("%f[%w]local function ")
  local is_csv = head:find("^[^\n,]*,[^\n]*\n[^\n,]*,")
  return is_lua and "a Lua script, which gpuhost run takes"
    or first_match(head, TEXT_SIGNS)
    or is_csv and "CSV, but not ncu's"
    or "plain text"
end

---The error for a file that no reader takes.
---@param path string
---@return string
function guess.refusal(path)
  local file = io.open(path, "rb")
  local stored = file and file:read(guess.HEAD_BYTES) or ""
  if file then
    file:close()
  end
  local head, is_packed = guess.unpacked(stored, path), stored:find(GZIP)
  local hint = head == "" and (is_packed and "it is a gzip file that is empty or damaged" or "it is empty")
    or (is_packed and "after gunzip, it seems to be " or "it seems to be ") .. describe(head)
  return ("%s'%s' is %s; %s"):format(errors.location(), path, guess.UNKNOWN_FORMAT, hint)
end

return guess
