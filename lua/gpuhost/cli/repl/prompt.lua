---@meta
-- What host/vm/prompt.c provides under this name; the file is for editors and the type checker.

---@class gpuhost.cli.repl.prompt
local prompt = {}

---From now on Ctrl-C raises an error in the running code, even in a compiled loop, and does not end the process.
function prompt.catch_interrupts() end

---Takes down the flag that Ctrl-C set.
---@return boolean was_interrupted
function prompt.answer_interrupt() end

---Whether standard input is a terminal.
---@return boolean
function prompt.is_terminal() end

---Lets the user edit a line.
---@param shown string
---@param complete fun(before_cursor: string): string?, string? gives the text to insert, or lines to list
---@return string? line nil at the end of input, or after a signal
function prompt.read_line(shown, complete) end

---Adds a line to what the arrow keys recall.
---@param line string
function prompt.remember(line) end

return prompt
