#include "inject/spool_writer.h"

#include "base/list.h"
#include "base/packing.h"
#include "base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, LEAST_WINDOW_BYTES = 64 << 10, MOST_WINDOW_BYTES = 1 << 20 };

typedef struct lent_ring {
    gh_ring *ring;
    bool is_free;
} lent_ring;

static struct {
    pthread_mutex_t lock;
    int saved_errno, saved_cancel_state; /* of the thread that has the lock */
    char path[PATH_MAX + 64];
    gh_spool_header *header;
    char *window; /* the part of the file to which records go */
    size_t window_start, window_bytes;
    _Atomic(gh_name) last_name;
    gh_stack_id last_stack;
    GH_LIST(lent_ring) rings;
} spool;

static void lock(void)
{
    int saved_errno = errno;
    pthread_mutex_lock(&spool.lock);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &spool.saved_cancel_state);
    spool.saved_errno = saved_errno;
}

static gh_status unlock(void)
{
    int saved_errno = spool.saved_errno, cancel_state = spool.saved_cancel_state;
    pthread_mutex_unlock(&spool.lock);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return spool.header->error ? gh_fail(GH_ERR_IO, "the spool file cannot grow") : GH_OK;
}

/* Takes the disk space first: a store into a mapping on a full disk would be a SIGBUS, as growing past the
 * limit would be a SIGXFSZ. NULL, with errno, on failure. */
static void *map(size_t start, size_t size_bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && start + size_bytes > limit.rlim_cur) {
        errno = EFBIG;
        return NULL;
    }
    int descriptor = open(spool.path, O_RDWR | O_CLOEXEC), error = descriptor < 0 ? errno : EINTR;
    while (error == EINTR)
        error = posix_fallocate(descriptor, (off_t)start, (off_t)size_bytes);
    size_t lead = start % PAGE_BYTES;
    char *mapped = error ? MAP_FAILED
                         : mmap(NULL, lead + size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor,
                                (off_t)(start - lead));
    error = error ? error : errno;
    if (descriptor >= 0)
        close(descriptor);
    if (mapped != MAP_FAILED)
        madvise(mapped, lead + size_bytes, MADV_POPULATE_WRITE); /* Cheaper than a fault for each page. */
    errno = error;
    return mapped == MAP_FAILED ? NULL : mapped + lead;
}

/* The functions from here to write_stacks() need the lock. */

/* Room for a record with at most this payload, or NULL. */
static gh_spool_record *begin_record(size_t payload_bytes)
{
    size_t end = spool.header->end, size_bytes = gh_spool_record_bytes(payload_bytes);
    if (spool.header->error)
        return NULL;
    if (end + size_bytes > spool.window_start + spool.window_bytes) {
        size_t lead = spool.window_start % PAGE_BYTES;
        if (spool.window)
            munmap(spool.window - lead, lead + spool.window_bytes);
        spool.window_start = end;
        spool.window_bytes = size_bytes + (end < MOST_WINDOW_BYTES ? LEAST_WINDOW_BYTES : MOST_WINDOW_BYTES);
        if (!(spool.window = map(end, spool.window_bytes))) {
            spool.header->error = errno;
            return NULL;
        }
    }
    return (gh_spool_record *)(spool.window + (end - spool.window_start));
}

static void end_record(gh_spool_record *room, gh_spool_record record)
{
    *room = record;
    spool.header->end += gh_spool_record_bytes(record.payload_bytes);
}

static void write_record(gh_spool_record record, const void *payload, size_t payload_bytes)
{
    gh_spool_record *room = begin_record(payload_bytes);
    if (!room)
        return;
    if (payload_bytes > 0)
        memcpy(room + 1, payload, payload_bytes);
    record.payload_bytes = (uint32_t)payload_bytes;
    end_record(room, record);
}

static void write_names(gh_name last)
{
    for (; spool.last_name < last; spool.last_name++) {
        const char *text = gh_name_text(spool.last_name + 1);
        write_record((gh_spool_record){.kind = GH_SPOOL_NAME}, text, strlen(text) + 1);
    }
}

static void write_stacks(gh_stack_id last)
{
    while (spool.last_stack < last) {
        size_t count;
        const gh_frame *frames = gh_stack_frames(++spool.last_stack, &count);
        for (size_t i = 0; i < count; i++)
            write_names(frames[i].module);
        write_record((gh_spool_record){.kind = GH_SPOOL_STACK}, frames, count * sizeof *frames);
    }
}

/* A flock lasts while anything maps its file, and this mapping ends with the program and goes to no child. */
static bool create_locked(void)
{
    int descriptor = open(spool.path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return false;
    flock(descriptor, LOCK_EX);
    void *holder = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    return holder != MAP_FAILED && madvise(holder, PAGE_BYTES, MADV_DONTFORK) == 0;
}

bool gh_spool_open(const char *folder)
{
    gh_name inherited = spool.last_name;
    memset(&spool, 0, sizeof spool);
    pthread_mutex_init(&spool.lock, NULL);
    snprintf(spool.path, sizeof spool.path, "%s/%020" PRId64 "-%d" GH_SPOOL_ENDING, folder, gh_clock_ns(),
             getpid());
    if (!create_locked() || !(spool.header = map(0, sizeof *spool.header)))
        return false;
    spool.header->process = getpid();
    spool.header->end = sizeof *spool.header;
    gh_spool_publish(inherited);
    return true;
}

gh_spool_header *gh_spool_own_header(void)
{
    return spool.header;
}

void gh_spool_publish(gh_name name)
{
    if (name <= spool.last_name)
        return;
    lock();
    write_names(name);
    unlock();
}

void gh_spool_note(gh_spool_kind kind, int32_t thread, const char *text)
{
    gh_name name = gh_name_intern(text);
    lock();
    write_names(name);
    write_record((gh_spool_record){.kind = kind, .thread = thread, .id = name}, NULL, 0);
    unlock();
}

gh_status gh_spool_write(void *unused, int32_t thread, const gh_event *events, size_t count)
{
    lock();
    for (size_t i = 0; i < count; i++)
        write_stacks(events[i].stack);
    gh_spool_record *room = begin_record(count * GH_PACKED_EVENT_MAX_BYTES);
    if (room) {
        size_t payload_bytes = gh_pack_events(room + 1, events, count);
        end_record(room, (gh_spool_record){GH_SPOOL_EVENTS, (uint32_t)payload_bytes, thread, 0});
    }
    return unlock();
}

gh_status gh_spool_write_activity(const gh_activity *activity)
{
    lock();
    write_names(activity->name);
    write_names(activity->node_ranges);
    write_record((gh_spool_record){.kind = GH_SPOOL_ACTIVITY}, activity, sizeof *activity);
    return unlock();
}

/* Maps the payload of the record that is about to be written. */
static gh_ring *map_ring(size_t size_bytes)
{
    gh_ring *ring =
        GH_LIST_GROW(spool.rings) ? map(spool.header->end + sizeof(gh_spool_record), size_bytes) : NULL;
    if (!ring) {
        spool.header->error = errno;
        return NULL;
    }
    spool.rings.items[spool.rings.count++].ring = ring;
    return ring;
}

gh_ring *gh_spool_take_ring(int32_t thread)
{
    lock();
    uint32_t id = 0;
    while (id < spool.rings.count && !spool.rings.items[id].is_free)
        id++;
    bool is_new = id == spool.rings.count;
    gh_spool_record *room = begin_record(0);
    size_t payload_bytes = is_new ? gh_ring_bytes(GH_RING_EVENTS) : 0;
    gh_ring *ring = !room ? NULL : is_new ? map_ring(payload_bytes) : spool.rings.items[id].ring;
    if (ring) {
        spool.rings.items[id].is_free = false;
        end_record(room, (gh_spool_record){GH_SPOOL_RING, (uint32_t)payload_bytes, thread, id});
    } else {
        spool.header->dropped++;
    }
    unlock();
    return ring;
}

void gh_spool_give_back_ring(gh_ring *ring)
{
    lock();
    for (size_t i = 0; i < spool.rings.count; i++)
        spool.rings.items[i].is_free |= spool.rings.items[i].ring == ring;
    unlock();
}
