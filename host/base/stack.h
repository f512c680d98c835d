/* Call stacks, interned like names: each distinct one is kept once, for as long as the process lives. */
#pragma once
#include "bindings/base.h"

#include <stddef.h>

/* 0 is no stack. */
typedef uint32_t gh_stack_id;
enum { GH_STACK_ID_BITS = 24 };

/* The values of frames.kind in a run file. */
typedef enum gh_frame_kind { GH_FRAME_NATIVE, GH_FRAME_LUA, GH_FRAME_GAP, GH_FRAME_PYTHON } gh_frame_kind;

/* What is unknown is 0. Frames are compared as bytes, so there is no padding. */
typedef struct gh_frame {
    uint64_t address; /* native: inside the call instruction, as the module's file counts addresses */
    gh_name module;   /* native: the path of the program or library */
    gh_name function, file;
    int32_t line;
    int32_t defined_line; /* Lua: where the function begins */
    uint16_t kind, is_inlined;
} gh_frame;

/* Takes frames from the innermost outwards. Once the table has reached its limit of 128 MiB, every stack is
 * one gap. Returns 0 when host memory runs out. Any thread may call it. */
gh_stack_id gh_stack_intern(const gh_frame *frames, size_t count);

/* The frames never move. An unknown id has none. */
const gh_frame *gh_stack_frames(gh_stack_id stack, size_t *count);
