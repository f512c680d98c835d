#include "store/live/timeline.h"

#include "base/status.h"
#include "base/torch_names.h"
#include "store/live/thread_stack.h"

typedef gh_live_span span;
typedef gh_thread_stack thread_stack;

struct gh_timeline {
    gh_span_writer writer;
    gh_launches launches;
    int32_t process;
    int64_t origin_ns;
    GH_LIST(thread_stack) threads;
    GH_LIST(span) intervals;      /* open start/end ranges, which any thread may end */
    GH_LIST(gh_event) early_ends; /* whose starts may still be in another thread's buffer */
    int64_t last_op_id, live_bytes;
    bool is_foreign; /* the events are another program's */
    gh_torch_ops torch_ops;
    int64_t tick;
    const gh_window *windows; /* NULL, or what stands for the capture in the file */
    size_t window_count;
    struct {
        bool is_open;
        int64_t id, start_ns, latest_ns, peak_bytes;
    } capture;
};

/* A program may start any number of threads, so those after this many are forgotten while they are idle. */
enum { KEPT_THREADS = 256 };

/* An end that has waited this long has its start outside the capture. */
static const int64_t STRAY_END_NS = INT64_C(60000000000);

static const gh_owner *owner_on(const thread_stack *stack)
{
    return stack->spans.count ? &gh_innermost_span(stack)->row.inner : &stack->outermost;
}

static const span *innermost_range(const thread_stack *stack)
{
    for (size_t i = stack->spans.count; i-- > 0;)
        if (stack->spans.items[i].row.kind == GH_SITE_RANGE)
            return &stack->spans.items[i];
    return NULL;
}

static bool is_forward(const gh_event *event)
{
    return event->kind == GH_EVENT_TORCH_OP && event->torch_op.sequence >= 0 &&
           !gh_forwards_is_backward(event->name, 0);
}

/* Before a span or a call that is in no span of its thread: finds the range that waits for it, if any does.
 * store/waits.h has the rule. */
static void find_wait(gh_timeline *timeline, thread_stack *stack, const gh_event *event)
{
    stack->doings.has_own_range |=
        event->kind == GH_EVENT_RANGE_PUSH && !gh_wait_is_library_range(event->name);
    bool is_backward = event->kind == GH_EVENT_TORCH_OP && gh_torch_wrapped_node(gh_name_text(event->name));
    bool is_helper = is_backward ||
                     (gh_wait_is_helper(&stack->doings, stack->process, stack->thread) && !is_forward(event));
    const span *waiting = NULL;
    int64_t best_claim = -1;
    for (size_t t = 0; t < timeline->threads.count && is_helper; t++) {
        const thread_stack *other = &timeline->threads.items[t];
        int64_t claim = gh_wait_claim(&other->doings, is_backward);
        const span *range =
            other->process == stack->process && other->doings.has_own_range ? innermost_range(other) : NULL;
        /* On the CPU the backward pass runs on the thread of the forward pass, which then waits for none. */
        if (claim > best_claim &&
            (range || (is_backward && other->process == stack->process && other->doings.forward_tick))) {
            waiting = range;
            best_claim = claim;
        }
    }
    stack->outermost.site_id =
        waiting ? gh_site_find(&timeline->writer, waiting->row.inner.site_id, (gh_site){.kind = GH_SITE_WAIT})
                : GH_NULL;
}

static void note_doings(gh_timeline *timeline, thread_stack *stack, const gh_event *event)
{
    bool is_work = event->kind == GH_EVENT_TORCH_OP || event->kind == GH_EVENT_API_CALL;
    if (stack->spans.count == 0 && (is_work || event->kind == GH_EVENT_RANGE_PUSH))
        find_wait(timeline, stack, event);
    if (is_work)
        stack->doings.work_tick = ++timeline->tick;
}

/* As owner_on, with the event's own call stack if it has one. An operator takes that of its first launch. */
static gh_owner owner_of_work(gh_timeline *timeline, const thread_stack *stack, const gh_event *event)
{
    gh_owner owner = *owner_on(stack);
    if (!event->stack)
        return owner;
    owner.stack_id = gh_stack_rows_add(&timeline->writer.stacks, event->stack);
    span *around = gh_innermost_span(stack);
    if (around && !around->launch_stack_id && event->kind != GH_EVENT_API_CALL)
        around->launch_stack_id = owner.stack_id;
    return owner;
}

static void begin_span(gh_timeline *timeline, thread_stack *stack, gh_site_kind kind, const gh_event *event,
                       span *begun)
{
    gh_site site = {.kind = kind, .name = event->name};
    gh_span *row = &begun->row;
    span *parent = gh_innermost_span(stack);
    gh_span_begin(row, stack->spans.count || kind != GH_SITE_INTERVAL ? owner_on(stack) : &gh_no_owner,
                  timeline->process, stack->thread, event->time_ns - timeline->origin_ns,
                  timeline->live_bytes);
    begun->launch_stack_id = 0;
    begun->torch = (gh_torch_span){.backward_depth = parent ? parent->torch.backward_depth : 0};
    if (event->kind == GH_EVENT_TORCH_OP) {
        gh_torch_ops_begin(&timeline->torch_ops, stack, event, begun);
        return;
    }
    if (parent && parent->torch.is_torch && kind == GH_SITE_RANGE)
        gh_torch_ops_add_child(&timeline->torch_ops, parent);
    if (kind == GH_SITE_OP) {
        site.shapes = event->op.shapes;
        site.source = event->op.source;
        row->inner.op_id = event->op.id;
        if (event->stack)
            row->inner.stack_id = gh_stack_rows_add(&timeline->writer.stacks, event->stack);
        row->forward_id = event->op.forward_id ? event->op.forward_id : GH_NULL;
        timeline->last_op_id = gh_larger(timeline->last_op_id, event->op.id);
    }
    gh_span_set_site(&timeline->writer, row, site);
}

/* An operator that goes on must be passed as a copy, since its stack is replaced. */
static void write_span(gh_timeline *timeline, span *s, int64_t end_ns, bool is_open)
{
    if (s->torch.is_merged)
        return;
    if (s->launch_stack_id)
        s->row.inner.stack_id = s->launch_stack_id;
    if (s->row.kind == GH_SITE_INTERVAL)
        s->row.last_op_id = timeline->last_op_id;
    gh_span_write(&timeline->writer, &s->row, end_ns - timeline->origin_ns, is_open);
}

/* Ends the innermost span if it is of this kind. Otherwise its beginning lay outside the capture. */
static void end_span(gh_timeline *timeline, thread_stack *stack, gh_site_kind kind, const gh_event *event)
{
    span *ended = gh_innermost_span(stack);
    if (!ended || (ended->row.kind != kind && !ended->torch.is_torch))
        return;
    if (kind == GH_SITE_OP) {
        ended->row.flops = gh_known_or_null(event->cost.flops);
        ended->row.bytes = gh_known_or_null(event->cost.bytes);
        if (event->name && event->cost.flops > 0)
            gh_product_sums_add(&timeline->writer, ended->row.inner.site_id, event->name, event->cost.flops);
    }
    write_span(timeline, ended, event->time_ns, false);
    if (--stack->spans.count && ended->torch.is_merged)
        gh_torch_ops_end_merged(gh_innermost_span(stack), ended, event->time_ns - timeline->origin_ns);
    else if (stack->spans.count)
        gh_span_charge(&gh_innermost_span(stack)->row, &ended->row, event->time_ns - timeline->origin_ns);
}

/* Ends a range that has others above it, which go on. The ended range counts them as its children until now.
 * Its parent counts the lowest of them in full, so it counts the ended range only until that began. */
static void end_range_below(gh_timeline *timeline, thread_stack *stack, const gh_event *event)
{
    if (event->above < 1 || (size_t)event->above >= stack->spans.count)
        return;
    span *ended = gh_innermost_span(stack) - event->above;
    gh_span_charge(&ended->row, &ended[1].row, event->time_ns - timeline->origin_ns);
    write_span(timeline, ended, event->time_ns, false);
    if (ended > stack->spans.items)
        gh_span_charge(&ended[-1].row, &ended->row, ended[1].row.start_ns);
    memmove(ended, ended + 1, (size_t)event->above * sizeof *ended);
    stack->spans.count--;
}

static void start_interval(gh_timeline *timeline, thread_stack *stack, const gh_event *event)
{
    span begun = {.handle = event->range_id};
    begin_span(timeline, stack, GH_SITE_INTERVAL, event, &begun);
    begun.row.first_op_id = timeline->last_op_id + 1;
    for (size_t i = timeline->early_ends.count; i-- > 0;) {
        gh_event *end = &timeline->early_ends.items[i];
        if (end->range_id == event->range_id) {
            write_span(timeline, &begun, end->time_ns, false);
            *end = timeline->early_ends.items[--timeline->early_ends.count];
            return;
        }
        if (end->time_ns < event->time_ns - STRAY_END_NS)
            *end = timeline->early_ends.items[--timeline->early_ends.count];
    }
    timeline->writer.out_of_memory |= !GH_LIST_APPEND(timeline->intervals, begun);
}

static void end_interval(gh_timeline *timeline, const gh_event *event)
{
    for (size_t i = timeline->intervals.count; i-- > 0;) {
        span *interval = &timeline->intervals.items[i];
        if (interval->handle == event->range_id) {
            write_span(timeline, interval, event->time_ns, false);
            *interval = timeline->intervals.items[--timeline->intervals.count];
            return;
        }
    }
    timeline->writer.out_of_memory |= !GH_LIST_APPEND(timeline->early_ends, *event);
}

static void write_open_spans(gh_timeline *timeline, const thread_stack *stack, int64_t end_ns, bool is_open)
{
    span child;
    for (size_t i = stack->spans.count; i-- > 0;) {
        span parent = stack->spans.items[i];
        if (i + 1 < stack->spans.count)
            gh_span_charge(&parent.row, &child.row, end_ns - timeline->origin_ns);
        write_span(timeline, &parent, end_ns, is_open);
        child = parent;
    }
}

/* The first has the whole capture's counts. With no window, the file has one capture of no length. */
static void write_windows(gh_timeline *timeline, gh_capture_row whole)
{
    gh_capture_row row = whole;
    row.start_ns = whole.end_ns;
    for (size_t i = 0; i == 0 || i < timeline->window_count; i++) {
        if (timeline->window_count > 0) {
            gh_window window = timeline->windows[i];
            row.start_ns = window.start_ns - timeline->origin_ns;
            row.is_open = whole.is_open && window.end_ns == GH_WINDOW_OPEN;
            row.end_ns = window.end_ns == GH_WINDOW_OPEN ? whole.end_ns : window.end_ns - timeline->origin_ns;
        }
        gh_run_file_add_capture(timeline->writer.file, &row);
        row = (gh_capture_row){.id = row.id + 1, .peak_bytes = whole.peak_bytes};
    }
    gh_run_file_drop_captures(timeline->writer.file, row.id); /* Two windows may have grown into one. */
}

/* Writes the capture and all that is open in it as if it ended now, and changes none of them. */
static void write_open_work(gh_timeline *timeline, int64_t now_ns, const gh_event *capture_end)
{
    int64_t end_ns = gh_larger(now_ns, timeline->capture.latest_ns);
    bool is_open = !capture_end;
    const gh_launch_counts *counts = &timeline->launches.counts;
    for (size_t t = 0; t < timeline->threads.count; t++)
        write_open_spans(timeline, &timeline->threads.items[t], end_ns, is_open);
    for (size_t i = 0; i < timeline->intervals.count; i++)
        write_span(timeline, &timeline->intervals.items[i], end_ns, is_open);
    gh_capture_row row = {.id = timeline->capture.id,
                          .start_ns = timeline->capture.start_ns - timeline->origin_ns,
                          .end_ns = end_ns - timeline->origin_ns,
                          .is_open = is_open,
                          .peak_bytes = timeline->capture.peak_bytes,
                          .dropped = counts->dropped + (is_open ? 0 : capture_end->capture_end.dropped),
                          .stall_ns = is_open ? 0 : capture_end->capture_end.stall_ns,
                          .launches = counts->launched,
                          .lost = counts->launched - counts->recorded,
                          .untimed = counts->untimed,
                          .clock_step_ns = counts->clock_step_ns};
    if (timeline->windows)
        write_windows(timeline, row);
    else
        gh_run_file_add_capture(timeline->writer.file, &row);
}

static void begin_capture(gh_timeline *timeline, const gh_event *event)
{
    timeline->capture.is_open = true;
    timeline->capture.id++;
    timeline->launches.counts = (gh_launch_counts){0};
    timeline->capture.start_ns = timeline->capture.latest_ns = event->time_ns;
    timeline->capture.peak_bytes = timeline->live_bytes;
}

static void end_capture(gh_timeline *timeline, const gh_event *event)
{
    write_open_work(timeline, event->time_ns, event);
    for (size_t t = 0; t < timeline->threads.count; t++) {
        timeline->threads.items[t].spans.count = 0;
        timeline->threads.items[t].last_kernel.id = 0;
    }
    timeline->intervals.count = timeline->early_ends.count = 0;
    timeline->capture.is_open = false;
    timeline->live_bytes = timeline->live_bytes == GH_NULL ? GH_NULL : 0;
}

static void add_allocation(gh_timeline *timeline, const thread_stack *stack, const gh_event *event)
{
    int64_t start_ns = event->kind == GH_EVENT_LIVE ? GH_NULL : event->time_ns - timeline->origin_ns;
    gh_run_file_add_allocation(
        timeline->writer.file,
        &(gh_allocation_row){event->memory.id, owner_on(stack)->op_id, owner_on(stack)->range_id, event->name,
                             event->memory.address, event->memory.size_bytes, start_ns, .end_ns = GH_NULL});
    timeline->live_bytes = event->memory.live_bytes;
    timeline->capture.peak_bytes = gh_larger(timeline->capture.peak_bytes, timeline->live_bytes);
    span *maker = gh_innermost_span(stack);
    if (maker) {
        maker->row.allocated_bytes += event->memory.size_bytes;
        maker->row.peak_bytes = gh_larger(maker->row.peak_bytes, timeline->live_bytes);
    }
}

static void add_kernel(gh_timeline *timeline, thread_stack *stack, const gh_event *event)
{
    gh_owner launched_in = owner_of_work(timeline, stack, event);
    timeline->capture.latest_ns = gh_larger(timeline->capture.latest_ns, event->kernel.end_ns);
    gh_kernel_row row = {.api_call_id = GH_NULL,
                         .name_id = event->name,
                         .process = timeline->process,
                         .stream = event->kernel.stream,
                         .registers = GH_NULL,
                         .shared_bytes = GH_NULL,
                         .graph_node = event->kernel.graph_node ? event->kernel.graph_node : GH_NULL,
                         .flops = gh_known_or_null(event->kernel.cost.flops),
                         .bytes = gh_known_or_null(event->kernel.cost.bytes),
                         .start_ns = event->kernel.end_ns ? event->time_ns - timeline->origin_ns : GH_NULL,
                         .end_ns =
                             event->kernel.end_ns ? event->kernel.end_ns - timeline->origin_ns : GH_NULL};
    gh_device_work_write(&timeline->writer, &launched_in, row, true, 0);
    stack->last_kernel.id = timeline->writer.kernel_count;
    stack->last_kernel.line_count = 0;
}

static void add_line_counts(gh_timeline *timeline, thread_stack *stack, const gh_event *event)
{
    if (!stack->last_kernel.id)
        return;
    const gh_access_counts *accesses = &stack->last_kernel.next_accesses;
    gh_line_count_row row = {.kernel_id = stack->last_kernel.id,
                             .position = stack->last_kernel.line_count++,
                             .file_id = event->name,
                             .line = event->line.number > 0 ? event->line.number : GH_NULL,
                             .instructions = gh_known_or_null(event->line.instructions),
                             .sectors = gh_known_or_null(accesses->sectors),
                             .ideal_sectors = gh_known_or_null(accesses->ideal_sectors),
                             .wavefronts = gh_known_or_null(accesses->wavefronts),
                             .ideal_wavefronts = gh_known_or_null(accesses->ideal_wavefronts),
                             .divergent_branches = gh_known_or_null(event->line.divergent_branches)};
    gh_run_file_add_line_count(timeline->writer.file, &row);
}

static void add_captured(gh_timeline *timeline, thread_stack *stack, const gh_event *event)
{
    int64_t time_ns = event->time_ns - timeline->origin_ns;
    timeline->capture.latest_ns = gh_larger(timeline->capture.latest_ns, event->time_ns);
    if (timeline->is_foreign)
        note_doings(timeline, stack, event);
    switch (event->kind) {
    case GH_EVENT_RANGE_PUSH:
    case GH_EVENT_OP_BEGIN:
    case GH_EVENT_TORCH_OP:
        if (timeline->writer.out_of_memory || !GH_LIST_GROW(stack->spans)) {
            timeline->writer.out_of_memory = true;
            break;
        }
        begin_span(timeline, stack, event->kind == GH_EVENT_RANGE_PUSH ? GH_SITE_RANGE : GH_SITE_OP, event,
                   &stack->spans.items[stack->spans.count]);
        stack->spans.count++;
        stack->launched.kernel_count = 0;
        break;
    case GH_EVENT_RANGE_POP:
        end_span(timeline, stack, GH_SITE_RANGE, event);
        break;
    case GH_EVENT_OP_END:
        end_span(timeline, stack, GH_SITE_OP, event);
        stack->launched.kernel_count = 0;
        break;
    case GH_EVENT_RANGE_POP_BELOW:
        end_range_below(timeline, stack, event);
        break;
    case GH_EVENT_RANGE_START:
        start_interval(timeline, stack, event);
        break;
    case GH_EVENT_RANGE_END:
        end_interval(timeline, event);
        break;
    case GH_EVENT_MARK:
        gh_run_file_add_mark(timeline->writer.file,
                             &(gh_mark_row){owner_on(stack)->range_id, event->name, timeline->process,
                                            stack->thread, time_ns});
        break;
    case GH_EVENT_KERNEL:
        add_kernel(timeline, stack, event);
        break;
    case GH_EVENT_LINE_ACCESSES:
        stack->last_kernel.next_accesses = event->accesses;
        break;
    case GH_EVENT_LINE:
        add_line_counts(timeline, stack, event);
        break;
    case GH_EVENT_API_CALL:
    case GH_EVENT_LAUNCHED:
    case GH_EVENT_COST:
    case GH_EVENT_GRAPH_NODE:
        timeline->writer.out_of_memory |= !gh_launches_add_event(
            &timeline->launches, &stack->launched, owner_of_work(timeline, stack, event), event);
        break;
    case GH_EVENT_ALLOCATE:
        add_allocation(timeline, stack, event);
        break;
    case GH_EVENT_FREE:
        timeline->live_bytes = event->memory.live_bytes;
        gh_run_file_end_allocation(timeline->writer.file, event->memory.id, time_ns);
        break;
    case GH_EVENT_CAPTURE_END:
        end_capture(timeline, event);
        break;
    default:
        break;
    }
}

static thread_stack *find_stack(gh_timeline *timeline, int32_t thread)
{
    for (size_t t = 0; t < timeline->threads.count; t++)
        if (timeline->threads.items[t].thread == thread &&
            timeline->threads.items[t].process == timeline->process)
            return &timeline->threads.items[t];
    thread_stack added = {.process = timeline->process, .thread = thread, .outermost = gh_no_owner};
    if (!GH_LIST_APPEND(timeline->threads, added))
        return NULL;
    return &timeline->threads.items[timeline->threads.count - 1];
}

gh_status gh_timeline_write(void *context, int32_t thread, const gh_event *events, size_t count)
{
    gh_timeline *timeline = context;
    thread_stack *stack = find_stack(timeline, thread);
    timeline->writer.out_of_memory |= !stack;
    /* Nothing follows a lost event, so that the file has no hole. */
    for (const gh_event *event = events; !timeline->writer.out_of_memory && event < events + count; event++) {
        if (event->kind == GH_EVENT_METRIC)
            gh_run_file_add_metric(timeline->writer.file, event->name, event->metric.value,
                                   gh_known_or_null(event->metric.step),
                                   event->time_ns - timeline->origin_ns);
        else if (event->kind == GH_EVENT_LIVE)
            add_allocation(timeline, stack, event);
        else if (event->kind == GH_EVENT_CAPTURE_BEGIN)
            begin_capture(timeline, event);
        else if (timeline->capture.is_open && event->time_ns >= timeline->capture.start_ns)
            add_captured(timeline, stack, event);
    }
    return gh_span_writer_status(&timeline->writer);
}

gh_status gh_timeline_write_activities(void *context, const gh_activity *activities, size_t count)
{
    gh_timeline *timeline = context;
    for (size_t i = 0; i < count && timeline->capture.is_open; i++)
        gh_launches_add_activity(&timeline->launches, &activities[i], timeline->capture.start_ns);
    return gh_span_writer_status(&timeline->writer);
}

gh_status gh_timeline_commit(void *context, int64_t now_ns)
{
    gh_timeline *timeline = context;
    if (timeline->capture.is_open)
        write_open_work(timeline, now_ns, NULL);
    else
        gh_product_sums_write(&timeline->writer);
    return gh_run_file_commit(timeline->writer.file);
}

void gh_timeline_switch_process(gh_timeline *timeline, int32_t process, gh_launch_call **calls)
{
    gh_launch_call *parked = timeline->launches.calls;
    timeline->launches.calls = *calls;
    *calls = parked;
    timeline->process = timeline->launches.process = process;
    for (size_t t = timeline->threads.count; t-- > KEPT_THREADS;) {
        thread_stack *stack = &timeline->threads.items[t];
        if (stack->spans.count == 0) {
            free(stack->spans.items);
            *stack = timeline->threads.items[--timeline->threads.count];
        }
    }
}

void gh_timeline_cut_process(gh_timeline *timeline, int64_t end_ns, bool is_open)
{
    for (size_t t = 0; t < timeline->threads.count; t++) {
        thread_stack *stack = &timeline->threads.items[t];
        if (stack->process == timeline->process) {
            write_open_spans(timeline, stack, end_ns, is_open);
            stack->spans.count = 0;
        }
    }
    for (size_t i = timeline->intervals.count; i-- > 0;) {
        span *interval = &timeline->intervals.items[i];
        if (interval->row.process == timeline->process) {
            write_span(timeline, interval, end_ns, is_open);
            *interval = timeline->intervals.items[--timeline->intervals.count];
        }
    }
}

void gh_timeline_expect_foreign(gh_timeline *timeline)
{
    timeline->is_foreign = true;
    timeline->live_bytes = GH_NULL;
}

void gh_timeline_set_windows(gh_timeline *timeline, const gh_window *windows, size_t count)
{
    static const gh_window none;
    timeline->windows = windows ? windows : &none;
    timeline->window_count = count;
}

gh_status gh_timeline_create(gh_run_file *file, int32_t process, int64_t origin_ns, gh_timeline **out)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the run's timeline");
    **out = (gh_timeline){
        .writer = {.file = file, .stacks.file = file}, .process = process, .origin_ns = origin_ns};
    (*out)->launches = (gh_launches){.writer = &(*out)->writer, .process = process, .origin_ns = origin_ns};
    (*out)->torch_ops.writer = &(*out)->writer;
    (*out)->torch_ops.last_op_id = &(*out)->last_op_id;
    return GH_OK;
}

void gh_timeline_set_namer(gh_timeline *timeline, gh_frame_namer namer)
{
    timeline->writer.stacks.namer = namer;
}

void gh_timeline_resolve_stacks(gh_timeline *timeline)
{
    gh_stack_rows_resolve(&timeline->writer.stacks);
}

void gh_timeline_destroy(gh_timeline *timeline)
{
    if (!timeline)
        return;
    for (size_t t = 0; t < timeline->threads.count; t++)
        free(timeline->threads.items[t].spans.items);
    free(timeline->threads.items);
    free(timeline->intervals.items);
    free(timeline->early_ends.items);
    free(timeline->torch_ops.forwards.slots);
    gh_launches_clear(&timeline->launches);
    gh_span_writer_clear(&timeline->writer);
    free(timeline);
}
