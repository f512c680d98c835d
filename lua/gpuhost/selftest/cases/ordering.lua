-- Cases of the operators that sort, scan and move single elements by index.
local case_list = require("gpuhost.selftest.case_list")

local list = case_list.new()

return list.cases
