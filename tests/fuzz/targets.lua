-- The readers. `read` gets the input, the target's folder, and a function that calls the product and judges its
-- errors. No script that an input holds is ever run.
local commands = require("gpuhost.cli.commands")
local databases = require("tests.fuzz.databases")
local files = require("gpuhost.files")
local gh = require("gpuhost")
local host = require("gpuhost.base.host")
local mutators = require("tests.fuzz.mutators")
local option = require("gpuhost.base.option")
local parser = require("gpuhost.cli.parser")
local setup = require("gpuhost.train.setup")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

function host.settings()
  return { device = "cpu", threads = 1, seed = 0, force = true, attention = "auto", tf32 = false }
end

-- train.lua ends once it has read its checkpoint.
local set_up = setup.from_options
function setup.from_options(declared)
  set_up(declared)
  error("resumed", 0)
end

local function run_script(name, words)
  function host.parse_options(declarations)
    local options = tables.map(tables.sorted_keys(declarations), function(key)
      return option.declare(key, declarations[key])
    end)
    return (parser.parse({ usage = name, groups = { { title = "", options = options } } }, words))
  end
  gh.scope(assert(loadstring(files.embedded("scripts/" .. name), "=" .. name)))
end

local function run_command(name, ...)
  commands.find(name).run({ ... })
end

-- A target whose input is one file.
local function file_target(mutate, use)
  local function read(input, folder, attempt)
    attempt(gh.scope, use, t.write(folder .. "/work/input", input))
  end
  return { read = read, mutate = mutate }
end

local GROUPINGS = require("gpuhost.report.by").NAMES
local FORMATS = { "table", "table", "json", "csv", "markdown" }

-- One report or export, which depends only on the input.
local function inspect(path, input, folder, attempt)
  local sum = 0
  for i = 1, #input do
    sum = sum + input:byte(i)
  end
  local by, format = GROUPINGS[sum % 31], FORMATS[sum % #FORMATS + 1]
  if by then
    attempt(run_command, "report", path, "--by", by, "--format", format)
  elseif sum % 7 < 3 then
    attempt(run_command, "predict", path, "--gpu", "h100", "--format", format)
  elseif sum % 2 == 0 then
    attempt(run_command, "report", path, "--format", format)
  else
    attempt(
      run_command,
      "export",
      path,
      "--to",
      sum % 3 == 0 and "folded" or "chrome",
      "-o",
      folder .. "/work/out",
      "--force"
    )
  end
end

local function import(path, input, folder, attempt)
  local imported = folder .. "/work/imported.sqlite"
  if attempt(run_command, "import", path, "-o", imported, "--force") then
    inspect(imported, input, folder, attempt)
  end
end

local trace = { mutate = mutators.text }

function trace.read(input, folder, attempt)
  for _, name in ipairs({ "nsys_report", "ncu_report" }) do
    if require("gpuhost.import." .. name).recognises(input, "") then
      return -- NVIDIA's tools read these.
    end
  end
  import(t.write(folder .. "/work/input", input), input, folder, attempt)
end

local function use_tokenizer(path)
  local tokenizer = gh.data.tokenizer(path)
  tokenizer:decode(tokenizer.can_encode and tokenizer:encode("the then  thé\n1234 <s> e\204\129\255") or {})
  tokenizer:decode({ 0, 1, tokenizer.vocab_size - 1 })
end

return {
  safetensors = file_target(mutators.safetensors, function(path)
    for _, found in pairs((gh.load(path))) do
      tostring(found)
    end
  end),
  tokens = file_target(mutators.llmc, function(path)
    local tokens = gh.data.tokens(path)
    tokens:tolist()
    gh.data.loader(tokens, { batch_size = 2, sequence_len = 3, vocab_size = 300 }):next()
  end),
  -- The data is named here, so that a checkpoint chooses no file to read.
  checkpoint = file_target(mutators.safetensors, function(path)
    local words = { "--resume", path, "--data", "tests/fuzz/run.sh", "--val-data", "tests/fuzz/run.sh" }
    for word in ("--tokenizer bytes --steps 1"):gmatch("%S+") do
      words[#words + 1] = word
    end
    run_script("train.lua", words)
  end),
  llmc_weights = file_target(mutators.llmc, require("gpuhost.models.gpt2").load),
  llmc_tokenizer = file_target(mutators.llmc, use_tokenizer),
  tokenizer_json = {
    mutate = mutators.text,
    read = function(input, folder, attempt)
      attempt(use_tokenizer, t.write(folder .. "/work/tokenizer.json", input))
    end,
  },
  -- The two files, with a zero byte between them.
  bpe = {
    mutate = mutators.text,
    read = function(input, folder, attempt)
      local vocab, merges = input:match("^(%Z*)%z?(.*)")
      t.write(folder .. "/work/vocab.json", vocab)
      t.write(folder .. "/work/merges.txt", merges)
      attempt(use_tokenizer, folder .. "/work")
    end,
  },
  param = file_target(mutators.text, function(path)
    local cases = require("gpuhost.opbench.config").from_file(path).cases
    for i = 1, #cases, math.ceil(#cases / 20) do
      cases[i].params()
    end
  end),
  kineto = trace,
  chrome = trace,
  -- The input is its own capture too.
  graphs = {
    mutate = mutators.text,
    read = function(input, folder, attempt)
      local path = t.write(folder .. "/work/input", "[" .. input)
      attempt(run_command, "report", path, "--capture", path)
    end,
  },
  ncu_csv = trace,
  ncu_text = trace,
  nsys = {
    mutate = databases.mutate,
    read = function(input, folder, attempt)
      import(databases.write(input, folder), input, folder, attempt)
    end,
  },
  run_file = {
    mutate = databases.mutate,
    read = function(input, folder, attempt)
      local path = databases.write(input, folder)
      inspect(path, input, folder, attempt)
      attempt(run_command, "rerun", path, "--extract", folder .. "/work/extracted", "--force")
    end,
  },
}
