/* What each event of a PyTorch trace means. */
#include "base/status.h"
#include "store/import/kineto.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

enum { MAX_ALL_NAMES_BYTES = 256 << 20, MAX_STACK_FRAMES = 512 };

/* Beyond the kinds of host events. */
enum { KERNEL = GH_HOST_CAPTURE + 1, TRANSFER, IGNORED, UNKNOWN };

/* A process or thread that has a label and no number gets one above all real ones. */
static const int64_t first_label = INT64_C(1) << 32;
/* So that sums of sizes fit. */
static const int64_t max_memory_bytes = INT64_C(1) << 44;

static void count_text(gh_kineto_reader *reader, size_t size_bytes)
{
    reader->name_bytes += (int64_t)size_bytes + 64;
    if (reader->name_bytes > MAX_ALL_NAMES_BYTES)
        reader->status =
            gh_fail(GH_ERR_FORMAT, "its distinct names take more than %d MiB", MAX_ALL_NAMES_BYTES >> 20);
}

static gh_name intern(gh_kineto_reader *reader, const char *text)
{
    gh_name name = gh_name_intern(text);
    if (!name)
        reader->status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the trace's names");
    if (name > reader->last_new_name) {
        reader->last_new_name = name;
        count_text(reader, strlen(text));
    }
    return name;
}

/* Into reader->text. */
static bool decode(gh_kineto_reader *reader, gh_json_value value)
{
    if (value.size_bytes > GH_KINETO_MAX_NAME_BYTES)
        reader->status =
            gh_fail(GH_ERR_FORMAT, "it has a name of more than %d MiB", GH_KINETO_MAX_NAME_BYTES >> 20);
    if (!value.text || reader->status != GH_OK)
        return false;
    if (value.is_string) {
        gh_json_unescape(value, reader->text);
        return true;
    }
    char *out = reader->text;
    for (uint32_t i = 0; i < value.size_bytes; i++)
        if ((unsigned char)value.text[i] > ' ')
            *out++ = value.text[i];
    *out = '\0';
    return true;
}

gh_name gh_kineto_name(gh_kineto_reader *reader, gh_json_value value)
{
    return decode(reader, value) ? intern(reader, reader->text) : 0;
}

/* Shapes and grids are JSON, so anything but lists of whole numbers is left out. Another tool that saved the
 * trace again may have written 8 as 8.0 or "8". */
static gh_name list_name(gh_kineto_reader *reader, gh_json_value value)
{
    if (!value.text || *value.text != '[' || value.size_bytes > GH_KINETO_MAX_NAME_BYTES ||
        !decode(reader, value))
        return 0;
    char *out = reader->text;
    for (const char *at = reader->text; *at; at++) {
        if (at[0] == '.' && at[1] == '0' && (at[2] == ',' || at[2] == ']'))
            at++;
        else if (*at == '[' || *at == ']' || *at == ',' || *at == '-' || (*at >= '0' && *at <= '9'))
            *out++ = *at;
        else if (*at != '"' && *at != ' ')
            return 0;
    }
    *out = '\0';
    return intern(reader, reader->text);
}

int64_t gh_kineto_integer(gh_json_value value)
{
    int64_t number;
    return gh_json_number(value, 0, &number) ? number : GH_NULL;
}

static int64_t count_of(gh_json_value value)
{
    return gh_known_or_null(gh_kineto_integer(value));
}

static bool starts_with(gh_json_value value, const char *prefix)
{
    return value.size_bytes >= strlen(prefix) && !memcmp(value.text, prefix, strlen(prefix));
}

static int64_t id_of(gh_kineto_reader *reader, gh_json_value value)
{
    int64_t id = gh_kineto_integer(value);
    if (id != GH_NULL || !value.text)
        return id == GH_NULL ? 0 : id;
    size_t known = reader->labels.entries.count;
    id = gh_intern(&reader->labels, value.text, value.size_bytes);
    if ((size_t)id > known)
        count_text(reader, value.size_bytes);
    return first_label + id;
}

/* Takes apart "file(line): function", or "function" alone. */
static gh_frame parse_frame(gh_kineto_reader *reader, char *text)
{
    gh_frame frame = {.kind = GH_FRAME_PYTHON};
    char *function = strstr(text, "): "), *line = function;
    while (line && line > text && line[-1] >= '0' && line[-1] <= '9')
        line--;
    if (line && line > text && line < function && line[-1] == '(') {
        frame.line = (int32_t)strtol(line, NULL, 10);
        line[-1] = '\0';
        frame.file = intern(reader, text);
        if (reader->summary->is_own_export)
            frame.kind = strstr(text, ".lua") ? GH_FRAME_LUA : GH_FRAME_NATIVE;
        text = function + 3;
    }
    char *address = strstr(text, " at 0x"); /* of an object, which would make each call another function */
    if (address && text[0] == '<')
        memcpy(address, ">", 2);
    frame.function = intern(reader, text);
    return frame;
}

/* Frames are innermost first. */
static gh_stack_id stack_of(gh_kineto_reader *reader, gh_json_value value, const char *separator)
{
    if (!value.size_bytes || value.size_bytes > GH_KINETO_MAX_NAME_BYTES || !decode(reader, value))
        return 0;
    bool is_kept = *separator; /* Single frames are quick to parse, and their addresses make them many. */
    uint32_t id = is_kept ? gh_intern(&reader->stack_texts, value.text, value.size_bytes) : 0;
    if (id && id <= reader->stacks.count)
        return reader->stacks.items[id - 1];
    gh_frame frames[MAX_STACK_FRAMES];
    size_t count = 0;
    for (char *rest = reader->text; rest && *rest && count < MAX_STACK_FRAMES;)
        frames[count++] = parse_frame(reader, strsep(&rest, separator));
    gh_stack_id stack = gh_stack_intern(frames, count);
    if (!stack || (is_kept && (!id || !GH_LIST_APPEND(reader->stacks, stack))))
        reader->status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the trace's stacks");
    if (is_kept)
        count_text(reader, value.size_bytes);
    return stack;
}

static int kind_of_span(const gh_kineto_event *event)
{
#define CATEGORY(name, kind)                                                                                 \
    {                                                                                                        \
        name, sizeof(name) - 1, kind                                                                         \
    }
    static const struct {
        const char *name;
        size_t size_bytes;
        int kind;
    } categories[] = {
        CATEGORY("cpu_op", GH_HOST_OP),
        CATEGORY("cuda_runtime", GH_HOST_CALL),
        CATEGORY("kernel", KERNEL),
        CATEGORY("python_function", GH_HOST_FRAME),
        CATEGORY("cuda_driver", GH_HOST_CALL),
        CATEGORY("user_annotation", GH_HOST_RANGE),
        CATEGORY("gpu_memcpy", TRANSFER),
        CATEGORY("gpu_memset", TRANSFER),
        CATEGORY("operator", GH_HOST_OP),
        CATEGORY("runtime", GH_HOST_CALL),
        CATEGORY("memcpy", TRANSFER),
        CATEGORY("memset", TRANSFER),
        CATEGORY("overhead", GH_HOST_OVERHEAD),
        CATEGORY("trace", GH_HOST_CAPTURE),
        CATEGORY("xpu_runtime", GH_HOST_CALL),
        CATEGORY("xpu_driver", GH_HOST_CALL),
        CATEGORY("mtia_runtime", GH_HOST_CALL),
        CATEGORY("privateuse1_runtime", GH_HOST_CALL),
        CATEGORY("privateuse1_driver", GH_HOST_CALL),
        CATEGORY("gpu_user_annotation", IGNORED),
        CATEGORY("cuda_sync", IGNORED),
        CATEGORY("cuda_profiler_range", IGNORED),
    };
#undef CATEGORY
    for (size_t i = 0; i < sizeof categories / sizeof *categories; i++)
        if (event->category.size_bytes == categories[i].size_bytes &&
            !strncasecmp(event->category.text, categories[i].name, categories[i].size_bytes))
            return categories[i].kind;
    return GH_JSON_IS(event->pid, "CPU functions") ? GH_HOST_OP : UNKNOWN; /* torch.autograd.profiler's */
}

static int kind_of(const gh_kineto_event *event)
{
    if (GH_JSON_IS(event->phase, "X"))
        return kind_of_span(event);
    if (!GH_JSON_IS(event->phase, "i") && !GH_JSON_IS(event->phase, "I"))
        return GH_JSON_IS(event->phase, "B") || !event->phase.text ? UNKNOWN : IGNORED;
    if (GH_JSON_IS(event->name, "[memory]"))
        return GH_HOST_MEMORY;
    return GH_JSON_IS(event->category, "cpu_instant_event") ? GH_HOST_MARK : IGNORED;
}

static gh_status add_device_event(gh_kineto_reader *reader, const gh_kineto_event *from, bool is_kernel,
                                  int64_t start_ns, int64_t end_ns)
{
    gh_json_value track = from->tid;
    if (starts_with(track, "stream "))
        track = (gh_json_value){.text = track.text + 7, .size_bytes = track.size_bytes - 7};
    int64_t node = gh_kineto_integer(from->graph_node);
    gh_device_event event = {.start_ns = start_ns,
                             .end_ns = end_ns,
                             .process = reader->last_process,
                             .correlation = gh_kineto_integer(from->correlation),
                             .device = gh_kineto_integer(from->device.text ? from->device : from->pid),
                             .stream = gh_kineto_integer(from->stream),
                             .graph_node = node ? node : GH_NULL,
                             .bytes = count_of(is_kernel ? from->bytes_moved : from->bytes),
                             .flops = count_of(from->flops),
                             .registers = count_of(from->registers),
                             .shared_bytes = count_of(from->shared_bytes),
                             .name = gh_kineto_name(reader, from->name),
                             .grid = list_name(reader, from->grid),
                             .block = list_name(reader, from->block),
                             .is_kernel = is_kernel,
                             .is_process_a_guess = true};
    event.stream = event.stream == GH_NULL ? gh_kineto_integer(track) : event.stream;
    if (event.device >= 0 && event.device < GH_KINETO_MAX_DEVICES)
        reader->summary->device_is_used[event.device] = true;
    if (start_ns > 0 && start_ns < reader->first_device_ns)
        reader->first_device_ns = start_ns;
    return gh_staged_events_add_device(reader->events, &event);
}

static void describe_op(gh_kineto_reader *reader, const gh_kineto_event *from, gh_host_event *op)
{
    int64_t forward_thread = gh_kineto_integer(from->forward_thread);
    op->shapes = list_name(reader, from->dims);
    op->source = gh_kineto_name(reader, from->source);
    op->stack = stack_of(reader, from->call_stack, ";");
    op->op.flops = from->flops.text ? count_of(from->flops) : gh_kineto_flops(from);
    op->op.bytes = count_of(from->bytes_moved);
    op->op.sequence = count_of(from->sequence);
    op->forward_thread = (uint16_t)(forward_thread > 0 ? 1 + (forward_thread - 1) % UINT16_MAX : 0);
}

/* False if it is of no use. Device types are c10's: 0 is the CPU, 1 CUDA and 6 HIP. */
static bool describe_memory(gh_kineto_reader *reader, const gh_kineto_event *from, gh_host_event *event)
{
    int64_t type = gh_kineto_integer(from->device_type), total_bytes = count_of(from->total_bytes);
    int64_t device = count_of(from->device), bytes = gh_kineto_integer(from->bytes);
    if (bytes == 0 || bytes < -max_memory_bytes || bytes > max_memory_bytes)
        return false;
    char name[64] = "cpu";
    event->is_gpu = type > 0 && device != GH_NULL;
    if (event->is_gpu)
        snprintf(name, sizeof name, "%s:%" PRId64, type == 1 || type == 6 ? "cuda" : "device", device);
    event->name = intern(reader, name);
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

static gh_status add_host_event(gh_kineto_reader *reader, const gh_kineto_event *from, gh_host_event *event)
{
    gh_thread_id id = {id_of(reader, from->pid), id_of(reader, from->tid)};
    if (event->kind == GH_HOST_FRAME) {
        event->stack = stack_of(reader, from->name, "");
        if (!event->stack)
            return GH_OK;
    } else if (event->kind == GH_HOST_MEMORY) {
        if (!describe_memory(reader, from, event))
            return GH_OK;
    } else {
        event->name = gh_kineto_name(reader, from->name);
        event->correlation = gh_kineto_integer(from->correlation);
    }
    if (event->kind == GH_HOST_OP) {
        describe_op(reader, from, event);
    } else if (event->kind == GH_HOST_RANGE) {
        bool was_moved = reader->summary->is_own_export && from->own_thread.text;
        id.thread = was_moved ? id_of(reader, from->own_thread) : id.thread;
        event->kind = is_step(gh_name_text(event->name)) ? GH_HOST_STEP
                      : was_moved                        ? GH_HOST_INTERVAL
                                                         : GH_HOST_RANGE;
    }
    if (event->kind >= GH_HOST_RANGE && event->kind <= GH_HOST_CALL) {
        reader->last_process = id.process;
        reader->first_ns =
            event->start_ns > 0 && event->start_ns < reader->first_ns ? event->start_ns : reader->first_ns;
    }
    GH_TRY(gh_staged_events_thread(reader->events, id, &event->thread));
    return gh_staged_events_add_host(reader->events, event);
}

static bool time_of(gh_json_value microseconds, int64_t *ns)
{
    return gh_json_number(microseconds, 3, ns) && *ns > -GH_TIME_LIMIT_NS / 2 &&
           *ns < GH_TIME_LIMIT_NS / 4 * 3;
}

gh_status gh_kineto_add(gh_kineto_reader *reader, const gh_kineto_event *event)
{
    static const int64_t longest_ns = INT64_C(1) << 52;
    int kind = kind_of(event);
    reader->summary->unknown_count += kind == UNKNOWN;
    if (kind >= IGNORED || (kind == GH_HOST_CAPTURE && !reader->summary->is_own_export))
        return GH_OK;
    int64_t start_ns, duration_ns = 0;
    if (!time_of(event->ts, &start_ns)) {
        reader->summary->damaged_count++;
        return GH_OK;
    }
    reader->summary->event_count++;
    reader->has_time_zero |= start_ns == 0;
    bool is_instant = kind == GH_HOST_MEMORY || kind == GH_HOST_MARK;
    bool has_end =
        is_instant || (time_of(event->dur, &duration_ns) && duration_ns >= 0 && duration_ns < longest_ns &&
                       !(event->has_no_end.text && reader->summary->is_own_export));
    gh_host_event host = {
        .start_ns = start_ns, .end_ns = has_end ? start_ns + duration_ns : GH_NULL, .kind = (uint8_t)kind};
    GH_TRY(kind >= KERNEL ? add_device_event(reader, event, kind == KERNEL, start_ns, host.end_ns)
                          : add_host_event(reader, event, &host));
    return reader->status;
}
