/* Private to the timeline: the spans that are open on each thread. */
#pragma once
#include "store/forwards.h"
#include "store/live/launches.h"
#include "store/waits.h"

/* What torch_ops.c keeps of an operator of PyTorch's. */
typedef struct gh_torch_span {
    bool is_torch, has_child;
    bool is_merged; /* into the operator around it, so it has no row */
    gh_name name, shapes;
    int32_t backward_depth; /* the autograd engine's operators around it, itself included */
    struct {
        gh_name shapes;
        int64_t start_ns, end_ns, children_ns;
    } twin; /* the merged child, once that has ended; end_ns is 0 for none */
} gh_torch_span;

typedef struct gh_live_span {
    gh_span row;
    int64_t launch_stack_id; /* an operator's: the stack of its first launch, or 0 */
    int64_t handle;          /* an interval's */
    gh_torch_span torch;
} gh_live_span;

typedef struct gh_thread_stack {
    int32_t process, thread;
    GH_LIST(gh_live_span) spans;
    gh_owner outermost; /* of what is in no span: nothing, or a wait */
    gh_thread_doings doings;
    gh_launch_trail launched;
    struct {
        int64_t id; /* 0 if the thread has run none in this capture */
        int64_t line_count;
        gh_access_counts next_accesses;
    } last_kernel;
} gh_thread_stack;

static inline gh_live_span *gh_innermost_span(const gh_thread_stack *stack)
{
    return stack->spans.count ? &stack->spans.items[stack->spans.count - 1] : NULL;
}

/* torch_ops.c. Set `writer` and `last_op_id`, and leave the rest zero. */
typedef struct gh_torch_ops {
    gh_span_writer *writer;
    int64_t *last_op_id;
    gh_forwards forwards;
} gh_torch_ops;

/* Before any span begins inside an operator of PyTorch's. Returns whether it is the first. */
bool gh_torch_ops_add_child(gh_torch_ops *ops, gh_live_span *parent);
/* Follows gh_span_begin for the span that is about to go on the stack. */
void gh_torch_ops_begin(gh_torch_ops *ops, gh_thread_stack *stack, const gh_event *event,
                        gh_live_span *begun);
/* In place of writing a merged operator, and of charging it to its parent. */
void gh_torch_ops_end_merged(gh_live_span *parent, const gh_live_span *merged, int64_t end_ns);
