local files = require("gpuhost.files")
local secrets = require("gpuhost.base.secrets")
local t = require("tests.support")

-- Every value is new, since one that has been withheld once is withheld everywhere. None is spelled out, so that
-- no scanner takes this file for a leak.
local count = 0
local function made_up(length, alphabet)
  count = count + 1
  return (("%04d"):format(count) .. (alphabet or "aB3dE6gH9jK2"):rep(length)):sub(1, length)
end

local function unmarked(shown)
  return table.concat((secrets.split(shown)), "#")
end

local function words_of(line)
  local words = {}
  for word in line:gmatch("[^|]+") do
    words[#words + 1] = word
  end
  return words
end

describe("withholding", function()
  it("finds the well-known shapes in any kind of text", function()
    local tokens = {
      "hf_" .. made_up(34),
      "hf_" .. ("abcdEFGH"):rep(4) .. "xy",
      "ghp_" .. made_up(36),
      "github_pat_" .. made_up(22) .. "_" .. made_up(59),
      "glpat-" .. made_up(20),
      "sk-" .. made_up(48),
      "sk-proj-" .. made_up(40) .. "-_" .. made_up(40),
      "sk-ant-api03-" .. made_up(93) .. "AA",
      "AKIA" .. made_up(16, "QRSTUV"),
      "AIza" .. made_up(35),
      "ya29." .. made_up(60),
      "xoxb-" .. made_up(12, "7") .. "-" .. made_up(24),
      "wandb_v1_" .. made_up(77),
      "nvapi-" .. made_up(64),
      "eyJ" .. made_up(30) .. ".eyJ" .. made_up(40) .. "." .. made_up(43),
    }
    for _, token in ipairs(tokens) do
      for _, around in ipairs({ "@", "use @, then", 'x = f("@")', "a\\n@", "range_@" }) do
        local given, expected = around:gsub("@", token), around:gsub("@", "#")
        assert.equal(expected, unmarked(secrets.from_text(given)))
        assert.equal(expected, unmarked(secrets.from_source(given)))
      end
    end
  end)

  it("finds a value by what stands around it, in text and in sources", function()
    for _, around in ipairs({
      "https://me:@\0example.org/a",
      "postgres://:@\0db:5432",
      "GET https://example.org/a?b=1&access_token=@&c=2",
      "Authorization: Bearer @",
      'header("Authorization: Basic @")',
      "curl -s -u me:@ example.org",
      'local api_key = "@"',
      "PASSWORD = '@'",
      '{"clientSecret": "@"}',
      'opts["hf_token"] = [[@]]',
      'hf_token = { help = "for the hub", default = "@" },',
      'os.getenv("HF_TOKEN") or "@"',
      'os.execute("HF_TOKEN=@ python x.py")',
      'os.execute("python x.py --api-key @ --steps 3")',
      "-- WANDB_API_KEY=@ gpuhost run s.lua",
      '#define API_KEY "@"',
      'local token = os.getenv("X") or "@"',
      'local token = opts.token or env["X"] or\n  "@"',
      'local api_key = -- mine\r\n  "@"',
      'local api_keys = {\n  "@",\n  "@" }',
      'local my_token = "@" .. "@"',
      "local c = [==[\napi_key: @\npassword = @\n]==]",
      "x = 1 -- password: @",
      "/* the token: @ (old) */",
      'setenv("HF_TOKEN", "@")',
      'headers:set("x-api-key", "@")',
      'os.execute("x --pass @ --pw @ Pwd=@;a=b")',
      'os.execute("HF_TOKEN=${HF_TOKEN:-@} x")',
      "https://me:@/@\0example.org/a",
    }) do
      for _, withhold in ipairs({ secrets.from_text, secrets.from_source }) do
        local given = around:gsub("@", function()
          return made_up(14)
        end)
        assert.equal(
          around:gsub("@/@", "@"):gsub("@", "#"):gsub("%z", "@"),
          unmarked(withhold((given:gsub("%z", "@"))))
        )
      end
    end
  end)

  it("finds a password that is written as a number", function()
    for _, around in ipairs({
      "password = @",
      "local db_password=@ -- mine",
      "PIN = @; local userPin, steps = @, 1000",
      'f({ pin_code=@,user="me", api_key = @})',
      'local user, secret = "me", @',
      "password = { default = @, min = 1000 }",
      'passcode = tonumber(os.getenv("X")) or @',
      'x = tonumber(os.getenv("MY_PASSWORD")) or @',
      "k = [[\n#define PASSWORD @\nconst long secret_key = @;\n]]",
      '-- the password: @\npin = "@" os.execute("x --password @")',
    }) do
      for _, digits in ipairs({ 4, 9 }) do
        local given = around:gsub("@", function()
          return made_up(digits, "73")
        end)
        assert.equal(around:gsub("@", "#"), unmarked(secrets.from_source(given)))
      end
    end
    assert.equal("password = # secret = #", unmarked(secrets.from_source("password = 123 secret = 0x5EC2E7ULL")))
    assert.equal("#", unmarked(secrets.from_words({ "--pin", "4821" })[2]))
  end)

  it("gives each name of a multiple assignment its own value", function()
    for _, around in ipairs({
      'local user, password = "me", "@"',
      'user,password,host="me","@","db"',
      'x = 1\nlocal password, user = "@", "me"',
      'local a, api_key, password = f("a,b", { 1, 2 }), "@", "@"',
      'local user, password = "me", ask()',
      'local command, password = "x --token=@", "@"',
      'f({ user = name, password = "@", "x" })',
      'f({\n  user, password = "@", host = "db" })',
      'f(password, mode = "fast", "x")',
    }) do
      local given = around:gsub("@", function()
        return made_up(11)
      end)
      assert.equal(around:gsub("@", "#"), unmarked(secrets.from_source(given)))
    end
  end)

  it("tells a secret from a word where the name could mean either", function()
    for _, line in ipairs({
      "--pass|Tr0ub4dor&3",
      "--pwd|sunshine",
      "--pw|hunter2",
      "--token|abc123",
      "--token|xkqzvbwpl",
      "--token|correct-horse",
      "--hf-token|cat",
      "--password|the",
      "--bot-token|123456:" .. made_up(30),
      "--ask-password|" .. made_up(11),
    }) do
      assert.equal("#", unmarked(secrets.from_words(words_of(line))[2]), line)
    end
  end)

  it("finds a known value that touches letters, unless it could be part of a word", function()
    local value = made_up(11)
    secrets.from_words({ "--password", value, "--password", "ambulation" })
    assert.equal(
      "Bearer%20# bot#x a%20# perambulations",
      unmarked(secrets.from_text((("Bearer%20@ bot@x a%20ambulation perambulations"):gsub("@", value))))
    )
  end)

  it("finds the values of secret arguments", function()
    for _, line in ipairs({
      "--hf-token=@",
      "--token|@",
      "--api_key|@|--steps|3",
      "-password|@",
      "env|HF_TOKEN=@|python",
      "+wandb.apiKey=@",
      "--set=db.password=@",
      "--aws-secret-access-key|@",
      "sh|-c|HF_TOKEN=@ python x.py",
      "bash|-lc|cd a && python x.py --hf-token '@' --steps 3; export MY_SECRET=\"@\"",
      "curl|--user|me:@",
      "sh|-c|x --hf-token \\\n  @ --steps 3",
      'sh|-c|x "${HF_TOKEN:-@}"; API_KEY=${OTHER:=@} y ${MY_SECRET:-}',
      'python|-c|os.environ.setdefault("API_KEY","@")',
      'python|-c|password: str = "@"; api_key = os.environ.get("X", "@")',
      "--db|Server=a;Pwd=@;Uid=me",
    }) do
      for _, value in ipairs({ made_up(14), "ab1" }) do
        local shown = table.concat(secrets.from_words(words_of((line:gsub("@", value)))), "|")
        assert.equal(line:gsub("@", "#"), unmarked(shown))
      end
    end
    assert.equal("x --token=# y", unmarked(secrets.from_words({ "-c", "x --token=a42\\ " .. made_up(8) .. " y" })[2]))
    assert.equal("--password=#", unmarked(secrets.from_words({ "--password=a \"b\" & 'c'" })[1]))
    assert.equal("#", unmarked(secrets.from_words({ "--key", made_up(40, "0123456789abcdef") })[2]))
    assert.equal("ftp://me:#@host/", unmarked(secrets.from_words({ "ftp://me:p@ss:w@host/" })[1]))
  end)

  it("withholds a value wherever it turns up afterwards, with one label for each value", function()
    local first, second = made_up(14), made_up(14)
    local shown = secrets.from_words({ "--made-up-secret", first, "--made-up-secret", second })
    assert.same({ "MADE_UP_SECRET", "MADE_UP_SECRET_2" }, select(2, secrets.split(shown[2] .. shown[4])))
    assert.equal(("a%sb %s"):format(shown[2], shown[4]), secrets.from_text(("a%sb %s"):format(first, second)))
    assert.same(shown, secrets.from_words(shown))
  end)

  it("keeps the lines of a source with a private key, and puts the key back", function()
    local key = ("-----BEGIN RSA @-----\n%s\n%s==\n-----END RSA @-----"):format(made_up(64), made_up(30))
    key = key:gsub("@", "PRIVATE KEY")
    local source = "local pem = [[" .. key .. "]]\nreturn pem"
    local shown = secrets.from_source(source)
    assert.equal("local pem = [[#\n\n\n]]\nreturn pem", unmarked(shown))
    secrets.offer(secrets.needed_by(shown)[1], key)
    assert.equal(source, secrets.restore_source(shown, "s.lua"))
  end)

  it("puts a value back as text, whatever is in it, and needs none for a comment", function()
    local shown = secrets.from_source(('-- hf_%s\nlocal odd_password = "x"\nreturn odd_password'):format(made_up(34)))
    assert.same({ "ODD_PASSWORD" }, secrets.needed_by(shown))
    local odd = "a\"b'\\n\n%1"
    secrets.offer("--odd-password", odd)
    assert.equal(odd, assert(load(secrets.restore_source(shown, "s.lua")))())
  end)

  it("puts only a number in the place of a number, and needs none for a comment beside it", function()
    local shown = secrets.from_source(("-- hf_%s\nlocal door_pin = 48215\nreturn door_pin"):format(made_up(34)))
    assert.same({ "DOOR_PIN" }, secrets.needed_by(shown))
    secrets.offer("--door-pin", "os.exit()")
    assert.is_false((pcall(secrets.restore_source, shown, "s.lua")))
    secrets.offer("--door-pin", "48215")
    assert.equal(48215, assert(load(secrets.restore_source(shown, "s.lua")))())
  end)

  it("leaves ordinary arguments alone", function()
    local words = words_of(
      "--max-tokens|20|--tokenizer|gpt2/|--sample-tokens|--eos-token-id|2|--key-length|128|--pad-token|PAD"
        .. "|--eos_token=</s>|--token|50256|--use-auth-token|--fp16|--token-file|t.txt|--sort-key|self_device_ns"
        .. "|--key|loss|--keys=a,b|--pass|forward|--author|me|--path|a/b|--patch-size|16|--num-passes=3|--no-auth|x.py"
        .. "|tokens_per_step=4096|TOKENIZERS_PARALLELISM=false|--password-stdin|x"
        .. "|--token|the|--class-token|mean|--initializer_token|toy|--token=word2vec|--ask-password|train.py"
        .. "|--pass|conv2d_fusion|--pass=fwd_fp16|--auth|oauth2|--pw|3|--pwd|/tmp/A1b|ph=1,pw=1,k=128"
        .. "|--secret-name|prod|--hf-token=$HF_TOKEN"
        .. "|--revision|9fceb02d0ae598e95dc970b74767f19372d61af8|--cache-key|9fceb02d0ae598e95dc970b74767f193"
        .. "|https://example.org:8080/a@b|git@example.org:a/b.git|ssh://git@example.org/a|-u|1000:1000|PWD=/tmp"
    )
    assert.same(words, secrets.from_words(words))
  end)

  it("leaves ordinary text and code alone", function()
    for _, given in ipairs({
      "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float>>(int, Key::Token)",
      "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1_execute_segment_k_off_kernel",
      "hf_flashAttentionForwardKernel_v2 mask-0123456789abcdefghijklmn task-specific-fine-tuning-2024-run",
      "option '--hf-token' requires an argument; --api-key must be given; invalid token: unexpected",
      "ms_per_token=12.5 token=17 first_token=1234567 key=layers.0.attn.weight bearer of bad news",
      "wrong password: 3 tries left",
    }) do
      assert.equal(given, secrets.from_text(given))
    end
    for _, given in ipairs({
      'local token, api_key = tokens[i], os.getenv("API_KEY")',
      "f({ token=next_token1, password=read_password2(), secret = other_secret3 })",
      'os.execute("x --token=" .. token .. " --password " .. password)',
      '("https://%s:%s@host --api-key=%s"):format(a, b, c)',
      'if token == "identifier1" then eos_token = "<|endoftext|>" end',
      'hf_token = { default = "", help = "the token" }',
      'token = "word2vec" token = "tokenization" token = "embedding_1" token = "#ff0000"',
      'token = { default = "the" }, class_token = { default = "cls" }',
      'api_key = os.getenv("API_KEY") or "unset"; secrets = { "HF_TOKEN", "WANDB_API_KEY" }',
      'password = ("%s:%s"):format(a, b); api_key = keys["first"]; print("password", "is wrong")',
      "k = [[\nint token = row_ids0[i];\nint pass = blockIdx.x*32;\nint token = token_id1;\n]]",
      "token = 5 eos_token_id = 2 max_tokens = 20 token = 128009 api_tokens = 100000 key = 83920174 pass = 1000",
      "pin = 3 cpu_pin = 1024 spin = 10000 pw = 1024 password_length = 12 has_password = 1 secrets = 3 secret = 0",
      "check(password, 1000) password = keys[1000] if password == 12 then end",
      "k = [[a]]\nlocal token = next_token1",
      '-- password: see the manual\nx = "--" password = other_value1',
    }) do
      assert.equal(given, secrets.from_source(given))
    end
  end)

  it("finds nothing in gpuhost's own library and experiments", function()
    for _, folder in ipairs({ "lua", "scripts" }) do
      local names = files.list_embedded(folder)
      assert.is_true(#names > 3)
      for _, name in ipairs(names) do
        local source = assert(files.embedded(folder .. "/" .. name))
        assert(
          secrets.from_source(source) == source,
          name .. ": " .. table.concat(secrets.needed_by(secrets.from_source(source)), " ")
        )
      end
    end
  end)

  it("gets through long hostile text", function()
    for _, piece in ipairs({
      "token",
      "a://b:",
      "eyJ",
      "--token=",
      "curl ",
      "token = {",
      "Bearer ",
      "-",
      'key="\\',
      "key=",
      "key,",
      "a,key=(",
      'key={"a",',
      "key=a or ",
      "pin=a(b(",
      "[[key=a\n",
    }) do
      t.contains(secrets.from_source(piece:rep(20000) .. "\n\nend"), "end")
    end
  end)
end)
