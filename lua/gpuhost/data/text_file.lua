-- Reads a text file of any size in parts that give the same tokens as the whole.
local binary_kinds = require("gpuhost.data.binary_kinds")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local llmc = require("gpuhost.files.llmc")
local recording = require("gpuhost.session.recording")

local text_file = {}

local CHUNK_BYTES = 2 ^ 18
local DOCUMENT_ENDS = { paragraphs = "\n\r?\n", lines = "\n" }
-- A piece always ends between a character that is not white space and one that is. No white space in UTF-8 ends
-- with a byte from 176 to 191.
local UP_TO_LAST_CUT = "^.*[!-~\176-\191]()[ \t\r\n]"

---@param path string
---@param chunk string
---@param offset integer of the chunk in the file
local function check_is_text(path, chunk, offset)
  if offset == 0 and llmc.has_tokens(chunk) then
    errors.raise("'%s' is a token file, not text", path)
  end
  local problem = offset == 0 and binary_kinds.by_signature(chunk) or binary_kinds.by_bytes(chunk, offset)
  if problem then
    errors.raise("'%s' %s", path, problem)
  end
end

---@param file file*
---@param path string
---@param visit fun(text: string)
local function each_stretch(file, path, visit)
  local pending, offset = {}, 0
  while true do
    local chunk, problem = file:read(CHUNK_BYTES)
    if problem then
      errors.raise("cannot read '%s': %s", path, problem)
    elseif not chunk then
      return visit(table.concat(pending))
    end
    check_is_text(path, chunk, offset)
    local cut = chunk:match(UP_TO_LAST_CUT)
    if cut then
      visit(table.concat(pending) .. chunk:sub(1, cut - 1))
      pending = {}
    end
    pending[#pending + 1], offset = chunk:sub(cut or 1), offset + #chunk
  end
end

---Calls `visit` with the file's parts in order. None is empty, and none reaches into a second document.
---@param path string
---@param documents string "paragraphs" end after a blank line and "lines" after a line; otherwise the file is one
---@param visit fun(part: string, starts_document: boolean)
function text_file.each_part(path, documents, visit)
  local file, problem = files.open(path, "rb")
  if not file then
    errors.raise("cannot read '%s': %s", path, problem)
  end
  ---@cast file file*
  recording.note_data_file(path)
  local ending, starts_document = DOCUMENT_ENDS[documents], true
  local ok, failure = xpcall(each_stretch, errors.locate, file, path, function(text)
    local first = 1
    while first <= #text do
      local last = ending and select(2, text:find(ending, first))
      visit(text:sub(first, last or #text), starts_document)
      first, starts_document = (last or #text) + 1, last ~= nil
    end
  end)
  file:close()
  errors.rethrow(ok, failure)
end

return text_file
