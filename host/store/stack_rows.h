/* A run file's stacks. Each is written when it is first used, as it was taken, so that a killed run has it;
 * and again at the end, with names. */
#pragma once
#include "base/intern.h"
#include "base/stack.h"
#include "store/run_file.h"

/* Whoever can name native frames. The functions have the contracts of those in trace/symbols.h. */
typedef struct gh_frame_namer {
    void *context;
    void (*hold)(void *context, gh_name module);
    size_t (*resolve)(void *context, const gh_frame *frame, gh_frame *out, size_t capacity);
} gh_frame_namer;

/* Set `file`, and `namer` if there is one, and leave the rest zero. */
typedef struct gh_stack_rows {
    gh_run_file *file;
    gh_frame_namer namer;

    gh_intern_table stacks, frames; /* those that the file has */
    bool out_of_memory;
} gh_stack_rows;

/* The value to store for a stack, whose frames the file then holds. */
int64_t gh_stack_rows_add(gh_stack_rows *rows, gh_stack_id stack);

/* Writes every stack again, with native frames resolved and Lua functions named as their stored sources
 * define them. It is slow, and for the end of a run. */
void gh_stack_rows_resolve(gh_stack_rows *rows);

void gh_stack_rows_clear(gh_stack_rows *rows);
