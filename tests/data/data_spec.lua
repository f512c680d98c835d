local fixtures = require("tests.support.data_fixtures")
local gh = require("gpuhost")
local t = require("tests.support")

local counting, token_file = fixtures.counting, fixtures.token_file

describe("gh.data", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  local function loader_of(tokens, batch_size, sequence_len, vocab_size)
    return gh.data.loader(tokens, { batch_size = batch_size, sequence_len = sequence_len, vocab_size = vocab_size })
  end
  local function first_inputs(loader, count)
    local firsts = {}
    for i = 1, count do
      firsts[i] = loader:next():tolist()[1][1]
    end
    return firsts
  end

  it("gives windows that neither overlap nor leave a gap, with targets one place later", function()
    for bits, first in pairs({ [16] = 65500, [32] = 2 ^ 31 - 36 }) do
      local loader = loader_of(gh.data.tokens(folder:write("a", token_file(counting(first, 36), bits))), 3, 4)
      assert.equal(2, loader:batches()) -- A third would lack its last target.
      for batch = 0, 4 do
        local inputs, targets = loader:next()
        assert.same({ "i32", { 3, 4 }, true }, { targets.dtype, targets:shape(), targets:is_contiguous() })
        assert.same(counting(first + batch % 2 * 12, 12), t.numbers(inputs))
        assert.same(counting(first + batch % 2 * 12 + 1, 12), t.numbers(targets))
      end
    end
  end)

  it("goes through shards in order, dropping each one's remainder, and resumes anywhere", function()
    folder:write("b.bin", token_file(counting(100, 5), 32))
    folder:write("a.bin", token_file(counting(0, 11)))
    local tokens = gh.data.tokens(folder:path("*.bin"))
    local loader = loader_of(tokens, 2, 2)
    assert.same({ 16, 3 }, { tokens:count(), loader:batches() })
    assert.same({ 0, 4, 100, 0, 4 }, first_inputs(loader, 5))
    assert.equal(5, loader:position())
    loader:seek(7)
    assert.same({ 4, 100 }, first_inputs(loader, 2))
    assert.same(
      { 100, 0 },
      first_inputs(loader_of(gh.data.tokens({ folder:path("b*"), folder:path("a.bin") }), 2, 2), 2)
    )

    local head, tail = tokens:split(12)
    assert.same({ 100, 101, 102, 103, 104 }, { head:tolist()[12], unpack(tail:tolist()) })
    assert.same({ 3, 5, 7, 100 }, first_inputs(loader_of(select(2, tokens:split(3)), 1, 2), 4))
  end)

  it("leaves batches intact while later ones are loaded, and outlives the scope that made it", function()
    local loader
    gh.scope(function()
      loader = loader_of(gh.data.tokens_of(gh.arange(40)), 1, 3)
    end)
    local batches = {}
    for i = 1, 6 do
      batches[i] = loader:next()
    end
    assert.same(counting(0, 18), t.numbers(gh.cat(batches)))
  end)

  it("feeds a graph through its fixed tensors, and refuses to be captured", function()
    local loader = loader_of(gh.data.tokens_of(counting(0, 9)), 1, 2)
    local inputs, targets = gh.zeros({ 1, 2 }, { dtype = "i32" }), gh.zeros({ 1, 2 }, { dtype = "i64" })
    local graph, product = gh.graph(function()
      return inputs * targets
    end)
    for _, expected in ipairs({ { 0, 2 }, { 6, 12 } }) do
      loader:next_into(inputs, targets)
      graph:replay()
      assert.same({ expected }, product:tolist())
    end
    t.raises("call next_into before each replay", function()
      gh.graph(function()
        loader:next()
      end)
    end)
    t.raises("the targets must be i32 or i64 [1, 2]", function()
      loader:next_into(inputs, gh.zeros({ 2, 2 }, { dtype = "i32" }))
    end)
    assert.equal(2, loader:position())
  end)

  it("names the file and the cause when a token file is damaged", function()
    local good = token_file(counting(0, 10))
    for contents, cause in pairs({
      ["\1\0\0\0" .. good:sub(5)] = "its magic number is 1,",
      [fixtures.header({ 20240520, 7, 0 })] = "its version is 7",
      [fixtures.header({ 20240520, 1, -1 })] = "its header counts -1 tokens",
      [good:sub(1, -2)] = "its length is 1043 bytes, but a header and the 10 tokens that it counts take 1044",
      [good .. "xx"] = "its length is 1046 bytes",
      [good:sub(1, 100)] = "its length is 100 bytes",
    }) do
      local path = folder:write("damaged", contents)
      assert.is_true(gh.data.is_token_file(path))
      t.raises(("'%s': %s"):format(path, cause), function()
        gh.data.tokens(path)
      end)
    end
    assert.is_false(gh.data.is_token_file(folder:write("text", "plain\0text")))
    t.raises("no file matches", function()
      gh.data.tokens(folder:path("*.bin"))
    end)
    t.raises("is a folder", function()
      gh.data.tokens(folder.root)
    end)
  end)

  it("names a token beyond the vocabulary and its position, before the first batch", function()
    local path = folder:write("a", token_file({ 1, 2, 3, 4, 5, 6, 50, 2 ^ 32 - 1 }, 32))
    local message = ("'%s': token 50 at position 6 is beyond the vocabulary of 50"):format(path)
    t.raises(message, function()
      gh.data.tokens(path, { vocab_size = 50 })
    end)
    t.raises(message, function()
      loader_of(select(2, gh.data.tokens(path):split(2)), 1, 1, 50)
    end)
    t.raises("token 4294967295 at position 7", function()
      loader_of(gh.data.tokens(path), 1, 1)
    end)
    t.raises("'poem': token 9 at position 1 is beyond the vocabulary of 9", function()
      loader_of(gh.data.tokens_of({ 8, 9 }, { name = "poem" }), 1, 1, 9)
    end)
    t.raises("the token at position 1 must be an integer", function()
      gh.data.tokens_of({ 1, -1 })
    end)
  end)

  it("needs one token more than a batch has", function()
    local path = folder:write("a", token_file(counting(0, 12)))
    t.raises(
      ("too little data in '%s' for one batch of 3 x 4, which takes 13 tokens: it has 12"):format(path),
      function()
        loader_of(gh.data.tokens(path), 3, 4)
      end
    )
    assert.equal(1, loader_of(gh.data.tokens(path), 1, 11):batches())
  end)

  it("fails at the batch whose file has changed, and neither earlier nor with a crash", function()
    local paths = { folder:write("a", token_file(counting(0, 3))), folder:write("b", token_file(counting(0, 9000))) }
    local loader = loader_of(gh.data.tokens(paths), 1, 2)
    folder:write("b", token_file({ 1 }))
    loader:next()
    t.raises("has changed", function()
      loader:next()
    end)
    local tokens = gh.data.tokens(folder:write("b", token_file(counting(0, 9000))), { vocab_size = 9000 })
    folder:write("b", "")
    t.raises("has changed", function()
      tokens:tolist()
    end)
  end)

  it("writes files of either width, and shards, which appear only when finished", function()
    for bits, vocab_size in pairs({ [16] = 65536, [32] = 65537 }) do
      local path = folder:path("x" .. bits)
      local writer = gh.data.writer(path, { vocab_size = vocab_size }):write({ 1, 2 }):write({ vocab_size - 1 })
      assert.is_false(t.exists(path))
      assert.same({ { path = path, count = 3 } }, writer:finish())
      assert.equal(token_file({ 1, 2, vocab_size - 1 }, bits), t.read(path))
    end
    local writer = gh.data.writer(folder:path("s.bin"), { vocab_size = 9, shard_tokens = 3 })
    assert.equal(2, #writer:write(counting(0, 2)):write(counting(2, 4)):finish())
    assert.equal(token_file({ 3, 4, 5 }), t.read(folder:path("s_000001.bin")))
  end)

  it("leaves nothing of a failed write, and spares a file that appeared meanwhile", function()
    local path = folder:path("x")
    t.raises("token 9 at position 0 is beyond the vocabulary of 9", function()
      gh.data.writer(path, { vocab_size = 9 }):write({ 9 })
    end)
    local writer = gh.data.writer(path, { vocab_size = 9 }):write({ 1 })
    folder:write("x", token_file({ 7 }))
    t.raises("exists", function()
      writer:finish()
    end)
    assert.same({ path }, gh.data.files(folder:path("*")))
    assert.same({ 7 }, gh.data.tokens(path):tolist())
  end)
end)
