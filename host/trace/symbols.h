/* Names native frames from their modules' files, so it need not run in the process that took the stacks. It
 * reads only those files and /usr/lib/debug/.build-id, and never asks a debuginfod server. Not thread-safe.
 */
#pragma once
#include "base/list.h"
#include "base/stack.h"

typedef struct gh_symbol_file gh_symbol_file;

/* All zero is one that has opened nothing. */
typedef struct gh_symbols {
    GH_LIST(gh_symbol_file) files;
} gh_symbols;

/* Opens a module's file without reading it, so that a rebuild or a removal from now on does no harm. */
void gh_symbols_hold(gh_symbols *symbols, gh_name module);

/* Gives the functions inlined at a frame's address, innermost first, then the function that holds them, and
 * returns their number: from 1 to `capacity`. What cannot be found out stays 0. */
size_t gh_symbols_resolve(gh_symbols *symbols, const gh_frame *frame, gh_frame *out, size_t capacity);

void gh_symbols_clear(gh_symbols *symbols);
