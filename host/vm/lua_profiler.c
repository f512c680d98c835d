#include "vm/lua_profiler.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

static pthread_t lua_thread;
static void (*_Atomic take_sample)(int number);
/* Signals merge while a matrix product blocks them, so they are counted. */
static atomic_int samples_owed;

static void pass_to_lua(int number, siginfo_t *info, void *unused)
{
    bool is_on_lua = pthread_equal(pthread_self(), lua_thread);
    bool was_passed_on = is_on_lua && info->si_code == SI_TKILL;
    samples_owed += !was_passed_on;
    if (!is_on_lua)
        pthread_kill(lua_thread, number);
    else
        for (int left = atomic_exchange(&samples_owed, 0); left > 0; left--)
            take_sample(number);
}

static void drop_sample(int number) {}

/* A profiler that stops puts back the handler that it found, and a signal may still be on its way then. */
static void before_start(void)
{
    struct sigaction current;
    if (sigaction(SIGPROF, NULL, &current) == 0 && current.sa_handler == SIG_DFL)
        sigaction(SIGPROF, &(struct sigaction){.sa_handler = drop_sample, .sa_flags = SA_RESTART}, NULL);
}

static void after_start(void)
{
    struct sigaction luajits, passing = {.sa_sigaction = pass_to_lua, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGPROF, NULL, &luajits);
    lua_thread = pthread_self();
    take_sample = luajits.sa_handler;
    samples_owed = 0;
    sigaction(SIGPROF, &passing, NULL);
}

void gh_lua_profiler_start(lua_State *lua, const char *mode, luaJIT_profile_callback callback)
{
    before_start();
    luaJIT_profile_start(lua, mode, callback, NULL);
    after_start();
}

static void call_wrapped(lua_State *lua, int result_count)
{
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    lua_call(lua, lua_gettop(lua) - 1, result_count);
}

/* Replaces a field of the table on top with a function that has the old value for call_wrapped. */
static void wrap(lua_State *lua, const char *field, lua_CFunction wrapper)
{
    lua_getfield(lua, -1, field);
    lua_pushcclosure(lua, wrapper, 1);
    lua_setfield(lua, -2, field);
}

static int start_from_script(lua_State *lua)
{
    before_start();
    call_wrapped(lua, 0);
    after_start();
    return 0;
}

static int open_profile(lua_State *lua)
{
    call_wrapped(lua, 1);
    wrap(lua, "start", start_from_script);
    return 1;
}

void gh_lua_profiler_install(lua_State *lua)
{
    lua_getglobal(lua, "package");
    lua_getfield(lua, -1, "preload");
    wrap(lua, "jit.profile", open_profile);
    lua_pop(lua, 2);
}
