-- The lines of Nsight Compute's output, which may have any amount of the program's own around it.
local text = require("gpuhost.base.text")

local ncu_lines = { MAX_BYTES = 16 * 2 ^ 20, MAX_ROW_LINES = 1000 }

local CHUNK_BYTES, LONGEST_SIGN = 2 ^ 20, 64

---Whether a pattern matches anywhere in a file, in lower case.
---@param path string
---@param word string a plain part of the pattern, which is quicker to look for
---@param pattern string
---@return boolean
function ncu_lines.has(path, word, pattern)
  local file, tail, is_found = io.open(path, "rb"), "\n", false
  while file and not is_found do
    local chunk = file:read(CHUNK_BYTES)
    if not chunk then
      break
    end
    chunk = tail .. chunk:lower()
    is_found = chunk:find(word, 1, true) ~= nil and chunk:find(pattern) ~= nil
    tail = chunk:sub(-LONGEST_SIGN)
  end
  if file then
    file:close()
  end
  return is_found
end

---Lines end in LF, CRLF or CR.
---@param job gpuhost.ImportJob
---@param file file*
---@return fun(): string?
local function lines_of(job, file)
  local buffer, at, has_ended = "", 1, false
  return function()
    local stop = buffer:find("\n", at, true)
    while not stop and not has_ended do
      local chunk = file:read(CHUNK_BYTES) or ""
      chunk, has_ended = chunk:sub(-1) == "\r" and chunk .. (file:read(1) or "") or chunk, chunk == ""
      buffer, at = buffer:sub(at) .. (chunk:find("\r", 1, true) and chunk:gsub("\r\n?", "\n") or chunk), 1
      stop = buffer:find("\n", 1, true)
      if (stop or #buffer) > ncu_lines.MAX_BYTES then
        job.stage:refuse("it has a line of more than %d MiB", ncu_lines.MAX_BYTES / 2 ^ 20)
      end
    end
    local first = at
    at = (stop or #buffer) + 1
    return first <= #buffer and buffer:sub(first, stop and stop - 1) or nil
  end
end

---Opens the job's file. It is closed after its last line.
---@param job gpuhost.ImportJob
---@return fun(): string?, integer next_line gives a line without any byte-order mark, and its number
function ncu_lines.open(job)
  local file, problem = io.open(job.path, "rb")
  if not file then
    job.stage:refuse("%s", tostring(problem))
  end
  ---@cast file file*
  local read_line, number = lines_of(job, file), 0
  return function()
    local line = read_line()
    number = number + 1
    if not line and io.type(file) == "file" then
      file:close()
    end
    return line and text.without_bom(line), number -- Files that were joined have one each.
  end
end

---The fields of a row of CSV.
---@param line string
---@param separator string
---@param next_line fun(): string? for a field that goes on
---@return string[]? fields nil if a quote is not closed, or is followed by more of its field
function ncu_lines.split(line, separator, next_line)
  local fields, at, line_count = {}, 1, 1
  while at <= #line + 1 do
    local stop
    while line:sub(at, at) == " " do
      at = at + 1
    end
    if line:sub(at, at) == '"' then
      stop = line:find('"', at + 1, true)
      local searched = at
      while not stop or line:sub(stop + 1, stop + 1) == '"' do
        searched = stop and stop + 1 or #line
        if not stop then
          local more = next_line()
          line_count = line_count + 1
          if not more or line_count > ncu_lines.MAX_ROW_LINES or #line > ncu_lines.MAX_BYTES then
            return nil
          end
          line = line .. "\n" .. more
        end
        stop = line:find('"', searched + 1, true)
      end
      local field = line:sub(at + 1, stop - 1)
      fields[#fields + 1], stop = searched > at and field:gsub('""', '"') or field, stop + 1
      if stop <= #line and line:sub(stop, stop) ~= separator then
        return nil
      end
    else
      stop = line:find(separator, at, true) or #line + 1
      fields[#fields + 1] = line:sub(at, stop - 1)
    end
    at = stop + 1
  end
  return fields
end

return ncu_lines
