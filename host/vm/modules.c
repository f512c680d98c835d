#include "vm/modules.h"

#include "base/decimal.h"
#include "bindings/base.h"
#include "vm/lua_stacks.h"

#include <lauxlib.h>
#include <string.h>

enum { RECENT_LINES = 1024 };

static int find_embedded_module(lua_State *lua)
{
    const char *module = luaL_gsub(lua, luaL_checkstring(lua, 1), ".", "/");
    const gh_embedded_file *file = gh_embedded_find(lua_pushfstring(lua, "lua/%s.lua", module));
    if (!file)
        file = gh_embedded_find(lua_pushfstring(lua, "lua/%s/init.lua", module));
    if (!file)
        return 0;
    const char *chunk_name = lua_pushfstring(lua, "=%s", file->path + strlen("lua/"));
    return luaL_loadbufferx(lua, file->text, (size_t)file->size_bytes, chunk_name, "t") ? lua_error(lua) : 1;
}

/* The interned "file:line" of a frame. Formatting and interning cost as much as a small kernel, so recent
 * lines are cached by the address of their chunk's name. The upvalue, a table, keeps those names alive. */
static gh_name line_name(lua_State *lua, const lua_Debug *frame)
{
    static struct {
        const char *chunk_name;
        int line;
        gh_name name;
    } recent[RECENT_LINES];
    size_t slot = ((uintptr_t)frame->source / 8 + (size_t)frame->currentline) % RECENT_LINES;
    if (recent[slot].name && recent[slot].chunk_name == frame->source &&
        recent[slot].line == frame->currentline)
        return recent[slot].name;

    char text[1024];
    const char *file = gh_lua_file_of(frame);
    size_t length = strnlen(file, sizeof text - GH_DECIMAL_MAX_DIGITS - 2);
    memcpy(text, file, length);
    text[length] = ':';
    *gh_write_decimal(text + length + 1, (uint64_t)frame->currentline) = '\0';
    recent[slot].chunk_name = lua_pushfstring(lua, "%s", frame->source);
    lua_rawseti(lua, lua_upvalueindex(1), (int)slot + 1);
    recent[slot].line = frame->currentline;
    return recent[slot].name = gh_name_intern(text);
}

/* source_line(include_models, first_level), as lua/gpuhost/base/native.lua describes it. A walk in C costs a
 * third of one through debug.getinfo, and it is made for every recorded operator. */
static int source_line(lua_State *lua)
{
    bool includes_models = lua_toboolean(lua, 1);
    int first_level = (int)lua_tointeger(lua, 2);
    lua_Debug frame;
    gh_name name = 0;
    for (int level = first_level ? first_level : 1; !name && lua_getstack(lua, level, &frame); level++) {
        lua_getinfo(lua, "Sl", &frame);
        if (frame.currentline > 0 && !gh_lua_is_library(&frame, includes_models))
            name = line_name(lua, &frame);
    }
    if (!first_level)
        gh_lua_note_stack(lua);
    lua_pushnumber(lua, name);
    return 1;
}

/* As the built-in next, but opaque to the compiler (lua/gpuhost/base/safe_pairs.lua). */
static int next_entry(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_settop(lua, 2);
    if (lua_next(lua, 1))
        return 2;
    lua_pushnil(lua);
    return 1;
}

static int open_native(lua_State *lua)
{
    lua_newtable(lua);
    lua_createtable(lua, RECENT_LINES, 0);
    lua_pushcclosure(lua, source_line, 1);
    lua_setfield(lua, -2, "source_line");
    lua_pushcfunction(lua, gh_lua_keep_stacks);
    lua_setfield(lua, -2, "keep_stacks");
    lua_pushcfunction(lua, gh_lua_note_stack);
    lua_setfield(lua, -2, "note_stack");
    lua_pushcfunction(lua, next_entry);
    lua_setfield(lua, -2, "next");
    lua_pushstring(lua, gh_embedded_find("declarations.h")->text);
    lua_setfield(lua, -2, "declarations");
    return 1;
}

void gh_modules_install(lua_State *lua)
{
    gh_lua_stacks_install(lua);
    lua_getglobal(lua, "package");
    lua_getfield(lua, -1, "preload");
    lua_pushcfunction(lua, open_native);
    lua_setfield(lua, -2, "gpuhost.base.native");

    /* Second after package.preload, so that no file on the path can stand in for the library. */
    lua_getfield(lua, -2, "loaders");
    for (int i = (int)lua_objlen(lua, -1); i >= 2; i--) {
        lua_rawgeti(lua, -1, i);
        lua_rawseti(lua, -2, i + 1);
    }
    lua_pushcfunction(lua, find_embedded_module);
    lua_rawseti(lua, -2, 2);
    lua_pop(lua, 3);
}
