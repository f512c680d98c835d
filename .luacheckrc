std = "luajit"
max_line_length = 120
max_comment_line_length = 140
self = false
files["tests/**/*_spec.lua"] = { std = "+busted" }
files["lua/gpuhost/base/native.lua"] = { unused_args = false }
files["lua/gpuhost/cli/repl/prompt.lua"] = { unused_args = false }
