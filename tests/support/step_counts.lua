-- What the built-in kernels of the models' steps would cost a GPU. The models' own code runs at full size on the fake
-- GPU, which runs a few blocks of each kernel and none of the libraries' arithmetic. These are counts of PTX, not times.
local t = require("tests.support")
local text = require("gpuhost.base.text")

local step_counts = {}

-- An H100 issues about 14 thread instructions for each byte that it moves at 80% of its bandwidth.
step_counts.LIMITS = { sectors = 1.1, wavefronts = 1.1, instructions = 14 }

local SAMPLED_BLOCKS, WARP_THREADS, SECTOR_BYTES = 3, 32, 32
local H100_SMS, SM_SCHEDULERS, H100_SECTORS_A_CYCLE, LAUNCH_CYCLES = 132, 4, 50, 2000

-- A Llama's layers are all alike, so two stand for any number.
local function llama(sizes)
  sizes.model_type, sizes.num_hidden_layers, sizes.max_position_embeddings = "llama", 2, 8192
  return sizes
end

local SMOLLM2_135M = llama({
  hidden_size = 576,
  intermediate_size = 1536,
  num_attention_heads = 9,
  num_key_value_heads = 3,
  vocab_size = 49152,
  tie_word_embeddings = true,
})
local LLAMA3_8B = llama({
  hidden_size = 4096,
  intermediate_size = 14336,
  num_attention_heads = 32,
  num_key_value_heads = 8,
  vocab_size = 128256,
})

-- A training step has the options of profile_step.lua. Inference has the shape of its prompts.
step_counts.STEPS = {
  { name = "nanochat", options = { model = "nanochat", depth = 12 } },
  { name = "gpt2", options = { model = "gpt2" } },
  { name = "smollm2", options = { model = "llama" }, llama = SMOLLM2_135M },
  { name = "smollm2-prefill", llama = SMOLLM2_135M, prompts = { 1, 512 } },
  { name = "smollm2-decode", llama = SMOLLM2_135M, prompts = { 1, 512 }, decodes = true },
  { name = "llama3-prefill", llama = LLAMA3_8B, prompts = { 1, 4096 } },
  { name = "llama3-decode", llama = LLAMA3_8B, prompts = { 16, 2048 }, decodes = true },
  { name = "resnet18", options = { model = "resnet18" } },
}

local COUNTS = { "blocks", "instructions", "sectors", "ideal_sectors", "wavefronts", "ideal_wavefronts", "bytes" }

local function launch_of(line)
  local words = { line:match("^gh_(%S+)" .. (" (%d+)"):rep(#COUNTS) .. " ?(.*)") }
  local launch = { kernel = assert(words[1], line), tensors = words[#words] }
  for i, key in ipairs(COUNTS) do
    launch[key] = tonumber(words[1 + i])
  end
  launch.bytes = math.min(launch.bytes, SECTOR_BYTES * launch.ideal_sectors) -- Waste earns no instructions.
  launch.ratios = {
    sectors = launch.sectors / math.max(launch.ideal_sectors, 1),
    wavefronts = launch.wavefronts / math.max(launch.ideal_wavefronts, 1),
    instructions = WARP_THREADS * launch.instructions / math.max(launch.bytes, SECTOR_BYTES),
  }
  return launch
end

-- The launches of `gpuhost run ARGUMENTS` on the fake GPU. Each has `kernel`, `tensors`, the COUNTS and `ratios`, which
-- has the keys of LIMITS. COUNTS_FILE in the arguments stands for the file that the fake GPU writes.
function step_counts.of_run(arguments)
  local folder = t.folder()
  local path = folder:write("counts", "")
  local command = "cd %s && LD_LIBRARY_PATH=%s FAKE_CUDA=memory_mib=81920,sample_blocks=%d,counts=%s "
    .. "gpuhost run %s --device cuda -o %s"
  local result = folder:shell(
    command:format(
      text.shell_word(t.absolute(".")),
      text.shell_word(t.GPUHOST:match("(.*)/") .. "/fake_cuda"),
      SAMPLED_BLOCKS,
      path,
      (arguments:gsub("COUNTS_FILE", path)),
      folder:path("run.sqlite")
    )
  )
  local lines, launches = t.read(path), {}
  folder:remove()
  assert(result.code == 0, result.err)
  for line in lines:gmatch("[^\n]+") do
    launches[#launches + 1] = launch_of(line)
  end
  return launches
end

function step_counts.of_step(name)
  return step_counts.of_run("tests/support/counted_steps.lua --counts COUNTS_FILE --step " .. name)
end

-- The launches of some code, which has `gh`, and `bf16` and `f32` to make a tensor of a shape with no kernel.
function step_counts.of_code(code)
  local folder = t.folder()
  folder:script("s.lua", [[
local function bf16(...) return gh.empty({ ... }, { dtype = "bf16" }) end
local function f32(...) return gh.empty({ ... }) end
]] .. code .. "\ngh.sync()")
  local ok, launches = pcall(step_counts.of_run, folder:path("s.lua"))
  folder:remove()
  return assert(ok, launches) and launches
end

-- The one exemption from the limits. A brief launch would issue its instructions, and move its sectors with all their
-- waste, in the microsecond or so that an H100 takes to start any kernel. It waits for latency, not for bandwidth.
function step_counts.is_brief(launch)
  local sms = math.min(launch.blocks, H100_SMS)
  return launch.instructions / (sms * SM_SCHEDULERS) <= LAUNCH_CYCLES
    and launch.wavefronts / sms <= LAUNCH_CYCLES
    and launch.sectors / math.min(sms, H100_SECTORS_A_CYCLE) <= LAUNCH_CYCLES
end

-- The keys of the limits that the launch is over, in order.
function step_counts.excesses(launch)
  local keys = {}
  for _, key in ipairs({ "sectors", "wavefronts", "instructions" }) do
    if launch.ratios[key] > step_counts.LIMITS[key] then
      keys[#keys + 1] = key
    end
  end
  return keys
end

return step_counts
