-- The advice in another tool's report, cut short and ranked by that tool's own estimates.
local kernel_names = require("gpuhost.report.kernel_names")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local wording = require("gpuhost.report.findings.wording")

local advice = {}

local MOST_FINDINGS, LEAST_SPEEDUP_SHARE, TEXT_WIDTH = 3, 0.05, 320

-- In lower case, how a sentence that says what to do begins or goes on.
local REMEDIES = { "%f[%a]consider ", "%f[%a]try ", "^by converting " }

-- Sentences that define a term or rule a cause out, and so would mislead as a summary.
local PREAMBLES = { " is defined as ", " in a wave depends on ", " is not impacted by " }

---@param sentence string
---@param patterns string[]
---@return boolean
local function has_any(sentence, patterns)
  return tables.find(patterns, function(pattern)
    return sentence:lower():find(pattern)
  end) ~= nil
end

---The first sentence that is no preamble, and the first that says what to do.
---@param whole string
---@return string
local function shortened(whole)
  local sentences = {}
  local marked = text.valid_utf8(whole):gsub(" %(https?://[^ )]*%)", ""):gsub("([%l%d)%%])%. ?(%u%l*[ ,])", "%1\n%2")
  for sentence in marked:gmatch("[^\n]+") do
    if not has_any(sentence, PREAMBLES) then
      sentences[#sentences + 1] = sentence:gsub("%.$", "")
    end
  end
  local first = table.remove(sentences, 1) or marked
  local remedy = tables.find(sentences, function(sentence)
    return has_any(sentence, REMEDIES)
  end)
  local both = remedy and first .. ". " .. remedy
  return text.shorten(both and #both <= TEXT_WIDTH and both or first, TEXT_WIDTH)
end

---One piece of advice for each kernel and rule: that of the launch for which it is worth most. A local estimate is no
---share of the launch's time, so it counts as none.
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return table[] pieces with `worth`, the estimated saving or else the time at stake, over all the launches
local function read(file, tree)
  local pieces, by_key = {}, {}
  run_file.each(file, "report/findings/advice", function(row)
    row.share = row.is_local ~= 1 and row.speedup_share or nil
    local is_slight = (row.speedup_share or 1) < LEAST_SPEEDUP_SHARE
    if is_slight or not (tree.is_whole or (tree.by_id[row.site_id] or {}).is_selected) then
      return
    end
    local key = table.concat({ row.kernel, row.rule or "", tostring(row.share ~= nil) }, "\0")
    local piece, worth = by_key[key], (row.share or 1) * (row.device_ns or 1)
    if not piece then
      piece = { worth = 0, most = -1, position = #pieces + 1 }
      pieces[#pieces + 1], by_key[key] = piece, piece
    end
    if piece.last_id ~= row.kernel_id then
      piece.worth, piece.last_id = piece.worth + worth, row.kernel_id
    end
    if worth > piece.most then
      piece.most, piece.row = worth, row
    end
  end)
  return pieces
end

---Advice without an estimate is shown only for a report that has no estimates, as from an older ncu.
---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return gpuhost.Finding[]
function advice.find(built, file, tree)
  if not run_file.has(file, "kernel_advice") then
    return {}
  end
  local has_estimates = run_file.has(file, "kernel_advice WHERE NOT is_local")
  local pieces = tables.filter(read(file, tree), function(piece)
    return piece.row.share or not has_estimates
  end)
  table.sort(pieces, function(a, b)
    return a.worth > b.worth or a.worth == b.worth and a.position < b.position
  end)
  return tables.map({ unpack(pieces, 1, math.min(#pieces, MOST_FINDINGS)) }, function(piece)
    local row, tool = piece.row, built.run.source or "the tool"
    local kernel = wording.short(kernel_names.short(row.kernel))
    local lead = row.share and ("%s estimates a gain of %s in %s"):format(tool, wording.percent(row.share), kernel)
      or ("%s says of %s"):format(tool, kernel)
    return {
      id = "advice",
      text = lead .. ": " .. shortened(row.text),
      evidence = { kernel = row.kernel, rule = row.rule, speedup_share = row.share, advice = row.text },
    }
  end)
end

return advice
