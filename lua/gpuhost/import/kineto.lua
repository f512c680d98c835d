-- Traces in Chrome's JSON format, plain or gzipped: those of PyTorch's profiler, and any other tool's.
-- host/store/import/kineto_read.c does the reading.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local guess = require("gpuhost.import.guess")
local json = require("gpuhost.base.json")
local log = require("gpuhost.base.log")
local text = require("gpuhost.base.text")

local kineto = {}

kineto.tool = {
  title = "PyTorch profiler",
  unrecorded = "script operators shapes allocations device_peaks cpu_kernels capture_bounds drops",
}

local OTHER_TOOL = { title = "Chrome trace", unrecorded = kineto.tool.unrecorded }

---Any JSON object or list of objects, since the events may come after any amount of metadata.
---@param head string
---@param path string
---@return boolean
function kineto.recognises(head, path)
  local start = guess.unpacked(head, path)
  local is_cut_short = #start >= guess.HEAD_BYTES - 3 -- A byte-order mark takes three.
  local is_blank_so_far = is_cut_short and start:find("^%s*[{%[]?%s*$")
  local is_json = start:find('^%s*{%s*"') or start:find('^%s*%[%s*{%s*"') or is_blank_so_far
  return is_json and not start:find("\n==PROF== ") or false -- A program's output can come before ncu's.
end

---@param name integer a gh_name
---@return string?
local function text_of(name)
  return name ~= 0 and ffi.string(C.gh_name_text(name)) or nil
end

---@param summary any a gh_kineto_summary
---@return string? damage what is wrong with the file
local function damage_of(summary)
  local phrases, broken = {}, tonumber(summary.damaged_count) --[[@as integer]]
  phrases[1] = summary.is_corrupt and "its gzip stream is damaged" or summary.is_cut and "it is cut off" or nil
  phrases[#phrases + 1] = broken > 0 and text.counted(broken, "event") .. " could not be read" or nil
  return phrases[1] and table.concat(phrases, " and ")
end

---ROCm's events number GPUs otherwise than its list of them does, which matters only if they differ.
---@param summary any
---@return integer? id of one of the listed GPUs, if all are of one model
local function only_model(summary)
  local found
  for id = 0, C.GH_KINETO_MAX_DEVICES - 1 do
    local model = summary.device_models[id]
    if found and model ~= 0 and model ~= summary.device_models[found] then
      return nil
    end
    found = found or model ~= 0 and id or nil
  end
  return found
end

---@param staged gpuhost.Stage
---@param summary any
local function add_facts(staged, summary)
  staged:set_devices(function(id)
    id = id and id >= 0 and id < C.GH_KINETO_MAX_DEVICES and summary.device_models[id] ~= 0 and id
      or only_model(summary)
    local function positive(numbers)
      return numbers[id] > 0 and tonumber(numbers[id]) or nil
    end
    return id
      and {
        model = text_of(summary.device_models[id]),
        sms = positive(summary.device_sms),
        memory_bytes = positive(summary.device_memory_bytes),
      }
  end, text_of(summary.gpu_kind))
  local epoch_ns = summary.start_epoch_ns >= 0 and summary.start_epoch_ns or nil
  staged:set_facts({
    source = summary.is_pytorch and "kineto" or "chrome",
    tool = not summary.is_pytorch and json.encode(OTHER_TOOL) or nil,
    rank = summary.rank >= 0 and tonumber(summary.rank) or nil,
    world_size = summary.world_size > 0 and tonumber(summary.world_size) or nil,
    host = text_of(summary.host),
    start_epoch_ns = epoch_ns and tostring(epoch_ns):match("%d+"),
    started_at = epoch_ns and os.date("!%Y-%m-%dT%H:%M:%SZ", tonumber(epoch_ns / 1000000000) --[[@as integer]]),
    device = text_of(summary.own_device),
    device_model = text_of(summary.own_device_model),
  })
end

---@param job gpuhost.ImportJob
function kineto.read(job)
  local summary = job.stage:read_chrome(job.path)
  local damage = damage_of(summary)
  if summary.event_count == 0 then
    if damage and (summary.has_schema or summary.is_cut and summary.unknown_count == 0 or summary.is_corrupt) then
      job.stage:refuse("%s, and it has no whole event", damage)
    elseif not summary.has_event_list or summary.unknown_count > 0 and not summary.has_schema then
      error(guess.refusal(job.path), 0)
    end
  end
  add_facts(job.stage, summary)
  if damage then
    local count = text.counted(tonumber(summary.event_count) --[[@as integer]], "event")
    log.warning("'%s' is incomplete: %s; the figures are those of the %s read", job.path, damage, count)
    job.stage:set_facts({ source_damage = damage, status = summary.is_cut and "unfinished" or nil })
  end
end

return kineto
