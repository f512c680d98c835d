#include "store/live/timeline.h"

#include "base/intern.h"
#include "base/status.h"

/* The values of sites.kind. */
typedef enum span_kind { SPAN_RANGE, SPAN_OP, SPAN_INTERVAL } span_kind;

typedef struct span {
    span_kind kind;
    int32_t process, thread;
    gh_owner outer; /* what encloses the span */
    gh_owner inner; /* what encloses its contents; includes the span itself */
    int64_t start_ns, children_ns;
    int64_t peak_bytes, allocated_bytes;
    int64_t forward_id;          /* operators */
    int64_t launch_stack_id;     /* operators: of the first launch, or 0 */
    int64_t handle, first_op_id; /* start/end ranges */
} span;

typedef struct thread_stack {
    int32_t process, thread;
    GH_LIST(span) spans;
    gh_launch_trail launched;
} thread_stack;

struct gh_timeline {
    gh_run_file *file;
    int32_t process;
    int64_t origin_ns;
    bool out_of_memory;
    gh_intern_table sites;
    gh_launches launches;
    gh_stack_rows call_stacks;
    GH_LIST(thread_stack) threads;
    GH_LIST(span) intervals;      /* open start/end ranges, which any thread may end */
    GH_LIST(gh_event) early_ends; /* whose starts may still be in another thread's buffer */
    int64_t last_range_id, last_op_id, live_bytes;
    struct {
        bool is_open;
        int64_t id, start_ns, latest_ns, peak_bytes;
    } capture;
};

/* An end that has waited this long has its start outside the capture. */
static const int64_t STRAY_END_NS = INT64_C(60000000000);

static const gh_cost unknown_cost = {GH_UNKNOWN, GH_UNKNOWN};

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static span *innermost(const thread_stack *stack)
{
    return stack->spans.count ? &stack->spans.items[stack->spans.count - 1] : NULL;
}

static gh_owner owner_on(const thread_stack *stack)
{
    return stack->spans.count ? innermost(stack)->inner : (gh_owner){GH_NULL, GH_NULL, GH_NULL, GH_NULL};
}

/* As owner_on, with the event's own call stack if it has one. An operator takes that of its first launch. */
static gh_owner owner_of_work(gh_timeline *timeline, const thread_stack *stack, const gh_event *event)
{
    gh_owner owner = owner_on(stack);
    if (!event->stack)
        return owner;
    owner.stack_id = gh_stack_rows_add(&timeline->call_stacks, event->stack);
    span *around = innermost(stack);
    if (around && !around->launch_stack_id && event->kind != GH_EVENT_API_CALL)
        around->launch_stack_id = owner.stack_id;
    return owner;
}

static int64_t find_site(gh_timeline *timeline, int64_t parent_id, span_kind kind, const gh_event *event)
{
    gh_name shapes = kind == SPAN_OP ? event->op.shapes : 0, source = kind == SPAN_OP ? event->op.source : 0;
    uint32_t key[] = {parent_id == GH_NULL ? 0 : (uint32_t)parent_id, kind, event->name, shapes, source};
    size_t known = timeline->sites.entries.count;
    uint32_t id = gh_intern(&timeline->sites, key, sizeof key);
    timeline->out_of_memory |= id == 0;
    if (id > known) {
        gh_run_file *file = timeline->file;
        gh_run_file_add_row(file, GH_ROW_SITE,
                            (int64_t[]){id, parent_id, kind, gh_run_file_name(file, event->name),
                                        gh_run_file_name(file, shapes), gh_run_file_name(file, source)});
    }
    return id;
}

static span make_span(gh_timeline *timeline, const thread_stack *stack, span_kind kind, const gh_event *event)
{
    span made = {
        .kind = kind, .process = timeline->process, .thread = stack->thread, .start_ns = event->time_ns};
    made.peak_bytes = timeline->live_bytes;
    made.inner = made.outer = owner_on(stack);
    made.inner.site_id = find_site(timeline, made.outer.site_id, kind, event);
    if (kind == SPAN_OP) {
        made.inner.op_id = event->op.id;
        if (event->stack)
            made.inner.stack_id = gh_stack_rows_add(&timeline->call_stacks, event->stack);
        made.forward_id = event->op.forward_id ? event->op.forward_id : GH_NULL;
        timeline->last_op_id = larger(timeline->last_op_id, event->op.id);
    } else {
        made.inner.range_id = ++timeline->last_range_id;
        made.handle = event->range_id;
        made.first_op_id = timeline->last_op_id + 1;
    }
    return made;
}

static void write_span(gh_timeline *timeline, const span *s, int64_t end_ns, bool is_open, gh_cost cost)
{
    int64_t self_ns = end_ns - s->start_ns - s->children_ns;
    bool is_op = s->kind == SPAN_OP;
    int64_t row[16] = {is_op ? s->inner.op_id : s->inner.range_id,
                       is_op ? s->outer.op_id : s->outer.range_id,
                       s->inner.site_id,
                       s->process,
                       s->thread,
                       s->start_ns - timeline->origin_ns,
                       end_ns - timeline->origin_ns,
                       is_open};
    int64_t *rest = row + 8;
    if (is_op) {
        int64_t columns[] = {self_ns,
                             s->peak_bytes,
                             s->outer.range_id,
                             s->forward_id,
                             gh_known_or_null(cost.flops),
                             gh_known_or_null(cost.bytes),
                             s->allocated_bytes,
                             s->launch_stack_id ? s->launch_stack_id : s->inner.stack_id};
        memcpy(rest, columns, sizeof columns);
    } else if (s->kind == SPAN_RANGE) {
        memcpy(rest, (int64_t[]){self_ns, s->peak_bytes, GH_NULL, GH_NULL}, 4 * sizeof *rest);
    } else {
        memcpy(rest, (int64_t[]){GH_NULL, GH_NULL, s->first_op_id, timeline->last_op_id}, 4 * sizeof *rest);
    }
    gh_run_file_add_row(timeline->file, is_op ? GH_ROW_OP : GH_ROW_RANGE, row);
}

static void charge_parent(span *parent, const span *child, int64_t end_ns)
{
    parent->children_ns += end_ns - child->start_ns;
    parent->peak_bytes = larger(parent->peak_bytes, child->peak_bytes);
}

/* Ends the innermost span if it is of this kind. Otherwise its beginning lay outside the capture. */
static void end_span(gh_timeline *timeline, thread_stack *stack, span_kind kind, int64_t end_ns, gh_cost cost)
{
    span *ended = innermost(stack);
    if (!ended || ended->kind != kind)
        return;
    write_span(timeline, ended, end_ns, false, cost);
    if (--stack->spans.count)
        charge_parent(innermost(stack), ended, end_ns);
}

/* The ranges above it go on. Until now they count as its children, and in full as its parent's. */
static void end_range_below(gh_timeline *timeline, thread_stack *stack, const gh_event *event)
{
    if (event->above < 1 || (size_t)event->above >= stack->spans.count)
        return;
    span *ended = innermost(stack) - event->above;
    charge_parent(ended, ended + 1, event->time_ns);
    write_span(timeline, ended, event->time_ns, false, unknown_cost);
    if (ended > stack->spans.items)
        charge_parent(ended - 1, ended, ended[1].start_ns);
    memmove(ended, ended + 1, (size_t)event->above * sizeof *ended);
    stack->spans.count--;
}

static void start_interval(gh_timeline *timeline, const thread_stack *stack, const gh_event *event)
{
    span begun = make_span(timeline, stack, SPAN_INTERVAL, event);
    for (size_t i = timeline->early_ends.count; i-- > 0;) {
        gh_event *end = &timeline->early_ends.items[i];
        if (end->range_id == event->range_id) {
            write_span(timeline, &begun, end->time_ns, false, unknown_cost);
            *end = timeline->early_ends.items[--timeline->early_ends.count];
            return;
        }
        if (end->time_ns < event->time_ns - STRAY_END_NS)
            *end = timeline->early_ends.items[--timeline->early_ends.count];
    }
    timeline->out_of_memory = timeline->out_of_memory || !GH_LIST_APPEND(timeline->intervals, begun);
}

static void end_interval(gh_timeline *timeline, const gh_event *event)
{
    for (size_t i = timeline->intervals.count; i-- > 0;) {
        span *interval = &timeline->intervals.items[i];
        if (interval->handle == event->range_id) {
            write_span(timeline, interval, event->time_ns, false, unknown_cost);
            *interval = timeline->intervals.items[--timeline->intervals.count];
            return;
        }
    }
    timeline->out_of_memory |= !GH_LIST_APPEND(timeline->early_ends, *event);
}

static void write_open_spans(gh_timeline *timeline, const thread_stack *stack, int64_t end_ns, bool is_open)
{
    span child = {.start_ns = end_ns};
    for (size_t i = stack->spans.count; i-- > 0;) {
        span parent = stack->spans.items[i];
        charge_parent(&parent, &child, end_ns);
        write_span(timeline, &parent, end_ns, is_open, unknown_cost);
        child = parent;
    }
}

/* Writes the capture and all that is open in it as if it ended now, and changes none of them. */
static void write_open_work(gh_timeline *timeline, int64_t now_ns, const gh_event *capture_end)
{
    int64_t end_ns = larger(now_ns, timeline->capture.latest_ns);
    bool is_open = !capture_end;
    const gh_launch_counts *counts = &timeline->launches.counts;
    for (size_t t = 0; t < timeline->threads.count; t++)
        write_open_spans(timeline, &timeline->threads.items[t], end_ns, is_open);
    for (size_t i = 0; i < timeline->intervals.count; i++)
        write_span(timeline, &timeline->intervals.items[i], end_ns, is_open, unknown_cost);
    gh_run_file_add_row(timeline->file, GH_ROW_CAPTURE,
                        (int64_t[]){timeline->capture.id, timeline->capture.start_ns - timeline->origin_ns,
                                    end_ns - timeline->origin_ns, is_open, timeline->capture.peak_bytes,
                                    counts->dropped + (is_open ? 0 : capture_end->capture_end.dropped),
                                    is_open ? 0 : capture_end->capture_end.stall_ns, counts->launched,
                                    counts->launched - counts->recorded, counts->untimed,
                                    counts->clock_step_ns});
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
    for (size_t t = 0; t < timeline->threads.count; t++)
        timeline->threads.items[t].spans.count = 0;
    timeline->intervals.count = timeline->early_ends.count = 0;
    timeline->capture.is_open = false;
    timeline->live_bytes = timeline->live_bytes == GH_NULL ? GH_NULL : 0;
}

static void add_allocation(gh_timeline *timeline, const thread_stack *stack, const gh_event *event)
{
    gh_owner made_in = owner_on(stack);
    int64_t start_ns = event->kind == GH_EVENT_LIVE ? GH_NULL : event->time_ns - timeline->origin_ns;
    gh_run_file_add_row(timeline->file, GH_ROW_ALLOCATION,
                        (int64_t[]){event->memory.id, made_in.op_id, made_in.range_id,
                                    gh_run_file_name(timeline->file, event->name), event->memory.address,
                                    event->memory.size_bytes, start_ns});
    timeline->live_bytes = event->memory.live_bytes;
    timeline->capture.peak_bytes = larger(timeline->capture.peak_bytes, timeline->live_bytes);
    span *maker = innermost(stack);
    if (maker) {
        maker->allocated_bytes += event->memory.size_bytes;
        maker->peak_bytes = larger(maker->peak_bytes, timeline->live_bytes);
    }
}

static void add_kernel(gh_timeline *timeline, const thread_stack *stack, const gh_event *event)
{
    gh_owner launched_in = owner_of_work(timeline, stack, event);
    timeline->capture.latest_ns = larger(timeline->capture.latest_ns, event->kernel.end_ns);
    gh_run_file_add_row(
        timeline->file, GH_ROW_KERNEL,
        (int64_t[]){launched_in.op_id, launched_in.range_id, launched_in.site_id,
                    gh_run_file_name(timeline->file, event->name), timeline->process, 0, event->kernel.stream,
                    event->time_ns - timeline->origin_ns, event->kernel.end_ns - timeline->origin_ns,
                    event->kernel.graph_node ? event->kernel.graph_node : GH_NULL, GH_NULL,
                    gh_known_or_null(event->kernel.cost.bytes), gh_known_or_null(event->kernel.cost.flops),
                    GH_NULL, GH_NULL, GH_NULL, GH_NULL, launched_in.stack_id});
}

static void add_captured(gh_timeline *timeline, thread_stack *stack, const gh_event *event)
{
    int64_t time_ns = event->time_ns - timeline->origin_ns;
    timeline->capture.latest_ns = larger(timeline->capture.latest_ns, event->time_ns);
    switch (event->kind) {
    case GH_EVENT_RANGE_PUSH:
    case GH_EVENT_OP_BEGIN: {
        span begun =
            make_span(timeline, stack, event->kind == GH_EVENT_OP_BEGIN ? SPAN_OP : SPAN_RANGE, event);
        timeline->out_of_memory = timeline->out_of_memory || !GH_LIST_APPEND(stack->spans, begun);
        stack->launched.kernel_count = 0;
        break;
    }
    case GH_EVENT_RANGE_POP:
        end_span(timeline, stack, SPAN_RANGE, event->time_ns, unknown_cost);
        break;
    case GH_EVENT_OP_END:
        end_span(timeline, stack, SPAN_OP, event->time_ns, event->cost);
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
        gh_run_file_add_row(timeline->file, GH_ROW_MARK,
                            (int64_t[]){owner_on(stack).range_id,
                                        gh_run_file_name(timeline->file, event->name), timeline->process,
                                        stack->thread, time_ns});
        break;
    case GH_EVENT_KERNEL:
        add_kernel(timeline, stack, event);
        break;
    case GH_EVENT_API_CALL:
    case GH_EVENT_LAUNCHED:
    case GH_EVENT_COST:
    case GH_EVENT_GRAPH_NODE:
        timeline->out_of_memory |= !gh_launches_add_event(&timeline->launches, &stack->launched,
                                                          owner_of_work(timeline, stack, event), event);
        break;
    case GH_EVENT_ALLOCATE:
        add_allocation(timeline, stack, event);
        break;
    case GH_EVENT_FREE:
        timeline->live_bytes = event->memory.live_bytes;
        gh_run_file_add_row(timeline->file, GH_ROW_FREE, (int64_t[]){event->memory.id, time_ns});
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
    thread_stack added = {.process = timeline->process, .thread = thread};
    if (!GH_LIST_APPEND(timeline->threads, added))
        return NULL;
    return &timeline->threads.items[timeline->threads.count - 1];
}

static gh_status status_of(const gh_timeline *timeline)
{
    if (timeline->out_of_memory || timeline->call_stacks.out_of_memory)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the run's timeline");
    return gh_run_file_status(timeline->file);
}

gh_status gh_timeline_write(gh_timeline *timeline, int32_t thread, const gh_event *events, size_t count)
{
    thread_stack *stack = find_stack(timeline, thread);
    timeline->out_of_memory |= !stack;
    /* Nothing follows a lost event, so that the file has no hole. */
    for (const gh_event *event = events; !timeline->out_of_memory && event < events + count; event++) {
        if (event->kind == GH_EVENT_METRIC)
            gh_run_file_add_metric(timeline->file, event->name, event->metric.value,
                                   gh_known_or_null(event->metric.step),
                                   event->time_ns - timeline->origin_ns);
        else if (event->kind == GH_EVENT_LIVE)
            add_allocation(timeline, stack, event);
        else if (event->kind == GH_EVENT_CAPTURE_BEGIN)
            begin_capture(timeline, event);
        else if (timeline->capture.is_open && event->time_ns >= timeline->capture.start_ns)
            add_captured(timeline, stack, event);
    }
    return status_of(timeline);
}

gh_status gh_timeline_write_activities(gh_timeline *timeline, const gh_activity *activities, size_t count)
{
    for (size_t i = 0; i < count && timeline->capture.is_open; i++)
        gh_launches_add_activity(&timeline->launches, &activities[i], timeline->capture.start_ns);
    return gh_run_file_status(timeline->file);
}

gh_status gh_timeline_commit(gh_timeline *timeline, int64_t now_ns)
{
    if (timeline->capture.is_open)
        write_open_work(timeline, now_ns, NULL);
    return gh_run_file_commit(timeline->file);
}

void gh_timeline_switch_process(gh_timeline *timeline, int32_t process, gh_launch_call **calls)
{
    gh_launch_call *parked = timeline->launches.calls;
    timeline->launches.calls = *calls;
    *calls = parked;
    timeline->process = timeline->launches.process = process;
    for (size_t t = timeline->threads.count; t-- > 0;) { /* A program may start any number of threads. */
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
        if (interval->process == timeline->process) {
            write_span(timeline, interval, end_ns, is_open, unknown_cost);
            *interval = timeline->intervals.items[--timeline->intervals.count];
        }
    }
}

void gh_timeline_lack_memory(gh_timeline *timeline)
{
    timeline->live_bytes = GH_NULL;
}

void gh_timeline_move_capture(gh_timeline *timeline, int64_t start_ns)
{
    timeline->capture.start_ns = timeline->capture.latest_ns = start_ns;
}

static int64_t site_below(gh_timeline *timeline, int64_t site_id, gh_name node_ranges)
{
    char *copy = strdup(gh_name_text(node_ranges)), *rest = copy;
    timeline->out_of_memory |= !copy;
    for (const char *name = strsep(&rest, GH_RANGE_SEPARATOR); rest; name = strsep(&rest, GH_RANGE_SEPARATOR))
        site_id = find_site(timeline, site_id, SPAN_RANGE, &(gh_event){.name = gh_name_intern(name)});
    free(copy);
    return site_id;
}

gh_status gh_timeline_create(gh_run_file *file, int32_t process, int64_t origin_ns, gh_timeline **out)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the run's timeline");
    **out = (gh_timeline){.file = file, .process = process, .origin_ns = origin_ns};
    (*out)->launches = (gh_launches){
        .file = file, .process = process, .origin_ns = origin_ns, .timeline = *out, .site_below = site_below};
    (*out)->call_stacks.file = file;
    return GH_OK;
}

void gh_timeline_set_namer(gh_timeline *timeline, gh_frame_namer namer)
{
    timeline->call_stacks.namer = namer;
}

void gh_timeline_resolve_stacks(gh_timeline *timeline)
{
    gh_stack_rows_resolve(&timeline->call_stacks);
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
    gh_launches_clear(&timeline->launches);
    gh_stack_rows_clear(&timeline->call_stacks);
    gh_intern_clear(&timeline->sites);
    free(timeline);
}
