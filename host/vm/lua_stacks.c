#include "vm/lua_stacks.h"

#include "tensor/op_span.h"
#include "trace/recorder.h"
#include "trace/unwind.h"

#include <string.h>

/* A walk takes time in the square of its levels. What lies beyond these limits is a gap. */
enum { MAX_LEVELS = 1000, MAX_COROUTINES = 256 };

/* Embedded modules have chunk names such as "=gpuhost/tensor/init.lua"; users' files start with "@". */
static const char library_prefix[] = "=gpuhost/", model_prefix[] = "=gpuhost/models/";

static lua_State *main_coroutine;
static bool keeps_lua_only;
static gh_frame c_call; /* where the interpreter calls C functions */

/* Only the thread that runs Lua uses it. */
static struct {
    gh_frame frames[MAX_LEVELS + GH_MAX_NATIVE_FRAMES + 1];
    size_t count;
    const gh_frame *native, *native_end; /* those still to be merged */
} merged;

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool gh_lua_is_library(const lua_Debug *frame, bool models_are_outside)
{
    return starts_with(frame->source, library_prefix) &&
           !(models_are_outside && starts_with(frame->source, model_prefix));
}

const char *gh_lua_file_of(const lua_Debug *frame)
{
    return frame->source[0] == '@' ? frame->source + 1 : frame->short_src;
}

/* The coroutine that this one waits for: the upvalue of a function from coroutine.wrap, or the argument of
 * coroutine.resume. */
static lua_State *resumed_by(lua_State *lua)
{
    lua_State *inner = lua_tothread(lua, lua_upvalueindex(1));
    inner = inner ? inner : lua_tothread(lua, 1);
    lua_Debug frame;
    return inner && inner != lua && lua_status(inner) == 0 && lua_getstack(inner, 0, &frame) ? inner : NULL;
}

/* pcall and its like are part of the interpreter, and have no native frame. */
static bool has_native_frame(lua_State *lua, lua_Debug *frame)
{
    if (!lua_checkstack(lua, 1) || !lua_getinfo(lua, "f", frame))
        return false;
    bool is_c = lua_tocfunction(lua, -1) != NULL;
    lua_pop(lua, 1);
    return is_c;
}

/* Each C function on Lua's stack was called by one native frame of the interpreter, which runs the Lua
 * functions from there to the next. So this adds the native frames up to the next such one, or up to a gap
 * and with it. */
static void add_c_function(void)
{
    while (merged.native < merged.native_end) {
        merged.frames[merged.count++] = *merged.native++;
        if (merged.native < merged.native_end && memcmp(merged.native, &c_call, sizeof c_call) == 0)
            break;
    }
}

static void add_lua_function(lua_State *lua, lua_Debug *frame)
{
    lua_getinfo(lua, "ln", frame);
    bool is_chunk = frame->linedefined == 0;
    merged.frames[merged.count++] = (gh_frame){.kind = GH_FRAME_LUA,
                                               .function = is_chunk      ? gh_name_intern("(main chunk)")
                                                           : frame->name ? gh_name_intern(frame->name)
                                                                         : 0,
                                               .file = gh_name_intern(gh_lua_file_of(frame)),
                                               .line = frame->currentline,
                                               .defined_line = frame->linedefined};
}

/* False if there are more levels than are left. */
static bool add_coroutine(lua_State *lua, int *levels_left)
{
    lua_Debug frame;
    bool follows_script = false;
    for (int level = 0; lua_getstack(lua, level, &frame); level++) {
        if ((*levels_left)-- == 0)
            return false;
        lua_getinfo(lua, "S", &frame);
        bool is_c = frame.what[0] == 'C', is_library = !is_c && gh_lua_is_library(&frame, true);
        /* The library's name for a script's function is only that of a parameter. */
        if (is_library && follows_script && merged.frames[merged.count - 1].defined_line > 0)
            merged.frames[merged.count - 1].function = 0;
        follows_script = !is_c && !is_library && frame.linedefined >= 0;
        if (follows_script)
            add_lua_function(lua, &frame);
        else if (is_c && merged.native < merged.native_end && has_native_frame(lua, &frame))
            add_c_function();
    }
    return true;
}

static gh_stack_id merge(const gh_frame *native, size_t count)
{
    merged.count = 0;
    merged.native = native;
    merged.native_end = native + count;

    lua_State *chain[MAX_COROUTINES];
    int depth = 0, levels_left = MAX_LEVELS;
    lua_State *next = main_coroutine;
    for (; next && depth < MAX_COROUTINES; next = resumed_by(next))
        chain[depth++] = next;
    bool is_whole = !next;
    while (is_whole && depth > 0)
        is_whole = add_coroutine(chain[--depth], &levels_left);
    if (!is_whole)
        merged.frames[merged.count++] = (gh_frame){.kind = GH_FRAME_GAP};
    while (merged.native < merged.native_end)
        add_c_function();
    return gh_stack_intern(merged.frames, merged.count);
}

void gh_lua_stacks_install(lua_State *lua)
{
    main_coroutine = lua;
}

int gh_lua_keep_stacks(lua_State *lua)
{
    keeps_lua_only = !lua_toboolean(lua, 1);
    c_call = gh_unwind_frame_of(__builtin_return_address(0));
    gh_thread_stack_merger = merge;
    gh_unwind_enable(!keeps_lua_only);
    return 0;
}

int gh_lua_note_stack(lua_State *lua)
{
    if (keeps_lua_only && (gh_recorder_is_capturing() || gh_thread_listener))
        gh_op_expect_stack(merge(&c_call, 0));
    return 0;
}
