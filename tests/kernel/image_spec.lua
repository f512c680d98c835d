local image = require("gpuhost.kernel.image")
local t = require("tests.support")

local HEADING = ".version 8.0\n.target sm_80\n"

local function find(text)
  return image.find(HEADING .. text, "k", "k.ptx")
end

describe("the kernels of ready PTX", function()
  it("are not looked for in comments and strings", function()
    local kernel = find([[
      .file 1 "/data/*/k.cu"
      .entry k(.param .u64 x, /* .param .u32 old, */ .param .u16 n) // .maxntid 8
      .pragma "nounroll"; { ret; }
      /* .entry k(.param .u8 x) { ret; } */
    ]])
    assert.same({ 8, 2 }, kernel.parameter_sizes)
    assert.is_nil(kernel.max_threads)
  end)

  it("include one that follows a declaration", function()
    assert.same({ 4 }, find(".entry other(.param .u64 x);\n.entry k(.param .u32 n) { ret; }").parameter_sizes)
  end)

  it("may have any spacing and line ends", function()
    local kernel = find(".entry\r\nk(\r\n.param .align 8 .b8 s[ 0x10 ][2]\r\n)\r\n.reqntid 16,\r\n 4\r\n{ ret; }")
    assert.same({ 32 }, kernel.parameter_sizes)
    assert.equal(64, kernel.required_threads)
  end)

  it("are soon found to be missing from a large text that is wrong", function()
    for _, piece in ipairs({ ".entry a ", "/* ", '"', "[", ".pragma ", "a" }) do
      local start = os.clock()
      t.raises("no kernel named 'k'", function()
        find(".entry " .. piece:rep(200000))
      end)
      assert.is_true(os.clock() - start < 5)
    end
  end)
end)
