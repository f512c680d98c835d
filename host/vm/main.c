/* Starts LuaJIT and hands the command line to gpuhost.cli. */
#include "bindings/run.h"
#include "os/scratch.h"
#include "os/streams.h"
#include "vm/crash.h"
#include "vm/lua_profiler.h"
#include "vm/modules.h"
#include "vm/prompt.h"
#include "vm/signals.h"

#include <lauxlib.h>
#include <lualib.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct command {
    char **arguments; /* up to a NULL */
    int exit_code;
} command;

static int fail(const char *message)
{
    fprintf(stderr, "gpuhost: %s\n", message);
    gh_run_finish("failed");
    gh_scratch_abandon();
    return 1;
}

static lua_Alloc allocate_in_heap;

/* LuaJIT can corrupt its own state when its heap is full. Only a large request, which the script may have
 * made by mistake, is refused and so becomes a Lua error. */
static void *allocate(void *heap, void *block, size_t old_bytes, size_t new_bytes)
{
    if (new_bytes == 0 || new_bytes >= 16 << 20)
        return allocate_in_heap(heap, block, old_bytes, new_bytes);
    void *made = allocate_in_heap(heap, block, old_bytes, new_bytes);
    if (!made)
        exit(fail("not enough memory"));
    return made;
}

static int run_command(lua_State *lua)
{
    command *given = lua_touserdata(lua, 1);
    void *heap;
    allocate_in_heap = lua_getallocf(lua, &heap);
    lua_setallocf(lua, allocate, heap);
    luaL_openlibs(lua);
    gh_modules_install(lua);
    gh_lua_profiler_install(lua);
    gh_prompt_install(lua);
    lua_getglobal(lua, "require");
    lua_pushstring(lua, "gpuhost.cli");
    lua_call(lua, 1, 1);
    lua_getfield(lua, -1, "main");
    lua_newtable(lua);
    for (int i = 0; given->arguments[i]; i++) {
        lua_pushstring(lua, given->arguments[i]);
        lua_rawseti(lua, -2, i + 1);
    }
    lua_call(lua, 1, 1);
    given->exit_code = (int)lua_tointeger(lua, -1);
    return 0;
}

int main(int count, char **arguments)
{
    /* oneDNN allocates its packing buffers at every call; these keep that from reaching the kernel. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
    mallopt(M_MXFAST, 160); /* A tensor's handle then comes from the fastest bins. */
    /* What a script prints then keeps its place among the logs, and survives a kill. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    gh_streams_reserve();

    lua_State *lua = luaL_newstate();
    if (!lua || !gh_signals_install() || !gh_crash_install())
        return fail("not enough memory to start");
    command given = {arguments + (count > 0), 1};
    if (lua_cpcall(lua, run_command, &given) != 0)
        return fail(lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "unknown error");
    lua_close(lua);
    return given.exit_code;
}
