-- Why some of a trace's time has no case, and what the user can do about that.
local tables = require("gpuhost.base.tables")

local reasons = {}

local WITH_SHAPES = "record_shapes=True in torch.profiler.profile or emit_nvtx, or use gpuhost record"

reasons.NO_SHAPES = "the trace has no shapes; set " .. WITH_SHAPES
reasons.NO_OPERATORS = "it has no operators of PyTorch or gpuhost; to record PyTorch's, set " .. WITH_SHAPES
reasons.NO_OPERATOR = "launched outside any recorded operator of PyTorch or gpuhost"
reasons.REPLAYED = "replayed kernels have no operators; --capture takes a trace of the graph's capture"

local VIEWS = tables.words(
  "alias as_strided as_strided_ detach empty empty_like empty_strided expand flatten narrow permute reshape resize_ "
    .. "resolve_conj resolve_neg select slice split squeeze t to transpose unsqueeze view _reshape_alias _unsafe_view"
)

local BY_PATTERN = {
  { "^triton_", "a kernel that torch.compile wrote, whose code is not in the trace" },
  { "^record_param_comms$ ^_?c10d ^symm_mem:: ^nccl: ^gloo:", "communication between ranks" },
  { "^aten::", "export has no case for this operator" },
  { "::", "an operator of another library" },
}

---For an operator that has no row.
---@param name string
---@param is_around_others boolean? its time is the host's, outside the operators that it calls
---@return string
function reasons.without_row(name, is_around_others)
  if tables.contains(VIEWS, name:match("^aten::(.*)")) then
    return "views and empty tensors compute nothing"
  elseif is_around_others then
    return "the host's time around the operators that they call"
  end
  for _, row in ipairs(BY_PATTERN) do
    for pattern in row[1]:gmatch("%S+") do
      if name:find(pattern) then
        return row[2]
      end
    end
  end
  return "export has no case for this operator"
end

return reasons
