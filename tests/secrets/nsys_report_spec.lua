local C = require("gpuhost.base.capi")
local blocks = require("tests.support.report_blocks")
local secrets = require("gpuhost.base.secrets")
local t = require("tests.support")

describe("erasing secrets from a report of nsys", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  local function process(...)
    local fields = { "\8\7" }
    for i, word in ipairs({ ... }) do
      fields[i + 1] = blocks.field(9, word)
    end
    return blocks.field(2, table.concat(fields) .. "X@")
  end

  local function strings(...)
    local fields = {}
    for i, text in ipairs({ ... }) do
      fields[i] = blocks.field(1, text)
    end
    return blocks.field(3, table.concat(fields))
  end

  -- `describe_report` gets a function to put around each secret, and gives the messages and then plain text.
  local function check(describe_report)
    local function report(hide)
      local messages, plain = describe_report(hide)
      for i, message in ipairs(messages) do
        messages[i] = blocks.encode(message)
      end
      return "head " .. table.concat(messages) .. " tail " .. (plain or "")
    end
    local given = report(tostring)
    local path = folder:write("r.nsys-rep", given)
    assert.equal(C.GH_OK, C.gh_erase_from_report(path))
    local expected = report(function(secret)
      return ("x"):rep(#secret)
    end)
    assert.equal(blocks.unpack(expected), blocks.unpack(t.read(path)))
    assert.equal(#given, #t.read(path))
  end

  local ORDINARY = "PATH=/usr/local/bin:/usr/bin:/usr/local/sbin:/usr/sbin:/usr/local/cuda/bin:/usr/local/cuda/sbin\0"

  it("finds those of other processes, and does not take them for this run's", function()
    check(function(hide)
      local environment = ORDINARY .. "PS1=\27[0m\1\0DB_PASSWORD=%s\0PROXY=http://me:%s@host\0A=%s\0MAX_TOKENS=20"
      return {
        process("mysql", "-p" .. hide("Other1Process"), "--api-key", hide("a b"), "--hf-token=" .. hide(("k"):rep(40)))
          .. process("sh", "-c", ("x --password %s\ny --steps 3"):format(hide("pw1"))),
        strings(environment:format(hide("Other1Process"), hide("ab"), hide("hf_" .. ("aB3dE6gH9j"):rep(4)))),
        strings("token=12 layer=3", "--password", "Other1Process is a range too"),
      }
    end)
    assert.equal("Other1Process", secrets.from_text("Other1Process"))
  end)

  it("erases one that is compressed together with ordinary text, and keeps that text", function()
    for _, padding in ipairs({ 0, 13, 14, 15, 16, 268, 269, 270, 271, 3000 }) do
      check(function(hide)
        local environment = "DB_USER=postgres\0DB_PASSWORD=%s\0A_PASSWORD=%s\0B=sunshine\0"
        local noise = {}
        for i = 1, padding do
          noise[i] = string.char(48 + i * i % 8191 % 43)
        end
        return { strings(environment:format(hide("postgres"), hide("sunshine")) .. ORDINARY .. table.concat(noise)) }
      end)
    end
  end)

  it("erases those that this process knows wherever they are", function()
    local own = "kernel" .. "Own4Value"
    assert.equal(C.GH_OK, C.gh_secret_add("a", own))
    check(function(hide)
      return { strings("as " .. hide(own), "kernel", hide(own), ORDINARY) }, hide(own)
    end)
  end)

  it("says so if a block has no room for the change, and leaves it whole", function()
    local given = blocks.encode(strings("U=postgres\0A_PASSWORD=postgres\0B=0123456789"))
    local path = folder:write("r.nsys-rep", given)
    assert.not_equal(C.GH_OK, C.gh_erase_from_report(path))
    t.contains(require("gpuhost.base.errors").from_host(), "so do not share it")
    assert.equal(given, t.read(path))
  end)
end)
