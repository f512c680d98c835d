/* The script's part of a stack. It has only the frames of scripts, their modules and built-in models. */
#pragma once
#include <lua.h>
#include <stdbool.h>

/* Whether a frame, filled in with "S", is of the library rather than of a script. */
bool gh_lua_is_library(const lua_Debug *frame, bool models_are_outside);
/* A frame's file, as reports name it. */
const char *gh_lua_file_of(const lua_Debug *frame);

/* Call it once, with the main coroutine. */
void gh_lua_stacks_install(lua_State *lua);

/* keep_stacks(is_native), for Lua. A native stack reads Lua's from inside an FFI call, where that is up to
 * date only in the interpreter: the caller must keep the JIT compiler off from then on. */
int gh_lua_keep_stacks(lua_State *lua);

/* note_stack(), for Lua: if Lua stacks alone are kept, takes that of the operator that is about to begin. */
int gh_lua_note_stack(lua_State *lua);
