-- One page that needs no network: page.html, page.css and the scripts beside this file, with a run's data as JSON.
local files = require("gpuhost.files")
local json = require("gpuhost.base.json")
local output = require("gpuhost.export.output")
local path = require("gpuhost.export.html.path")
local reports = require("gpuhost.export.html.reports")
local series = require("gpuhost.export.html.series")
local timeline = require("gpuhost.export.html.timeline")

local html = {}

-- They become one module, in this order.
local SCRIPTS = "common summary tables tracks timeline_drawing timeline flame chart plots main"

---@param name string
---@return string
local function embedded(name)
  return assert(files.embedded("lua/gpuhost/export/html/" .. name))
end

---Puts JSON on the page. One name may have many blocks, which the page reads in order.
---@alias gpuhost.PageData fun(name: string, encoded: string)

---@param job gpuhost.ExportJob
function html.write(job)
  local before, after = embedded("page.html"):match("^(.*)<!%-%- data %-%->(.*)$")
  local scripts = SCRIPTS:gsub("(%S+) ?", function(name)
    return embedded(name .. ".js") .. "\n"
  end)
  output.with(job, function(opened)
    local function add(name, encoded)
      -- Without a "<", nothing in a name can end the block.
      opened:write(('<script type="application/json" data-name="%s">'):format(name))
      opened:write(encoded:gsub("<", "\\u003c") .. "</script>\n")
    end
    opened:write(
      (before:gsub("<!%-%- style %-%->", { ["<!-- style -->"] = "<style>\n" .. embedded("page.css") .. "</style>" }))
    )
    local parts, is_job = job.ranks or { job.file }, job.ranks ~= nil
    local summary, ranks = reports.read(parts)
    add("path", json.encode(path.read(ranks)))
    local first_ns = timeline.add(parts, ranks, add)
    add("first_ns", json.encode(first_ns))
    add("memory", json.encode(is_job and {} or series.memory(job.file, first_ns)))
    add("metrics", json.encode(series.metrics(job.file)))
    add("flames", json.encode(is_job and {} or series.flames(job.file)))
    add("reports", json.encode(summary))
    opened:write('<script type="module">\n' .. scripts .. "</script>" .. after)
  end)
end

return html
