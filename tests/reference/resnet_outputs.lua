-- For compare_resnet.py: a loaded ResNet's logits, and its gradients and state after one training step.
local gh = require("gpuhost")
local resnet = require("gpuhost.models.resnet")

local opts = gh.options({
  weights = { required = true, help = "what resnet.load reads" },
  inputs = { required = true, help = "safetensors file with images and labels" },
  outputs = { required = true, help = "safetensors file for logits, loss, grad.NAME and state.NAME" },
})
local model, inputs = resnet.load(opts.weights), gh.load(opts.inputs)
local optimizer = resnet.optimizer(model)
local outputs = { logits = gh.no_grad(model, inputs.images) }
outputs.loss = model:train()(inputs.images, inputs.labels)
outputs.loss:backward()
optimizer:step()
for name, parameter in model:named_parameters() do
  outputs["grad." .. name] = parameter.grad
end
for name, value in pairs(model:state_dict()) do
  outputs["state." .. name] = value
end
gh.save(opts.outputs, outputs)
