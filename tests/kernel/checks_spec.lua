describe("the checks of a kernel on the cpu", function()
  require("tests.support.kernel_checks")(it, assert, "cpu")
end)
