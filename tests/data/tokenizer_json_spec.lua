local data = require("tests.support.data_fixtures")
local fixtures = require("tests.support.tokenizer_fixtures")
local gh = require("gpuhost")
local json = require("gpuhost.base.json")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

local BYTES, split, steps = fixtures.BYTES, fixtures.split, fixtures.steps

describe("a tokenizer from Hugging Face's files", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  local function open(...)
    return gh.data.tokenizer(fixtures.write(folder, fixtures.document(...)))
  end
  local function cut(tokenizer, text)
    local parts = tables.map(tokenizer:encode(text), function(id)
      return tokenizer:decode({ id })
    end)
    return table.concat(parts, "|")
  end
  -- Every part of the text is a token, and whole pieces are taken as they are, so the tokens are the pieces.
  local function pieces(pre_tokenizer, text)
    local spaced, merges = " " .. text, {}
    for first = 1, #spaced do
      for last = first + 1, #spaced do
        table.insert(merges, { spaced:sub(first, first), spaced:sub(first + 1, last) })
      end
    end
    return cut(open(merges, { pre_tokenizer = pre_tokenizer }, { ignore_merges = true, merges = {} }), text)
  end

  it("splits with each behavior, and inverted", function()
    for behavior, expected in pairs({
      Isolated = { "a|-|b|-|-|c", "a|-|b|-|-|c" },
      Removed = { "a|b|c", "-|-|-" },
      MergedWithPrevious = { "a-|b-|-|c", "a|-b|-|-c" },
      MergedWithNext = { "a|-b|-|-c", "a-|b-|-|c" },
      Contiguous = { "a|-|b|--|c", "a|-|b|--|c" },
    }) do
      assert.equal(expected[1], pieces(steps(split("-", behavior), BYTES), "a-b--c"))
      assert.equal(expected[2], pieces(steps(split("-", behavior, true), BYTES), "a-b--c"))
    end
    local string_split = tables.merge(split(""), { pattern = { String = "." } })
    assert.equal("ab|.|c", pieces(steps(string_split, BYTES), "ab.c"))
    assert.equal("é|aa|b", pieces(steps(split("a*"), BYTES), "éaab"))
  end)

  it("splits as Llama 3 does, whatever the bytes", function()
    local llama3 = steps(split(fixtures.LLAMA3_PATTERN), BYTES)
    for _, expected in ipairs({
      "I|'LL|(go|.\n\n| | |123|45| \n",
      "a|\255\192!|b|\225\160\142\225\160\142| x", -- Invalid bytes, and U+180E, which is not white space.
      "a\240\174\175\176b|\240\145\175\1761", -- A letter of Unicode 15.1 and a digit of 16.
    }) do
      assert.equal(expected, pieces(llama3, (expected:gsub("|", ""))))
    end
  end)

  it("follows Digits and ByteLevel's settings, in their order", function()
    local gpt2 = { type = "ByteLevel", add_prefix_space = false }
    local spaced = tables.merge(gpt2, { add_prefix_space = true })
    local each, runs = { type = "Digits", individual_digits = true }, { type = "Digits", individual_digits = false }
    assert.equal("a| | 12", pieces(gpt2, "a  12"))
    assert.equal("a|  |1|2", pieces(steps(each, steps(gpt2)), "a  12"))
    assert.equal("a  |1²|b", pieces(steps(runs, BYTES), "a  1²b"))
    assert.equal("a\194|\178|b", pieces(steps(BYTES, runs), "a²b")) -- The second byte is spelled as ².
    assert.same({ " a| b", " a", "" }, { pieces(spaced, "a b"), pieces(spaced, " a"), pieces(spaced, "") })
  end)

  it("merges one pair at a time, from strings or lists, unless the whole piece is preferred", function()
    local merges = { { "ab", "a" }, { "a", "b" }, { "b", "c" }, { "a", "bc" } }
    assert.equal("aba|b", cut(open(merges), "abab"))
    assert.equal("aba|b", cut(open(merges, {}, { merges = { { "ab", "a" }, { "a", "b" } } }), "abab"))
    assert.same({ "ab|c", "abc" }, { cut(open(merges), "abc"), cut(open(merges, {}, { ignore_merges = true }), "abc") })
  end)

  it("composes text to NFC, and keeps invalid bytes", function()
    local tokenizer = open({}, { normalizer = { type = "Sequence", normalizers = { { type = "NFC" } } } })
    for text, composed in pairs({
      ["e\204\129\0e\255\204\129"] = "é\0e\255\204\129",
      ["\225\132\128\225\133\161\225\134\167"] = "가\225\134\167", -- U+11A7 is no final consonant.
      ["\240\157\133\160"] = "\240\157\133\152\240\157\133\165\240\157\133\174", -- It grows to three times its size.
    }) do
      assert.equal(composed, tokenizer:decode(tokenizer:encode(text)))
    end
  end)

  it("gives special tokens their ids in a prompt, and not in a corpus", function()
    local added =
      { { content = "<s>", special = true }, { content = "<|endoftext|>", special = true }, { content = "<é>" } }
    local tokenizer = open({}, { added_tokens = added, post_processor = fixtures.starting_with(257) })
    assert.same({ 259, 256 }, { tokenizer.vocab_size, tokenizer.end_of_text })
    assert.same({ 257, 97, 257, 258, 256 }, tokenizer:encode("a<s><é><|endoftext|>"))
    assert.equal("a<s><é>", tokenizer:decode({ 97, 257, 258 }))
    assert.same({ { 257 }, {} }, { tokenizer:encode(""), tokenizer:encode("", { add_special = false }) })
    assert.same({ 257, 60, 115, 62 }, tokenizer:encode("<s>", { parse_special = false }))
    assert.same({ 60, 115, 62, 258 }, tokenizer:tokens("<s><é>", { parse_special = false }):tolist())
    assert.same({ 257, 257 }, tokenizer:tokens("<s>", { parse_special = true, add_special = true }):tolist())
    local roberta = { type = "RobertaProcessing", cls = { "a", 1 }, sep = { "b", 2 } }
    assert.same({ 1, 97, 2 }, open({}, { post_processor = roberta }):encode("a"))
  end)

  it("finds added tokens by their rules", function()
    local tokenizer = open({}, {
      normalizer = { type = "NFC" },
      added_tokens = {
        { content = "<l>", lstrip = true },
        { content = "<r>", rstrip = true },
        { content = "ab", single_word = true },
        { content = "<l>>" },
        { content = "xé", normalized = true },
        { content = "yé", normalized = false },
        { content = "b!", normalized = false },
      },
    })
    assert.equal("x|<l>| |<r>|y|<l>>", cut(tokenizer, "x \194\160<l> <r>\n y<l>>"))
    assert.equal("ab| |a|b|c| |_|a|b|-|ab", cut(tokenizer, "ab abc _ab-ab"))
    assert.equal("xé|y|\195|\169|yé|a|b!", cut(tokenizer, "xe\204\129ye\204\129yéab!"))
  end)

  it("leaves out a byte that has no token and says so, or uses the unknown token", function()
    local model = { vocab = { a = 0, b = 1, ab = 2, ["?"] = 3 }, merges = { "a b" } }
    assert.same({ 0, 3, 3, 1 }, open({}, {}, tables.merge(model, { unk_token = "?" })):encode("axyb"))
    assert.same({ 0, 3, 1 }, open({}, {}, tables.merge(model, { unk_token = "?", fuse_unk = true })):encode("axyb"))
    open({}, {}, model)
    local result = folder:ok("printf axyb | gpuhost run tokenize.lua --tokenizer . --input /dev/stdin --to out.bin")
    t.contains(result.err, "no token for the byte 0x78, so it is left out")
    assert.same({ 2 }, gh.data.tokens(folder:path("out.bin")):tolist())
  end)

  it("prefers tokenizer.json, and adds the tokens that only the config has", function()
    data.write_vocabulary(folder, { { "b", "c" } })
    folder:write("tokenizer_config.json", '{"added_tokens_decoder": {"258": {"content": "<think>"}}}')
    open({ { "a", "b" } })
    for _, path in ipairs({ folder.root, folder:path("vocab.json"), folder:path("tokenizer.json") }) do
      assert.equal("ab|c|<think>", cut(gh.data.tokenizer(path), "abc<think>"))
    end
  end)

  it("takes special tokens from the files beside vocab.json", function()
    data.write_vocabulary(folder, {})
    folder:write("added_tokens.json", '{"<b>": 258, "<a>": 257}')
    assert.same({ 257, 258 }, gh.data.tokenizer(folder.root):encode("<a><b>"))
    folder:write("special_tokens_map.json", '{"bos_token": {"content": "<a>"}, "additional_special_tokens": ["<c>"]}')
    folder:write("tokenizer_config.json", '{"add_bos_token": true, "add_prefix_space": true}')
    local tokenizer = gh.data.tokenizer(folder.root)
    assert.same({ 257, 32, 120, 259, 256 }, tokenizer:encode("x<c><|endoftext|>"))
    assert.same({ 32, 60, 97, 62, 258 }, tokenizer:tokens("<a><b>", { parse_special = false }):tolist())
  end)

  it("refuses by name what it does not have, and names the line of what is wrong", function()
    for cause, case in pairs({
      ["the model 'WordPiece' is not supported"] = { {}, { type = "WordPiece" } },
      ["the model 'Unigram' is not supported"] = { { model = { vocab = { { "a", 0 } } } } },
      ["with byte_fallback, is not supported"] = { {}, { byte_fallback = true } },
      ["BPE with dropout"] = { {}, { dropout = 0.1 } },
      ["BPE with end_of_word_suffix"] = { {}, { end_of_word_suffix = "</w>" } },
      ["the pre_tokenizer 'Metaspace'"] = { { pre_tokenizer = steps({ type = "Metaspace" }, BYTES) } },
      ["has 0 ByteLevel steps"] = { { pre_tokenizer = split("a") } },
      ["the normalizer 'Lowercase'"] = { { normalizer = { type = "Lowercase" } } },
      ["the decoder 'Fuse'"] = { { decoder = { type = "Fuse" } } },
      ["the post_processor 'BertProcessing'"] = { { post_processor = { type = "BertProcessing" } } },
      ["adds the id 999, which is not in"] = { { post_processor = fixtures.starting_with(999) } },
      ["the behavior 'Odd'"] = { { pre_tokenizer = steps(split("a", "Odd"), BYTES) } },
      ["the pattern is not valid: invalid character property name {Odd}"] = {
        { pre_tokenizer = steps(split("\\p{Odd}"), BYTES) },
      },
      ["'lstrip' must be true or false, but is 1"] = { { added_tokens = { { content = "a", lstrip = 1 } } } },
      ["tokenizer.json:5: merge 2 needs 'bb'"] = {
        {},
        { vocab = { a = 0, b = 1, ab = 2 }, merges = { "a b", "b b" } },
      },
      ["'<s>' would get the id 2, which is in use"] = {
        { added_tokens = { { content = "<s>" } } },
        { vocab = { a = 0, b = 2 }, merges = {} },
      },
      ["merge 1 must be two tokens"] = { {}, { merges = { { "a", "b", "c" } } } },
    }) do
      t.raises(cause, function()
        open({}, unpack(case))
      end)
    end
    for contents, cause in pairs({
      [json.encode(fixtures.document({})):sub(1, 500)] = "tokenizer.json:1: not valid JSON",
      ["version https://git-lfs.github.com/spec/v1\n"] = "Git LFS pointer",
    }) do
      t.raises(cause, function()
        gh.data.tokenizer(folder:write("tokenizer.json", contents))
      end)
    end
    os.rename(folder:path("tokenizer.json"), folder:path("tokenizer.model"))
    t.raises("tokenizer.model is not supported", function()
      gh.data.tokenizer(folder.root)
    end)
  end)
end)
