#include "base/stack.h"

#include "base/intern.h"

#include <pthread.h>

enum { LIMIT_BYTES = 128 << 20 };

_Static_assert(sizeof(gh_frame) == 32, "a frame has no padding");
_Static_assert(LIMIT_BYTES / sizeof(gh_frame) < 1 << (GH_STACK_ID_BITS - 1), "every id fits in an event");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gh_intern_table stacks;
static size_t used_bytes;

gh_stack_id gh_stack_intern(const gh_frame *frames, size_t count)
{
    static const gh_frame gap = {.kind = GH_FRAME_GAP};
    if (count == 0)
        return 0;
    pthread_mutex_lock(&lock);
    bool is_full = used_bytes >= LIMIT_BYTES;
    size_t known = stacks.entries.count, size_bytes = (is_full ? 1 : count) * sizeof *frames;
    gh_stack_id stack = gh_intern(&stacks, is_full ? &gap : frames, size_bytes);
    if (stack > known)
        used_bytes += size_bytes;
    pthread_mutex_unlock(&lock);
    return stack;
}

const gh_frame *gh_stack_frames(gh_stack_id stack, size_t *count)
{
    pthread_mutex_lock(&lock);
    const void *frames = gh_intern_key(&stacks, stack);
    *count = frames ? stacks.entries.items[stack - 1].size_bytes / sizeof(gh_frame) : 0;
    pthread_mutex_unlock(&lock);
    return frames;
}
