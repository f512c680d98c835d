#include "vm/prompt.h"

#include "base/interrupt.h"
#include "vm/editor.h"
#include "vm/lua_profiler.h"
#include "vm/signals.h"

#include <lauxlib.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static lua_State *_Atomic interruptible;

/* Raises only in the user's code. The library fails at its next operator, with its state in order. */
static void break_out(lua_State *lua, lua_Debug *frame)
{
    if (gh_interrupt_signal() == 0) {
        lua_sethook(lua, NULL, 0, 0);
    } else if (lua_getinfo(lua, "S", frame) &&
               strncmp(frame->source, "=gpuhost/", strlen("=gpuhost/")) != 0) {
        lua_pushliteral(lua, "interrupted");
        lua_error(lua);
    }
}

/* Compiled loops ignore hooks, but while LuaJIT's profiler follows lines they leave for its signal. */
static void nudge(void)
{
    lua_State *lua = interruptible;
    if (lua) {
        lua_sethook(lua, break_out, LUA_MASKCOUNT, 1);
        raise(SIGPROF);
    }
}

static void ignore_sample(void *unused, lua_State *lua, int samples, int state) {}

static int forget_state(lua_State *lua)
{
    interruptible = NULL;
    return 0;
}

static int catch_interrupts(lua_State *lua)
{
    gh_lua_profiler_start(lua, "li1000000", ignore_sample);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);

    lua_newuserdata(lua, 1); /* Finalized when Lua closes, which a signal may have asked for. */
    lua_newtable(lua);
    lua_pushcfunction(lua, forget_state);
    lua_setfield(lua, -2, "__gc");
    lua_setmetatable(lua, -2);
    luaL_ref(lua, LUA_REGISTRYINDEX);

    interruptible = lua;
    gh_signals_survive(nudge);
    return 0;
}

static int answer_interrupt(lua_State *lua)
{
    bool was_interrupted = gh_interrupt_signal() == SIGINT;
    gh_interrupt_withdraw(SIGINT);
    lua_pushboolean(lua, was_interrupted);
    return 1;
}

static int is_terminal(lua_State *lua)
{
    lua_pushboolean(lua, isatty(STDIN_FILENO));
    return 1;
}

/* The completer is read_line's second argument; what it returns stays on the stack above that. */
static gh_completion complete(void *state, const char *before_cursor, size_t size_bytes)
{
    lua_State *lua = state;
    lua_settop(lua, 2);
    lua_pushvalue(lua, 2);
    lua_pushlstring(lua, before_cursor, size_bytes);
    if (lua_pcall(lua, 1, 2, 0) != 0)
        return (gh_completion){0};
    return (gh_completion){lua_tostring(lua, -2), lua_tostring(lua, -1)};
}

static int read_line(lua_State *lua)
{
    lua_pushstring(lua, gh_editor_read(luaL_checkstring(lua, 1), complete, lua));
    return 1;
}

static int remember(lua_State *lua)
{
    gh_editor_remember(luaL_checkstring(lua, 1));
    return 0;
}

static int open_prompt(lua_State *lua)
{
    static const luaL_Reg functions[] = {{"catch_interrupts", catch_interrupts},
                                         {"answer_interrupt", answer_interrupt},
                                         {"is_terminal", is_terminal},
                                         {"read_line", read_line},
                                         {"remember", remember},
                                         {0}};
    lua_newtable(lua);
    luaL_register(lua, NULL, functions);
    return 1;
}

void gh_prompt_install(lua_State *lua)
{
    lua_getglobal(lua, "package");
    lua_getfield(lua, -1, "preload");
    lua_pushcfunction(lua, open_prompt);
    lua_setfield(lua, -2, "gpuhost.cli.repl.prompt");
    lua_pop(lua, 2);
}
