-- Reads a text file of any size in parts that give the same tokens as the whole.
local binary_kinds = require("gpuhost.data.binary_kinds")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local llmc = require("gpuhost.files.llmc")
local recording = require("gpuhost.session.recording")

local text_file = {}

local CHUNK_BYTES = 2 ^ 18
local DOCUMENT_ENDS = { paragraphs = "\n\r?\n", lines = "\n" }
-- Most tokenizers end a piece between a character that is not white space and one that is. No white space in UTF-8
-- ends with a byte from 176 to 191.
local UP_TO_LAST_CUT = "^.*[!-~\176-\191]()[ \t\r\n]"
-- A cut is tried on this much text on each side.
local CONTEXT_BYTES = 512
local MOST_CUTS_TRIED = 50

---@alias gpuhost.CutTest fun(left: string, right: string): boolean

---@param chunk string
---@param encodes_apart gpuhost.CutTest?
---@return integer? cut where the second part starts
local function find_cut(chunk, encodes_apart)
  local last = #chunk - CONTEXT_BYTES
  for _ = 1, MOST_CUTS_TRIED do
    local cut = chunk:sub(1, math.max(last, 0)):match(UP_TO_LAST_CUT)
    if not cut or cut <= CONTEXT_BYTES then
      return nil
    end
    -- A pattern that counts characters may allow the cut from one start and not from the next.
    local left, right = chunk:sub(cut - CONTEXT_BYTES, cut - 1), chunk:sub(cut, cut + CONTEXT_BYTES)
    if not encodes_apart or encodes_apart(left, right) and encodes_apart(left:match("^.[\128-\191]*(.*)"), right) then
      return cut
    end
    last = cut - 1
  end
end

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
---@param encodes_apart gpuhost.CutTest?
---@param visit fun(text: string)
local function each_stretch(file, path, encodes_apart, visit)
  local pending, offset = {}, 0
  while true do
    local chunk, problem = file:read(CHUNK_BYTES)
    if problem then
      errors.raise("cannot read '%s': %s", path, problem)
    elseif not chunk then
      return visit(table.concat(pending))
    end
    check_is_text(path, chunk, offset)
    local cut = find_cut(chunk, encodes_apart)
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
---@param encodes_apart? gpuhost.CutTest whether a document may be cut between two texts; by default it may
function text_file.each_part(path, documents, visit, encodes_apart)
  local file, problem = files.open(path, "rb")
  if not file then
    errors.raise("cannot read '%s': %s", path, problem)
  end
  ---@cast file file*
  recording.note_data_file(path)
  local ending, starts_document = DOCUMENT_ENDS[documents], true
  local ok, failure = xpcall(each_stretch, errors.locate, file, path, encodes_apart, function(text)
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
