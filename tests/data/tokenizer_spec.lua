local fixtures = require("tests.support.data_fixtures")
local gh = require("gpuhost")
local t = require("tests.support")

describe("a tokenizer", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  local function tokenizer_of(merges)
    return gh.data.tokenizer(fixtures.write_vocabulary(folder, merges))
  end
  local function spelled(tokenizer, text)
    local parts = {}
    for i, id in ipairs(tokenizer:encode(text)) do
      parts[i] = tokenizer:decode({ id })
    end
    return parts
  end

  it("cuts text as GPT-2's pattern does", function()
    for _, pieces in ipairs({
      { "I", "'m", " x", "'ll", "y", " DON", "'", "T", " '", "s", "!'", "d" },
      { " a", " ", " b", "\n", "\n", "c", "\t", "d", "  ", " 12", "e", " \n" },
      { "é你", "٣²", "👋!", " ß", "\204\129" }, -- A combining accent is no letter.
      { "a", "\194\160", "\227\128\128", "b", "\225\160\142\28", "c" }, -- U+180E and U+001C are not white space.
      { "a", "\0\255!\192\175\237\160\128", "b", " \228\189" }, -- Overlong, a surrogate, and cut off.
    }) do
      -- These merges join each piece into one token, and would join any two pieces that were taken for one.
      local merges, seen = {}, {}
      local function add(left, right)
        merges[#merges + 1], seen[left .. "|" .. right] =
          not seen[left .. "|" .. right] and { left, right } or nil, true
      end
      for _, piece in ipairs(pieces) do
        for length = 2, #piece do
          add(piece:sub(1, length - 1), piece:sub(length, length))
        end
      end
      for i = 2, #pieces do
        add(pieces[i - 1], pieces[i])
      end
      assert.same(pieces, spelled(tokenizer_of(merges), table.concat(pieces)))
    end
  end)

  it("joins every occurrence of the lowest pair first, however the merges are ordered", function()
    math.randomseed(1)
    for round = 1, 20 do
      local names, merges, seen = { "a", "b" }, {}, {}
      while #merges < 25 do
        local left, right = names[math.random(#names)], names[math.random(#names)]
        if not seen[left .. " " .. right] and #left + #right < 7 then
          seen[left .. " " .. right], names[#names + 1] = true, left .. right
          table.insert(merges, round % 2 == 0 and math.random(#merges + 1) or #merges + 1, { left, right })
        end
      end
      local tokenizer = tokenizer_of(merges)
      for length = 1, 40 do
        local text = ("."):rep(length):gsub(".", function()
          return names[math.random(2)]
        end)
        assert.same(fixtures.join_slowly(text, merges), spelled(tokenizer, text))
      end
    end
  end)

  it("gives any bytes back, and takes a piece of a megabyte", function()
    local tokenizer = tokenizer_of({ { "#", "#" }, { "##", "##" }, { "\0", "\255" } })
    assert.same({ 260, 259 }, { tokenizer.vocab_size, tokenizer.end_of_text })
    local noise = string.char(unpack(gh.randint(256, { 5000 }):tolist())) .. "\0\255<|endoftext|>"
    for _, each in ipairs({ tokenizer, gh.data.byte_tokenizer() }) do
      assert.equal(noise, each:decode(each:encode(noise)))
      assert.same({}, each:encode(""))
    end
    assert.equal(2 ^ 18 + 1, tokenizer:tokens(("#"):rep(2 ^ 20 + 1)):count())
    assert.same({ 0, 65, 255 }, gh.data.byte_tokenizer():encode("\0A\255"))
    assert.equal("##<|endoftext|>", tokenizer:decode(gh.tensor({ { 256, 259 } }, { dtype = "i64" })))
    t.raises("token 260 at position 1 is not in the tokenizer's vocabulary of 260", function()
      tokenizer:decode({ 1, 260 })
    end)
  end)

  it("reads files that were saved on Windows, or without the version line", function()
    local vocab, merges = fixtures.vocabulary({ { "#", "!" } })
    folder:write("vocab.json", "\239\187\191" .. vocab)
    for _, variant in ipairs({ "\239\187\191" .. merges:gsub("\n", "\r\n") .. "\r\n", merges:match("\n(.*)\n") }) do
      folder:write("merges.txt", variant)
      assert.same({ 256 }, gh.data.tokenizer(folder:path("vocab.json")):encode("#!"))
    end
  end)

  it("names the file, the line and the cause when its files are wrong", function()
    for _, case in ipairs({
      { '{"a": 0,\n"b": }', "a b", "vocab.json:2: not valid JSON" },
      { "[1]", "a b", "vocab.json:1: expected an object" },
      { '{"a": 0,\n"b": 1.5}', "a b", "vocab.json:2: the id of 'b' must be a whole number" },
      { '{"a": 0,\n"b": 0}', "a b", "vocab.json:2: 'b' shares the id 0" },
      { '{"a": 0, "a": 1}', "a b", "vocab.json:1: 'a' is listed twice" },
      { '{"a": 0, "b": 1}', "#version\na b", "merges.txt:2: 'ab' is not a token of" },
      { '{"a": 0, "b": 1}', "\n\na b a", "merges.txt:3: expected two tokens" },
      { '{"a": 0, "b": 1}', "", "merges.txt:1: the file is empty" },
      { '{"a": 0, "b": 1}', "\255\254a\0", "merges.txt:1: the file is UTF-16" },
      { '{"a": 0, "b": 1}', "#version", "no token for the byte 0x63" },
    }) do
      folder:write("vocab.json", case[1])
      folder:write("merges.txt", case[2])
      t.raises(case[3], function()
        gh.data.tokenizer(folder.root):encode("abc")
      end)
    end
  end)

  it("decodes from llm.c's file, and checks that", function()
    local good = fixtures.header({ 20240328, 2, 3, 2 }) .. "\2hi\1\255\3end"
    local tokenizer = gh.data.tokenizer(folder:write("t.bin", good))
    assert.same({ 3, 2, false }, { tokenizer.vocab_size, tokenizer.end_of_text, tokenizer.can_encode })
    assert.equal("\255hiend", tokenizer:decode({ 1, 0, 2 }))
    t.raises("can only decode", function()
      tokenizer:encode("hi")
    end)
    folder:write("t.bin", fixtures.header({ 20240328, 1, 50257 }) .. ("\1x"):rep(50257))
    assert.equal(50256, gh.data.tokenizer(folder:path("t.bin")).end_of_text)
    for contents, cause in pairs({
      [good:sub(1, -2)] = "it is cut off in token 2 of 3",
      [good:sub(1, 9)] = "it is cut off in its header",
      [good .. "xy"] = "it has 2 bytes after its last token",
      [good:sub(1, 1024) .. "\0\0\0"] = "token 0 is empty",
      [fixtures.header({ 20240328, 2, 3, 3 })] = "its end-of-text id, 3,",
      [fixtures.token_file({ 1 })] = "its magic number is 20240520",
    }) do
      t.raises("t.bin': " .. cause, function()
        gh.data.tokenizer(folder:write("t.bin", contents))
      end)
    end
  end)
end)
