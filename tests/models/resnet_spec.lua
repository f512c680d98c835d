local gh = require("gpuhost")
local resnet = require("gpuhost.models.resnet")
local t = require("tests.support")

describe("a ResNet", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local STEP = "gpuhost run profile_step.lua --format json "
  local SMALL = STEP .. "--image-size 20 --batch-size 2 --warmup 2 "

  -- The parameters are torchvision's, and the FLOPs those of PyTorch's FlopCounterMode for a step on one image.
  for name, expected in pairs({ resnet18 = { 11689512, 10648412160 }, resnet50 = { 25557032, 24299077632 } }) do
    it("has the parameters and the FLOPs of " .. name, function()
      local report = folder:json(STEP .. "--dry-run --batch-size 1 --by kind --model " .. name)
      local kinds = t.by_name(report.rows)
      assert.same(expected, { report.metrics.parameters, kinds.convolution.flops + kinds.matmul.flops })
      assert.equal(expected[2], resnet.flops_per_image(resnet.config({ architecture = name }), 224))
    end)
  end

  it("is profiled by module and in images a second, with the same loss from graphs and peak in a dry run", function()
    local report = folder:json(SMALL .. "--model resnet18 --by module")
    assert.near(2 * 1000 / report.metrics.step_ms, report.metrics.images_per_s, 1e-6)
    assert.is_true(t.by_name(report.rows).downsample.total_device_ns > 0)
    assert.equal(report.metrics.loss, folder:json(SMALL .. "--model resnet18 --graph").metrics.loss)
    assert.equal(report.totals.peak_bytes, folder:json(SMALL .. "--model resnet18 --dry-run").totals.peak_bytes)
  end)

  it("loads what it saved, with or without a config.json, and refuses other models by name", function()
    local model, images = resnet.Model({ num_classes = 7 }), gh.randn({ 2, 3, 40, 33 })
    gh.no_grad(model, images)
    local state, expected = model:state_dict(), gh.no_grad(model:eval(), images):tolist()
    assert.same({ 128, 64, 1, 1 }, state["layer2.0.downsample.0.weight"]:shape())
    state["bn1.num_batches_tracked"] = nil
    gh.save(folder:path("model.safetensors"), state)
    assert.same(expected, gh.no_grad(resnet.load(folder:path("model.safetensors")), images):tolist())

    folder:write("config.json", '{"architecture": "resnet18", "num_classes": 7}')
    local report = folder:json(SMALL .. "--weights .")
    assert.same({ "resnet18", 11689512 - 993 * 513 }, { report.run.options.model, report.metrics.parameters })
    for config, message in pairs({
      ['{"architecture": "resnet34"}'] = "has no tensor 'layer1.2.bn1.bias'",
      ['{"architecture": "resnetblur18"}'] = 'has architecture = "resnetblur18"; gpuhost has resnet18,',
      ['{"architecture": "resnet18", "model_args": {"act_layer": "gelu"}}'] = "act_layer",
      ['{"model_type": "resnet"}'] = "is not timm's",
    }) do
      folder:write("config.json", config)
      t.contains(select(2, pcall(resnet.load, folder:path("."))), message)
    end
  end)
end)
