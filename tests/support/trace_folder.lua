-- A folder for the made-up traces of one describe block.
local gh = require("gpuhost")
local kineto = require("tests.support.kineto_fixtures")
local t = require("tests.support")

---@param teardown fun(body: function) busted's
return function(teardown)
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  ---Writes a PyTorch trace, by default as "trace".
  function folder.trace(events, name, after)
    return folder:write(name or "trace", kineto.trace(events, after))
  end

  function folder.open(events, after)
    return gh.open(folder.trace(events, "trace", after))
  end

  ---What gpuhost report prints at 120 columns.
  function folder.printed(options)
    return folder:ok("COLUMNS=120 gpuhost report trace " .. (options or "")).out
  end

  return folder
end
