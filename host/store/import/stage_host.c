/* Feeds the writer of spans (store/spans.h) from a trace's host events, and writes the other host events.
 * They come in order of their starts, and each thread's stack says what is around them. */
#include "base/status.h"
#include "base/torch_names.h"
#include "store/forwards.h"
#include "store/import/stage.h"
#include "store/waits.h"

#include <stdio.h>

enum { MAX_DEPTH = 10000, MAX_STACK_FRAMES = 512, MAX_WAITERS = 64 };

typedef struct span {
    gh_span row;
    int64_t end_ns;   /* INT64_MAX if the end never came */
    int64_t until_ns; /* the span owns nothing after this: its end, or an earlier end of a span around it */
    int64_t inner_flops, inner_bytes;
    gh_name name, source, module;
    bool has_forwards_module;
    int32_t backward_depth; /* the autograd engine's operators around it, itself included */
    bool is_backward;
    bool can_wait; /* a range, or one of record_function that an old trace has as an operator */
} span;

typedef struct frame {
    int64_t end_ns;
    gh_stack_id alone;
    int64_t stack_id; /* with the frames around it, and its source; 0 until they are needed */
    gh_name source;
    gh_name module; /* the path of the modules that are being called */
} frame;

typedef struct thread_state {
    gh_thread_id id;
    GH_LIST(span) spans;
    GH_LIST(frame) frames;
    span step;
    int64_t last_correlation;
    gh_name last_call;
    gh_thread_doings doings;
    const struct thread_state **waiters; /* the list of its process's threads that may wait for others */
    const struct thread_state *next_waiter;
    bool is_waiter;
} thread_state;

typedef struct host_pass {
    gh_importer *in;
    thread_state *threads;
    gh_live_memory memory;
    gh_forwards forwards;
    int64_t last_op_id, last_call_id, tick;
} host_pass;

static span *innermost(const thread_state *thread)
{
    return thread->spans.count ? &thread->spans.items[thread->spans.count - 1] : NULL;
}

/* A trace does not say how long a span that never ended is known to have run. */
static void write_span(host_pass *pass, const span *s)
{
    bool is_open = s->end_ns == INT64_MAX;
    gh_span_write(&pass->in->writer, &s->row, is_open ? GH_NULL : s->end_ns, is_open);
}

static void add_known(int64_t *sum, int64_t part)
{
    if (part != GH_NULL && __builtin_add_overflow(gh_larger(*sum, 0), part, sum))
        *sum = GH_NULL;
}

static void pop_span(host_pass *pass, thread_state *thread)
{
    span *ended = &thread->spans.items[--thread->spans.count], *parent = innermost(thread);
    if (ended->row.flops == GH_NULL && ended->row.bytes == GH_NULL) {
        ended->row.flops = ended->inner_flops;
        ended->row.bytes = ended->inner_bytes;
    }
    write_span(pass, ended);
    if (!parent)
        return;
    gh_span_charge(&parent->row, &ended->row,
                   ended->until_ns == INT64_MAX ? ended->row.start_ns : ended->until_ns);
    add_known(&parent->inner_flops, ended->row.flops);
    add_known(&parent->inner_bytes, ended->row.bytes);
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

/* The path of the modules around a Python call that begins now, which may be of a module itself. */
static gh_name module_path(const thread_state *thread, gh_stack_id called)
{
    static const char prefix[] = "nn.Module: ";
    size_t count;
    const char *function = gh_name_text(gh_stack_frames(called, &count)->function);
    gh_name outer = thread->frames.count ? thread->frames.items[thread->frames.count - 1].module : 0;
    if (strncmp(function, prefix, sizeof prefix - 1) != 0)
        return outer;
    char path[4096];
    snprintf(path, sizeof path, "%s%s%s", gh_name_text(outer), outer ? "/" : "",
             function + sizeof prefix - 1);
    return gh_name_intern(path);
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
    pass->in->writer.out_of_memory |= !stack;
    found->stack_id = gh_stack_rows_add(&pass->in->writer.stacks, stack);
    found->source = source_of(stack);
    return found;
}

/* What owns an event that is in no span of its thread: nothing, or a wait. store/waits.h has the rule. */
static gh_owner outermost_owner(host_pass *pass, const thread_state *thread, const gh_host_event *event)
{
    bool is_op = event->kind == GH_HOST_OP;
    bool is_backward = is_op && (event->forward_thread || gh_torch_wrapped_node(gh_name_text(event->name)));
    bool is_forward = is_op && event->op.sequence != GH_NULL && !gh_forwards_is_backward(event->name, 0);
    if (!*thread->waiters ||
        !(is_backward ||
          (gh_wait_is_helper(&thread->doings, thread->id.process, thread->id.thread) && !is_forward)))
        return gh_no_owner;
    const span *waiting = NULL;
    int64_t best_claim =
        is_backward && thread->doings.forward_tick ? gh_wait_claim(&thread->doings, true) : -1;
    const thread_state *other = *thread->waiters;
    for (int count = 0; other && count < MAX_WAITERS; other = other->next_waiter, count++) {
        size_t depth = other->spans.count;
        while (depth && (!other->spans.items[depth - 1].can_wait ||
                         other->spans.items[depth - 1].until_ns <= event->start_ns))
            depth--;
        int64_t claim = gh_wait_claim(&other->doings, is_backward);
        if (other != thread && claim > best_claim && (depth || (is_backward && other->doings.forward_tick))) {
            waiting = depth ? &other->spans.items[depth - 1] : NULL;
            best_claim = claim;
        }
    }
    gh_owner owner = gh_no_owner;
    if (waiting)
        owner.site_id =
            gh_site_find(&pass->in->writer, waiting->row.inner.site_id, (gh_site){.kind = GH_SITE_WAIT});
    return owner;
}

/* In emit_nvtx's ranges only the node has a number, and the engine's operator around it gets the link. */
static void link_passes(host_pass *pass, thread_state *thread, const gh_host_event *event, span *op)
{
    span *parent = innermost(thread);
    gh_name outer_name = parent ? parent->name : 0;
    if (event->is_of_nvtx ? !gh_forwards_is_backward(event->name, outer_name) : !event->forward_thread) {
        gh_forward forward = {event->op.sequence, op->row.inner.op_id,    event->thread,
                              op->source,         op->backward_depth > 0, op->module};
        pass->in->writer.out_of_memory |= !gh_forwards_add(&pass->forwards, thread->id.process, forward);
        thread->doings.forward_tick =
            op->backward_depth || op->is_backward ? thread->doings.forward_tick : pass->tick;
        return;
    }
    const gh_forward *forward =
        event->is_of_nvtx ? gh_forwards_guess(&pass->forwards, thread->id.process, event->op.sequence,
                                              event->thread, op->backward_depth > 1)
                          : gh_forwards_find(&pass->forwards, thread->id.process, event->op.sequence,
                                             event->forward_thread);
    if (!forward || (parent && parent->row.forward_id == forward->op_id))
        return;
    span *linked =
        event->is_of_nvtx && parent && gh_torch_wrapped_node(gh_name_text(outer_name)) ? parent : op;
    linked->row.forward_id = forward->op_id;
    op->source = forward->source ? forward->source : op->source;
    op->is_backward = true;
    op->module = forward->module;
    op->has_forwards_module = forward->module != 0;
}

static const gh_signature *signature_of(const host_pass *pass, const gh_host_event *event)
{
    static const gh_signature none = {.flops = -1, .bytes = -1};
    return event->signature ? &pass->in->events->signatures.items[event->signature - 1] : &none;
}

/* A backward operator, and all inside it, has the source line and the module of its forward. */
static void describe_op(host_pass *pass, thread_state *thread, const gh_host_event *event, span *op)
{
    const span *parent = innermost(thread);
    const frame *caller = event->stack ? NULL : frame_around(pass, thread, op->end_ns);
    op->row.inner.op_id = ++pass->last_op_id;
    op->row.inner.stack_id = event->stack ? gh_stack_rows_add(&pass->in->writer.stacks, event->stack)
                             : caller     ? caller->stack_id
                                          : GH_NULL;
    const gh_signature *signature = signature_of(pass, event);
    op->row.flops = signature->flops >= 0 ? signature->flops : event->op.flops;
    op->row.bytes = signature->bytes >= 0 ? signature->bytes : event->op.bytes;
    if (caller && caller->module) {
        op->module = caller->module;
        op->has_forwards_module = false;
    }
    op->source = event->source  ? event->source
                 : caller       ? caller->source
                 : event->stack ? source_of(event->stack)
                                : 0;
    if (parent && parent->source && (op->is_backward || !op->source))
        op->source = parent->source;
    op->backward_depth += gh_torch_wrapped_node(gh_name_text(event->name)) != NULL;
    if (event->op.sequence != GH_NULL)
        link_passes(pass, thread, event, op);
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
        if (thread->spans.items[depth - 1].row.kind == GH_SITE_RANGE && !is_op)
            return GH_SITE_INTERVAL;
        if (thread->spans.items[depth - 1].row.kind == GH_SITE_RANGE)
            break;
    }
    while (thread->spans.count > depth)
        pop_span(pass, thread);
    return is_op ? GH_SITE_OP : GH_SITE_RANGE;
}

static gh_status add_launcher(host_pass *pass, const thread_state *thread, const gh_host_event *event,
                              int64_t call_id, gh_owner owner)
{
    gh_importer *in = pass->in;
    gh_launcher launcher = {event->correlation,
                            thread->id.process,
                            call_id,
                            event->start_ns,
                            owner,
                            .merged = (gh_name)thread->id.merged};
    if (call_id != GH_NULL &&
        (event->correlation == GH_NULL || event->correlation != thread->last_correlation)) {
        bool is_captured =
            gh_graph_captures_note_call(in->graphs, &in->writer, event, thread->id.process, owner.site_id);
        const char *name = gh_name_text(event->name);
        launcher.is_graph_launch = strstr(name, "GraphLaunch");
        launcher.awaits_work =
            !is_captured && (launcher.is_graph_launch ? !in->has_whole_graphs : gh_is_kernel_launch(name));
    }
    if (event->correlation == GH_NULL)
        return GH_OK;
    if (call_id != GH_NULL)
        gh_backlog_note_call(&in->backlog, &launcher);
    return gh_sorter_add(pass->in->launchers, (gh_sort_key){{event->correlation, event->start_ns}},
                         &launcher);
}

static void note_waiter(thread_state *thread, const gh_host_event *event, span *begun)
{
    const span *parent = innermost(thread);
    bool may_be_range = begun->row.kind == GH_SITE_OP && event->op.sequence == GH_NULL &&
                        !event->forward_thread && !event->is_end_lost &&
                        (parent ? parent->can_wait : begun->row.outer.site_id == GH_NULL);
    begun->can_wait = begun->row.kind == GH_SITE_RANGE
                          ? thread->doings.has_own_range
                          : may_be_range && !gh_torch_has_namespace(gh_name_text(event->name)) &&
                                !gh_wait_is_library_range(event->name);
    if (begun->can_wait && !thread->is_waiter) {
        thread->is_waiter = true;
        thread->next_waiter = *thread->waiters;
        *thread->waiters = thread;
    }
}

static gh_status add_span(host_pass *pass, thread_state *thread, const gh_host_event *event)
{
    int64_t known_end_ns = event->end_ns == GH_NULL ? INT64_MAX : event->end_ns;
    int64_t end_ns = event->is_end_lost ? event->start_ns : known_end_ns;
    advance(pass, thread, event->start_ns, end_ns);
    gh_site site = {.kind = make_way(pass, thread, event, end_ns), .name = event->name};
    const span *parent = innermost(thread);
    span begun = {.end_ns = known_end_ns,
                  .inner_flops = GH_NULL,
                  .inner_bytes = GH_NULL,
                  .name = event->name,
                  .module = parent ? parent->module : 0,
                  .has_forwards_module = parent && parent->has_forwards_module,
                  .backward_depth = parent ? parent->backward_depth : 0,
                  .is_backward = parent && parent->is_backward};
    begun.until_ns = parent && parent->until_ns < end_ns ? parent->until_ns : end_ns;
    gh_owner outer = parent                          ? parent->row.inner
                     : site.kind == GH_SITE_INTERVAL ? gh_no_owner
                                                     : outermost_owner(pass, thread, event);
    gh_span_begin(&begun.row, &outer, thread->id.process, thread->id.thread, event->start_ns,
                  pass->in->peak_bytes == GH_NULL ? GH_NULL : pass->memory.live_bytes);
    if (site.kind == GH_SITE_OP) {
        describe_op(pass, thread, event, &begun);
        site.shapes = signature_of(pass, event)->shapes;
        site.source = begun.source;
        site.module = begun.module;
        site.is_backward = begun.has_forwards_module;
    } else {
        begun.source = parent ? parent->source : 0;
    }
    site.details = signature_of(pass, event)->details;
    gh_span_set_site(&pass->in->writer, &begun.row, site);
    note_waiter(thread, event, &begun);

    if (event->kind == GH_HOST_STEP)
        thread->step = begun;
    if (site.kind == GH_SITE_INTERVAL)
        write_span(pass, &begun);
    else if (thread->spans.count >= MAX_DEPTH && end_ns != INT64_MAX)
        return gh_fail(GH_ERR_FORMAT, "its ranges and operators nest more than %d deep", MAX_DEPTH);
    else /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a list with room has items */
        pass->in->writer.out_of_memory |= !GH_LIST_APPEND(thread->spans, begun);
    return site.kind == GH_SITE_OP ? add_launcher(pass, thread, event, GH_NULL, begun.row.inner) : GH_OK;
}

static void write_host_work(host_pass *pass, const thread_state *thread, const gh_host_event *event,
                            const gh_owner *owner, int64_t call_id)
{
    gh_api_call_row row = {.id = call_id,
                           .name_id = event->name,
                           .process = thread->id.process,
                           .thread = thread->id.thread,
                           .start_ns = event->start_ns,
                           .end_ns = event->end_ns};
    gh_host_work_write(pass->in->writer.file, owner, row);
}

static gh_status add_call(host_pass *pass, thread_state *thread, const gh_host_event *event, gh_owner owner)
{
    /* Some of Nsight's exports hold each call twice. */
    if (event->correlation != GH_NULL && event->correlation == thread->last_correlation &&
        event->name == thread->last_call)
        return GH_OK;
    int64_t end_ns = gh_larger(event->start_ns, event->end_ns);
    if (owner.site_id == GH_NULL)
        owner = thread->step.row.inner.site_id && thread->step.end_ns >= end_ns
                    ? thread->step.row.inner
                    : outermost_owner(pass, thread, event);
    const frame *caller = owner.stack_id == GH_NULL ? frame_around(pass, thread, end_ns) : NULL;
    owner.stack_id = caller ? caller->stack_id : owner.stack_id;
    write_host_work(pass, thread, event, &owner, ++pass->last_call_id);
    GH_TRY(add_launcher(pass, thread, event, pass->last_call_id, owner));
    GH_TRY(gh_importer_note_sync_call(pass->in, event, thread->id.process, pass->last_call_id));
    thread->last_correlation = event->correlation;
    thread->last_call = event->name;
    return GH_OK;
}

static void add_memory(host_pass *pass, const gh_host_event *event, span *maker)
{
    if (!gh_live_memory_add(&pass->memory, pass->in, event, maker ? maker->row.inner : gh_no_owner))
        return;
    int64_t peak_bytes = pass->memory.highest_bytes;
    pass->in->peak_bytes = gh_larger(pass->in->peak_bytes, peak_bytes);
    if (maker) {
        maker->row.allocated_bytes += gh_larger(event->memory.bytes, 0);
        maker->row.peak_bytes = gh_larger(maker->row.peak_bytes, peak_bytes);
    }
}

static gh_status add_event(host_pass *pass, const gh_host_event *event)
{
    gh_importer *in = pass->in;
    thread_state *thread = &pass->threads[event->thread];
    int64_t end_ns = gh_larger(event->start_ns, event->end_ns);
    if (event->kind == GH_HOST_CAPTURE) {
        in->writer.out_of_memory |= !GH_LIST_APPEND(in->captures, *event);
        return GH_OK;
    }
    if (event->kind == GH_HOST_FRAME) {
        advance(pass, thread, event->start_ns, event->start_ns);
        frame called = {.end_ns = event->end_ns == GH_NULL ? INT64_MAX : end_ns, .alone = event->stack};
        called.module = module_path(thread, event->stack);
        in->writer.out_of_memory |=
            thread->frames.count < MAX_DEPTH && !GH_LIST_APPEND(thread->frames, called);
        return GH_OK;
    }
    if (event->kind != GH_HOST_OVERHEAD && event->kind != GH_HOST_NODE)
        gh_importer_extend(in, event->start_ns, end_ns);
    if (event->kind == GH_HOST_OP || event->kind == GH_HOST_CALL)
        thread->doings.work_tick = ++pass->tick;
    if (event->kind <= GH_HOST_OP)
        return add_span(pass, thread, event);

    advance(pass, thread, event->start_ns, end_ns);
    span *around = span_around(thread, end_ns);
    gh_owner owner = around ? around->row.inner : gh_no_owner;
    if (event->kind == GH_HOST_CALL)
        return add_call(pass, thread, event, owner);
    if (event->kind == GH_HOST_MEMORY)
        add_memory(pass, event, around);
    else if (event->kind == GH_HOST_NODE)
        gh_graph_captures_note_node(in->graphs, &in->writer, thread->id.process, event->correlation,
                                    owner.site_id);
    else if (event->kind == GH_HOST_MARK)
        gh_run_file_add_mark(in->writer.file, &(gh_mark_row){owner.range_id, event->name, thread->id.process,
                                                             thread->id.thread, event->start_ns});
    else
        write_host_work(pass, thread, event, &owner, GH_NULL);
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
        if (event.is_foreign && !events->keeps_foreign)
            continue;
        event.start_ns -= events->origin_ns;
        event.end_ns -= event.end_ns == GH_NULL ? 0 : events->origin_ns;
        GH_TRY(add_event(pass, &event));
        GH_TRY(gh_span_writer_status(&pass->in->writer));
    }
}

static void end_thread(host_pass *pass, thread_state *thread)
{
    while (thread->spans.count)
        pop_span(pass, thread);
    free(thread->spans.items);
    free(thread->frames.items);
}

/* `waiters` has room for one for each thread. False when host memory runs out. */
static bool begin_threads(const gh_staged_events *events, thread_state *threads, const thread_state **waiters)
{
    gh_intern_table processes = {0};
    uint32_t process = 1;
    for (uint32_t i = 1; i <= events->threads.entries.count && process; i++) {
        thread_state *thread = &threads[i];
        memcpy(&thread->id, gh_intern_key(&events->threads, i), sizeof thread->id);
        thread->last_correlation = GH_NULL;
        thread->doings.has_own_range = events->has_own_range.items[i - 1];
        process = gh_intern(&processes, &thread->id.process, sizeof thread->id.process);
        thread->waiters = &waiters[process];
    }
    gh_intern_clear(&processes);
    return process != 0;
}

gh_status gh_importer_write_host(gh_importer *in)
{
    size_t count = in->events->threads.entries.count;
    thread_state *threads = calloc(count + 1, sizeof *threads);
    const thread_state **waiters = (const thread_state **)calloc(count + 1, sizeof(thread_state *));
    host_pass pass = {.in = in, .threads = threads};
    if (!threads || !waiters || !begin_threads(in->events, threads, waiters)) {
        free(threads);
        free((void *)waiters);
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a trace's threads");
    }
    gh_status status = add_events(&pass);
    status = status == GH_OK ? gh_live_memory_write_peaks(&pass.memory, in->stage) : status;
    for (size_t i = 1; i <= count; i++)
        end_thread(&pass, &threads[i]);
    free(threads);
    free((void *)waiters);
    free(pass.forwards.slots);
    gh_live_memory_clear(&pass.memory);
    return status;
}
