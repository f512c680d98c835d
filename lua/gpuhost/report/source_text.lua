-- The lines of the sources that a run stored.
local source_text = {}

---The text of each line without the space around it, by "file:line".
---@param file gpuhost.RunFile
---@return table<string, string>
function source_text.read(file)
  local lines = {}
  for _, source in ipairs((file:sql("SELECT path, CAST(text AS TEXT) AS text FROM sources"))) do
    local number = 0
    for line in (source.text:gsub("\r\n?", "\n") .. "\n"):gmatch("(.-)\n") do
      number = number + 1
      lines[source.path .. ":" .. number] = line:match("^%s*(.*)"):match("^(.*%S)") or ""
    end
  end
  return lines
end

return source_text
