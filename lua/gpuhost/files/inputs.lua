-- Keeps --force from putting a run file in the place of something that the run reads.
--
-- What a run will read cannot be known when its file is created. So only what may be an earlier run is replaced at
-- all, and that stays open until the end, to be put back if the script turns out to read it.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")

local inputs = {}

local CHUNK_BYTES = 2 ^ 20
local open_file = io.open -- A script's own is wrapped, to note what it reads.

local noted = {} ---@type table<string, true>
local guarded ---@type string? the existing file that the run is to replace
local replaced ---@type table<string, any>? that file and its log, by path, once they have no name
local is_usage_settled = true
local abandon_run ---@type fun()?

---@param output string
local function refuse(output)
  errors.raise("the output '%s' is an input of this run, which not even --force replaces", output)
end

---A regular file's first bytes, and none of anything else. Looking at them does not make it an input.
---@param path string
---@param size_bytes integer
---@return string
function inputs.head(path, size_bytes)
  if C.gh_path_kind(path) ~= C.GH_PATH_FILE then
    return ""
  end
  local file, problem = open_file(path, "rb")
  file = file or errors.raise("cannot open '%s': %s", path, tostring(problem):match(".*: (.*)"))
  local head = file:read(size_bytes) or ""
  file:close()
  return head
end

---@param head string a file's first bytes
---@return boolean
function inputs.is_run_head(head)
  return head:sub(1, 16) == "SQLite format 3\0" and head:sub(69, 72) == "GPUH" -- application_id
end

---Whether a file is empty, a run file, or named like one and no database that could be another's.
---@param path string
---@return boolean
function inputs.may_be_run(path)
  local head = inputs.head(path, 72)
  if head:sub(1, 16) == "SQLite format 3\0" and #head == 72 then
    return inputs.is_run_head(head)
  end
  return C.gh_file_size(path) == 0 or path:match("%.sqlite$") ~= nil
end

---Raises if the file is one of the inputs so far.
---@param output string
function inputs.check(output)
  for path in pairs(C.gh_path_kind(output) == C.GH_PATH_FILE and noted or {}) do
    if C.gh_path_is_same(path, output) then
      refuse(output)
    end
  end
end

local function check_guarded()
  if not guarded or replaced or C.gh_path_kind(guarded) ~= C.GH_PATH_FILE then
    return
  end
  inputs.check(guarded)
  if is_usage_settled and not inputs.may_be_run(guarded) then
    errors.raise("the output '%s' is no run file and could be an input, so not even --force replaces it", guarded)
  end
end

---Raises unless a run may take this file's place, and from now on at any attempt to read the file.
---@param output string
function inputs.guard(output)
  guarded = output
  check_guarded()
end

local function put_back()
  local old = assert(replaced)
  assert(abandon_run)()
  replaced = nil
  for _, suffix in ipairs({ "", "-wal", "-shm" }) do
    os.remove(guarded .. suffix)
  end
  for path, file in pairs(old) do
    local copy = assert(open_file(path, "wb"))
    for chunk in file:lines(CHUNK_BYTES) do
      assert(copy:write(chunk))
    end
    assert(copy:close())
  end
end

---Notes a file that the run is about to read. Raises if that is the one that its run file replaces.
---@param path string
function inputs.note(path)
  if guarded and C.gh_path_is_same(path, guarded) then
    noted[path] = true
    if replaced then
      put_back()
    end
    refuse(guarded)
  elseif not guarded and not abandon_run then
    noted[path] = true
  end
end

---Notes the files that a command line may name: as a word, after "=", in a list or within a shell's command.
---@param words string[]
---@param are_unchecked? boolean the script may yet refuse these words, which is then the thing to tell
function inputs.note_words(words, are_unchecked)
  for _, word in ipairs(words) do
    inputs.note(word)
    inputs.note(word:match("=(.*)") or word)
    for part in word:gmatch("[^%s=,;&|<>()\"']+") do
      inputs.note(part)
    end
  end
  is_usage_settled = not are_unchecked
  check_guarded()
end

---As inputs.guard did, but without waiting any longer for the script to check its words.
function inputs.check_now()
  is_usage_settled = true
  check_guarded()
end

---For when the run file is about to be created.
---@param abandon fun() closes the new file for good
function inputs.hold_replaced(abandon)
  inputs.check_now()
  abandon_run = abandon
  if guarded then
    ---@type any
    local mode = "rbe" -- With "e", no child process inherits the file.
    replaced = { [guarded] = open_file(guarded, mode), [guarded .. "-wal"] = open_file(guarded .. "-wal", mode) }
  end
end

---For when the script has been told the path of its own run file, and so means that by it.
function inputs.release()
  for _, file in pairs(replaced or {}) do
    file:close()
  end
  if replaced then
    guarded, replaced = nil, nil
  end
end

return inputs
