-- This process's part in a job of mpirun, srun or torchrun: its rank, its GPU and its run file.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local log = require("gpuhost.base.log")

local ranks = {}

---@class gpuhost.Launcher
---@field rank string
---@field size string
---@field local_rank string the variables that may hold it
---@field job string the variables that all ranks of a job share
---@field job_is_unique boolean? no later job has the same values
---@field may_be_hydra boolean? MPICH's mpiexec, which gives a job no variable of its own

-- The inner launcher comes first: torchrun and mpirun are often started by srun, whose variables they pass on.
---@type gpuhost.Launcher[]
local LAUNCHERS = {
  { rank = "RANK", size = "WORLD_SIZE", local_rank = "LOCAL_RANK", job = "TORCHELASTIC_RUN_ID MASTER_PORT" },
  {
    rank = "OMPI_COMM_WORLD_RANK",
    size = "OMPI_COMM_WORLD_SIZE",
    local_rank = "OMPI_COMM_WORLD_LOCAL_RANK",
    job = "PMIX_NAMESPACE OMPI_MCA_ess_base_jobid",
  },
  {
    rank = "MV2_COMM_WORLD_RANK",
    size = "MV2_COMM_WORLD_SIZE",
    local_rank = "MV2_COMM_WORLD_LOCAL_RANK",
    job = "MPIRUN_ID",
    may_be_hydra = true,
  },
  {
    rank = "PMI_RANK",
    size = "PMI_SIZE",
    local_rank = "MPI_LOCALRANKID PALS_LOCAL_RANKID",
    job = "PMI_JOBID PALS_APID I_MPI_HYDRA_UUID",
    may_be_hydra = true,
  },
  -- A batch script itself has SLURM_PROCID and SLURM_NTASKS, but no step.
  {
    rank = "SLURM_PROCID",
    size = "SLURM_STEP_NUM_TASKS",
    local_rank = "",
    job = "SLURM_STEP_ID",
    job_is_unique = true,
  },
}

-- Set for a child whose parent has already chosen this rank's output.
local IS_PLACED = "GPUHOST_OUTPUT_IS_PLACED"
-- How long after the first rank the others may start, where a later job could look the same.
local MEETING_S = 120

---@class gpuhost.Rank
---@field rank integer
---@field local_rank integer?
---@field world_size integer
---@field launcher gpuhost.Launcher

---@param name string
---@return integer?
local function number_in(name)
  local value = os.getenv(name) or ""
  if value ~= "" and not (value:match("^%d+$") and #value < 10) then
    errors.raise("the launcher's variable %s must be a whole number, got '%s'", name, value)
  end
  return tonumber(value) --[[@as integer?]]
end

---Nil without a launcher. An interactive shell of srun is none, nor is the container of a job whose node has
---RANK and WORLD_SIZE but no LOCAL_RANK, for which PyTorch also writes -1.
---@return gpuhost.Rank?
function ranks.current()
  for _, launcher in ipairs(LAUNCHERS) do
    local is_absent = (os.getenv(launcher.rank) or "") == ""
      or (os.getenv(launcher.size) or "") == ""
      or launcher.rank == "RANK" and (os.getenv("LOCAL_RANK") or "-1") == "-1"
      or launcher.rank == "SLURM_PROCID" and os.getenv("SLURM_PTY_PORT")
    if not is_absent then
      local found = { rank = number_in(launcher.rank), world_size = number_in(launcher.size), launcher = launcher }
      if found.rank >= found.world_size then
        errors.raise("%s is %d, but %s is only %d", launcher.rank, found.rank, launcher.size, found.world_size)
      end
      for name in (launcher.local_rank .. " SLURM_LOCALID"):gmatch("%S+") do
        found.local_rank = found.local_rank or number_in(name)
      end
      return found
    end
  end
end

---The keys of the `run` view; none without a launcher.
---@return table<string, string>
function ranks.facts()
  local own = ranks.current()
  return own
      and {
        rank = tostring(own.rank),
        local_rank = own.local_rank and tostring(own.local_rank),
        world_size = tostring(own.world_size),
        host = ffi.string(C.gh_host_name()),
      }
    or {}
end

---The index of this rank's GPU among those that it can see, of which a launcher may have left it just one.
---@return integer
function ranks.local_gpu()
  local own = ranks.current()
  local local_rank = own and (own.local_rank or own.rank) or 0
  local count = local_rank > 0 and C.gh_gpu_count() or 0
  if count == 0 then
    return 0
  elseif own and own.local_rank and local_rank >= count and (count > 1 or not os.getenv("CUDA_VISIBLE_DEVICES")) then
    log.warning("there are more ranks than GPUs here, so rank %d shares cuda:%d", own.rank, local_rank % count)
  end
  return local_rank % count
end

---@param source string
---@return string
local function digest(source)
  local hash = 0
  for i = 1, #source do
    hash = (hash * 65599 + source:byte(i)) % 4294967291
  end
  return ("%08x"):format(hash)
end

---@param path string
---@param offer string
---@return boolean is_ours
---@return string held
local function claim(path, offer)
  local held = ffi.new("const char *[1]")
  local status = C.gh_claim(path, offer, held)
  if status ~= C.GH_OK and status ~= C.GH_ERR_STATE then
    errors.raise("the ranks cannot agree on a folder: %s; name one with --output", errors.from_host())
  end
  return status == C.GH_OK, ffi.string(held[0])
end

---The address of the mpiexec that started this rank. Its proxy on each host, a rank's ancestor, is given that.
---@return string?
local function hydra_address()
  local process = "self"
  while process do
    local words = files.read(("/proc/%s/cmdline"):format(process)) or ""
    local address = words:match("^%Z*pmi_proxy%z") and words:match("%z%-%-control%-port%z(%Z+)")
    if address then
      return address
    end
    process = (files.read(("/proc/%s/status"):format(process)) or ""):match("\nPPid:%s*([1-9]%d*)")
  end
end

---The host of a torchrun job's first rank, or "" for any: in a job of several hosts, that host may call itself
---localhost while the others use its name.
---@return string
local function master_host()
  local address = os.getenv("MASTER_ADDR") or ""
  if os.getenv("LOCAL_WORLD_SIZE") == os.getenv("WORLD_SIZE") then
    return ffi.string(C.gh_host_name())
  end
  local is_local = address == "localhost" or address == "::1" or address == "0.0.0.0" or address:find("^127%.")
  return is_local and "" or address
end

---The folder of this job. Ranks start at different times and cannot talk, so they meet in the file system: the
---first to arrive names the folder, and a rank that finds its own number taken belongs to the next job.
---@param own gpuhost.Rank
---@param stem string this rank's proposal
---@return string
local function meet(own, stem)
  local parent, identity = files.folder_of(stem), { own.world_size, files.name_of(stem):match("^%d+%-%d+%-(.*)") }
  for name in (own.launcher.job .. " SLURM_JOB_ID"):gmatch("%S+") do
    identity[#identity + 1] = os.getenv(name) or ""
  end
  if own.launcher.may_be_hydra then
    identity[#identity + 1] = hydra_address()
  end
  local master = own.launcher.rank == "RANK" and master_host() or ""
  local key, attempt = digest(table.concat(identity, "\n")), 0
  errors.check(C.gh_folder_create(parent .. "/.jobs"))
  while true do
    attempt = attempt + 1
    local job_path = ("%s/.jobs/%s-%d"):format(parent, key, attempt)
    local _, held =
      claim(job_path, ("%d %s-%s/%s"):format(os.time(), files.name_of(stem), digest(job_path):sub(-4), master))
    local since_s, name, its_master = held:match("^(%d+) ([^/]+)/(.*)$")
    local is_open = name and (own.launcher.job_is_unique or math.abs(os.time() - tonumber(since_s)) < MEETING_S)
    local has_same_master = its_master == master or its_master == "" or master == ""
    if is_open and has_same_master and claim(("%s.%d"):format(job_path, own.rank), name) then
      return parent .. "/" .. name
    end
  end
end

---@param own gpuhost.Rank
---@param output string?
---@param stem string
---@param ending string of a rank's own name
---@return string?
local function output_of(own, output, stem, ending)
  if not output then
    return own.world_size > 1 and ("%s/rank-%d%s"):format(meet(own, stem), own.rank, ending) or nil
  end
  local start, extension = output:match("^(.*[^/.])(%.%a%w*)$")
  if start and ending ~= "" and C.gh_path_kind(output) ~= C.GH_PATH_FOLDER then
    return own.world_size > 1 and ("%s-rank-%d%s"):format(start, own.rank, extension) or output
  end
  return ("%s/rank-%d%s"):format(output:gsub("/+$", ""), own.rank, ending)
end

---Changes `output` to this rank's own, and leaves the report to rank 0.
---@param values table<string, any> the host's options
---@param stem string the run's default path, without an ending
function ranks.apply(values, stem)
  local own = ranks.current()
  values.report = values.report and not (own and own.rank > 0)
  if os.getenv(IS_PLACED) then
    return
  end
  local given = values.output
  if given then
    values.output = given:gsub("{(%a+)}", { rank = own and own.rank or 0, host = ffi.string(C.gh_host_name()) })
  end
  local has_rank = given and given:find("{rank}", 1, true)
  if own and not has_rank then
    values.output = output_of(own, values.output, stem, values["repeat"] and "" or ".sqlite")
  end
  if values.output ~= given then
    values.makes_folder = true
    values.rank_note = own and own.world_size > 1 and ("rank %d of %d"):format(own.rank, own.world_size)
  end
  if own and (values["repeat"] or values.nsys or values.ncu) then
    errors.check(C.gh_environment_set(IS_PLACED, "1"))
  end
end

return ranks
