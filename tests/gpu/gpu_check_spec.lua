local losses = require("tests.bench.losses")
local summary = require("tests.bench.summary")
local t = require("tests.support")
local text = require("gpuhost.base.text")

local CHECK = ("%s --gpuhost %s --depths 2 "):format(
  text.shell_word(t.absolute("scripts/gpu_check.sh")),
  text.shell_word(t.GPUHOST)
)

describe("gpu_check.sh", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  it("fills one folder without PyTorch, and gives no verdict on the fake GPU", function()
    local out = folder:ok(CHECK .. "--python none --output 'a $(folder) &' --archive all.tar.gz").out
    assert.equal(t.read(folder:path("a $(folder) &/summary.txt")), out)
    folder:ok("mkdir unpacked && tar -C unpacked -xzf all.tar.gz && diff -r unpacked/a\\ * a\\ *")
    assert.matches("\ngpuhost %-%-graph +2 +the same in all 4 steps\n", out)
    assert.matches("^THESE FIGURES ARE NO GPU TIMINGS", out)
    t.contains(out, "skipped d2-torch-compiled: no PyTorch")
    t.contains(out, "Parts: 7 passed, 0 failed and 2 skipped")
    for _, row in ipairs({ "gpuhost --graph, traced", "plain copy", "rms_norm_backward (", "adamw_step (f32)" }) do
      t.contains(out, "\n" .. row)
    end
    assert.is_nil(out:match(" met\n") or out:match("MISSED"))
    assert.same({ parts = 9 }, folder:json("cat a\\ */summary.json").metrics)
  end)

  it("begins with the deepest step against torch.compile's, and traces only the traced steps", function()
    folder:ok(CHECK .. "--device cpu --python none --output out --depths 2,3 --seconds 480")
    assert.equal(
      "doctor d3-eager d3-graph d3-torch-compiled selftest d3-eager-traced d3-graph-traced bandwidth d3-torch "
        .. "d2-eager d2-graph d2-torch-compiled d2-eager-traced d2-graph-traced d2-torch ",
      folder:ok("cut -f 1 out/parts.tsv | tr '\\n' ' '").out
    )
    local query = "SELECT count(*) AS n FROM metrics, captures WHERE name = 'time_ms' AND time_ns > start_ns"
    for name, count in pairs({ eager = 0, graph = 0, ["eager-traced"] = 4, ["graph-traced"] = 4 }) do
      assert.equal(count, folder:json(('gpuhost sql out/d2-%s.sqlite "%s" --format json'):format(name, query))[1].n)
    end
  end)

  it("fails if replays of fused attention are wrong, though their losses are finite", function()
    local result = folder:shell("FAKE_CUDA=cudnn_stale_replay " .. CHECK .. "--python none")
    assert.equal(1, result.code)
    assert.matches("\ngpuhost %-%-graph +2 +DIFFERENT at step %d", result.out)
    assert.matches("\ngpuhost, traced +2 +the same in all", result.out)
    t.contains(result.out, "Parts: 7 passed, 0 failed")
  end)

  it("keeps its archive under 16 MiB, and says what it left out", function()
    folder:write("python", '#!/bin/sh\ncase "$*" in *--compile) head -c 17M /dev/urandom >&2; esac; exit 7\n')
    local result =
      folder:shell("chmod +x python && " .. CHECK .. "--device cpu --python ./python --output out --archive a.tgz")
    assert.is_true(#t.read(folder:path("a.tgz")) < 16 * 2 ^ 20)
    local left_out = "d2-torch-compiled.log (17825792 bytes) is left out of the archive, to keep it under 16 MiB\n"
    t.contains(result.err, left_out)
    folder:ok("mkdir unpacked && tar -C unpacked -xzf a.tgz")
    assert.equal(left_out, t.read(folder:path("unpacked/out/left-out.txt")))
    assert.equal("Only in out: d2-torch-compiled.log\n", folder:shell("LC_ALL=C diff -r out unpacked/out").out)
  end)

  it("summarises and packs what has run when it is told to stop", function()
    folder:write("python", '#!/bin/sh\nkill "$(cat pid)"; exec sleep 100\n')
    folder:write(
      "check",
      "echo $$ >pid; exec " .. CHECK .. "--device cpu --python ./python --output out --archive a.tgz"
    )
    assert.equal(143, folder:shell("chmod +x python && sh check").code)
    local text_of_summary = folder:ok("tar -xzOf a.tgz out/summary.txt").out
    t.contains(text_of_summary, "FAILED d2-torch-compiled (interrupted)")
    t.contains(text_of_summary, "the same in all 4 steps")
  end)

  it("goes on after a part fails", function()
    folder:write("python", "#!/bin/sh\necho broken >&2; exit 7\n")
    local result = folder:shell("chmod +x python && " .. CHECK .. "--device cpu --python ./python")
    assert.equal(1, result.code)
    t.contains(result.out, "they come from the CPU")
    t.contains(result.out, "FAILED d2-torch-compiled (exit code 7): broken")
    t.contains(result.out, "Parts: 7 passed, 2 failed")
  end)

  it("keeps to its time when a part hangs", function()
    folder:write("python", "#!/bin/sh\nexec sleep 100\n")
    local result =
      folder:shell("chmod +x python && timeout 30 " .. CHECK .. "--device cpu --python ./python --seconds 2")
    assert.equal(1, result.code)
    t.contains(result.out, "FAILED d2-torch (no time left)")
  end)

  it("does not take a trace without GPU times for a cheap one", function()
    local result = folder:shell("FAKE_CUDA=cupti_error=35 " .. CHECK .. "--python none")
    assert.equal(1, result.code)
    t.contains(result.out, "FAILED d2-eager-traced (")
    assert.matches("\ngpuhost %-%-graph +2 +the same in all", result.out)
    assert.matches("traced / untraced step, depth 2, eager +under 1.02 +not measured", result.out)
  end)

  it("refuses bad options and a folder that is in use", function()
    folder:write("taken.tgz", "mine")
    local archives = { "--archive taken.tgz", "--archive nowhere/a.tgz" }
    for _, options in ipairs({
      "--depths 0",
      "--seconds x",
      "--device gpu",
      "--output",
      "--what",
      "--output .",
      unpack(archives),
    }) do
      assert.equal(2, folder:shell(CHECK .. options).code, options)
    end
  end)
end)

describe("gpu_check's verdicts, on made-up figures", function()
  local function results(compiled_ms, traced_ms, gb_per_s)
    local function step(ms)
      return { ms = ms, spread = 0, loss = 1 }
    end
    return {
      parts = { { name = "selftest", status = "ok", seconds = 1 } },
      depths = { 6 },
      steps = {
        ["d6-eager"] = step(100),
        ["d6-eager-traced"] = step(traced_ms),
        ["d6-torch-compiled"] = step(compiled_ms),
      },
      kernels = { { name = "add", gb_per_s = 1000 }, { name = "sum", gb_per_s = gb_per_s } },
      copy_gb_per_s = 1000,
      device = "cuda:0",
      model = "Made-up GPU",
    }
  end
  local function verdicts(given)
    local judged = summary.of(given)
    return { judged.aims[1].is_met, judged.aims[3].is_met, judged.aims[5].is_met, exit_code = judged.exit_code }
  end

  it("holds each aim to its own bound", function()
    assert.same({ true, true, true, exit_code = 0 }, verdicts(results(100, 101.9, 801)))
    assert.same({ false, true, true, exit_code = 3 }, verdicts(results(99, 101.9, 801)))
    assert.same({ true, false, true, exit_code = 3 }, verdicts(results(100, 102, 801)))
    assert.same({ true, true, false, exit_code = 3 }, verdicts(results(100, 101.9, 800)))
  end)

  it("wants equal losses, or near ones at first where a kernel does not repeat", function()
    local eager = { losses = { 10, 9, 8, 7, 6, 5, 4, 3, 2 } }
    local function agree(step, loss, nondeterministic)
      local changed = { unpack(eager.losses) }
      changed[step] = loss
      return losses.compare({ losses = changed, nondeterministic = nondeterministic }, eager).agree
    end
    assert.same({ true, false, false }, { agree(9, 2), agree(9, 2.000001), agree(9, nil) })
    assert.same({ true, false }, { agree(3, 8.019, "a kernel"), agree(3, 8.021, "a kernel") })
    assert.same({ false, true }, { agree(1, 10.001, "a kernel"), agree(6, 5.9, "a kernel") })
  end)

  it("lets a failed part outrank a missed aim, and judges no tiny run", function()
    local given = results(50, 200, 1)
    given.parts[1].status = "exit code 1"
    assert.equal(1, verdicts(given).exit_code)
    given.is_tiny = true
    assert.same({ exit_code = 1 }, verdicts(given))
  end)
end)
