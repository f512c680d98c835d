#include "tensor/allocator.h"

#include "base/status.h"
#include "trace/recorder.h"

#include <stdlib.h>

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
};

struct gh_segment {
    gh_segment *next;
    gh_block *first; /* stays first, since a block absorbs the one after it */
    gh_block **pool;
    int64_t size_bytes;
};

static atomic_int_least64_t last_allocation_id;

static int64_t round_up(int64_t value, int64_t grain)
{
    return (value + grain - 1) / grain * grain;
}

/* Lets AddressSanitizer see a kernel stray outside its tensors. Does nothing in other builds. */
static void expose_to_sanitizer(const gh_device *device, const gh_block *block, int64_t usable_bytes)
{
    if (!device->backend->runs_on_host)
        return;
    ASAN_POISON_MEMORY_REGION(block->memory, block->size_bytes);
    ASAN_UNPOISON_MEMORY_REGION(block->memory, usable_bytes);
}

static void record(const gh_device *device, gh_event_kind kind, const gh_block *block)
{
    gh_record(&(gh_event){.time_ns = gh_clock_ns(),
                          .kind = kind,
                          .name = device->name,
                          .memory = {block->allocation_id, (int64_t)(uintptr_t)block->memory,
                                     block->requested_bytes, device->memory.allocated_bytes}});
}

void gh_device_record_live_memory(gh_device *device)
{
    for (const gh_segment *segment = device->segments; segment; segment = segment->next)
        for (const gh_block *block = segment->first; block; block = block->after)
            if (!block->is_free)
                record(device, GH_EVENT_LIVE, block);
}

void gh_allocator_trim(gh_device *device)
{
    (void)gh_device_wait(device); /* A dead device runs nothing, so freeing is safe either way. */
    for (gh_segment **link = &device->segments; *link;) {
        gh_segment *segment = *link;
        gh_block *block = segment->first;
        if (!block->is_free || block->after) {
            link = &segment->next;
            continue;
        }
        *link = segment->next;
        gh_free_tree_remove(segment->pool, block);
        expose_to_sanitizer(device, block, block->size_bytes);
        device->backend->deallocate(device->state, block->memory, segment->size_bytes);
        device->memory.reserved_bytes -= segment->size_bytes;
        free(block);
        free(segment);
    }
}

static gh_status reserve(gh_device *device, int64_t size_bytes, void **memory)
{
    if (size_bytes > device->info.capacity_bytes - device->memory.reserved_bytes)
        return GH_ERR_DEVICE_MEMORY;
    return device->backend->allocate(device->state, size_bytes, memory);
}

/* Gives a new segment's only block, which is not yet in the pool. */
static gh_status add_segment(gh_device *device, gh_block **pool, int64_t block_bytes, gh_block **out)
{
    bool is_shared = block_bytes > SMALL_LIMIT_BYTES && block_bytes <= SHARED_SEGMENT_BYTES / 2;
    int64_t size_bytes = is_shared ? SHARED_SEGMENT_BYTES : round_up(block_bytes, SEGMENT_GRAIN_BYTES);

    /* Ever larger requests leave segments behind that nothing fits. */
    if (device->memory.reserved_bytes > 2 * device->most_allocated_bytes + CACHE_ALLOWANCE_BYTES)
        gh_allocator_trim(device);
    void *memory;
    gh_status status = reserve(device, size_bytes, &memory);
    if (status == GH_ERR_DEVICE_MEMORY) {
        gh_allocator_trim(device);
        status = reserve(device, size_bytes, &memory);
    }
    if (status == GH_ERR_DEVICE_MEMORY)
        return gh_fail(status, "out of memory on %s: no room for %s more, with %s in use of %s",
                       gh_name_text(device->name), gh_bytes_text(block_bytes).text,
                       gh_bytes_text(device->memory.allocated_bytes).text,
                       gh_bytes_text(device->info.capacity_bytes).text);
    GH_TRY(status);

    gh_segment *segment = malloc(sizeof *segment);
    gh_block *block = malloc(sizeof *block);
    if (!segment || !block) {
        free(segment);
        free(block);
        device->backend->deallocate(device->state, memory, size_bytes);
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the allocator's records");
    }
    *segment = (gh_segment){device->segments, block, pool, size_bytes};
    *block = (gh_block){.memory = memory,
                        .size_bytes = size_bytes,
                        .segment = segment,
                        .segment_serial = ++device->memory.system_allocations};
    device->segments = segment;
    device->memory.reserved_bytes += size_bytes;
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
    *rest = *block;
    rest->memory += size_bytes;
    rest->size_bytes -= size_bytes;
    rest->is_free = true;
    rest->before = block;
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->size_bytes = size_bytes;
    gh_free_tree_insert(block->segment->pool, rest);
}

static void count_allocation(gh_device *device, int64_t size_bytes)
{
    gh_memory_stats *memory = &device->memory;
    memory->allocations++;
    memory->allocated_bytes += size_bytes;
    if (memory->allocated_bytes > memory->peak_bytes)
        memory->peak_bytes = memory->allocated_bytes;
    if (memory->allocated_bytes > device->most_allocated_bytes)
        device->most_allocated_bytes = memory->allocated_bytes;
}

gh_status gh_block_allocate(gh_device *device, int64_t size_bytes, gh_block **out)
{
    *out = NULL;
    int64_t block_bytes = round_up(size_bytes ? size_bytes : 1, GH_ALIGNMENT_BYTES);
    gh_block **pool =
        block_bytes <= SMALL_LIMIT_BYTES ? &device->stream->small_pool : &device->stream->large_pool;
    gh_block *block = gh_free_tree_first_fit(*pool, block_bytes);
    if (block)
        gh_free_tree_remove(pool, block);
    else
        GH_TRY(add_segment(device, pool, block_bytes, &block));

    cut(block, block_bytes);
    block->is_free = false;
    block->requested_bytes = size_bytes;
    block->allocation_id = atomic_fetch_add_explicit(&last_allocation_id, 1, memory_order_relaxed) + 1;
    expose_to_sanitizer(device, block, size_bytes);
    count_allocation(device, size_bytes);
    if (gh_recorder_is_capturing())
        record(device, GH_EVENT_ALLOCATE, block);
    *out = block;
    return GH_OK;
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

void gh_block_free(gh_device *device, gh_block *block)
{
    device->memory.allocated_bytes -= block->requested_bytes;
    if (gh_recorder_is_capturing())
        record(device, GH_EVENT_FREE, block);
    expose_to_sanitizer(device, block, 0);

    gh_block **pool = block->segment->pool;
    if (block->after && block->after->is_free) {
        gh_free_tree_remove(pool, block->after);
        absorb_next(block);
    }
    if (block->before && block->before->is_free) {
        block = block->before;
        gh_free_tree_remove(pool, block);
        absorb_next(block);
    }
    block->is_free = true;
    gh_free_tree_insert(pool, block);
}
