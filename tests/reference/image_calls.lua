-- For compare_images.py: makes the calls that a file lists, and saves their results and gradients.
local gh = require("gpuhost")

local opts = gh.options({
  inputs = {
    required = true,
    help = "safetensors file with I.x, I.weight, I.bias and I.grad; its metadata has the calls",
  },
  outputs = { required = true, help = "safetensors file for I.result and the gradients, under their tensors' names" },
})
local inputs, metadata = gh.load(opts.inputs)
local outputs = {}
for i, call in ipairs(require("dkjson").decode(metadata.calls, 1, nil, nil)) do
  local function operand(name)
    local found = inputs[i .. "." .. name]
    return found and (call.channels_last and found:dim() == 4 and found:channels_last() or found)
  end
  local leaves = { x = operand("x"), weight = operand("weight"), bias = operand("bias") }
  for _, leaf in pairs(leaves) do
    leaf:requires_grad_()
  end
  local result = call.op == "conv2d" and leaves.x:conv2d(leaves.weight, leaves.bias, call.options)
    or call.op == "batch_norm" and leaves.x:batch_norm(nil, nil, leaves.weight, leaves.bias, call.options)
    or gh.ops[call.op](leaves.x, call.size, call.options)
  result:backward({ grad = operand("grad") })
  outputs[i .. ".result"] = result
  for name, leaf in pairs(leaves) do
    outputs[i .. "." .. name] = leaf.grad
  end
end
gh.save(opts.outputs, outputs)
