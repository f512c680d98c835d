local metrics = require("gpuhost.diff.metrics")
local statistics = require("gpuhost.diff.statistics")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

local EXACT = { rtol = 1e-12 }

local function runs(...)
  return tables.map({ ... }, function(value)
    return { value = value }
  end)
end

local function bounds(compared)
  return { compared.ratio, compared.low, compared.high }
end

describe("the statistics of diff", function()
  it("give a median and the order statistics around it", function()
    local values = {}
    for i = 1, 100 do
      values[i] = i * 37 % 101 -- 1 to 100, shuffled.
    end
    assert.same({ value = 50.5, low = 40, high = 61 }, statistics.median(values))
    assert.same({ value = 2, low = 1, high = 900 }, statistics.median({ 900, 1, 2 }))
    assert.same({ value = 7, low = 7, high = 7 }, statistics.median({ 7 }))
  end)

  it("assume 10% of noise between two single runs", function()
    t.all_close(bounds(statistics.ratio(runs(100), runs(132))), { 1.32, 1.2, 1.452 }, EXACT)
  end)

  it("compare the best runs, and take the noise from the second best", function()
    -- Half gaps of 0.03 and 0.04 add up, in quadrature, to 0.05. The third runs change nothing.
    local a, b = runs(900, 100, 100 * math.exp(0.06)), runs(125 * math.exp(0.08), 5000, 125)
    t.all_close(bounds(statistics.ratio(a, b)), { 1.25, 1.25 / math.exp(0.05), 1.25 * math.exp(0.05) }, EXACT)
    assert.equal(5000 / 900, statistics.ratio(a, b, true).ratio)
  end)

  it("keep some doubt about runs that agree, and less with more of them", function()
    t.all_close(statistics.ratio(runs(5, 5), runs(5, 5)).high, math.exp(0.02 * math.sqrt(2)), EXACT)
    t.all_close(statistics.ratio(runs(5, 5, 5, 5), runs(5, 5, 5, 5)).high, math.exp(0.01 * math.sqrt(2)), EXACT)
  end)

  it("widen only the end that a run's own interval reaches to", function()
    local a = { { value = 100, low = 100, high = 100 * math.exp(0.01) }, { value = 100 } }
    local compared = statistics.ratio(a, runs(100, 100))
    t.all_close(bounds(compared), { 1, math.exp(-0.03), math.exp(0.02 * math.sqrt(2)) }, EXACT)
  end)

  it("give verdicts and gates", function()
    for _, case in ipairs({
      -- ratio, low, high, repeated, limit, verdict, gate
      { 1.3, 1.11, 1.5, true, 0.1, "slower", "regression" },
      { 1.3, 1.01, 1.5, true, 0.1, "slower", "regression" },
      { 1.09, 1.01, 1.5, true, 0.1, "slower", "unproven" },
      { 1.07, 1.05, 1.09, true, 0.1, "slower", "pass" },
      { 1.3, 0.99, 1.7, true, 0.1, "inconclusive", "inconclusive" },
      { 0.8, 0.7, 0.9, false, 0.1, "faster", "pass" },
      { 1.02, 1.01, 1.03, true, nil, "same" },
      { 1.02, 1.015, 1.03, true, 0.01, "slower", "regression" },
      { 1, 0.93, 1.07, true, nil, "inconclusive" },
      { 1, 0.93, 1.07, true, 0.1, "same", "pass" },
      { 1, 0.93, 1.07, false, 0.5, "inconclusive", "unproven" },
    }) do
      local compared = { ratio = case[1], low = case[2], high = case[3], is_repeated = case[4] }
      assert.same({ case[6], case[7] }, { statistics.judge(compared, false, case[5]) })
    end
    assert.same({ "slower", "regression" }, { statistics.judge({ ratio = 0.8, low = 0.7, high = 0.9 }, true, 0.1) })
    assert.same({ "faster", "pass" }, { statistics.judge({ ratio = 1.3, low = 1.2, high = 1.4 }, true, 0.1) })
  end)

  it("fail one of a trace's rows only if its whole interval is over the limit", function()
    for low, expected in pairs({ [0.99] = "unproven", [1.1] = "unproven", [1.11] = "regression" }) do
      assert.equal(expected, select(2, statistics.judge({ ratio = 1.3, low = low, high = 1.5 }, false, 0.1, true)))
    end
  end)

  it("widen the interval by what waiting for cores can explain", function()
    local function waited(value, wait_share, threads)
      return { { value = value, wait_share = wait_share, threads = threads } }
    end
    t.all_close(bounds(statistics.ratio(waited(100, 0.5, 1), runs(100))), { 1, 1 / 1.1, 2.2 }, EXACT)
    t.all_close(bounds(statistics.ratio(waited(100, 0.2, 4), runs(100))), { 1, 1 / 1.1, 5.5 }, EXACT)
    t.all_close(bounds(statistics.ratio(runs(100), waited(100, 0.5, 1))), { 1, 1 / 2.2, 1.1 }, EXACT)
    t.all_close(bounds(statistics.ratio(waited(100, 0.5, 1), runs(100), true)), { 1, 1 / 2.2, 1.1 }, EXACT)
    t.all_close(statistics.ratio(waited(100, 0.5, 1), waited(100, 0.5, 1)).low, 1 / 2.2, EXACT)
    local rank = { { value = 100, wait_share = 0.5, threads = 1, is_of_rank = true } }
    t.all_close(statistics.ratio(rank, rank).low, 1 / 1.1, EXACT)
    assert.is_nil(statistics.ratio(tables.join(waited(100, 0.5, 1), runs(101)), runs(100)).a_inflation)
  end)

  it("read from a metric's name which way is better, and whether its values are samples", function()
    for name, expected in pairs({
      tokens_per_s = { "higher", true },
      ["GB/s"] = { "higher", true },
      mfu = { "higher", true },
      memory_bandwidth = { "higher", true },
      step_ms = { "lower", true },
      msPerToken = { "lower", true },
      loss = { "lower", false },
      step_peak_bytes = { "lower", false },
      accuracy = { "higher", false },
      parameters = { nil, false },
    }) do
      assert.same(expected, { metrics.classify(name) }, name)
    end
  end)

  it("give a metric a direction only where its name is plain", function()
    for better, names in pairs({
      higher = "steps_per_s GiB/s TFLOP/s it/s tokens/sec/gpu tokens_per_gpu_hour bytes_per_cycle val_accuracy "
        .. "min_accuracy latency_speedup",
      lower = "val_loss ms_per_token update_us_per_node largest_difference time_per_step_ms decode_per_token_ms "
        .. "errors_per_s page_faults_per_sec cost_per_hour error_rate reward_loss accuracy_eval_ms bytes_per_step",
      unknown = "accuracy_drop memory_efficiency free_bytes time_saved_ms tokens_per_s_drop dropped_frames_per_s "
        .. "failed_requests_per_s collisions_per_s gc_ms_per_s time_between_failures loss_scale neg_loss error_score "
        .. "reward_std tokens_sec bytes_per_token steps_per_error second_moment availableMemory",
    }) do
      for name in names:gmatch("%S+") do
        assert.equal(better, metrics.classify(name) or "unknown", name)
      end
    end
  end)
end)
