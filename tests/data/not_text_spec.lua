local gh = require("gpuhost")
local t = require("tests.support")
local text_file = require("gpuhost.data.text_file")

local PROSE = ("It was a dark and stormy night.\n"):rep(99)
local ZEROS = ("\0"):rep(2000)

describe("a file given as text", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  local function read(contents)
    local parts = {}
    text_file.each_part(folder:write("given", contents), "none", function(part)
      parts[#parts + 1] = part
    end)
    return table.concat(parts)
  end

  it("is refused by its kind if it is compressed or binary", function()
    gh.save(folder:path("weights"), { w = gh.ones({ 4 }) })
    folder:write("prose", PROSE)
    for contents, cause in pairs({
      [folder:ok("gzip <prose").out] = "is compressed with gzip",
      [folder:ok("tar c prose").out] = "is a tar archive",
      ["\40\181\47\253\4\88" .. PROSE] = "is compressed with zstd",
      ["\2537zXZ\0\0\4"] = "is compressed with xz",
      ["BZh91AY&SY\1\2"] = "is compressed with bzip2",
      ["PK\3\4\20\0" .. ZEROS] = "is a zip archive",
      ["PAR1\21\4\21" .. PROSE] = "is a Parquet table",
      [t.read(folder:path("weights"))] = "is binary, not text: byte 1 is a NUL",
      ["\255\254" .. PROSE:gsub(".", "%0\0")] = "is UTF-16",
      [PROSE:gsub(".", "%0\0")] = "is UTF-16",
      [PROSE:gsub(".", "\0%0")] = "is UTF-16",
      [("?\4@\4"):rep(9)] = "is UTF-16",
      [("\4?\4@"):rep(9)] = "is UTF-16",
      ["\255\254\0\0I\0\0\0"] = "is UTF-32",
      [ZEROS] = "is binary, not text: byte 0 is a NUL",
      [PROSE:rep(99) .. "\0"] = ("is binary, not text: byte %d is a NUL"):format(99 * #PROSE),
      [("\3\200\17x\250"):rep(50)] = "is binary, not text: it is full of control characters",
    }) do
      t.raises("given' " .. cause, function()
        read(contents)
      end)
      assert.is_false(gh.data.is_token_file(folder:path("given")), cause)
    end
  end)

  it("is read as it is, however people saved it", function()
    for _, contents in ipairs({
      "\239\187\191" .. PROSE:gsub("\n", "\r\n") .. "\26",
      "Gr\252\223e aus K\246ln\f\n", -- Latin-1
      "\130\177\130\241\130\201\130\191\130\205\n", -- Shift JIS
      "\27[31mred\27[0m\a\b\v\n",
      "a\1b\1c\31d\30",
      "PAR1 is a gene, and PK is not.",
      "BZh9 is how bzip2's files start.",
      "%PDF is how others do.",
    }) do
      assert.equal(contents, read(contents))
    end
  end)

  it("is refused by train.lua, tokenize.lua and gh.data.tokens, whatever its name, and from a pipe", function()
    folder:write("prose", PROSE)
    folder:ok("gzip <prose >packed.bin; : >empty")
    local TOKENIZE = "gpuhost run tokenize.lua --tokenizer bytes --to out.bin --input "
    for _, command in ipairs({
      "gpuhost run train.lua --data packed.bin",
      "gpuhost run train.lua --data prose --val-data packed.bin",
      TOKENIZE .. "prose,packed.bin",
      "cat packed.bin | " .. TOKENIZE .. "/dev/stdin",
    }) do
      local result = folder:shell(command)
      assert.equal(1, result.code)
      t.contains(result.err, "' is compressed with gzip; unpack it first")
    end
    assert.is_false(t.exists(folder:path("out.bin")))
    t.raises("is compressed with gzip", function()
      gh.data.tokens(folder:path("packed.bin"))
    end)
    t.contains(folder:shell(TOKENIZE .. "prose,empty --val-to empty --overwrite").err, "'empty' is an input")
  end)
end)
