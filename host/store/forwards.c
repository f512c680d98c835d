#include "store/forwards.h"

#include "base/torch_names.h"

#include <stdlib.h>
#include <string.h>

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
const gh_forward *gh_forwards_find(gh_forwards *forwards, int64_t process, int64_t sequence,
                                   uint16_t forward_thread)
{
    const gh_forward *latest = NULL;
    struct gh_forward_thread *its_thread = NULL;
    int candidates = 0;
    for (size_t i = 0; i < known_threads(forwards); i++) {
        struct gh_forward_thread *thread = &forwards->threads[i];
        const gh_forward *forward = slot_of(forwards, thread->thread, sequence);
        bool matches = forward->thread == thread->thread && forward->sequence == sequence;
        if (thread->process != process || !matches)
            continue;
        if (thread->own_number == forward_thread)
            return forward;
        candidates += !thread->own_number;
        if (!thread->own_number && (!latest || forward->op_id > latest->op_id)) {
            latest = forward;
            its_thread = thread;
        }
    }
    if (candidates == 1 && its_thread)
        its_thread->own_number = forward_thread;
    return latest;
}

bool gh_forwards_is_backward(gh_name name, gh_name outer_name)
{
    const char *text = gh_name_text(name), *node = gh_torch_wrapped_node(gh_name_text(outer_name));
    if (node && strcmp(node, text) == 0)
        return true;
    const char *ending = strstr(text, "Backward"); /* Before PyTorch 1.10 nothing was around a node. */
    return ending && !ending[8 + strspn(ending + 8, "0123456789")];
}

const gh_forward *gh_forwards_guess(const gh_forwards *forwards, int64_t process, int64_t sequence,
                                    uint32_t thread, bool is_nested)
{
    const gh_forward *best = NULL;
    int best_fit = -1;
    for (size_t i = 0; i < known_threads(forwards); i++) {
        const gh_forward *forward = slot_of(forwards, forwards->threads[i].thread, sequence);
        if (forwards->threads[i].process != process || forward->thread != forwards->threads[i].thread ||
            forward->sequence != sequence)
            continue;
        int fit = 2 * (forward->is_in_backward == is_nested) + (forward->thread == thread);
        if (!best || fit > best_fit || (fit == best_fit && forward->op_id > best->op_id)) {
            best = forward;
            best_fit = fit;
        }
    }
    return best;
}
