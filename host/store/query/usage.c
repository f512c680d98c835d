/* Work comes in order of device and start. All that has been seen of one kind therefore covers, from the
 * present start on, one unbroken stretch, and its end is all that unions and overlaps need. */
#include "base/intern.h"
#include "base/status.h"
#include "bindings/analysis.h"
#include "store/query/histogram.h"

#include <sqlite3.h>
#include <sys/param.h>

enum { LONG_GAP_NS = 1000000 };

/* Times and sums are held within this of 0, so that nothing overflows, whatever a file says. */
static const int64_t far_ns = INT64_MAX / 4;

typedef struct window {
    int64_t start_ns, end_ns;
} window;

typedef struct work {
    int64_t device, start_ns, end_ns, key, kind, process, stream;
    int64_t launch_start_ns, launch_end_ns;
    bool is_selected, has_launch;
} work;

typedef struct medians {
    gh_histogram kernel, latency, queue;
} medians;

typedef struct device_state {
    gh_device_usage usage;
    size_t next_window;
    int64_t latest_start_ns, last_key;
    int64_t any_until_ns, any_compute_until_ns;                       /* of all work */
    int64_t selected_until_ns, selected_kind_until_ns[GH_WORK_KINDS]; /* of the selected */
    medians medians;
} device_state;

struct gh_usage {
    gh_usage_result result;
    bool out_of_memory, has_device;
    size_t max_gaps;
    GH_LIST(window) windows;
    GH_LIST(gh_device_usage) devices;
    GH_LIST(gh_gap) gaps;
    int64_t shortest_kept_ns;
    gh_intern_table streams;
    GH_LIST(int64_t) stream_until_ns;
    device_state now;
    medians medians;
};

static int64_t time_at(sqlite3_stmt *row, int column)
{
    int64_t time_ns = sqlite3_column_int64(row, column);
    return MAX(-far_ns, MIN(far_ns, time_ns));
}

static int longest_first(const void *left, const void *right)
{
    const gh_gap *a = left, *b = right;
    int64_t a_ns = a->end_ns - a->start_ns, b_ns = b->end_ns - b->start_ns;
    return a_ns != b_ns ? (a_ns < b_ns) - (a_ns > b_ns)
                        : (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static void drop_short_gaps(gh_usage *usage)
{
    if (usage->gaps.count <= usage->max_gaps)
        return;
    qsort(usage->gaps.items, usage->gaps.count, sizeof *usage->gaps.items, longest_first);
    usage->gaps.count = usage->max_gaps;
    const gh_gap *dropped = &usage->gaps.items[usage->max_gaps];
    usage->shortest_kept_ns = dropped->end_ns - dropped->start_ns;
}

/* Counts the parts of the time since the device's last work that lie within the windows. `next` may be NULL.
 */
static void add_idle(gh_usage *usage, const work *next)
{
    device_state *now = &usage->now;
    int64_t from_ns = now->any_until_ns, to_ns = next ? next->start_ns : far_ns;
    for (; from_ns < to_ns && now->next_window < usage->windows.count; now->next_window++) {
        window around = usage->windows.items[now->next_window];
        gh_gap gap = {now->usage.device, MAX(from_ns, around.start_ns), MIN(to_ns, around.end_ns),
                      now->last_key,     next ? next->key : 0,          false};
        int64_t idle_ns = gap.end_ns - gap.start_ns;
        if (idle_ns > 0) {
            gap.was_queued = next && next->has_launch && next->launch_end_ns <= gap.start_ns;
            now->usage.gap_count++;
            now->usage.idle_ns += idle_ns;
            if (!next || !gap.previous_key) {
                now->usage.edge_idle_ns += idle_ns;
            } else if (idle_ns >= LONG_GAP_NS) {
                now->usage.long_idle_ns += idle_ns;
            } else if (next->has_launch && !gap.was_queued) {
                now->usage.starved_idle_ns += idle_ns;
                now->usage.starved_count++;
            }
            if (idle_ns > usage->shortest_kept_ns)
                usage->out_of_memory |= !GH_LIST_APPEND(usage->gaps, gap);
            if (usage->gaps.count > 2 * usage->max_gaps)
                drop_short_gaps(usage);
        }
        if (around.end_ns > to_ns)
            break;
    }
}

static void take_medians(const medians *from, gh_device_usage *into)
{
    into->median_kernel_ns = gh_histogram_median(&from->kernel);
    into->launch_latency_ns = gh_histogram_median(&from->latency);
    into->queue_ns = gh_histogram_median(&from->queue);
}

static void end_device(gh_usage *usage)
{
    if (!usage->has_device)
        return;
    add_idle(usage, NULL);
    take_medians(&usage->now.medians, &usage->now.usage);
    usage->out_of_memory |= !GH_LIST_APPEND(usage->devices, usage->now.usage);
}

static void begin_device(gh_usage *usage, int64_t device)
{
    device_state *now = &usage->now;
    memset(now, 0, sizeof *now);
    now->usage.device = device;
    now->latest_start_ns = now->any_until_ns = now->any_compute_until_ns = now->selected_until_ns = -far_ns;
    for (int kind = 0; kind < GH_WORK_KINDS; kind++)
        now->selected_kind_until_ns[kind] = -far_ns;
    usage->has_device = true;
}

/* Puts work on its stream, and returns when the stream's earlier work ended. */
static int64_t join_stream(gh_usage *usage, const work *item)
{
    int64_t key[] = {item->device, item->process, item->stream};
    uint32_t id = gh_intern(&usage->streams, key, sizeof key);
    if (!id || (id > usage->stream_until_ns.count && !GH_LIST_APPEND(usage->stream_until_ns, -far_ns))) {
        usage->out_of_memory = true;
        return -far_ns;
    }
    int64_t until_ns = usage->stream_until_ns.items[id - 1];
    usage->stream_until_ns.items[id - 1] = MAX(until_ns, item->end_ns);
    return until_ns;
}

/* A kernel launched while only other streams were busy may have waited for them, so it is neither prompt nor
 * queued. */
static void add_kernel(gh_usage *usage, const work *item, int64_t stream_until_ns)
{
    device_state *now = &usage->now;
    now->usage.kernel_count++;
    now->usage.kernel_ns = MIN(far_ns, now->usage.kernel_ns + (item->end_ns - item->start_ns));
    gh_histogram_add(&now->medians.kernel, item->end_ns - item->start_ns);
    gh_histogram_add(&usage->medians.kernel, item->end_ns - item->start_ns);
    if (!item->has_launch || item->launch_start_ns > item->start_ns)
        return;
    if (stream_until_ns > item->launch_start_ns) {
        int64_t queue_ns = MIN(stream_until_ns, item->start_ns) - item->launch_start_ns;
        now->usage.queued_count++;
        gh_histogram_add(&now->medians.queue, queue_ns);
        gh_histogram_add(&usage->medians.queue, queue_ns);
    } else if (now->any_until_ns <= item->launch_start_ns) {
        now->usage.prompt_count++;
        gh_histogram_add(&now->medians.latency, item->start_ns - item->launch_start_ns);
        gh_histogram_add(&usage->medians.latency, item->start_ns - item->launch_start_ns);
    }
}

/* How much of the work lies after `covered_ns` and before `limit_ns`. */
static int64_t fresh_ns(const work *item, int64_t covered_ns, int64_t limit_ns)
{
    return MAX(0, MIN(item->end_ns, limit_ns) - MAX(item->start_ns, covered_ns));
}

static void add_selected(device_state *now, const work *item)
{
    int64_t *until_ns = &now->selected_kind_until_ns[item->kind];
    int64_t added_ns = fresh_ns(item, *until_ns, far_ns);
    int64_t hidden_ns = fresh_ns(item, *until_ns, now->any_compute_until_ns);
    if (item->kind == GH_WORK_COMPUTE) {
        now->usage.compute_ns += added_ns;
    } else if (item->kind == GH_WORK_COMMUNICATION) {
        now->usage.communication_ns += added_ns;
        now->usage.communication_overlap_ns += hidden_ns;
    } else if (item->kind == GH_WORK_COPY) {
        now->usage.copy_ns += added_ns;
        now->usage.copy_overlap_ns += hidden_ns;
    }
    now->usage.busy_ns += fresh_ns(item, now->selected_until_ns, far_ns);
    now->selected_until_ns = MAX(now->selected_until_ns, item->end_ns);
    *until_ns = MAX(*until_ns, item->end_ns);
}

static void add_work(gh_usage *usage, const work *item)
{
    device_state *now = &usage->now;
    add_idle(usage, item);
    int64_t stream_until_ns = join_stream(usage, item);
    if (item->is_selected && item->kind <= GH_WORK_COMMUNICATION)
        add_kernel(usage, item, stream_until_ns);
    if (item->is_selected)
        add_selected(now, item);
    if (item->kind == GH_WORK_COMPUTE) {
        const int64_t *until_ns = now->selected_kind_until_ns;
        now->usage.copy_overlap_ns += fresh_ns(item, now->any_compute_until_ns, until_ns[GH_WORK_COPY]);
        now->usage.communication_overlap_ns +=
            fresh_ns(item, now->any_compute_until_ns, until_ns[GH_WORK_COMMUNICATION]);
        now->any_compute_until_ns = MAX(now->any_compute_until_ns, item->end_ns);
    }
    if (item->end_ns >= now->any_until_ns) {
        now->any_until_ns = item->end_ns;
        now->last_key = item->key;
    }
    now->latest_start_ns = item->start_ns;
}

static bool is_in_a_window(const gh_usage *usage, int64_t start_ns, int64_t end_ns)
{
    size_t low = 0, high = usage->windows.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (usage->windows.items[middle].end_ns >= end_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low < usage->windows.count && usage->windows.items[low].start_ns <= start_ns;
}

static work work_at(sqlite3_stmt *row)
{
    work item = {.device = sqlite3_column_int64(row, 0), .start_ns = time_at(row, 1)};
    int64_t end_ns = time_at(row, 2);
    item.end_ns = MAX(item.start_ns, end_ns);
    item.key = sqlite3_column_int64(row, 3);
    item.kind = (unsigned)sqlite3_column_int(row, 4) % GH_WORK_KINDS;
    item.is_selected = sqlite3_column_int(row, 5);
    item.process = sqlite3_column_int64(row, 6);
    item.stream = sqlite3_column_int64(row, 7);
    item.has_launch = sqlite3_column_type(row, 8) != SQLITE_NULL;
    item.launch_start_ns = item.has_launch ? time_at(row, 8) : item.start_ns;
    item.launch_end_ns = item.has_launch ? time_at(row, 9) : item.start_ns;
    return item;
}

static gh_status read_windows(gh_usage *usage, gh_query *query)
{
    gh_status status;
    bool has_row;
    while ((status = gh_query_step(query, &has_row)) == GH_OK && has_row) {
        window next = {time_at((sqlite3_stmt *)query, 0), time_at((sqlite3_stmt *)query, 1)};
        window *last = usage->windows.count ? &usage->windows.items[usage->windows.count - 1] : NULL;
        if (last && next.start_ns <= last->end_ns)
            last->end_ns = MAX(last->end_ns, next.end_ns);
        else if (next.end_ns > next.start_ns)
            usage->out_of_memory |= !GH_LIST_APPEND(usage->windows, next);
    }
    for (size_t i = 0; i < usage->windows.count; i++)
        usage->result.window_ns += usage->windows.items[i].end_ns - usage->windows.items[i].start_ns;
    return status;
}

static gh_status read_work(gh_usage *usage, gh_query *query, bool selects_by_time)
{
    gh_status status;
    bool has_row;
    while ((status = gh_query_step(query, &has_row)) == GH_OK && has_row) {
        work item = work_at((sqlite3_stmt *)query);
        if (!usage->has_device || item.device > usage->now.usage.device) {
            end_device(usage);
            begin_device(usage, item.device);
        }
        if (item.device < usage->now.usage.device || item.start_ns < usage->now.latest_start_ns)
            return GH_OK;
        if (selects_by_time)
            item.is_selected = is_in_a_window(usage, item.launch_start_ns, item.launch_end_ns);
        add_work(usage, &item);
    }
    end_device(usage);
    usage->result.is_ordered = true;
    return status;
}

gh_status gh_usage_measure(gh_query *windows, gh_query *work_query, int32_t max_gaps, bool selects_by_time,
                           gh_usage **out)
{
    *out = NULL;
    gh_usage *usage = calloc(1, sizeof *usage);
    if (!usage)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to analyse the timeline");
    usage->max_gaps = (size_t)MAX(0, max_gaps);
    gh_status status = read_windows(usage, windows);
    if (status == GH_OK)
        status = read_work(usage, work_query, selects_by_time);
    if (status == GH_OK && usage->out_of_memory)
        status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory to analyse the timeline");
    if (status != GH_OK) {
        gh_usage_destroy(usage);
        return status;
    }
    drop_short_gaps(usage);
    take_medians(&usage->medians, &usage->result.all);
    usage->result.devices = usage->devices.items;
    usage->result.device_count = (int32_t)usage->devices.count;
    usage->result.gaps = usage->gaps.items;
    usage->result.gap_count = (int32_t)usage->gaps.count;
    *out = usage;
    return GH_OK;
}

const gh_usage_result *gh_usage_result_of(const gh_usage *usage)
{
    return &usage->result;
}

void gh_usage_destroy(gh_usage *usage)
{
    if (!usage)
        return;
    free(usage->windows.items);
    free(usage->devices.items);
    free(usage->gaps.items);
    free(usage->stream_until_ns.items);
    gh_intern_clear(&usage->streams);
    free(usage);
}
