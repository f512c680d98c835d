/* Makes the embedded Lua library, and gpuhost.base.native, available to `require`. */
#pragma once
#include <lua.h>

/* May raise a Lua error. */
void gh_modules_install(lua_State *lua);
