/* Writes a trace's host events. They come in order of time, and each thread's stack says what is around them.
 */
#include "base/status.h"
#include "store/import/stage.h"

#include <stdio.h>

enum { MAX_DEPTH = 10000, MAX_STACK_FRAMES = 512 };

/* An end of INT64_MAX never came. */
typedef struct span {
    gh_site_kind kind;
    gh_name source;
    gh_owner outer, inner;
    int64_t start_ns, end_ns;
    int64_t
        until_ns; /* it owns nothing after this: its end, or that of a span around it which ends earlier */
    int64_t children_ns, peak_bytes, allocated_bytes;
    int64_t flops, inner_flops, bytes, forward_id;
    bool is_backward;
} span;

typedef struct frame {
    int64_t end_ns;
    gh_stack_id alone;
    int64_t stack_id; /* with the frames around it, and its source; 0 until they are needed */
    gh_name source;
} frame;

typedef struct thread_state {
    gh_thread_id id;
    GH_LIST(span) spans;
    GH_LIST(frame) frames;
    span step;
    int64_t last_correlation;
    gh_name last_call;
} thread_state;

typedef struct host_pass {
    gh_importer *in;
    thread_state *threads;
    gh_live_memory memory;
    gh_forwards forwards;
    int64_t last_range_id, last_op_id, last_call_id;
} host_pass;

static const gh_owner nobody = {GH_NULL, GH_NULL, GH_NULL, GH_NULL};

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static span *innermost(const thread_state *thread)
{
    return thread->spans.count ? &thread->spans.items[thread->spans.count - 1] : NULL;
}

static void write_span(host_pass *pass, const thread_state *thread, const span *s)
{
    bool is_open = s->end_ns == INT64_MAX, is_op = s->kind == GH_SITE_OP;
    bool has_self = !is_open && s->kind != GH_SITE_INTERVAL,
         has_peak = has_self && pass->in->peak_bytes != GH_NULL;
    int64_t row[] = {is_op ? s->inner.op_id : s->inner.range_id,
                     is_op ? s->outer.op_id : s->outer.range_id,
                     s->inner.site_id,
                     thread->id.process,
                     thread->id.thread,
                     s->start_ns,
                     is_open ? GH_NULL : s->end_ns,
                     is_open,
                     has_self ? larger(0, s->end_ns - s->start_ns - s->children_ns) : GH_NULL,
                     has_peak ? s->peak_bytes : GH_NULL,
                     is_op ? s->outer.range_id : GH_NULL,
                     s->forward_id,
                     s->flops,
                     s->bytes,
                     s->allocated_bytes,
                     s->inner.stack_id};
    gh_run_file_add_row(pass->in->file, is_op ? GH_ROW_OP : GH_ROW_RANGE, row);
}

static void pop_span(host_pass *pass, thread_state *thread)
{
    span *ended = &thread->spans.items[--thread->spans.count], *parent = innermost(thread);
    ended->flops = ended->flops != GH_NULL ? ended->flops : ended->inner_flops;
    write_span(pass, thread, ended);
    if (!parent)
        return;
    if (ended->until_ns != INT64_MAX)
        parent->children_ns += ended->until_ns - ended->start_ns;
    parent->peak_bytes = larger(parent->peak_bytes, ended->peak_bytes);
    if (ended->flops != GH_NULL &&
        __builtin_add_overflow(larger(parent->inner_flops, 0), ended->flops, &parent->inner_flops))
        parent->inner_flops = GH_NULL;
}

/* Ends what is over when an event begins. */
static void advance(host_pass *pass, thread_state *thread, int64_t start_ns, int64_t end_ns)
{
    while (thread->spans.count && innermost(thread)->until_ns <= start_ns &&
           innermost(thread)->until_ns < end_ns)
        pop_span(pass, thread);
    while (thread->frames.count && thread->frames.items[thread->frames.count - 1].end_ns <= start_ns)
        thread->frames.count--;
}

/* The innermost span that lasts until then. */
static span *span_around(const thread_state *thread, int64_t end_ns)
{
    for (size_t i = thread->spans.count; i-- > 0;)
        if (thread->spans.items[i].until_ns >= end_ns)
            return &thread->spans.items[i];
    return NULL;
}

static bool is_library(const char *file)
{
    return !file[0] || file[0] == '<' || !strncmp(file, "torch/", 6) || strstr(file, "-packages/torch/") ||
           strstr(file, "-packages\\torch\\") || !strcmp(file, "contextlib.py") ||
           !strcmp(file, "threading.py");
}

/* "file:line" of the innermost frame outside PyTorch, or 0. */
static gh_name source_of(gh_stack_id stack)
{
    size_t count;
    const gh_frame *frames = gh_stack_frames(stack, &count);
    for (size_t i = 0; i < count; i++) {
        if (frames[i].line > 0 && !is_library(gh_name_text(frames[i].file))) {
            char text[4096];
            snprintf(text, sizeof text, "%.4000s:%d", gh_name_text(frames[i].file), frames[i].line);
            return gh_name_intern(text);
        }
    }
    return 0;
}

/* The innermost Python call that lasts until then, with its stack and source; or NULL. */
static const frame *frame_around(host_pass *pass, const thread_state *thread, int64_t end_ns)
{
    size_t depth = thread->frames.count, count = 0, one;
    while (depth && thread->frames.items[depth - 1].end_ns < end_ns)
        depth--;
    frame *found = depth ? &thread->frames.items[depth - 1] : NULL;
    if (!found || found->stack_id)
        return found;
    gh_frame frames[MAX_STACK_FRAMES];
    while (depth && count < MAX_STACK_FRAMES)
        frames[count++] = *gh_stack_frames(thread->frames.items[--depth].alone, &one);
    gh_stack_id stack = gh_stack_intern(frames, count);
    pass->in->out_of_memory |= !stack;
    found->stack_id = gh_stack_rows_add(&pass->in->stacks, stack);
    found->source = source_of(stack);
    return found;
}

/* A backward operator, and all inside it, has the source of its forward. */
static void describe_op(host_pass *pass, thread_state *thread, const gh_host_event *event, span *op)
{
    const span *parent = innermost(thread);
    const frame *caller = event->stack ? NULL : frame_around(pass, thread, op->end_ns);
    op->inner.op_id = ++pass->last_op_id;
    op->inner.stack_id = event->stack ? gh_stack_rows_add(&pass->in->stacks, event->stack)
                         : caller     ? caller->stack_id
                                      : GH_NULL;
    op->flops = event->op.flops;
    op->bytes = event->op.bytes;
    op->source = event->source  ? event->source
                 : caller       ? caller->source
                 : event->stack ? source_of(event->stack)
                                : 0;
    if (parent && parent->source && (op->is_backward || !op->source))
        op->source = parent->source;
    if (event->op.sequence == GH_NULL)
        return;
    if (!event->forward_thread) {
        gh_forward forward = {event->op.sequence, op->inner.op_id, event->thread, op->source};
        pass->in->out_of_memory |= !gh_forwards_add(&pass->forwards, thread->id.process, forward);
        return;
    }
    const gh_forward *forward = gh_forwards_find(&pass->forwards, thread->id.process, event);
    if (forward && !(parent && parent->forward_id == forward->op_id)) { /* The engine's wrapper has it too. */
        op->forward_id = forward->op_id;
        op->source = forward->source ? forward->source : op->source;
        op->is_backward = true;
    }
}

/* Ranges come first, so that each owns exactly the calls that lie within it. One that outlasts the range
 * around it becomes a start/end range, and one that outlasts operators ends them. An operator that outlasts
 * another by most of its length follows that one; otherwise it is taken to be inside, and its clock to be
 * coarse. */
static gh_site_kind make_way(host_pass *pass, thread_state *thread, const gh_host_event *event,
                             int64_t end_ns)
{
    bool is_op = event->kind == GH_HOST_OP;
    if (!is_op && event->kind != GH_HOST_RANGE)
        return GH_SITE_INTERVAL;
    int64_t needed_ns = is_op ? event->start_ns / 2 + end_ns / 2 : end_ns;
    size_t depth = thread->spans.count;
    for (; depth && thread->spans.items[depth - 1].until_ns < needed_ns; depth--) {
        if (thread->spans.items[depth - 1].kind == GH_SITE_RANGE && !is_op)
            return GH_SITE_INTERVAL;
        if (thread->spans.items[depth - 1].kind == GH_SITE_RANGE)
            break;
    }
    while (thread->spans.count > depth)
        pop_span(pass, thread);
    return is_op ? GH_SITE_OP : GH_SITE_RANGE;
}

static gh_status add_launcher(host_pass *pass, const thread_state *thread, const gh_host_event *event,
                              int64_t call_id, gh_owner owner)
{
    gh_launcher launcher = {event->correlation, thread->id.process, call_id, event->start_ns, owner,
                            event->name};
    if (call_id != GH_NULL && event->correlation != thread->last_correlation)
        gh_importer_note_call(pass->in, &launcher);
    if (event->correlation == GH_NULL)
        return GH_OK;
    return gh_sorter_add(pass->in->launchers, (gh_sort_key){{event->correlation, event->start_ns}},
                         &launcher);
}

static gh_status add_span(host_pass *pass, thread_state *thread, const gh_host_event *event)
{
    int64_t end_ns = event->end_ns == GH_NULL ? INT64_MAX : event->end_ns;
    advance(pass, thread, event->start_ns, end_ns);
    span begun = {.kind = make_way(pass, thread, event, end_ns),
                  .start_ns = event->start_ns,
                  .end_ns = end_ns,
                  .peak_bytes = pass->memory.live_bytes};
    const span *parent = innermost(thread);
    begun.flops = begun.inner_flops = begun.bytes = begun.forward_id = GH_NULL;
    begun.inner = begun.outer = parent ? parent->inner : nobody;
    begun.until_ns = parent && parent->until_ns < end_ns ? parent->until_ns : end_ns;
    begun.is_backward = parent && parent->is_backward;
    gh_site site = {.kind = begun.kind, .name = event->name};
    if (begun.kind == GH_SITE_OP) {
        describe_op(pass, thread, event, &begun);
        site.shapes = event->shapes;
        site.source = begun.source;
    } else {
        begun.inner.range_id = ++pass->last_range_id;
        begun.source = parent ? parent->source : 0;
    }
    begun.inner.site_id = gh_importer_site(pass->in, begun.outer.site_id, site);

    if (event->kind == GH_HOST_STEP)
        thread->step = begun;
    if (begun.kind == GH_SITE_INTERVAL)
        write_span(pass, thread, &begun);
    else if (thread->spans.count >= MAX_DEPTH && end_ns != INT64_MAX)
        return gh_fail(GH_ERR_FORMAT, "its ranges and operators nest more than %d deep", MAX_DEPTH);
    else
        pass->in->out_of_memory |= !GH_LIST_APPEND(thread->spans, begun);
    return begun.kind == GH_SITE_OP ? add_launcher(pass, thread, event, GH_NULL, begun.inner) : GH_OK;
}

static gh_status add_call(host_pass *pass, thread_state *thread, const gh_host_event *event, gh_owner owner)
{
    /* Some of Nsight's exports hold each call twice. */
    if (event->correlation != GH_NULL && event->correlation == thread->last_correlation &&
        event->name == thread->last_call)
        return GH_OK;
    int64_t end_ns = larger(event->start_ns, event->end_ns);
    if (owner.site_id == GH_NULL && thread->step.inner.site_id && thread->step.end_ns >= end_ns)
        owner = thread->step.inner;
    const frame *caller = owner.stack_id == GH_NULL ? frame_around(pass, thread, end_ns) : NULL;
    owner.stack_id = caller ? caller->stack_id : owner.stack_id;
    gh_run_file_add_row(pass->in->file, GH_ROW_API_CALL,
                        (int64_t[]){owner.op_id, owner.range_id, owner.site_id,
                                    gh_run_file_name(pass->in->file, event->name), thread->id.process,
                                    thread->id.thread, event->start_ns, event->end_ns, ++pass->last_call_id,
                                    owner.stack_id});
    GH_TRY(add_launcher(pass, thread, event, pass->last_call_id, owner));
    thread->last_correlation = event->correlation;
    thread->last_call = event->name;
    return GH_OK;
}

static void add_memory(host_pass *pass, const gh_host_event *event, span *maker)
{
    int64_t before_bytes = pass->memory.live_bytes;
    if (!gh_live_memory_add(&pass->memory, pass->in, event, maker ? maker->inner : nobody))
        return;
    int64_t peak_bytes = larger(before_bytes, pass->memory.live_bytes);
    pass->in->peak_bytes = larger(pass->in->peak_bytes, peak_bytes);
    if (maker) {
        maker->allocated_bytes += larger(event->memory.bytes, 0);
        maker->peak_bytes = larger(maker->peak_bytes, peak_bytes);
    }
}

static gh_status add_event(host_pass *pass, const gh_host_event *event)
{
    gh_importer *in = pass->in;
    thread_state *thread = &pass->threads[event->thread];
    int64_t end_ns = larger(event->start_ns, event->end_ns);
    if (event->kind == GH_HOST_CAPTURE) {
        in->out_of_memory |= !GH_LIST_APPEND(in->captures, *event);
        return GH_OK;
    }
    if (event->kind == GH_HOST_FRAME) {
        advance(pass, thread, event->start_ns, event->start_ns);
        frame called = {.end_ns = event->end_ns == GH_NULL ? INT64_MAX : end_ns, .alone = event->stack};
        in->out_of_memory |= thread->frames.count < MAX_DEPTH && !GH_LIST_APPEND(thread->frames, called);
        return GH_OK;
    }
    if (event->kind != GH_HOST_OVERHEAD)
        gh_importer_extend(in, event->start_ns, end_ns);
    if (event->kind <= GH_HOST_OP)
        return add_span(pass, thread, event);

    advance(pass, thread, event->start_ns, end_ns);
    span *around = span_around(thread, end_ns);
    gh_owner owner = around ? around->inner : nobody;
    if (event->kind == GH_HOST_CALL)
        return add_call(pass, thread, event, owner);
    int64_t name = gh_run_file_name(in->file, event->name);
    if (event->kind == GH_HOST_MEMORY)
        add_memory(pass, event, around);
    else if (event->kind == GH_HOST_MARK)
        gh_run_file_add_row(
            in->file, GH_ROW_MARK,
            (int64_t[]){owner.range_id, name, thread->id.process, thread->id.thread, event->start_ns});
    else
        gh_run_file_add_row(in->file, GH_ROW_OVERHEAD,
                            (int64_t[]){owner.op_id, owner.range_id, owner.site_id, name, thread->id.process,
                                        thread->id.thread, event->start_ns, event->end_ns});
    return GH_OK;
}

static gh_status add_events(host_pass *pass)
{
    const gh_staged_events *events = pass->in->events;
    for (const void *record;;) {
        GH_TRY(gh_sorter_next(events->host, &record));
        if (!record)
            return GH_OK;
        gh_host_event event = *(const gh_host_event *)record;
        event.start_ns -= events->origin_ns;
        event.end_ns -= event.end_ns == GH_NULL ? 0 : events->origin_ns;
        GH_TRY(add_event(pass, &event));
        GH_TRY(gh_importer_status(pass->in));
    }
}

static void end_thread(host_pass *pass, thread_state *thread)
{
    while (thread->spans.count)
        pop_span(pass, thread);
    free(thread->spans.items);
    free(thread->frames.items);
}

gh_status gh_importer_write_host(gh_importer *in)
{
    size_t count = in->events->threads.entries.count;
    thread_state *threads = calloc(count + 1, sizeof *threads);
    host_pass pass = {.in = in, .threads = threads};
    if (!threads)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a trace's threads");
    for (uint32_t i = 1; i <= count; i++) {
        memcpy(&pass.threads[i].id, gh_intern_key(&in->events->threads, i), sizeof(gh_thread_id));
        pass.threads[i].last_correlation = GH_NULL;
    }
    gh_status status = add_events(&pass);
    for (size_t i = 1; i <= count; i++)
        end_thread(&pass, &threads[i]);
    free(threads);
    free(pass.forwards.slots);
    gh_live_memory_clear(&pass.memory);
    return status;
}
