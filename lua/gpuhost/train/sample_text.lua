-- A text to train on when there is no other: sentences from a small grammar, always the same.
local SENTENCES = 6000

local GRAMMAR = {
  sentence = {
    "The <thing> <verb> the <thing>.",
    "A <quality> <thing> <verb> every <thing> <when>.",
    "When the <thing> is <quality>, the <thing> <verb> it.",
    "Why is the <thing> so <quality>? It <verb> the <thing> <when>.",
  },
  thing = { "kernel", "stream", "cache", "thread", "tensor", "graph", "warp", "block", "driver", "profiler", "buffer" },
  verb = { "waits for", "launches", "copies", "measures", "overtakes", "fills", "replays", "frees" },
  quality = { "slow", "busy", "cold", "warm", "large", "fused", "quiet" },
  when = { "at every step", "before the capture", "twice a second", "only once", "after the warm-up" },
}

---@return string
return function()
  local state = 1 -- Park and Miller's generator, whose products are exact in a double.
  local function expand(symbol)
    state = state * 48271 % 2147483647
    return (GRAMMAR[symbol][state % #GRAMMAR[symbol] + 1]:gsub("<(%a+)>", expand))
  end
  local lines = {}
  for i = 1, SENTENCES do
    lines[i] = expand("sentence") .. "\n"
  end
  return table.concat(lines)
end
