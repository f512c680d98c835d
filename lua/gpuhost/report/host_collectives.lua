-- Finds the collectives that run on the host, gloo's and MPI's, among a trace's ranges and operators.
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local host_collectives = {}

-- Those that return only when they are done.
local OF_MPI = tables.words(
  "Allreduce Barrier Bcast Reduce Reduce_scatter Reduce_scatter_block Allgather Allgatherv Alltoall Alltoallv "
    .. "Alltoallw Gather Gatherv Scatter Scatterv"
)

---@param tree gpuhost.CallTree
---@return string? collectives their sites, as a JSON list
---@return string? on_workers the same for all that runs on gloo's own threads
function host_collectives.sites(tree)
  local ids, worker_ids, is_on_worker = {}, {}, {}
  for _, id in ipairs(tables.sorted_keys(tree.by_id)) do
    local site = tree.by_id[id]
    local is_gloo, of_mpi = site.name:find("^gloo:"), site.name:match("%f[%w]MPI_([%a_]+)$")
    is_on_worker[site] = is_on_worker[site.parent] or is_gloo and (not site.parent or site.parent.kind == "interval")
    ids[#ids + 1] = (is_gloo or of_mpi and tables.contains(OF_MPI, of_mpi)) and id or nil
    worker_ids[#worker_ids + 1] = is_on_worker[site] and id or nil
  end
  return ids[1] and json.encode(ids), worker_ids[1] and json.encode(worker_ids)
end

---@param rank gpuhost.RankTrace
---@return table[] rows of dependencies/host_collectives.sql
function host_collectives.read(rank)
  local parameters = { collective_sites = host_collectives.sites(rank.tree), from_ns = -2 ^ 50 }
  return parameters.collective_sites and run_file.query(rank.file, "report/dependencies/host_collectives", parameters)
    or {}
end

return host_collectives
