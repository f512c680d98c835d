-- A kernel's PTX and machine code as text, with the source lines that they come from.
local check = require("gpuhost.base.check")
local compiler = require("gpuhost.kernel.compiler")
local files = require("gpuhost.files")
local image = require("gpuhost.kernel.image")
local program = require("gpuhost.kernel.program")
local ptx = require("gpuhost.kernel.ptx")
local source = require("gpuhost.kernel.source")
local text = require("gpuhost.base.text")
local toolchain = require("gpuhost.kernel.toolchain")

local listing = {}

---Gives the lines of the files that a kernel's code may come from, each read once.
---@param definition gpuhost.KernelDefinition
---@return fun(path: string): string[] none if the file cannot be read
function listing.reader(definition)
  local by_path = {}
  return function(path)
    if not by_path[path] then
      local contents = path == source.NO_FILE and definition.unit and definition.unit.code or source.text_of(path)
      by_path[path] = {}
      for line in (contents and text.without_bom(contents):gsub("\r\n?", "\n") .. "\n" or ""):gmatch("(.-)\n") do
        table.insert(by_path[path], (text.printable((line:gsub("\t", "    "))):gsub("%s+$", "")))
      end
    end
    return by_path[path]
  end
end

---@param definition gpuhost.KernelDefinition
---@return fun(path: string, number: string): string? comment nil for the same line as last time
local function commenter(definition)
  local lines_of, last = listing.reader(definition), nil
  return function(path, number)
    local place = ("%s:%s"):format(text.printable(files.name_of(path)), number)
    if place == last or number == "0" then
      return nil
    end
    last = place
    return (("// %s  %s"):format(place, (lines_of(path)[tonumber(number)] or ""):match("^%s*(.*)")):gsub("%s+$", ""))
  end
end

---@param definition gpuhost.KernelDefinition
---@param arch string
---@return string that is still valid PTX
function listing.ptx(definition, arch)
  local ready = definition.ready
  if ready and image.is_cubin(ready.data) then
    check.fail("'%s' is a cubin, so it has no PTX", ready.path)
  end
  local code = ready and ready.data or compiler.compile(assert(definition.unit), arch, definition.options).ptx
  local paths, comment = ptx.files(code), commenter(definition)
  return (
    code:gsub("\n([ \t]*%.loc%s+(%d+)%s+(%d+))", function(directive, file, number)
      local said = paths[file] and comment(paths[file], number)
      return said and ("\n%s\n%s"):format(said, directive)
    end)
  )
end

---@param definition gpuhost.KernelDefinition
---@param arch string
---@return string
function listing.sass(definition, arch)
  local nvdisasm, compiled = toolchain.need("nvdisasm", "its machine code"), program.assemble(definition, arch)
  local printed = files.in_scratch(nil, function(folder)
    toolchain.write(folder .. "/kernel.cubin", compiled.image)
    local ok, output = toolchain.run({ nvdisasm, "--print-code", "--print-line-info", folder .. "/kernel.cubin" })
    return ok and output or check.fail("nvdisasm cannot read its machine code: %s", output:match("[^\n]*"))
  end)
  local lines, comment, is_wanted = { ("// %s for %s"):format(definition.name, arch) }, commenter(definition), false
  for line in printed:gmatch("[^\n]+") do
    local section, path, number =
      line:match("^%s*%.section%s+%.text%.([^,]*)"), line:match('//## File "(.-)", line (%d+)')
    if section then
      is_wanted = section == compiled.symbol
    elseif is_wanted and path then
      lines[#lines + 1] = comment(ptx.known_path(path, definition.unit and definition.unit.paths or {}) or path, number)
    elseif
      is_wanted
      and (line:match("^%s*/%*%x+%*/") or line:match("^[%w_.$]+:$") and not line:find(compiled.symbol, 1, true))
    then
      lines[#lines + 1] = line:gsub("^%s+", "    "):gsub("%*/%s+", "*/  ") .. ""
    end
  end
  return table.concat(lines, "\n") .. "\n"
end

return listing
