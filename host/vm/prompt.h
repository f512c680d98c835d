/* The Lua module gpuhost.cli.repl.prompt: line editing and Ctrl-C for the REPL. */
#pragma once
#include <lua.h>

void gh_prompt_install(lua_State *lua);
