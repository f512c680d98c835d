/* The file is mapped into the recorded program, so nothing in it is trusted. */
#include "store/live/spool_reader.h"

#include "base/interrupt.h"
#include "base/packing.h"
#include "base/spool.h"
#include "base/status.h"
#include "store/live/time_order.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK_BYTES = 256 << 10, PAGE_BYTES = 4096 };

// NOLINTNEXTLINE(bugprone-reserved-identifier): the C++ runtime's, whose header is not C.
char *__cxa_demangle(const char *mangled, char *buffer, size_t *size_bytes, int *status);

/* An event is seen in its ring, or in a record once the ring has been emptied, or both. All counts are the
 * ring's own. */
typedef struct ring_state {
    size_t offset;
    int32_t thread;  /* 0 once that has another ring */
    size_t recorded; /* seen in records */
    size_t taken;    /* given to the timeline */
    size_t written;  /* before the records were read, so these events' names are known */
    int64_t stall_ns, latest_ns;
} ring_state;

typedef struct known_name {
    gh_name whole;
    gh_site site; /* what a push of it begins */
} known_name;

struct gh_spool_reader {
    gh_spool_destination *to;
    gh_status status;
    bool is_damaged;
    int descriptor;
    size_t read_bytes, freed_bytes;
    char *block; /* a part of the file */
    size_t block_start, block_bytes;

    GH_LIST(known_name) names; /* ours, by theirs less 1 */
    GH_LIST(gh_stack_id) stacks;
    GH_LIST(ring_state) rings;
    gh_time_order order;
    int64_t latest_read_ns;
    gh_name visible_gpus;
    int32_t last_own_gpu, last_gpu; /* the first is -1 if there was none */
    size_t window;                  /* its open one, among the destination's */
    gh_launch_call *calls;
    int32_t process;
    int64_t serial;                     /* keeps its ranges' ids apart from other processes' */
    int64_t window_start_ns, latest_ns; /* the first is 0 between windows */
    int64_t alive_ns;                   /* when the process was last seen running */
    char path[];
};

static bool is_reading(const gh_spool_reader *reader)
{
    return reader->status == GH_OK && !reader->is_damaged;
}

static bool check_memory(gh_spool_reader *reader, bool has_memory)
{
    if (!has_memory)
        reader->status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory to read '%s'", reader->path);
    return has_memory;
}

static bool check_sound(gh_spool_reader *reader, bool is_sound)
{
    reader->is_damaged |= !is_sound;
    return is_sound;
}

static bool read_at(gh_spool_reader *reader, size_t offset, void *out, size_t size_bytes)
{
    return check_sound(reader,
                       pread(reader->descriptor, out, size_bytes, (off_t)offset) == (ssize_t)size_bytes);
}

/* These bytes of the records that lie before `end`, until the next call; or NULL. */
static void *look_at(gh_spool_reader *reader, size_t offset, size_t size_bytes, size_t end)
{
    if (!check_sound(reader, offset + size_bytes <= end))
        return NULL;
    if (!reader->block || offset + size_bytes > reader->block_start + reader->block_bytes) {
        size_t ahead_bytes = end - offset < BLOCK_BYTES ? end - offset : BLOCK_BYTES;
        reader->block_start = offset;
        reader->block_bytes = size_bytes > ahead_bytes ? size_bytes : ahead_bytes;
        free(reader->block);
        reader->block = malloc(reader->block_bytes + 1);
        if (!check_memory(reader, reader->block) ||
            !read_at(reader, offset, reader->block, reader->block_bytes))
            return NULL;
    }
    return reader->block + (offset - reader->block_start);
}

static gh_name our_name(const gh_spool_reader *reader, gh_name name)
{
    return name >= 1 && name <= reader->names.count ? reader->names.items[name - 1].whole : 0;
}

static void end_window(gh_spool_reader *reader, int64_t end_ns, bool is_open)
{
    if (!reader->window_start_ns)
        return;
    gh_timeline_cut_process(reader->to->timeline, end_ns, is_open);
    reader->to->windows.items[reader->window].end_ns = end_ns;
    reader->to->open_count--;
    reader->window_start_ns = 0;
}

static void begin_window(gh_spool_reader *reader, int64_t start_ns)
{
    end_window(reader, start_ns, true);
    reader->window = reader->to->windows.count;
    if (!check_memory(reader, GH_LIST_APPEND(reader->to->windows, ((gh_window){start_ns, GH_WINDOW_OPEN}))))
        return;
    reader->to->open_count++;
    reader->window_start_ns = start_ns;
}

/* An operator without a sequence number comes as a push. */
static void name_event(const gh_spool_reader *reader, gh_event *event)
{
    bool is_push = event->kind == GH_EVENT_RANGE_PUSH;
    if ((!is_push && event->kind != GH_EVENT_TORCH_OP) || !our_name(reader, event->name)) {
        event->name = our_name(reader, event->name);
        return;
    }
    gh_site site = reader->names.items[event->name - 1].site;
    event->kind = site.kind == GH_SITE_OP ? GH_EVENT_TORCH_OP : GH_EVENT_RANGE_PUSH;
    event->name = site.name;
    event->torch_op.shapes = site.shapes;
    event->torch_op.sequence = is_push ? -1 : event->torch_op.sequence;
}

static void write_event(gh_spool_reader *reader, int32_t thread, gh_event event)
{
    reader->latest_ns = event.time_ns > reader->latest_ns ? event.time_ns : reader->latest_ns;
    switch (event.kind) {
    case GH_EVENT_CAPTURE_BEGIN:
        begin_window(reader, event.time_ns);
        return;
    case GH_EVENT_CAPTURE_END:
        end_window(reader, reader->latest_ns, false);
        return;
    case GH_EVENT_RANGE_START:
    case GH_EVENT_RANGE_END:
        event.range_id ^= reader->serial << 40;
        break;
    case GH_EVENT_RANGE_PUSH:
    case GH_EVENT_TORCH_OP:
    case GH_EVENT_RANGE_POP:
    case GH_EVENT_RANGE_POP_BELOW:
    case GH_EVENT_MARK:
    case GH_EVENT_API_CALL:
    case GH_EVENT_LAUNCHED:
        break;
    default:
        reader->is_damaged = true;
        return;
    }
    if (!reader->window_start_ns || event.time_ns < reader->window_start_ns)
        return;
    name_event(reader, &event);
    event.stack =
        event.stack && event.stack <= reader->stacks.count ? reader->stacks.items[event.stack - 1] : 0;
    reader->to->summary.event_count++;
    reader->status = gh_timeline_write(reader->to->timeline, thread, &event, 1);
}

static void write_ordered(void *context, const gh_ordered *item)
{
    gh_spool_reader *reader = context;
    if (reader->status != GH_OK)
        return;
    if (item->is_activity)
        reader->status = gh_timeline_write_activities(reader->to->timeline, &item->activity, 1);
    else
        write_event(reader, item->thread, item->event);
}

static bool needs_order(const gh_spool_reader *reader)
{
    return reader->rings.count > 1;
}

/* `ring` may be NULL. A step's start has an earlier time than the events before it, and keeps its place. */
static void take_event(gh_spool_reader *reader, ring_state *ring, int32_t thread, const gh_event *event)
{
    if (!check_sound(reader, event->time_ns > 0 && event->time_ns < INT64_MAX / 2))
        return;
    int64_t time_ns = gh_larger(event->time_ns, ring ? ring->latest_ns : 0);
    if (ring)
        ring->latest_ns = time_ns;
    reader->latest_read_ns = gh_larger(reader->latest_read_ns, time_ns);
    if (needs_order(reader))
        check_memory(reader, gh_time_order_add(&reader->order,
                                               (gh_ordered){time_ns, .thread = thread, .event = *event},
                                               write_ordered, reader));
    else
        write_event(reader, thread, *event);
}

static ring_state *ring_of(const gh_spool_reader *reader, int32_t thread)
{
    for (size_t i = 0; i < reader->rings.count; i++)
        if (reader->rings.items[i].thread == thread)
            return &reader->rings.items[i];
    return NULL;
}

static void take_packed_events(gh_spool_reader *reader, int32_t thread, const uint8_t *bytes,
                               size_t size_bytes)
{
    ring_state *ring = ring_of(reader, thread);
    for (gh_unpacker from = {.at = bytes, .end = bytes + size_bytes};
         is_reading(reader) && from.at < from.end;) {
        gh_event event;
        if (!check_sound(reader, gh_unpack_event(&from, &event)))
            return;
        if (ring && event.kind != GH_EVENT_CAPTURE_BEGIN && event.kind != GH_EVENT_CAPTURE_END) {
            if (++ring->recorded <= ring->taken)
                continue;
            ring->taken++;
        }
        take_event(reader, ring, thread, &event);
    }
}

/* A program without the C++ library leaves its kernels' names mangled. */
static void take_activity(gh_spool_reader *reader, gh_activity activity)
{
    if (activity.kind == GH_ACTIVITY_LINE) /* No recorded program makes these. */
        return;
    activity.name = our_name(reader, activity.name);
    activity.node_ranges = our_name(reader, activity.node_ranges);
    const char *name = gh_name_text(activity.name);
    char *plain = strncmp(name, "_Z", 2) == 0 ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
    if (plain)
        activity.name = gh_name_intern(plain);
    free(plain);
    reader->to->summary.gpu_record_count++;
    if (activity.kind <= GH_ACTIVITY_TRANSFER && activity.device >= 0) {
        if (activity.device != reader->last_own_gpu)
            reader->last_gpu = gh_gpu_number(&reader->to->gpus,
                                             reader->visible_gpus ? gh_name_text(reader->visible_gpus) : NULL,
                                             activity.device);
        reader->last_own_gpu = activity.device;
        activity.device = reader->last_gpu;
    }
    gh_ordered item = {reader->latest_read_ns, .is_activity = true,
                       .activity = activity}; /* after its call */
    if (needs_order(reader))
        check_memory(reader, gh_time_order_add(&reader->order, item, write_ordered, reader));
    else
        write_ordered(reader, &item);
}

static void take_name(gh_spool_reader *reader, char *text)
{
    known_name name = {.whole = gh_name_intern(text)};
    name.site = gh_site_named(text);
    check_memory(reader, GH_LIST_APPEND(reader->names, name));
}

static void take_stack(gh_spool_reader *reader, gh_frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++)
        frames[i] = (gh_frame){frames[i].address, our_name(reader, frames[i].module), .kind = frames[i].kind};
    check_memory(reader, GH_LIST_APPEND(reader->stacks, gh_stack_intern(frames, count)));
}

/* Gives back the disk space of what has been read. */
static void free_read_pages(gh_spool_reader *reader)
{
    size_t start = (reader->freed_bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    size_t end = reader->read_bytes / PAGE_BYTES * PAGE_BYTES;
    if (end <= start)
        return;
    fallocate(reader->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start,
              (off_t)(end - start));
    reader->freed_bytes = end;
}

static void take_ring(gh_spool_reader *reader, gh_spool_record record)
{
    ring_state *earlier = ring_of(reader, record.thread); /* Thread ids come round again. */
    if (earlier)
        earlier->thread = 0;
    if (record.payload_bytes > 0) {
        ring_state added = {.offset = reader->read_bytes + sizeof record};
        check_memory(reader, GH_LIST_APPEND(reader->rings, added));
        free_read_pages(reader);
        reader->freed_bytes = added.offset + record.payload_bytes;
    }
    if (check_sound(reader, record.id < reader->rings.count))
        reader->rings.items[record.id].thread = record.thread;
}

static void take_record(gh_spool_reader *reader, gh_spool_record record, void *payload)
{
    char *bytes = payload;
    if (record.kind == GH_SPOOL_NAME && record.payload_bytes > 0 && !bytes[record.payload_bytes - 1])
        take_name(reader, bytes);
    else if (record.kind == GH_SPOOL_STACK)
        take_stack(reader, payload, record.payload_bytes / sizeof(gh_frame));
    else if (record.kind == GH_SPOOL_EVENTS)
        take_packed_events(reader, record.thread, payload, record.payload_bytes);
    else if (record.kind == GH_SPOOL_ACTIVITY && record.payload_bytes == sizeof(gh_activity))
        take_activity(reader, *(const gh_activity *)payload);
    else if (record.kind == GH_SPOOL_THREAD_NAME)
        gh_run_file_add_thread_name(reader->to->file, &(gh_thread_name_row){reader->process, record.thread,
                                                                            our_name(reader, record.id)});
    else if (record.kind == GH_SPOOL_NO_GPU)
        reader->to->summary.no_gpu_reason = our_name(reader, record.id);
    else if (record.kind == GH_SPOOL_NO_OPERATORS)
        reader->to->summary.no_operators_reason = our_name(reader, record.id);
    else if (record.kind == GH_SPOOL_VISIBLE_GPUS)
        reader->visible_gpus = our_name(reader, record.id);
    else
        reader->is_damaged = true;
}

static int by_start(const void *a, const void *b)
{
    int64_t first_ns = ((const gh_window *)a)->start_ns, second_ns = ((const gh_window *)b)->start_ns;
    return (first_ns > second_ns) - (first_ns < second_ns);
}

gh_status gh_spool_show_windows(gh_spool_destination *to)
{
    if (!to->has_windows)
        return GH_OK;
    to->merged.count = 0;
    bool has_memory = true;
    for (size_t i = 0; i < to->windows.count && has_memory; i++)
        has_memory = GH_LIST_APPEND(to->merged, to->windows.items[i]);
    gh_window *windows = to->merged.items;
    size_t count = 0;
    if (to->merged.count > 1)
        qsort(windows, to->merged.count, sizeof *windows, by_start);
    for (size_t i = 0; i < to->merged.count; i++) {
        if (count > 0 && windows[i].start_ns <= windows[count - 1].end_ns)
            windows[count - 1].end_ns = gh_larger(windows[count - 1].end_ns, windows[i].end_ns);
        else
            windows[count++] = windows[i];
    }
    gh_timeline_set_windows(to->timeline, windows, count);
    return has_memory ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the recording's windows");
}

gh_status gh_spool_commit_when_due(gh_spool_destination *to)
{
    int64_t now_ns = gh_clock_ns();
    if (now_ns - to->committed_ns < GH_COMMIT_PERIOD_NS)
        return GH_OK;
    to->committed_ns = now_ns;
    GH_TRY(gh_spool_show_windows(to));
    GH_TRY(gh_timeline_commit(to->timeline, now_ns));
    return gh_interrupt_check();
}

static void read_records(gh_spool_reader *reader, size_t end)
{
    while (is_reading(reader) && reader->read_bytes < end) {
        const gh_spool_record *head = look_at(reader, reader->read_bytes, sizeof *head, end);
        if (!head)
            return;
        gh_spool_record record = *head;
        void *payload = NULL;
        if (record.kind == GH_SPOOL_RING)
            take_ring(reader, record);
        else if ((payload = look_at(reader, reader->read_bytes + sizeof record, record.payload_bytes, end)))
            take_record(reader, record, payload);
        reader->read_bytes += gh_spool_record_bytes(record.payload_bytes);
        if (reader->read_bytes > reader->freed_bytes + 16 * (size_t)BLOCK_BYTES)
            free_read_pages(reader);
        if (reader->status == GH_OK)
            reader->status = gh_spool_commit_when_due(reader->to);
    }
}

/* The program writes over an event only after it has emptied the ring, so a copy is good if the ring had not
 * been emptied when the copying ended. An event whose stack is not yet known is left for its record to bring.
 */
static void read_ring(gh_spool_reader *reader, ring_state *ring, bool is_last)
{
    enum { BATCH = 256 };
    while (is_reading(reader) && ring->taken < ring->written) {
        gh_event events[BATCH];
        gh_ring after;
        size_t count = gh_ring_run(BATCH, ring->taken, ring->written);
        size_t offset = ring->offset + gh_ring_bytes(ring->taken % GH_RING_EVENTS);
        if (!read_at(reader, offset, events, count * sizeof *events) ||
            !read_at(reader, ring->offset, &after, sizeof after) || after.read > ring->taken ||
            !check_sound(reader, ring->written - ring->taken <= GH_RING_EVENTS))
            return;
        for (size_t i = 0; i < count && is_reading(reader); i++, ring->taken++) {
            if (events[i].stack > reader->stacks.count && !is_last)
                return;
            take_event(reader, ring, ring->thread, &events[i]);
        }
    }
}

static void read_once(gh_spool_reader *reader, gh_spool_header *header, bool is_last)
{
    for (size_t i = 0; i < reader->rings.count; i++) {
        ring_state *ring = &reader->rings.items[i];
        gh_ring now;
        if (read_at(reader, ring->offset, &now, sizeof now)) {
            ring->written = now.written;
            ring->stall_ns = now.stall_ns;
        }
    }
    struct stat about;
    if (read_at(reader, 0, header, sizeof *header) &&
        check_sound(reader, fstat(reader->descriptor, &about) == 0 && header->end <= (size_t)about.st_size))
        read_records(reader, header->end);
    for (size_t i = 0; i < reader->rings.count; i++)
        read_ring(reader, &reader->rings.items[i], is_last);
    free(reader->block);
    reader->block = NULL;
}

static void sum_up(gh_spool_reader *reader, const gh_spool_header *header, bool is_running)
{
    gh_spool_destination *to = reader->to;
    end_window(reader, reader->alive_ns > reader->latest_ns ? reader->alive_ns : reader->latest_ns, true);
    to->summary.step_count = gh_larger(to->summary.step_count, header->step_count);
    to->summary.has_torch |= header->has_torch != 0;
    to->summary.has_own_profiler |= header->has_own_profiler != 0;
    to->summary.running_count += is_running;
    to->summary.unflushed_count += header->owes_gpu_work;
    if (reader->is_damaged || header->error)
        to->summary.spool_failure =
            gh_name_intern(reader->is_damaged ? "it is damaged" : strerror(header->error));
    if (reader->is_damaged)
        return;
    to->dropped += header->dropped;
    for (const ring_state *ring = reader->rings.items; ring < reader->rings.items + reader->rings.count;
         ring++) {
        to->dropped += ring->written > ring->taken ? (int64_t)(ring->written - ring->taken) : 0;
        to->stall_ns += ring->stall_ns;
    }
}

static bool read_open_file(gh_spool_reader *reader, int64_t final_ns)
{
    gh_spool_header header = {0};
    if (pread(reader->descriptor, &header, sizeof header, 0) != sizeof header || header.end == 0) {
        if (final_ns)
            reader->to->summary.spool_failure = gh_name_intern("it could not be begun");
        return final_ns != 0;
    }
    if (!reader->serial) {
        reader->serial = ++reader->to->summary.process_count;
        reader->process = header.process;
    }
    int64_t now_ns = final_ns ? final_ns : gh_clock_ns();
    int lock_error = flock(reader->descriptor, LOCK_SH | LOCK_NB) == 0 ? 0 : errno;
    if (lock_error)
        reader->alive_ns = now_ns;
    bool is_last = !lock_error || final_ns;

    gh_timeline_switch_process(reader->to->timeline, reader->process, &reader->calls);
    size_t known_rings = reader->rings.count;
    read_once(reader, &header, is_last);
    if (reader->rings.count > known_rings)
        read_once(reader, &header, is_last);
    is_last |= reader->is_damaged;
    /* What is later than the start of this reading may have been missed on another thread. */
    gh_time_order_release(&reader->order, is_last ? INT64_MAX : now_ns, write_ordered, reader);
    if (is_last)
        sum_up(reader, &header, lock_error == EWOULDBLOCK && final_ns);
    gh_timeline_switch_process(reader->to->timeline, 0, &reader->calls);
    return is_last;
}

gh_status gh_spool_reader_read(gh_spool_reader *reader, gh_spool_destination *to, int64_t final_ns,
                               bool *is_done)
{
    reader->to = to;
    reader->descriptor = open(reader->path, O_RDWR | O_CLOEXEC);
    if (reader->descriptor < 0)
        return gh_fail(GH_ERR_IO, "cannot read '%s': %s", reader->path, strerror(errno));
    *is_done = read_open_file(reader, final_ns);
    close(reader->descriptor);
    if (*is_done)
        unlink(reader->path);
    return reader->status;
}

gh_spool_reader *gh_spool_reader_create(const char *path)
{
    gh_spool_reader *reader = calloc(1, sizeof *reader + strlen(path) + 1);
    if (reader) {
        reader->read_bytes = reader->freed_bytes = sizeof(gh_spool_header);
        reader->last_own_gpu = -1;
        memcpy(reader->path, path, strlen(path) + 1);
    }
    return reader;
}

void gh_spool_reader_destroy(gh_spool_reader *reader)
{
    free(reader->names.items);
    free(reader->stacks.items);
    free(reader->rings.items);
    free(reader->order.held.items);
    free(reader->calls);
    free(reader);
}
