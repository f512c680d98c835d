local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local declarations = require("gpuhost.base.native").declarations:gsub("/%*.-%*/", "")
local t = require("tests.support")

describe("the FFI declarations", function()
  it("name only functions that the binary exports", function()
    local count = 0
    for name in declarations:gmatch("(gh_[%w_]+)%(") do
      assert.equal("cdata", type(C[name]), name)
      count = count + 1
    end
    assert.is_true(count > 50)
  end)

  it("give every struct the size that the C compiler does", function()
    local folder, checks = t.folder(), {}
    finally(function()
      folder:remove()
    end)
    for name in declarations:gmatch("} (gh_[%w_]+);") do
      checks[#checks + 1] = ('_Static_assert(sizeof(%s) == %d, "%s");'):format(name, ffi.sizeof(name), name)
    end
    assert.is_true(#checks > 5)
    folder:write("sizes.c", table.concat(checks, "\n"))
    local root = require("gpuhost.base.text").shell_word(t.absolute("."))
    folder:ok(
      ("ln -s %s/bindings . && cc -fsyntax-only -I. $(printf -- '-include %%s ' bindings/*.h) sizes.c"):format(root)
    )
  end)
end)
