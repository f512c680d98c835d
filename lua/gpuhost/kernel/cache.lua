-- Compiled kernels on disk. An entry holds its whole key and a checksum, so a collision or damage is only a miss.
local bit = require("bit")
local C = require("gpuhost.base.capi")
local files = require("gpuhost.files")
local log = require("gpuhost.base.log")
local secrets = require("gpuhost.base.secrets")

local cache = {}

---@class gpuhost.Compiled
---@field image string a cubin
---@field ptx string
---@field symbol string the kernel's
---@field signature string gh_signature's symbol
---@field log string

local FIELDS = { "key", "image", "ptx", "symbol", "signature", "log" }

---@param data string
---@return string digits 16 of them
local function hash(data)
  return bit.tohex(C.gh_text_hash(data, #data))
end

---@param parts string[]
---@return string
local function join(parts)
  local pieces = {}
  for i, part in ipairs(parts) do
    pieces[i] = #part .. "\n" .. part
  end
  return table.concat(pieces)
end

---@param contents string?
---@return table? entry
local function decode(contents)
  local body = contents and contents:sub(17)
  if not contents or not body or hash(body) ~= contents:sub(1, 16) then
    return nil
  end
  local entry, at = {}, 1
  for _, field in ipairs(FIELDS) do
    local size, start = body:match("^(%d+)\n()", at)
    if not size then
      return nil
    end
    at = start + tonumber(size)
    entry[field] = body:sub(start, at - 1)
  end
  return entry
end

---The file appears whole or not at all.
---@param folder string
---@param name string
---@param entry table
local function store(folder, name, entry)
  local parts = {}
  for i, field in ipairs(FIELDS) do
    parts[i] = entry[field]
  end
  local body = join(parts)
  if not (C.gh_folder_create(folder) == C.GH_OK and files.write(folder .. "/" .. name, hash(body) .. body)) then
    log.info("cannot write in '%s', so this kernel will be compiled again next time", folder)
  end
end

---What `compile` gave for this key before, or else what it gives now.
---@param parts string[] everything that the result depends on
---@param compile fun(): gpuhost.Compiled
---@return gpuhost.Compiled
function cache.fetch(parts, compile)
  local key, folder = join(FIELDS) .. join(parts), files.cache_folder() and files.cache_folder() .. "/kernels"
  local name = hash(key)
  key = secrets.from_source(key) -- The name still tells keys apart that differ only in a secret.
  local entry = folder and decode((files.read(folder .. "/" .. name)))
  if entry and entry.key == key then
    return entry
  end
  entry = compile() --[[@as table]]
  entry.key = key
  if folder then
    store(folder, name, entry)
  end
  return entry
end

return cache
