/* Lua knows a function only by what its caller called it, which is nothing for a module's forward or a
 * range's body. Its source knows better. */
#pragma once
#include "bindings/base.h"

/* The NAME in "function NAME(" or "NAME = function" on a line, counted from 1. 0 unless the line defines just
 * one function, in one of these ways. */
gh_name gh_lua_function_name(const char *source, int32_t line);
