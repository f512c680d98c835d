-- Prints the man page, made from the commands' own grammars. cmake --install runs it.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local commands = require("gpuhost.cli.commands")
local files = require("gpuhost.files")
local parser = require("gpuhost.cli.parser")
local scripts = require("gpuhost.session.scripts")
local tables = require("gpuhost.base.tables")

---A long list of choices may break after any bar.
---@param words string
---@return string
local function roff(words)
  return "\\&" .. words:gsub("\\", "\\e"):gsub("%-", "\\-"):gsub("|", "|\\:"):gsub("%s+", " ")
end

---@param term string
---@param meaning string
local function item(term, meaning)
  print((".TP\n\\fB%s\\fR\n%s"):format(roff(term), roff(meaning)))
end

local shown = {}

---A group of options that several commands share is given once.
---@param name string
---@param grammar gpuhost.Grammar
local function print_command(name, grammar)
  print((".SS %s\n%s"):format(roff(grammar.usage), roff(grammar.description or "")))
  for _, group in ipairs(grammar.groups) do
    if shown[group] then
      print(".PP\n" .. roff(("%s: as for %s."):format(group.title, shown[group])))
    else
      shown[group] = name
      print(".PP\n" .. roff(group.title .. ":"))
      for _, declared in ipairs(group.options) do
        local flag = declared.default == true and "--no-" .. declared.flag:sub(3) or nil
        local term = table.concat(tables.join(parser.flags(declared), { flag }), ", ")
        item(
          declared.type == "boolean" and term or term .. " " .. parser.placeholder(declared),
          parser.describe(declared)
        )
      end
    end
  end
end

print(('.TH GPUHOST 1 "" "gpuhost %s"'):format(ffi.string(C.gh_version_of("gpuhost"))))
print([[
.ad l
.nh
.SH NAME
gpuhost \- profile GPU experiments written as short Lua scripts
.SH SYNOPSIS
.B gpuhost
.RI [ COMMAND ]
.RI [ options ]
.br
.B gpuhost
.I PATH
.RI [ options ]
.SH DESCRIPTION
gpuhost runs an experiment on an NVIDIA GPU or on the CPU, times it, and leaves one SQLite file with the evidence
and the script. It also reads other profilers' traces. Alone it opens the REPL, and with a path it runs that script.
Results go to standard output, and logs to standard error.
.PP
A script is a program with your rights. Reading a run file runs nothing; only
.B rerun
does.
.SH COMMANDS]])
for _, entry in ipairs(commands.LIST) do
  print_command(entry.name, assert(commands.find(entry.name)).grammar)
end

print(".SH READY SCRIPTS")
for _, name in ipairs(scripts.ready()) do
  item(name, scripts.description(assert(files.embedded("scripts/" .. name))):match("[^\n]*"))
end

print(".SH ENVIRONMENT")
item("GPUHOST_RUNS", "The folder for run files, in place of gpuhost-runs.")
item("GPUHOST_HISTORY", "The REPL's history file, in place of ~/.local/state/gpuhost/history; empty for none.")
item("GPUHOST_CUDA_PATH", "The only folders, separated by colons, in which to look for NVIDIA's libraries.")
item("GPUHOST_PROFILE_START, _STOP, _EXIT, _DIR", "The defaults of --profile-start and the like.")

print(".SH EXIT STATUS")
item("0, 1, 2", "Success; failure; wrong usage.")
item("3, 4", "From diff --fail-above: a regression; runs that cannot be compared, or that leave the answer open.")
item("128 + N", "Stopped by signal N.")

print([[
.SH EXAMPLES
.nf
gpuhost run profile_step.lua \-\-phase bwd
gpuhost report \-\-by range
gpuhost diff before/ after/ \-\-fail\-above 10%
.fi
.SH FILES
Under the prefix that gpuhost was installed to:
.TP
.I share/doc/gpuhost
The manual.
.TP
.I share/gpuhost/lua
The annotated library, for editors, with the ready scripts beside it.]])
