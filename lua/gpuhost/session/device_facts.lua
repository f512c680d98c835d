-- The facts of a run that its GPUs report: which paths ran, whether results repeat, and why a trace has no GPU times.
local ffi = require("ffi")
local devices = require("gpuhost.device")
local log = require("gpuhost.base.log")
local recording = require("gpuhost.session.recording")
local tables = require("gpuhost.base.tables")

local device_facts = {}

local facts = {} ---@type table<string, string> as last stored

---@param key string
---@param value string
---@return boolean is_new
local function note(key, value)
  local is_new = value ~= "" and facts[key] ~= value
  if is_new then
    facts[key] = value
    recording.set(key, value)
  end
  return is_new
end

---Stores the first kernel that ran whose results do not repeat, and tells the user of it.
---@param kernel string names it; "" for none
---@param remedy? string
function device_facts.note_nondeterministic(kernel, remedy)
  if not facts.nondeterministic and note("nondeterministic", kernel) then
    log.warning("this run's results may not repeat bit for bit: it ran %s%s", kernel, remedy and "; " .. remedy or "")
  end
end

---Stores what the GPUs have to say about the run so far, and tells the user once of whatever is amiss.
function device_facts.note()
  local ran, attention, untimed = {}, nil, nil
  for _, name in ipairs(tables.sorted_keys(devices.opened)) do
    local device = devices.opened[name]
    local info = device.info
    ran.fused, ran.matmul = info.ran_fused_attention or ran.fused, info.ran_matmul_attention or ran.matmul
    attention = attention or info.attention_reason[0] ~= 0 and info or nil
    untimed = untimed or info.untimed_reason[0] ~= 0 and info or nil
    if not facts.product_reason and note("product_reason", ffi.string(info.product_reason)) then
      log.warning("a product ran in the slow kernel gh_product: %s", facts.product_reason)
    end
    device_facts.note_nondeterministic(ffi.string(info.nondeterministic), "--attention matmul repeats")
    if name ~= "cpu" then
      note("tf32", device.modes.tf32 and "on" or "off")
    end
  end
  note("attention", table.concat(tables.sorted_keys(ran), " and "))
  if
    attention
    and note("attention_reason", ffi.string(attention.attention_reason))
    and attention.attention_is_suspect
  then
    log.warning("attention ran as matmul and softmax, not fused: %s", facts.attention_reason)
  end
  if untimed and note("untimed_reason", ffi.string(untimed.untimed_reason)) then
    (untimed.is_left_to_tool and log.info or log.warning)("this trace has no GPU times: %s", facts.untimed_reason)
  end
end

return device_facts
