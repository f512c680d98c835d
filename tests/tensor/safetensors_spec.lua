local ffi = require("ffi")
local gh = require("gpuhost")
local t = require("tests.support")

describe("safetensors", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local path = folder:path("a 'b' é.safetensors")

  local function write(header, data)
    return t.write(path, ffi.string(ffi.new("uint64_t[1]", #header), 8) .. header .. (data or ""))
  end

  it("round-trips every type, views, odd names and metadata", function()
    local saved = { ['we"ird\n'] = gh.randn({ 600, 500 }):t(), scalar = gh.tensor(3), empty = gh.ones({ 0, 2 }) }
    for _, dtype in ipairs({ "f32", "bf16", "f16", "i32", "i64", "bool" }) do
      saved[dtype] = gh.arange(-1, 2):to(dtype)
    end
    gh.save(path, saved, { note = "é", step = 12 })
    local loaded, metadata = gh.load(path)
    assert.same({ note = "é", step = "12" }, metadata)
    for name, tensor in pairs(saved) do
      assert.same(
        { tensor.dtype, tensor:shape(), 0 },
        { loaded[name].dtype, loaded[name]:shape(), loaded[name]:ne(tensor):sum():item() }
      )
    end
  end)

  it("reads a file written byte by byte, with fields that it does not know", function()
    write(
      '{"b":{"shape":[2],"x":{"y":[[]]},"dtype":"BOOL","data_offsets":[4,6]}, "__metadata__":null,'
        .. '"a":{"dtype":"F32","shape":[],"data_offsets":[0,4]}}  ',
      "\0\0\192\63\0\2"
    )
    local loaded = gh.load(path)
    assert.same({ 1.5, { false, true }, 1 }, { loaded.a:item(), loaded.b:tolist(), loaded.b:sum():item() })
  end)

  it("refuses a file cut off at any byte", function()
    gh.save(path, { a = gh.ones({ 3 }), b = gh.ones({ 2 }) })
    local whole = t.read(path)
    for length = 0, #whole - 1 do
      t.write(path, whole:sub(1, length))
      t.raises("cut off", function()
        gh.load(path)
      end)
    end
  end)

  local function entry(dtype, shape, offsets)
    return ('{"dtype":%s,"shape":%s,"data_offsets":%s}'):format(dtype, shape, offsets)
  end
  local one = entry('"F32"', "[1]", "[0,4]")
  for expected, header in pairs({
    ["not valid JSON"] = '{"a":',
    ["not a JSON object"] = "[]",
    ["'a' in its header is not an object"] = '{"a":1}',
    ["tensor 'a' is U8"] = '{"a":' .. entry('"U8"', "[4]", "[0,4]") .. "}",
    ["or 8 bytes, but its offsets span 4"] = '{"a":' .. entry('"F32"', "[2]", "[0,4]") .. "}",
    ["too many elements"] = '{"a":' .. entry('"F32"', "[4294967296,4294967296]", "[0,0]") .. "}",
    ["more than 8 axes"] = '{"a":' .. entry('"F32"', "[1,1,1,1,1,1,1,1,1]", "[0,4]") .. "}",
    ["'a' needs a dtype"] = '{"a":' .. entry('"F32"', "[-1]", "[0,4]") .. "}",
    ["'b' needs a dtype"] = '{"b":' .. entry('"F32"', "[1.5]", "[0,4]") .. "}",
    ["'c' needs a dtype"] = '{"c":' .. entry('"F32"', "[1]", "[0,4,8]") .. "}",
    ["'a' is listed twice"] = '{"a":' .. one .. ',"a":' .. one .. "}",
    ["overlaps another"] = '{"a":' .. one .. ',"b":' .. one .. "}",
    ["follows a gap"] = '{"a":' .. entry('"F16"', "[1]", "[2,4]") .. "}",
    ["4 bytes after its last tensor"] = "{}",
    ["metadata 'k' is not a string"] = '{"__metadata__":{"k":1}}',
  }) do
    it("refuses a header with: " .. expected, function()
      t.raises(expected, function()
        gh.load(write(header, "\0\0\0\0"))
      end)
    end)
  end

  it("names files that are something else", function()
    for expected, contents in pairs({
      ["Git LFS pointer"] = "version 1\n",
      ["not a safetensors file"] = "PK\3\4 and more",
    }) do
      t.raises(expected, function()
        gh.load(t.write(path, contents))
      end)
    end
    t.raises("No such file", function()
      gh.load(folder:path("missing"))
    end)
  end)

  it("leaves the old file whole when a save fails", function()
    gh.save(path, { a = gh.ones({}) })
    t.raises("not valid UTF-8", function()
      gh.save(path, { ["\255"] = gh.ones({}) })
    end)
    assert.equal(1, gh.load(path).a:item())
    assert.equal("", folder:shell("ls | grep partial").out)
  end)
end)
