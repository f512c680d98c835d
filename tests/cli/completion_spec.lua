local commands = require("gpuhost.cli.commands")
local t = require("tests.support")

describe("the shell's completion", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  local function offers(line)
    folder:write(
      "try.bash",
      ("source %q\nCOMP_WORDS=(gpuhost %s)\nCOMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n_gpuhost\n"):format(
        t.absolute("packaging/gpuhost.bash"),
        line
      ) .. 'IFS=,; echo "${COMPREPLY[*]}"'
    )
    return folder:ok("bash try.bash").out:sub(1, -2)
  end

  it("offers commands, options, choices, ready scripts and files", function()
    folder:write("profile mine.lua", "")
    assert.equal("doctor", offers("do"))
    assert.equal("profile_decode.lua,profile_step.lua,profile mine.lua", offers("run -d cpu prof"))
    assert.equal("--phase", offers("run profile_step.lua --pha"))
    assert.equal("kind,kernel", offers("report --by k"))
    assert.equal("h100-pcie,h100-nvl,h100", offers("predict --gpu h1"))
    assert.equal("markdown", offers("diff a b --format = m"))
    assert.equal("--extract", offers("rerun x --ext"))
    for _, entry in ipairs(commands.LIST) do
      assert.equal("--help", offers(entry.name .. " --he"))
    end
  end)

  it("reads a script's options without running it", function()
    folder:script("s.lua", 'os.remove("s.lua")\ngh.options({ my_mode = { choices = { "up", "down" } } })')
    assert.equal("--my-mode", offers("./s.lua --my"))
    assert.equal("up,down", offers("run s.lua --my-mode ''"))
    assert.is_true(t.exists(folder:path("s.lua")))
  end)
end)
