/* Finds the forward operator behind a backward one. Both have the autograd node's sequence number. Operators
 * that make no node show the number of the next, so of those that have a number the latest made the node. */
#include "store/import/stage.h"

/* A backward operator is matched if fewer nodes than this were made since its forward. */
enum { SLOT_COUNT = 1 << 19 };

static gh_forward *slot_of(const gh_forwards *forwards, uint32_t thread, int64_t sequence)
{
    return &forwards->slots[((uint64_t)sequence + thread * UINT64_C(0x9E3779B1)) % SLOT_COUNT];
}

static size_t known_threads(const gh_forwards *forwards)
{
    return forwards->thread_count < GH_FORWARD_THREADS ? forwards->thread_count : GH_FORWARD_THREADS;
}

bool gh_forwards_add(gh_forwards *forwards, int64_t process, gh_forward forward)
{
    if (!forwards->slots)
        forwards->slots = calloc(SLOT_COUNT, sizeof *forwards->slots);
    if (!forwards->slots)
        return false;
    *slot_of(forwards, forward.thread, forward.sequence) = forward;
    for (size_t i = 0; i < known_threads(forwards); i++)
        if (forwards->threads[i].thread == forward.thread)
            return true;
    forwards->threads[forwards->thread_count++ % GH_FORWARD_THREADS] =
        (struct gh_forward_thread){process, forward.thread, 0};
    return true;
}

/* The trace never says which thread has which of PyTorch's own numbers; a sequence number that only one
 * thread has used does. */
const gh_forward *gh_forwards_find(gh_forwards *forwards, int64_t process, const gh_host_event *backward)
{
    const gh_forward *latest = NULL;
    struct gh_forward_thread *its_thread = NULL;
    int candidates = 0;
    for (size_t i = 0; i < known_threads(forwards); i++) {
        struct gh_forward_thread *thread = &forwards->threads[i];
        const gh_forward *forward = slot_of(forwards, thread->thread, backward->op.sequence);
        bool matches = forward->thread == thread->thread && forward->sequence == backward->op.sequence;
        if (thread->process != process || !matches)
            continue;
        if (thread->own_number == backward->forward_thread)
            return forward;
        candidates += !thread->own_number;
        if (!thread->own_number && (!latest || forward->op_id > latest->op_id)) {
            latest = forward;
            its_thread = thread;
        }
    }
    if (candidates == 1 && its_thread)
        its_thread->own_number = backward->forward_thread;
    return latest;
}
