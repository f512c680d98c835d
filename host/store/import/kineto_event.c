/* What each event of a trace in Chrome's format means. PyTorch's categories tell. In another tool's trace
 * every span is a range, except on a GPU's stream. */
#include "base/status.h"
#include "store/import/kineto.h"

#include <strings.h>

/* Beyond the kinds of host events. */
enum { KERNEL = GH_HOST_CAPTURE + 1, TRANSFER, MTIA_WORK, SYNC, SKIPPED, FOREIGN };

/* So that sums of sizes fit. */
static const int64_t max_memory_bytes = INT64_C(1) << 44;

typedef struct category {
    const char *name;
    size_t size_bytes;
    int kind;
    const char *gpu_kind; /* if only one maker's GPUs have it */
} category;

#define CATEGORY(name, kind, gpu_kind)                                                                       \
    {                                                                                                        \
        name, sizeof(name) - 1, kind, gpu_kind                                                               \
    }

/* The most frequent come first. */
static const category categories[] = {
    CATEGORY("cpu_op", GH_HOST_OP, NULL),
    CATEGORY("cuda_runtime", GH_HOST_CALL, NULL),
    CATEGORY("kernel", KERNEL, NULL),
    CATEGORY("python_function", GH_HOST_FRAME, NULL),
    CATEGORY("cuda_driver", GH_HOST_CALL, NULL),
    CATEGORY("user_annotation", GH_HOST_RANGE, NULL),
    CATEGORY("gpu_memcpy", TRANSFER, NULL),
    CATEGORY("gpu_memset", TRANSFER, NULL),
    CATEGORY("cpu_instant_event", GH_HOST_MARK, NULL),
    CATEGORY("operator", GH_HOST_OP, NULL),
    CATEGORY("runtime", GH_HOST_CALL, NULL),
    CATEGORY("memcpy", TRANSFER, NULL),
    CATEGORY("memset", TRANSFER, NULL),
    CATEGORY("overhead", GH_HOST_OVERHEAD, NULL),
    CATEGORY("trace", GH_HOST_CAPTURE, NULL),
    CATEGORY("xpu_runtime", GH_HOST_CALL, "xpu"),
    CATEGORY("xpu_driver", GH_HOST_CALL, "xpu"),
    CATEGORY("mtia_runtime", GH_HOST_CALL, "mtia"),
    CATEGORY("mtia_ccp_events", MTIA_WORK, "mtia"),
    CATEGORY("privateuse1_runtime", GH_HOST_CALL, "device"),
    CATEGORY("privateuse1_driver", GH_HOST_CALL, "device"),
    CATEGORY("gpu_user_annotation", SKIPPED, NULL),
    CATEGORY("cuda_sync", SYNC, NULL),
    CATEGORY("cuda_profiler_range", SKIPPED, NULL),
};

static int64_t count_of(gh_json_value value)
{
    return gh_known_or_null(gh_kineto_integer(value));
}

static bool starts_with(gh_json_value value, const char *prefix)
{
    return value.size_bytes >= strlen(prefix) && !memcmp(value.text, prefix, strlen(prefix));
}

static void note_gpu_kind(gh_kineto_reader *reader, const char *kind)
{
    if (kind && !reader->summary->gpu_kind)
        reader->summary->gpu_kind = gh_name_intern(kind);
}

/* Events are records and waits there, and no work. */
static int kind_of_mtia_work(const gh_kineto_event *event)
{
    return starts_with(event->name, "event_") ? SKIPPED
           : starts_with(event->name, "dma_") ? TRANSFER
                                              : KERNEL;
}

/* Other tools have such categories as "runtime" too, so a call must be tied to the GPU by an id. */
static int kind_of_span(gh_kineto_reader *reader, const gh_kineto_event *event)
{
    gh_kineto_summary *summary = reader->summary;
    for (const category *known = categories; known < categories + sizeof categories / sizeof *categories;
         known++) {
        if (event->category.size_bytes != known->size_bytes ||
            strncasecmp(event->category.text, known->name, known->size_bytes) != 0)
            continue;
        summary->is_pytorch |=
            known->kind == GH_HOST_OP || strchr(known->name, '_') || event->correlation.text;
        if (!summary->is_pytorch && known->kind < KERNEL)
            return FOREIGN;
        note_gpu_kind(reader, known->kind == GH_HOST_CALL && starts_with(event->name, "hip")
                                  ? "rocm"
                                  : known->gpu_kind);
        if (known->kind == GH_HOST_CAPTURE && !summary->is_own_export)
            return SKIPPED;
        return known->kind == MTIA_WORK ? kind_of_mtia_work(event) : known->kind;
    }
    summary->is_pytorch |= GH_JSON_IS(event->pid, "CPU functions"); /* torch.autograd.profiler's */
    return GH_JSON_IS(event->pid, "CPU functions") ? GH_HOST_OP : FOREIGN;
}

static bool is_instant(const gh_kineto_event *event)
{
    return GH_JSON_IS(event->phase, "i") || GH_JSON_IS(event->phase, "I");
}

/* PyTorch's exporter in Python writes instants as spans. */
static int kind_of(gh_kineto_reader *reader, const gh_kineto_event *event)
{
    bool is_begin = GH_JSON_IS(event->phase, "B");
    if (!GH_JSON_IS(event->phase, "X") && !is_begin && !is_instant(event))
        return SKIPPED;
    if (GH_JSON_IS(event->name, "[memory]"))
        return GH_HOST_MEMORY;
    if (is_instant(event))
        return GH_JSON_IS(event->category, "cpu_instant_event") ? GH_HOST_MARK : FOREIGN;
    int kind = kind_of_span(reader, event);
    if (is_begin && (kind == KERNEL || kind == TRANSFER || kind == SYNC))
        return FOREIGN;
    return kind;
}

/* `gpu` and `stream` are GH_NULL unless the track's name gave them. */
static gh_status add_device_event(gh_kineto_reader *reader, const gh_kineto_event *from,
                                  const gh_host_event *times, int64_t gpu, int64_t stream)
{
    gh_json_value track = from->tid;
    if (starts_with(track, "stream "))
        track = (gh_json_value){.text = track.text + 7, .size_bytes = track.size_bytes - 7};
    bool is_kernel = times->kind == KERNEL;
    int64_t node = gh_kineto_integer(from->graph_node),
            pid = gh_kineto_thread(reader, from->pid, (gh_json_value){0}).process;
    gpu = gpu != GH_NULL ? gpu : gh_kineto_integer(from->device.text ? from->device : from->pid);
    const gh_merged_trace *trace = gh_kineto_trace_of(reader, pid);
    gh_device_event event = {.start_ns = times->start_ns,
                             .end_ns = times->start_ns == 0 && times->end_ns == 0 ? GH_NULL : times->end_ns,
                             .process = trace->last_process,
                             .correlation = gh_kineto_integer(from->correlation),
                             .device = gh_kineto_gpu(reader, pid, gpu),
                             .stream = stream != GH_NULL ? stream : gh_kineto_integer(from->stream),
                             .graph_node = node ? node : GH_NULL,
                             .bytes = count_of(is_kernel          ? from->bytes_moved
                                               : from->bytes.text ? from->bytes
                                                                  : from->size),
                             .flops = count_of(from->flops),
                             .registers = count_of(from->registers),
                             .shared_bytes = count_of(from->shared_bytes),
                             .name = gh_kineto_name(reader, from->name),
                             .grid = gh_kineto_list(reader, from->grid),
                             .block = gh_kineto_list(reader, from->block),
                             .details = gh_kineto_kernel_details(reader, from),
                             .merged = trace->label,
                             .is_kernel = is_kernel,
                             .is_process_a_guess = true};
    event.stream = event.stream == GH_NULL ? gh_kineto_integer(track) : event.stream;
    if (event.start_ns > 0 && event.start_ns < reader->first_device_ns)
        reader->first_device_ns = event.start_ns;
    return gh_staged_events_add_device(reader->events, &event);
}

/* Kineto writes -1, signed or not, for what it does not know. */
static gh_status add_sync(gh_kineto_reader *reader, const gh_kineto_event *from)
{
    int64_t stream = count_of(from->stream);
    return gh_stage_format(reader->stage,
                           "INSERT INTO syncs VALUES (NULL, %lld, nullif(%lld, -1), nullif(%lld, -1), "
                           "nullif(%lld, -1))",
                           (long long)gh_kineto_integer(from->correlation),
                           (long long)(stream == UINT32_MAX ? -1 : gh_larger(stream, -1)),
                           (long long)gh_larger(gh_kineto_integer(from->awaited_stream), -1),
                           (long long)gh_larger(gh_kineto_integer(from->record_correlation), -1));
}

static void describe_op(gh_kineto_reader *reader, const gh_kineto_event *from, gh_host_event *op)
{
    int64_t forward_thread = gh_kineto_integer(from->forward_thread);
    op->signature = gh_kineto_signature(reader, from, op->name, true);
    op->source = gh_kineto_name(reader, from->source);
    op->stack = gh_kineto_stack(reader, from->call_stack, ";");
    op->op.flops = count_of(from->flops);
    op->op.bytes = count_of(from->bytes_moved);
    op->op.sequence = count_of(from->sequence);
    op->forward_thread = (uint16_t)(forward_thread > 0 ? 1 + (forward_thread - 1) % UINT16_MAX : 0);
    op->is_end_lost =
        op->end_ns == GH_NULL && GH_JSON_IS(from->phase, "X") && !reader->summary->is_own_export;
}

/* False if it is of no use. Device types are c10's, of which 0 is the CPU. ROCm passes for CUDA there. */
static bool describe_memory(gh_kineto_reader *reader, const gh_kineto_event *from, gh_host_event *event)
{
    enum { CUDA = 1, HIP = 6, XPU = 12, MTIA = 19 };
    int64_t type = gh_kineto_integer(from->device_type), total_bytes = count_of(from->total_bytes);
    int64_t bytes = gh_kineto_integer(from->bytes);
    if (bytes == 0 || bytes < -max_memory_bytes || bytes > max_memory_bytes)
        return false;
    event->correlation = count_of(from->device);
    event->is_gpu = type > 0 && event->correlation != GH_NULL;
    if (event->is_gpu && type != CUDA)
        note_gpu_kind(reader, type == HIP ? "rocm" : type == XPU ? "xpu" : type == MTIA ? "mtia" : "device");
    event->memory.address = gh_kineto_integer(from->address);
    event->memory.total_bytes = total_bytes > max_memory_bytes ? GH_NULL : total_bytes;
    event->memory.bytes = bytes;
    reader->events->has_memory = true;
    reader->events->has_gpu_memory |= event->is_gpu;
    return true;
}

static bool is_step(const char *name)
{
    static const char prefix[] = "ProfilerStep#";
    const char *number = name + sizeof prefix - 1;
    return !strncmp(name, prefix, sizeof prefix - 1) && *number && !number[strspn(number, "0123456789")];
}

/* False if it is of no use. */
static bool describe(gh_kineto_reader *reader, const gh_kineto_event *from, gh_host_event *event,
                     gh_thread_id *id)
{
    if (event->kind == GH_HOST_FRAME) {
        event->stack = gh_kineto_stack(reader, from->name, "");
        return event->stack;
    }
    if (event->kind == GH_HOST_MEMORY)
        return describe_memory(reader, from, event);
    event->name = gh_kineto_name(reader, from->name);
    event->correlation = gh_kineto_integer(from->correlation);
    if (event->kind == GH_HOST_OP) {
        describe_op(reader, from, event);
    } else if (event->kind == GH_HOST_CALL) {
        event->kernel = gh_kineto_name(reader, from->kernel);
    } else if (event->kind == GH_HOST_RANGE) {
        if (starts_with(from->name, "nccl:") || starts_with(from->name, "gloo:"))
            event->signature = gh_kineto_signature(reader, from, event->name, false);
        bool was_moved = reader->summary->is_own_export && from->own_thread.text;
        *id = was_moved ? gh_kineto_thread(reader, from->pid, from->own_thread) : *id;
        event->kind = is_step(gh_name_text(event->name)) ? GH_HOST_STEP
                      : was_moved                        ? GH_HOST_INTERVAL
                                                         : GH_HOST_RANGE;
    }
    return true;
}

/* A B event that is of no use must still take its E. */
static gh_status add_host_event(gh_kineto_reader *reader, const gh_kineto_event *from, gh_host_event *event)
{
    gh_thread_id id = gh_kineto_thread(reader, from->pid, from->tid);
    bool is_end = GH_JSON_IS(from->phase, "E"), is_half = is_end || GH_JSON_IS(from->phase, "B");
    if (event->kind != SKIPPED && !describe(reader, from, event, &id)) {
        event->kind = SKIPPED;
        if (!is_half)
            return GH_OK;
    }
    if (event->kind >= GH_HOST_RANGE && event->kind <= GH_HOST_CALL) {
        int64_t *first_ns = event->is_foreign ? &reader->first_foreign_ns : &reader->first_ns;
        gh_kineto_note_host(reader, id.process);
        *first_ns = event->start_ns > 0 && event->start_ns < *first_ns ? event->start_ns : *first_ns;
    }
    GH_TRY(gh_staged_events_thread(reader->events, id, &event->thread));
    return is_half ? gh_kineto_add_half(reader, event, is_end)
                   : gh_staged_events_add_host(reader->events, event);
}

static bool time_of(gh_json_value microseconds, int64_t *ns)
{
    return gh_json_number(microseconds, 3, ns) && *ns > -GH_TIME_LIMIT_NS / 2 &&
           *ns < GH_TIME_LIMIT_NS / 4 * 3;
}

/* GH_NULL if it has none. */
static int64_t end_of(const gh_kineto_reader *reader, const gh_kineto_event *event, int kind,
                      int64_t start_ns)
{
    static const int64_t longest_ns = INT64_C(1) << 52;
    int64_t duration_ns;
    if (kind == GH_HOST_MEMORY || kind == GH_HOST_MARK)
        return start_ns;
    bool has_end = time_of(event->dur, &duration_ns) && duration_ns >= 0 && duration_ns < longest_ns &&
                   !(event->has_no_end.text && reader->summary->is_own_export);
    return has_end ? start_ns + duration_ns : GH_NULL;
}

static void skip(gh_kineto_reader *reader, const gh_kineto_event *event, bool is_foreign)
{
    bool goes_by_name = !event->category.size_bytes || starts_with(event->category, "mtia_ccp");
    gh_kineto_skip(reader, goes_by_name ? event->name : event->category, is_foreign);
}

gh_status gh_kineto_add(gh_kineto_reader *reader, const gh_kineto_event *event)
{
    gh_kineto_summary *summary = reader->summary;
    if (!event->phase.text) {
        summary->unknown_count++;
        return reader->status;
    }
    if (GH_JSON_IS(event->phase, "M")) {
        gh_kineto_name_track(reader, event);
        return reader->status;
    }

    bool is_end = GH_JSON_IS(event->phase, "E"), is_begin = GH_JSON_IS(event->phase, "B");
    int kind = kind_of(reader, event);
    kind = kind == FOREIGN && summary->is_pytorch ? SKIPPED : kind;
    if (kind == SKIPPED && !is_end)
        skip(reader, event, false);
    if (kind == SKIPPED && !is_end && !is_begin)
        return reader->status;

    if (kind == SYNC)
        return add_sync(reader, event);

    gh_host_event staged = {.kind = (uint8_t)kind};
    if (!time_of(event->ts, &staged.start_ns)) {
        summary->damaged_count++;
        return GH_OK;
    }
    int64_t gpu = GH_NULL, stream = GH_NULL;
    if (kind == FOREIGN && GH_JSON_IS(event->phase, "X") &&
        gh_kineto_is_stream(reader, gh_kineto_thread(reader, event->pid, event->tid), &gpu, &stream)) {
        staged.kind =
            starts_with(event->name, "Memcpy") || starts_with(event->name, "Memset") ? TRANSFER : KERNEL;
    } else if (kind == FOREIGN) {
        staged.kind = is_instant(event) ? GH_HOST_MARK : GH_HOST_RANGE;
        staged.is_foreign = true;
        skip(reader, event, true);
    }
    reader->foreign_count += staged.is_foreign;
    summary->event_count += !staged.is_foreign && kind != SKIPPED;
    reader->has_time_zero |= staged.start_ns == 0;
    staged.end_ns = end_of(reader, event, staged.kind, staged.start_ns);
    GH_TRY(staged.kind == KERNEL || staged.kind == TRANSFER
               ? add_device_event(reader, event, &staged, gpu, stream)
               : add_host_event(reader, event, &staged));
    return reader->status;
}
