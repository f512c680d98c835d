/* The host inside libFuzzer. driver.lua picks the reader that GPUHOST_FUZZ_TARGET names. */
#include "vm/modules.h"

#include <lauxlib.h>
#include <luajit.h>
#include <lualib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* The target's table stays at the bottom of its stack. */
static lua_State *lua;

/* libFuzzer takes these as coverage: one for each step from a line of Lua to the next. */
static uint8_t line_counters[1 << 16] __attribute__((section("__libfuzzer_extra_counters"), used));
static uint32_t last_line;

__attribute__((no_sanitize("address"))) static void count_line(lua_State *state, lua_Debug *frame)
{
    lua_getinfo(state, "S", frame);
    uint32_t line =
        ((uint32_t)(uintptr_t)frame->source * 31 + (uint32_t)frame->currentline) * 2654435761U >> 16;
    line_counters[line ^ last_line] = 1;
    last_line = line >> 1;
}

static void check(int status)
{
    if (status == 0)
        return;
    fprintf(stderr, "the harness failed: %s\n", lua_tostring(lua, -1));
    abort();
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    lua = luaL_newstate();
    luaL_openlibs(lua);
    luaJIT_setmode(lua, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_OFF); /* Compiled code calls no hook. */
    gh_modules_install(lua);
    check(luaL_loadfile(lua, "tests/fuzz/driver.lua"));
    check(lua_pcall(lua, 0, 1, 0));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    last_line = 0;
    lua_getfield(lua, 1, "test");
    lua_pushlstring(lua, (const char *)data, size);
    lua_sethook(lua, count_line, LUA_MASKLINE, 0);
    check(lua_pcall(lua, 1, 0, 0));
    lua_sethook(lua, NULL, 0, 0);
    return 0;
}

/* The target may change an input as its format suggests; otherwise libFuzzer changes its bytes. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    lua_getfield(lua, 1, "mutate");
    lua_pushlstring(lua, (const char *)data, size);
    lua_pushnumber(lua, seed);
    check(lua_pcall(lua, 2, 1, 0));
    size_t changed_size = 0;
    const char *changed = lua_tolstring(lua, -1, &changed_size);
    if (changed && changed_size <= max_size)
        memcpy(data, changed, changed_size);
    else
        changed_size = LLVMFuzzerMutate(data, size, max_size);
    lua_pop(lua, 1);
    return changed_size;
}
