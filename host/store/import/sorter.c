#include "store/import/sorter.h"

#include "base/interrupt.h"
#include "base/list.h"
#include "base/status.h"
#include "base/write_all.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { BUFFER_BYTES = 4 << 20, WRITE_BYTES = 64 << 10 };

/* A sorted stretch of the file, and the part of the buffer through which it is read. */
typedef struct run {
    off_t next_offset, end_offset;
    char *window, *at, *end;
} run;

/* An entry is a key and then a record. */
struct gh_sorter {
    const char *folder;
    size_t entry_bytes, capacity, count, taken, window_bytes;
    char *buffer;
    const char **order, **spare; /* the buffer's entries, and room to merge them */
    int descriptor;
    off_t file_bytes;
    GH_LIST(run) runs; /* while reading, a heap */
    bool is_reading;
};

static inline int compare(const char *a, const char *b)
{
    const int64_t *x = (const int64_t *)(const void *)a, *y = (const int64_t *)(const void *)b;
    for (int i = 0; i < 3; i++)
        if (x[i] != y[i])
            return x[i] < y[i] ? -1 : 1;
    return 0;
}

/* A merge sort, since traces are mostly in order already. */
static void sort_entries(const char **entries, const char **spare, size_t count)
{
    if (count < 2)
        return;
    size_t half = count / 2, left = 0, right = half, out = 0;
    sort_entries(entries, spare, half);
    sort_entries(entries + half, spare, count - half);
    if (compare(entries[half - 1], entries[half]) <= 0)
        return;
    memcpy(spare, entries, half * sizeof *spare);
    while (left < half)
        entries[out++] =
            right < count && compare(entries[right], spare[left]) < 0 ? entries[right++] : spare[left++];
}

static gh_status fail_file(const gh_sorter *sorter)
{
    return gh_fail(GH_ERR_IO, "cannot use a temporary file in '%s': %s", sorter->folder, strerror(errno));
}

static gh_status spill(gh_sorter *sorter)
{
    GH_TRY(gh_interrupt_check());
    if (sorter->descriptor < 0) {
        char path[PATH_MAX + 16];
        snprintf(path, sizeof path, "%s/sort-XXXXXX", sorter->folder);
        sorter->descriptor = mkostemp(path, O_CLOEXEC);
        if (sorter->descriptor < 0)
            return fail_file(sorter);
        unlink(path);
    }
    sort_entries(sorter->order, sorter->spare, sorter->count);
    run spilled = {.next_offset = sorter->file_bytes};
    char block[WRITE_BYTES];
    for (size_t i = 0; i < sorter->count;) {
        size_t used = 0;
        for (; i < sorter->count && used + sorter->entry_bytes <= sizeof block; used += sorter->entry_bytes)
            memcpy(block + used, sorter->order[i++], sorter->entry_bytes);
        if (!gh_write_all(sorter->descriptor, sorter->file_bytes, block, used))
            return fail_file(sorter);
        sorter->file_bytes += (off_t)used;
    }
    spilled.end_offset = sorter->file_bytes;
    sorter->count = 0;
    if (sorter->runs.count == sorter->capacity || !GH_LIST_APPEND(sorter->runs, spilled))
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to sort so many events");
    return GH_OK;
}

gh_status gh_sorter_add(gh_sorter *sorter, gh_sort_key key, const void *record)
{
    if (sorter->count == sorter->capacity)
        GH_TRY(spill(sorter));
    char *entry = sorter->buffer + sorter->count * sorter->entry_bytes;
    memcpy(entry, &key, sizeof key);
    memcpy(entry + sizeof key, record, sorter->entry_bytes - sizeof key);
    sorter->order[sorter->count++] = entry;
    return GH_OK;
}

static gh_status refill(gh_sorter *sorter, run *from)
{
    size_t left = (size_t)(from->end_offset - from->next_offset);
    size_t wanted = left < sorter->window_bytes ? left : sorter->window_bytes;
    errno = EIO; /* for a short read */
    if (pread(sorter->descriptor, from->window, wanted, from->next_offset) != (ssize_t)wanted)
        return fail_file(sorter);
    from->next_offset += (off_t)wanted;
    from->at = from->window;
    from->end = from->window + wanted;
    return gh_interrupt_check();
}

static bool comes_first(const run *a, const run *b)
{
    int order = compare(a->at, b->at);
    return order ? order < 0 : a->end_offset < b->end_offset;
}

static void sift_down(run *heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && comes_first(&heap[child + 1], &heap[child]);
        if (!comes_first(&heap[child], &heap[at]))
            return;
        run parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static gh_status begin_merge(gh_sorter *sorter)
{
    GH_TRY(spill(sorter));
    sorter->window_bytes = sorter->capacity / sorter->runs.count * sorter->entry_bytes;
    for (size_t i = sorter->runs.count; i-- > 0;) {
        sorter->runs.items[i].window = sorter->buffer + i * sorter->window_bytes;
        GH_TRY(refill(sorter, &sorter->runs.items[i]));
        sift_down(sorter->runs.items, sorter->runs.count, i);
    }
    return GH_OK;
}

static gh_status advance_merge(gh_sorter *sorter)
{
    run *first = sorter->runs.items;
    first->at += sorter->entry_bytes;
    if (first->at == first->end && first->next_offset == first->end_offset)
        *first = sorter->runs.items[--sorter->runs.count];
    else if (first->at == first->end)
        GH_TRY(refill(sorter, first));
    sift_down(first, sorter->runs.count, 0);
    return GH_OK;
}

gh_status gh_sorter_next(gh_sorter *sorter, const void **record)
{
    *record = NULL;
    if (sorter->runs.count)
        GH_TRY(sorter->is_reading ? advance_merge(sorter) : begin_merge(sorter));
    else if (!sorter->is_reading)
        sort_entries(sorter->order, sorter->spare, sorter->count);
    sorter->is_reading = true;
    if (sorter->runs.count)
        *record = sorter->runs.items[0].at + sizeof(gh_sort_key);
    else if (sorter->taken < sorter->count)
        *record = sorter->order[sorter->taken++] + sizeof(gh_sort_key);
    return GH_OK;
}

gh_status gh_sorter_create(const char *folder, size_t record_bytes, gh_sorter **out)
{
    size_t entry_bytes = sizeof(gh_sort_key) + record_bytes, capacity = BUFFER_BYTES / entry_bytes;
    gh_sorter *sorter = malloc(sizeof *sorter);
    if (sorter)
        *sorter = (gh_sorter){.folder = folder,
                              .entry_bytes = entry_bytes,
                              .capacity = capacity,
                              .buffer = malloc(BUFFER_BYTES),
                              .order = calloc(capacity, sizeof *sorter->order),
                              .spare = calloc(capacity / 2, sizeof *sorter->spare),
                              .descriptor = -1};
    *out = sorter && sorter->buffer && sorter->order && sorter->spare ? sorter : NULL;
    if (*out)
        return GH_OK;
    gh_sorter_destroy(sorter);
    return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to sort events");
}

void gh_sorter_destroy(gh_sorter *sorter)
{
    if (!sorter)
        return;
    if (sorter->descriptor >= 0)
        close(sorter->descriptor);
    free(sorter->buffer);
    free((void *)sorter->order);
    free((void *)sorter->spare);
    free(sorter->runs.items);
    free(sorter);
}
