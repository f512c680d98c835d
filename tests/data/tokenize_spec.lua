local fixtures = require("tests.support.data_fixtures")
local gh = require("gpuhost")
local t = require("tests.support")
local tokenizers = require("tests.support.tokenizer_fixtures")

describe("tokenize.lua", function()
  local folder
  local MERGES = { { "\n", "\n" }, { " ", "a" }, { "a", "a" }, { " ", " " }, { "'", "s" }, { "\194", "\160" } }
  local BLANK_LINE, END = 256, 262
  local COMMAND = "gpuhost run tokenize.lua --tokenizer . "
  before_each(function()
    folder = t.folder()
    fixtures.write_vocabulary(folder, MERGES)
  end)
  after_each(function()
    folder:remove()
  end)
  local function ids_in(name)
    return gh.data.tokens(folder:path(name)):tolist()
  end
  local function fails(command, cause)
    local result = folder:shell(command)
    assert.is_true(result.code ~= 0)
    t.contains(result.err, cause)
    t.raises("no file matches", function()
      gh.data.files(folder:path("*partial"))
    end)
  end

  it("encodes each document alone, after the end-of-text token", function()
    folder:write("1.txt", "x\n\n\ny\n\n")
    folder:write("2.txt", "z")
    for documents, expected in pairs({
      none = { 120, BLANK_LINE, 10, 121, BLANK_LINE, 122 },
      files = { END, 120, BLANK_LINE, 10, 121, BLANK_LINE, END, 122 },
      paragraphs = { END, 120, BLANK_LINE, END, 10, 121, BLANK_LINE, END, 122 },
      lines = { END, 120, 10, END, 10, END, 10, END, 121, 10, END, 10, END, 122 },
    }) do
      folder:ok(COMMAND .. "--input '?.txt' --to out.bin --overwrite --documents " .. documents)
      assert.same(expected, ids_in("out.bin"))
    end
  end)

  it("gives the first tokens to validation, and cuts the rest into shards", function()
    local command = "printf 0123456 | gpuhost run tokenize.lua --tokenizer bytes --input /dev/stdin "
    local out = folder:ok(command .. "--to t.bin --shard-tokens 3 --val-to v.bin --val-tokens 2").out
    assert.equal("t_000000.bin: 3 tokens\nt_000001.bin: 2 tokens\nv.bin: 2 tokens\n", out)
    assert.same({ { 48, 49 }, fixtures.counting(50, 5) }, { ids_in("v.bin"), ids_in("t_*.bin") })
    fails(command .. "--to t.bin --shard-tokens 9", "'t_000000.bin' exists")
    t.contains(folder:ok(command .. "--to t.bin --shard-tokens 9 --overwrite").err, "removed 't_000001.bin'")
    assert.same(fixtures.counting(48, 7), ids_in("t_*.bin"))
  end)

  it("gives a long file the tokens that it has as one string", function()
    math.randomseed(2)
    local words, parts = { "a", "a", " ", " ", "\n", "'s", "\194\160", "ÿ" }, { ("a"):rep(600001) }
    for i = 2, 700000 do
      parts[i] = words[math.random(#words)]
    end
    local text = table.concat(parts)
    folder:write("long.txt", text)
    folder:ok(COMMAND .. "--input long.txt --to out.bin")
    assert.is_true(t.read(folder:path("out.bin")) == fixtures.token_file(gh.data.tokenizer(folder.root):encode(text)))
  end)

  it("replaces nothing unasked, and leaves nothing when it fails", function()
    folder:write("a.txt", "xyz")
    folder:write("wide.txt", "\255\254x\0")
    folder:write("old.bin", fixtures.token_file({ 1 }))
    fails(COMMAND .. "--input a.txt --to new.bin --val-to old.bin", "'old.bin' exists")
    fails(COMMAND .. "--input a.txt --to wide.txt --overwrite", "'wide.txt' exists and is not a token file")
    fails(COMMAND .. "--input a.txt --to ./a.txt --overwrite", "'./a.txt' is an input")
    fails(COMMAND .. "--input a.txt --to new.bin --val-to ./new.bin", "already being written")
    fails(COMMAND .. "--input a.txt --to new.bin --val-to v.bin", "the text has 3 tokens, and validation takes 32768")
    fails(COMMAND .. "--input a.txt,wide.txt --to old.bin --overwrite", "'wide.txt' is UTF-16")
    fails(COMMAND .. "--input old.bin --to new.bin", "'old.bin' is a token file")
    fails("ulimit -f 1; " .. COMMAND .. "--input a.txt --to old.bin --overwrite", "cannot write 'old.bin'")
    assert.same({ folder:path("old.bin") }, gh.data.files(folder:path("*.bin")))
    assert.same({ { 1 }, "xyz" }, { ids_in("old.bin"), t.read(folder:path("a.txt")) })
  end)

  it("cuts a long file only where the tokenizer's own pattern does", function()
    -- Llama 3 keeps a line's end with the full stop. The other pattern counts characters from the start.
    local text = ("a a.\n"):rep(60000)
    for _, pattern in ipairs({ tokenizers.LLAMA3_PATTERN, "(?m).{7}" }) do
      local steps = tokenizers.steps(tokenizers.split(pattern), tokenizers.BYTES)
      local merges = { { ".", "\n" }, { " ", "a" }, { "\n", "a" } }
      tokenizers.write(folder, tokenizers.document(merges, { pre_tokenizer = steps }))
      for _, start in ipairs({ "", "aa" }) do
        folder:write("long.txt", start .. text)
        folder:ok(COMMAND .. "--input long.txt --to out.bin --overwrite")
        local whole = gh.data.tokenizer(folder.root):encode(start .. text)
        assert.is_true(t.read(folder:path("out.bin")) == fixtures.token_file(whole))
      end
    end
  end)

  it("takes special tokens for text and warns, unless it is told what they are", function()
    local added = { { content = "<s>", special = true } }
    tokenizers.write(
      folder,
      tokenizers.document({}, { added_tokens = added, post_processor = tokenizers.starting_with(1) })
    )
    folder:write("a.txt", "<s>")
    local command = COMMAND .. "--input a.txt --to out.bin --overwrite "
    t.contains(folder:ok(command).err, "special tokens such as '<s>' are encoded as ordinary text")
    assert.same({ 60, 115, 62 }, ids_in("out.bin"))
    assert.is_nil(folder:ok(command .. "--special-tokens text").err:find("warning"))
    assert.same({ 60, 115, 62 }, ids_in("out.bin"))
    folder:ok(command .. "--special-tokens parse")
    assert.same({ 257 }, ids_in("out.bin"))
  end)

  it("refuses a vocab.json whose config says that it splits text otherwise than GPT-2", function()
    folder:write("a.txt", "1234")
    folder:write("tokenizer_config.json", '{"tokenizer_class": "Qwen2Tokenizer"}')
    fails(COMMAND .. "--input a.txt --to out.bin", "tokenizer_config.json' splits text otherwise")
  end)

  it("refuses one whose merges alone show that it splits text otherwise", function()
    folder:write("a.txt", "f(x)")
    local merges = {}
    for mark in ("(._-"):gmatch(".") do
      for letter = ("a"):byte(), ("z"):byte() do
        merges[#merges + 1] = { mark, string.char(letter) }
      end
    end
    fixtures.write_vocabulary(folder, merges)
    fails(COMMAND .. "--input a.txt --to out.bin", "merges.txt' splits text otherwise")

    merges = {}
    for i = 0, 9999 do
      merges[i + 1] = { string.char(128 + i % 100), string.char(128 + math.floor(i / 100)) }
    end
    fixtures.write_vocabulary(folder, merges)
    fails(COMMAND .. "--input a.txt --to out.bin", "merges.txt' splits text otherwise")
    merges[1] = { "1", "2" }
    fixtures.write_vocabulary(folder, merges)
    folder:ok(COMMAND .. "--input a.txt --to out.bin")
  end)

  it("makes what the example in the docs reads, and the run names that file", function()
    folder:write("a.txt", ("some text "):rep(100))
    folder:ok("gpuhost run tokenize.lua --tokenizer bytes --input a.txt --to train.bin")
    folder:write("example.lua", t.read("docs/guides/data.md"):match("```lua\n(.-)```"))
    folder:ok("gpuhost run example.lua -o run.sqlite")
    local noted = t.column(gh.open(folder:path("run.sqlite")), "SELECT value FROM run WHERE key = 'data_files'")
    t.contains(noted[1], "train.bin")
  end)
end)
