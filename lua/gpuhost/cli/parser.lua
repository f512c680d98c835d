-- Parses a command line against declared options, with argparse.
local argparse = require("argparse")
local errors = require("gpuhost.base.errors")
local option = require("gpuhost.base.option")
local tables = require("gpuhost.base.tables")

local parser = {}

---@class gpuhost.OptionGroup
---@field title string
---@field options gpuhost.CheckedOption[]

---@class gpuhost.Grammar
---@field usage string
---@field description string?
---@field groups gpuhost.OptionGroup[]

---An option's short flag, if it has one, and its long flag. A boolean's --no-NAME is not listed.
---@param declared gpuhost.CheckedOption
---@return string[]
function parser.flags(declared)
  local flags = { declared.short and "-" .. declared.short or nil }
  flags[#flags + 1] = declared.flag
  return flags
end

---@param declared gpuhost.CheckedOption
---@return string
function parser.describe(declared)
  local default = declared.is_list and table.concat(declared.default, ",") or declared.default
  local notes = { declared.short and "also -" .. declared.short or nil }
  notes[#notes + 1] = declared.required and "required"
    or default and default ~= "" and "default: " .. tostring(default)
    or nil
  return (declared.help or "")
    .. (#notes > 0 and (declared.help and " (" or "(") .. table.concat(notes, "; ") .. ")" or "")
end

---What stands for an option's value in the help.
---@param declared gpuhost.CheckedOption
---@return string
function parser.placeholder(declared)
  return declared.placeholder
    or declared.choices and table.concat(declared.choices, "|")
    or (declared.type == "string" and "TEXT" or "N") .. (declared.is_list and ",..." or "")
end

---@param grammar gpuhost.Grammar
---@param uses table<gpuhost.CheckedOption, any[]> filled in while parsing
---@return any
local function build(grammar, uses)
  local built = argparse("gpuhost"):usage("Usage: " .. grammar.usage):description(grammar.description or "")
  built:add_help(false):help_max_width(100):help_description_margin(28)
  built:argument("positional"):args("*"):hidden(true)
  for _, group in ipairs(grammar.groups) do
    local elements = {}
    for _, declared in ipairs(group.options) do
      uses[declared] = {}
      local function add(element, value)
        elements[#elements + 1] = element:count("*"):action(function(_, _, given)
          table.insert(uses[declared], value == nil and given or value or false)
        end)
        if declared.short and value ~= false then
          element:hidden_name("-" .. declared.short)
        end
        return element
      end
      if declared.type == "boolean" then
        add(built:flag(declared.flag), true):description(parser.describe(declared))
        add(built:flag("--no-" .. declared.flag:sub(3)), false):hidden(not declared.default)
      else
        add(built:option(declared.flag)):argname(parser.placeholder(declared)):description(parser.describe(declared))
      end
    end
    built:group(group.title, unpack(elements))
  end
  return built
end

---The option that a word such as "--top", "--top=3", "-d" or "-dcpu" names, and whether the next word is its
---value.
---@param options gpuhost.CheckedOption[]
---@param word string
---@return gpuhost.CheckedOption?
---@return boolean takes_next
function parser.find(options, word)
  local flag = word:match("^%-%-[^=]+") or word:match("^%-%a")
  for _, declared in ipairs(flag and options or {}) do
    local is_boolean = declared.type == "boolean"
    if tables.contains(parser.flags(declared), flag) or is_boolean and flag == "--no-" .. declared.flag:sub(3) then
      return declared, not is_boolean and flag == word
    end
  end
  return nil, false
end

---@class gpuhost.OptionUse
---@field option gpuhost.CheckedOption? nil for a word that names none of the options
---@field words string[] the flag, and its value if that is a word of its own

---Groups the words by option. Where two options have the same flag, the earlier one gets it.
---@param options gpuhost.CheckedOption[]
---@param words string[]
---@return gpuhost.OptionUse[]
function parser.uses(options, words)
  local uses, at = {}, 1
  while words[at] do
    local declared, takes_next = parser.find(options, words[at])
    uses[#uses + 1] = { option = declared, words = { words[at], takes_next and words[at + 1] or nil } }
    at = at + (takes_next and 2 or 1)
  end
  return uses
end

---@param uses gpuhost.OptionUse[]
---@return string[]
function parser.words_of(uses)
  local words = {}
  for _, use in ipairs(uses) do
    words[#words + 1], words[#words + 2] = use.words[1], use.words[2]
  end
  return words
end

---Splits the words at "--", which is dropped, or before the first word that is neither a flag nor an option's value.
---@param options gpuhost.CheckedOption[]
---@param words string[]
---@return string[] leading
---@return string[] rest
function parser.leading_options(options, words)
  local count = 0
  for _, use in ipairs(parser.uses(options, words)) do
    if use.words[1] == "--" or not use.words[1]:match("^%-.") then
      break
    end
    count = count + #use.words
  end
  return { unpack(words, 1, count) }, { unpack(words, count + (words[count + 1] == "--" and 2 or 1)) }
end

---@param grammar gpuhost.Grammar
---@return gpuhost.CheckedOption[]
function parser.options_of(grammar)
  return tables.join(unpack(tables.pluck(grammar.groups, "options")))
end

---Whether the words ask for help, by a flag that no option has taken.
---@param grammar gpuhost.Grammar
---@param words string[]
---@return boolean
function parser.wants_help(grammar, words)
  for _, word in ipairs(words) do
    if (word == "-h" or word == "--help") and not parser.find(parser.options_of(grammar), word) then
      return true
    end
  end
  return false
end

---@param grammar gpuhost.Grammar
---@return string
function parser.help(grammar)
  return (build(grammar, {}):get_help():gsub("\n\n\n+", "\n\n")) .. "\n"
end

---Raises a usage error, in one line, for anything that the grammar does not allow.
---@param grammar gpuhost.Grammar
---@param words string[]
---@param earlier? table<string, any> the values of the options that the words leave out, in place of defaults
---@return table<string, any> values by key
---@return string[] positional
function parser.parse(grammar, words, earlier)
  local options, joined = parser.options_of(grammar), {}
  for i, word in ipairs(words) do -- argparse would take a negative number for a flag.
    local previous, takes_next = parser.find(options, words[i - 1] or "")
    if previous and takes_next and word:match("^%-[%d.]") then
      joined[#joined] = previous.flag .. "=" .. word
    else
      joined[#joined + 1] = word:match("^%-%-%s") and " " .. word or word -- SQL may start with a comment.
    end
  end

  local uses, values = {}, {}
  local ok, result = build(grammar, uses):pparse(joined)
  if not ok then
    errors.usage("%s", (result:gsub("\nDid", "; did")))
  end
  for _, declared in ipairs(options) do
    if #uses[declared] == 0 and earlier and earlier[declared.key] ~= nil then
      values[declared.key] = earlier[declared.key]
    else
      values[declared.key] = option.value(declared, uses[declared])
    end
  end
  return values, result.positional
end

return parser
