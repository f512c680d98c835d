-- Cases of convolution, pooling and batch norm.
local case_list = require("gpuhost.selftest.case_list")

local list = case_list.new()

return list.cases
