-- Plain SGD takes the place of Muon.
local gh = require("gpuhost")

function gh.optim.Muon(parameters, options)
  return gh.optim.SGD(parameters, { lr = options.lr })
end
