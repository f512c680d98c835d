local t = require("tests.support")

describe("gpuhost doctor", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local FAKES = os.getenv("LD_LIBRARY_PATH")

  it("names the driver, each GPU and each library with its place", function()
    local findings = t.by_name(folder:json("FAKE_CUDA=devices=2 gpuhost doctor --format json").findings, "subject")
    for _, subject in ipairs({ "driver", "cuBLASLt", "CUPTI", "cuDNN" }) do
      t.contains(findings[subject].path, t.absolute(FAKES))
    end
    t.contains(findings["cuda:1"].found, "Fake GPU")
    t.contains(folder:ok("gpuhost doctor").out, "Scripts run on cuda:0.")
  end)

  -- A cuDNN that does not load hides the system's own, so that the search goes on to the other places.
  for layout, case in pairs({
    toolkit = { "CUDA_HOME=$P", "lib64" },
    ["toolkit on the PATH"] = { "PATH=$PATH:$P/bin", "targets/x86_64-linux/lib" },
    conda = { "CONDA_PREFIX=$P", "lib" },
    ["virtual environment"] = { "VIRTUAL_ENV=$P", "lib/python3.12/site-packages/nvidia/cudnn/lib" },
    ["Python on the PATH"] = { "PATH=$PATH:$P/bin", "lib/python3.11/dist-packages/nvidia/cu13/lib" },
    ["user's wheel"] = { "HOME=$P", ".local/lib/python3.12/site-packages/nvidia/cudnn/lib" },
    ["named Debian root"] = { "GPUHOST_CUDA_PATH=/nowhere:$P", "lib/x86_64-linux-gnu" },
  }) do
    it("finds a library in a " .. layout, function()
      local script = [[
        P="$PWD/odd [name]"; rm -rf "$P" front; mkdir -p "$P/bin" "$P/%s" front
        cp '%s'/libcudnn.so.9 "$P/%s"
        ln -s '%s'/libcu[dp][at]*.so.* '%s'/libcublasLt.so.* front; : >front/libcudnn.so.9
        env -u CUDA_HOME -u CUDA_PATH -u CONDA_PREFIX -u VIRTUAL_ENV -u PYTHONPATH \
          PATH=/usr/bin LD_LIBRARY_PATH=front "%s" '%s' doctor --format json || true]]
      local variable = case[1]:gsub("$PATH:", "")
      local findings = folder:json(script:format(case[2], FAKES, case[2], FAKES, FAKES, variable, t.GPUHOST)).findings
      assert.equal(
        t.absolute(folder:path("odd [name]/" .. case[2] .. "/libcudnn.so.9")),
        t.by_name(findings, "subject").cuDNN.path
      )
    end)
  end

  it("takes the libraries of the environment that it is in, as does a program under record", function()
    local wheels, build = "an [env]/lib/python3.12/site-packages/nvidia/cu13/lib", t.GPUHOST:match("(.*)/")
    folder:ok(([[
      mkdir -p 'an [env]/bin' '%s' driver && cp '%s' 'an [env]/bin/' && cp '%s'/libcupti.so.* '%s' &&
      cp '%s/libcuda.so.1' driver]]):format(wheels, t.GPUHOST, FAKES, wheels, FAKES))
    local installed = "LD_LIBRARY_PATH=$PWD/driver 'an [env]/bin/gpuhost' "
    local findings = t.by_name(folder:json(installed .. "doctor --format json || true").findings, "subject")
    t.contains(findings.CUPTI.path, t.absolute(folder:path(wheels)))
    folder:ok(("%s record -o recorded.sqlite -- '%s/tests/fake_cuda/cuda_program'"):format(installed, build))
    assert.equal(15, folder:json("gpuhost report recorded.sqlite --format json").totals.kernel_count)
    findings = t.by_name(folder:json("'an [env]/bin/gpuhost' doctor --format json").findings, "subject")
    t.contains(findings.CUPTI.path, t.absolute(FAKES)) -- LD_LIBRARY_PATH comes first.
  end)

  it("gives the remedy for a library of the wrong version", function()
    local result = folder:shell("FAKE_CUDA=cudnn_version=90500 gpuhost doctor")
    assert.equal(1, result.code)
    t.contains(result.out, "known faults before 9.10.2; install it, as with pip install --upgrade nvidia-cudnn-cu")
  end)

  it("passes its self-test, which launches every kernel of the build", function()
    local results = folder:json("FAKE_CUDA=log=calls,memory_mib=1024 gpuhost doctor --selftest --format json").selftest
    for _, result in ipairs(results) do
      assert.equal(result.name == "offsets beyond 32 bits" and "skipped" or "ok", result.status, result.name)
    end
    local unused = folder:ok(([[
      grep -ho 'entry gh_[a-z0-9_]*' '%s'/../kernels/*.ptx | cut -c 7- | sort >built
      grep -o 'gh_[a-z0-9_]*' calls | sort -u | comm -13 - built]]):format(FAKES)).out
    assert.equal("", unused)
    assert.is_true(#t.read(folder:path("built")) > 1000)
  end)

  it("goes on with its self-test after a wrong result and after a sticky error", function()
    local result = folder:shell(
      "FAKE_CUDA=fault_kernel=gh_sin,cudnn_wrong gpuhost doctor --selftest "
        .. "--only sin --only cos --only 'attention fused' --only TF32"
    )
    assert.equal(1, result.code)
    for _, pattern in ipairs({
      "FAILED +operator sin[^\n]*\n[^\n]*a kernel failed",
      "FAILED +attention fused[^\n]*\n[^\n]*disagrees",
      "ok +products in TF32",
    }) do
      assert(result.out:match(pattern), result.out)
    end
  end)

  it("finds wrong replays of the attention that runs by default, whether or not it repeats", function()
    local command = "FAKE_CUDA=%s gpuhost doctor --selftest --only 'graph replay'"
    folder:ok(command:format("compute_capability=80"))
    for _, capability in ipairs({ 80, 90 }) do
      local out = folder:shell(command:format("cudnn_stale_replay,compute_capability=" .. capability)).out
      assert.matches("FAILED +graph replay [^\n]*\n +the loss of replay 2", out)
      assert.matches("ok +graph replay, attention by matmul", out)
    end
  end)

  it("finds a CUPTI that loses a graph's launches after the first trace", function()
    local out = folder:shell("FAKE_CUDA=stale_graph_ids gpuhost doctor --selftest --only records --only twice").out
    assert.matches("ok +launches against records", out)
    assert.matches("FAILED +a graph traced twice[^\n]*\n[^\n]*CUDA 13.1 Update 1", out)
  end)

  it("counts a refused trace as one failure", function()
    local out = folder:shell("FAKE_CUDA=cupti_error=35 gpuhost doctor --selftest --only records").out
    t.contains(out, "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES")
    t.contains(out, "0 passed, 1 failed")
  end)

  it("refuses a self-test of nothing", function()
    local result = folder:shell("FAKE_CUDA=no_device gpuhost doctor --selftest")
    assert.equal(1, result.code)
    t.contains(result.err, "there is no usable cuda:0 to test")
    assert.equal(2, folder:shell("gpuhost doctor --selftest --only nonesuch").code)
  end)
end)
