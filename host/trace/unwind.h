/* Takes the calling thread's native stack. Frames get a module and an address; trace/symbols.h names them
 * later. Code without unwind tables, or outside any module as a JIT compiler's is, ends the stack with a gap.
 */
#pragma once
#include "base/stack.h"

enum { GH_MAX_NATIVE_FRAMES = 256 }; /* with the gap that ends a deeper stack */

/* For all threads. Until it is on, the next two functions return 0 at once. */
void gh_unwind_enable(bool is_on);

/* The stack from the caller outwards. */
gh_stack_id gh_unwind(void);
/* For a callback, which passes its own return address: the stack outside the library that called it. */
gh_stack_id gh_unwind_beyond(const void *return_address);

/* The frame that a stack has for a return address. */
gh_frame gh_unwind_frame_of(const void *return_address);

/* A thread that runs an interpreter sets this, to put the script's frames among the native ones and intern
 * them. */
extern _Thread_local gh_stack_id (*gh_thread_stack_merger)(const gh_frame *native, size_t count);
