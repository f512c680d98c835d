/* Keeps the signal handler of LuaJIT's profiler on Lua's thread. SIGPROF goes to whichever thread is running,
 * and the handler rewrites the interpreter's dispatch table: from another thread, that can leave the
 * interpreter in an endless loop. */
#pragma once
#include <luajit.h>

/* For Lua's thread, in place of luaJIT_profile_start. */
void gh_lua_profiler_start(lua_State *lua, const char *mode, luaJIT_profile_callback callback);

/* Does the same for jit.profile.start, and so for jit.p. */
void gh_lua_profiler_install(lua_State *lua);
