-- The output layer multiplies in bf16.
local nanochat = require("gpuhost.models.nanochat")

local init = nanochat.Model.init
function nanochat.Model:init(config)
  init(self, config)
  function self.lm_head.forward(head, x)
    return x:to("bf16"):linear(head.weight:to("bf16"))
  end
end
