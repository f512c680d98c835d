-- The output layer's weight gets no gradient, which saves one of that layer's three equal products.
local nanochat = require("gpuhost.models.nanochat")

local init = nanochat.Model.init
function nanochat.Model:init(config)
  init(self, config)
  function self.lm_head.forward(head, x)
    return x:linear(head.weight:detach())
  end
end
