-- Words the refusal of a file that is no trace, with advice where the file's first bytes suggest some.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local inputs = require("gpuhost.files.inputs")
local packing = require("gpuhost.files.packing")
local text = require("gpuhost.base.text")

local guess = {
  HEAD_BYTES = 4096,
  UNKNOWN_FORMAT = "not a gpuhost run file, nor a report of Nsight Systems or Nsight Compute, "
    .. "nor a trace in Chrome's format",
}

local GZIP = "^\31\139"

-- Patterns for a file's first bytes, with what the file then seems to be. The first match counts.
local SIGNS = {
  { "^version https://git%-lfs", "a Git LFS pointer, so fetch the file with git lfs pull" },
  { "==PROF==", "ncu's output without any kernel's figures" },
  { '^%s*{.*"nodes"%s*:.*"ctrl_deps"', "an execution trace of PyTorch, which has no times; give the profiler's trace" },
  { '^%s*{.*"input_data_generator"', "a PARAM config, which bench_ops.lua takes" },
  { '^%s*{.*"totals"%s*:.*"rows"', "JSON that gpuhost report printed; give the run file" },
  { "%f[%w]local [%w_, ]+= *require", "a Lua script, which gpuhost run takes" },
}

---A file's first bytes, after gunzip if that applies, and without a byte-order mark.
---@param head string as they are stored
---@param path string
---@return string
function guess.unpacked(head, path)
  if head:find(GZIP) then
    local buffer = ffi.new("char[?]", guess.HEAD_BYTES)
    head = ffi.string(buffer, C.gh_unpacked_head(path, buffer, guess.HEAD_BYTES))
  end
  return text.without_bom(head)
end

---@param head string
---@return string? advice as the end of a sentence that starts with "it"
local function advice_on(head)
  for _, sign in ipairs(SIGNS) do
    if head:find(sign[1]) then
      return "seems to be " .. sign[2]
    end
  end
  return packing.problem(head, true)
end

---The error for a file that no reader takes.
---@param path string
---@return string
function guess.refusal(path)
  local stored = inputs.head(path, guess.HEAD_BYTES)
  local head, is_packed = guess.unpacked(stored, path), stored:find(GZIP)
  local advice, hint = advice_on(head), ""
  if head == "" then
    hint = is_packed and "; it is a gzip file that is empty or damaged" or "; it is empty"
  elseif advice then
    hint = (is_packed and "; after gunzip, it " or "; it ") .. advice
  end
  return ("%s'%s' is %s%s"):format(errors.location(), path, guess.UNKNOWN_FORMAT, hint)
end

return guess
