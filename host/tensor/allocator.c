#include "tensor/allocator.h"

#include "base/status.h"
#include "trace/recorder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, size) ((void)(memory), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(memory, size) ((void)(memory), (void)(size))
#endif

enum {
    MIB = 1 << 20,
    SMALL_LIMIT_BYTES = MIB,
    SEGMENT_GRAIN_BYTES = 2 * MIB,
    SHARED_SEGMENT_BYTES = 20 * MIB, /* large blocks of up to half this size share segments */
    CACHE_ALLOWANCE_BYTES = 512 * MIB,
    MOST_POISONED_BYTES = 64 * MIB, /* of one block, so that a huge one that is never used stays free */
};

struct gh_segment {
    gh_segment *next;
    gh_block *first; /* stays first, since a block absorbs the one after it */
    gh_pool *pool;
    gh_block **tree; /* one of the pool's */
    int64_t size_bytes;
};

static atomic_int_least64_t last_allocation_id;

static int64_t next_allocation_id(void)
{
    return atomic_fetch_add_explicit(&last_allocation_id, 1, memory_order_relaxed) + 1;
}

static int64_t round_up(int64_t value, int64_t grain)
{
    return (value + grain - 1) / grain * grain;
}

/* Lets AddressSanitizer see a kernel stray outside its tensors. Does nothing in other builds. */
static void expose_to_sanitizer(const gh_device *device, const gh_block *block, int64_t usable_bytes)
{
    /* A graph still uses what its capture released. */
    if (device->backend->runs_on_host && !device->backend->is_dry && block->segment->pool->stream) {
        ASAN_POISON_MEMORY_REGION(block->memory, block->size_bytes);
        ASAN_UNPOISON_MEMORY_REGION(block->memory, usable_bytes);
    }
}

static _Thread_local int64_t release_ns; /* or 0 */

void gh_tensors_release_together(bool begins)
{
    release_ns = begins && gh_recorder_is_capturing() ? gh_clock_ns() : 0;
}

static void record(const gh_device *device, gh_event_kind kind, const gh_block *block)
{
    release_ns = kind == GH_EVENT_FREE ? release_ns : 0;
    gh_record(&(gh_event){.time_ns = release_ns ? release_ns : gh_clock_ns(),
                          .kind = kind,
                          .name = device->name,
                          .memory = {block->allocation_id, (int64_t)(uintptr_t)block->memory,
                                     block->requested_bytes, device->memory.allocated_bytes}});
}

void gh_allocator_record_live(gh_device *device)
{
    for (const gh_segment *segment = device->segments; segment; segment = segment->next)
        for (const gh_block *block = segment->first; block; block = block->after)
            if (!block->is_free && block->allocation_id)
                record(device, GH_EVENT_LIVE, block);
}

void gh_allocator_trim(gh_device *device)
{
    if (device->capturing)
        return;
    (void)gh_device_wait(device, NULL); /* A dead device runs nothing, so freeing is safe either way. */
    gh_allocator_note_idle(device);
    for (gh_segment **link = &device->segments; *link;) {
        gh_segment *segment = *link;
        gh_block *block = segment->first;
        gh_pool *pool = segment->pool;
        if (!block->is_free || block->after || !(pool->stream || pool->is_abandoned)) {
            link = &segment->next;
            continue;
        }
        *link = segment->next;
        gh_free_tree_remove(segment->tree, block);
        expose_to_sanitizer(device, block, block->size_bytes);
        device->backend->deallocate(device->state, block->memory, segment->size_bytes);
        device->memory.reserved_bytes -= segment->size_bytes;
        pool->reserved_bytes -= segment->size_bytes;
        if (pool->is_abandoned && pool->reserved_bytes == 0)
            free(pool);
        free(block);
        free(segment);
    }
}

void gh_pool_abandon(gh_device *device, gh_pool *pool)
{
    device->graph_bytes -= pool->reserved_bytes;
    pool->is_abandoned = true;
    if (pool->reserved_bytes == 0)
        free(pool);
}

static gh_status reserve(gh_device *device, int64_t size_bytes, void **memory)
{
    if (size_bytes > device->info.capacity_bytes - device->memory.reserved_bytes &&
        !device->memory.would_run_out)
        return GH_ERR_DEVICE_MEMORY;
    GH_TRY(device->backend->allocate(device->state, size_bytes, memory));
    /* No warm-up touches a graph's own memory, so the first replay would pay for its page faults. */
    if (device->capturing && device->backend->runs_on_host && !device->backend->is_dry)
        madvise(*memory, (size_t)size_bytes, MADV_POPULATE_WRITE);
    return GH_OK;
}

/* Gives a new segment's only block, which is not yet in the tree. */
static gh_status add_segment(gh_device *device, gh_block **tree, int64_t block_bytes, gh_block **out)
{
    bool is_shared = block_bytes > SMALL_LIMIT_BYTES && block_bytes <= SHARED_SEGMENT_BYTES / 2;
    int64_t size_bytes = is_shared ? SHARED_SEGMENT_BYTES : round_up(block_bytes, SEGMENT_GRAIN_BYTES);

    /* Ever larger requests leave segments behind that nothing fits. */
    if (device->memory.reserved_bytes - device->graph_bytes >
        2 * device->memory.highest_bytes + CACHE_ALLOWANCE_BYTES)
        gh_allocator_trim(device);
    void *memory;
    gh_status status = reserve(device, size_bytes, &memory);
    if (status == GH_ERR_DEVICE_MEMORY) {
        gh_allocator_trim(device);
        size_bytes = round_up(block_bytes, SEGMENT_GRAIN_BYTES);
        status = reserve(device, size_bytes, &memory);
    }
    if (status == GH_ERR_DEVICE_MEMORY && device->backend->is_dry) {
        device->memory.would_run_out = true;
        status = reserve(device, size_bytes, &memory);
    }
    if (status == GH_ERR_DEVICE_MEMORY)
        return gh_fail(status, "out of memory on %s: no room for %s more, with %s in use of %s%s",
                       gh_name_text(device->name), gh_bytes_text(block_bytes).text,
                       gh_bytes_text(device->memory.allocated_bytes).text,
                       gh_bytes_text(device->info.capacity_bytes).text,
                       device->backend->runs_on_host
                           ? ""
                           : "; use smaller sizes, release tensors sooner with gh.scope, or see with "
                             "nvidia-smi what else holds the GPU's memory");
    GH_TRY(status);

    gh_segment *segment = malloc(sizeof *segment);
    gh_block *block = malloc(sizeof *block);
    if (!segment || !block) {
        free(segment);
        free(block);
        device->backend->deallocate(device->state, memory, size_bytes);
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the allocator's records");
    }
    *segment = (gh_segment){device->segments, block, device->pool, tree, size_bytes};
    *block = (gh_block){.memory = memory,
                        .size_bytes = size_bytes,
                        .segment = segment,
                        .segment_serial = ++device->memory.system_allocations};
    device->segments = segment;
    device->memory.reserved_bytes += size_bytes;
    device->pool->reserved_bytes += size_bytes;
    device->graph_bytes += device->pool->stream ? 0 : size_bytes;
    expose_to_sanitizer(device, block, 0);
    *out = block;
    return GH_OK;
}

/* Returns what lies beyond size_bytes to the pool; without host memory for that, the block keeps it. */
static void cut(gh_block *block, int64_t size_bytes)
{
    gh_block *rest = block->size_bytes > size_bytes ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    memcpy(rest, block, offsetof(gh_block, storage)); /* The later fields are set when they come into use. */
    rest->memory += size_bytes;
    rest->size_bytes -= size_bytes;
    rest->is_free = true;
    rest->before = block;
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->size_bytes = size_bytes;
    gh_free_tree_insert(block->segment->tree, rest);
}

static void count_allocation(gh_device *device, int64_t size_bytes)
{
    gh_memory_stats *memory = &device->memory;
    memory->allocated_bytes += size_bytes;
    if (memory->allocated_bytes > memory->peak_bytes)
        memory->peak_bytes = memory->allocated_bytes;
    if (memory->allocated_bytes > memory->highest_bytes)
        memory->highest_bytes = memory->allocated_bytes;
}

static void absorb_next(gh_block *block)
{
    gh_block *next = block->after;
    block->size_bytes += next->size_bytes;
    block->after = next->after;
    if (block->after)
        block->after->before = block;
    free(next);
}

static void return_to_pool(gh_block *block)
{
    gh_block **tree = block->segment->tree;
    if (block->after && block->after->is_free) {
        gh_free_tree_remove(tree, block->after);
        absorb_next(block);
    }
    if (block->before && block->before->is_free) {
        block = block->before;
        gh_free_tree_remove(tree, block);
        absorb_next(block);
    }
    block->is_free = true;
    gh_free_tree_insert(tree, block);
}

static void return_all(gh_block **waiting)
{
    while (*waiting) {
        gh_block *block = *waiting;
        *waiting = block->next_waiting;
        return_to_pool(block);
    }
}

void gh_allocator_note_idle(gh_device *device)
{
    return_all(&device->fenced_blocks);
    return_all(&device->unfenced_blocks);
    device->fenced_streams = 0;
}

/* Takes back the blocks whose fences the other streams have passed, and fences those released since. */
static gh_status advance_fences(gh_device *device)
{
    const gh_backend *backend = device->backend;
    for (int32_t i = 0; i < device->stream_count; i++) {
        bool has_happened = true;
        if (device->fenced_streams >> i & 1)
            GH_TRY(backend->event_query(device->state, device->streams[i].fence, &has_happened));
        if (!has_happened)
            return GH_OK;
    }
    return_all(&device->fenced_blocks);

    uint64_t streams = device->fenced_streams = 0;
    for (const gh_block *block = device->unfenced_blocks; block; block = block->next_waiting)
        streams |= block->other_streams;
    for (int32_t i = 0; i < device->stream_count; i++) {
        gh_stream *stream = &device->streams[i];
        if (!(streams >> i & 1))
            continue;
        if (!stream->fence)
            GH_TRY(backend->event_create(device->state, &stream->fence));
        GH_TRY(backend->event_record(device->state, stream->fence, stream->handle));
    }
    device->fenced_streams = streams;
    device->fenced_blocks = device->unfenced_blocks;
    device->unfenced_blocks = NULL;
    return GH_OK;
}

gh_status gh_block_reserve(gh_device *device, int64_t size_bytes, gh_block **out)
{
    *out = NULL;
    if ((device->fenced_blocks || device->unfenced_blocks) && !device->capturing)
        GH_TRY(advance_fences(device));
    int64_t block_bytes = round_up(size_bytes ? size_bytes : 1, GH_ALIGNMENT_BYTES);
    gh_block **tree =
        block_bytes <= SMALL_LIMIT_BYTES ? &device->pool->small_blocks : &device->pool->large_blocks;
    gh_block *block = gh_free_tree_first_fit(*tree, block_bytes);
    if (block)
        gh_free_tree_remove(tree, block);
    else
        GH_TRY(add_segment(device, tree, block_bytes, &block));

    cut(block, block_bytes);
    block->is_free = false;
    block->other_streams = 0;
    block->requested_bytes = block->allocation_id = 0;
    expose_to_sanitizer(device, block, size_bytes);
    *out = block;
    return GH_OK;
}

gh_status gh_block_allocate(gh_device *device, int64_t size_bytes, gh_block **out)
{
    GH_TRY(gh_block_reserve(device, size_bytes, out));
    gh_block *block = *out;
    block->requested_bytes = size_bytes;
    block->allocation_id = next_allocation_id();
    if (device->poisons_memory) /* All ones is NaN in every floating type. */
        memset(block->memory, 0xff,
               (size_t)(size_bytes < MOST_POISONED_BYTES ? size_bytes : MOST_POISONED_BYTES));
    count_allocation(device, size_bytes);
    device->memory.allocations++;
    if (gh_recorder_is_capturing())
        record(device, GH_EVENT_ALLOCATE, block);
    return GH_OK;
}

const gh_block *gh_block_around(const gh_device *device, uint64_t address)
{
    for (const gh_segment *segment = device->segments; segment; segment = segment->next)
        if (address - (uintptr_t)segment->first->memory < (uint64_t)segment->size_bytes)
            for (const gh_block *block = segment->first; block; block = block->after)
                if (address - (uintptr_t)block->memory < (uint64_t)block->size_bytes)
                    return block;
    return NULL;
}

void gh_block_free(gh_device *device, gh_block *block)
{
    device->memory.allocated_bytes -= block->requested_bytes;
    if (gh_recorder_is_capturing() && block->allocation_id)
        record(device, GH_EVENT_FREE, block);
    expose_to_sanitizer(device, block, 0);
    block->allocation_id = 0;
    block->is_lent = false;
    if (block->other_streams) {
        block->next_waiting = device->unfenced_blocks;
        device->unfenced_blocks = block;
    } else {
        return_to_pool(block);
    }
}

gh_pool *gh_block_pool(const gh_block *block)
{
    return block ? block->segment->pool : NULL;
}

void gh_block_note_use(const gh_device *device, gh_block *block)
{
    const gh_stream *home = block ? block->segment->pool->stream : NULL;
    if (home && home != device->stream && !device->backend->runs_on_host)
        block->other_streams |= UINT64_C(1) << device->stream->number;
}

bool gh_block_is_shared_by_streams(const gh_device *device, const gh_block *block)
{
    const gh_stream *home = block->segment->pool->stream;
    return block->other_streams || (home && home != device->stream && !device->backend->runs_on_host);
}

gh_block gh_allocator_begin_transient(gh_device *device, int64_t size_bytes)
{
    gh_block transient = {.allocation_id = next_allocation_id(), .requested_bytes = size_bytes};
    count_allocation(device, size_bytes);
    if (size_bytes > 0 && gh_recorder_is_capturing())
        record(device, GH_EVENT_ALLOCATE, &transient);
    return transient;
}

void gh_allocator_end_transient(gh_device *device, const gh_block *transient)
{
    device->memory.allocated_bytes -= transient->requested_bytes;
    if (transient->requested_bytes > 0 && gh_recorder_is_capturing())
        record(device, GH_EVENT_FREE, transient);
}
