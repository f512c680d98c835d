/* Pairs a trace's releases with its allocations, and follows the total. */
#include "store/import/stage.h"

/* Where a trace has no addresses, a release ends the latest allocation of its size. */
typedef struct gh_live_block {
    struct gh_live_block *next;
    int64_t id, address_or_size;
    uint32_t device;
} live_block;

static live_block **bucket_of(const gh_live_memory *memory, int64_t address_or_size)
{
    return &memory->buckets[((uint64_t)address_or_size * UINT64_C(0x9E3779B97F4A7C15) >> 32) %
                            memory->bucket_count];
}

static void insert(gh_live_memory *memory, live_block *block)
{
    live_block **bucket = bucket_of(memory, block->address_or_size);
    block->next = *bucket;
    *bucket = block;
}

static bool make_room(gh_live_memory *memory)
{
    if (memory->count < memory->bucket_count)
        return true;
    size_t old_count = memory->bucket_count, count = old_count ? 2 * old_count : 1024;
    live_block **old = memory->buckets, **grown = (live_block **)calloc(count, sizeof(live_block *));
    if (!grown)
        return false;
    memory->buckets = grown;
    memory->bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        live_block *oldest = NULL;
        for (live_block *block = old[i], *next; block; oldest = block, block = next) {
            next = block->next;
            block->next = oldest;
        }
        for (live_block *next; oldest; oldest = next) {
            next = oldest->next;
            insert(memory, oldest);
        }
    }
    free((void *)old);
    return true;
}

/* The id of the allocation that a release ends, or 0. */
static int64_t release(gh_live_memory *memory, uint32_t device, int64_t address_or_size)
{
    for (live_block **link = bucket_of(memory, address_or_size); *link; link = &(*link)->next) {
        live_block *block = *link;
        if (block->device == device && block->address_or_size == address_or_size) {
            int64_t id = block->id;
            *link = block->next;
            free(block);
            memory->count--;
            return id;
        }
    }
    return 0;
}

bool gh_live_memory_add(gh_live_memory *memory, gh_importer *in, const gh_host_event *event, gh_owner owner)
{
    const gh_thread_id *thread = (const void *)gh_intern_key(&in->events->threads, event->thread);
    uint32_t device =
        gh_intern(&memory->devices, (int64_t[]){thread->process, event->name}, 2 * sizeof(int64_t));
    bool is_known =
        device && (device <= memory->device_bytes.count || GH_LIST_APPEND(memory->device_bytes, 0));
    int64_t bytes = event->memory.bytes, size_bytes = llabs(bytes), address = event->memory.address;
    live_block *block = is_known && bytes > 0 ? malloc(sizeof *block) : NULL;
    if (!is_known || !make_room(memory) || (bytes > 0 && !block)) {
        free(block);
        in->writer.out_of_memory = true;
        return false;
    }

    int64_t key = address == GH_NULL ? size_bytes : address, id = block ? 0 : release(memory, device, key);
    int64_t *total_bytes = &memory->device_bytes.items[device - 1], before = *total_bytes;
    *total_bytes =
        event->memory.total_bytes != GH_NULL ? event->memory.total_bytes : before + (block || id ? bytes : 0);
    if (!id) {
        id = ++memory->last_id;
        gh_run_file_add_allocation(in->writer.file, &(gh_allocation_row){id, block ? owner.op_id : GH_NULL,
                                                                         block ? owner.range_id : GH_NULL,
                                                                         event->name, address, size_bytes,
                                                                         block ? event->start_ns : GH_NULL,
                                                                         .end_ns = GH_NULL});
    }
    if (block) {
        *block = (live_block){.id = id, .address_or_size = key, .device = device};
        insert(memory, block);
        memory->count++;
    } else {
        gh_run_file_end_allocation(in->writer.file, id, event->start_ns);
    }
    if (event->is_gpu != in->events->has_gpu_memory)
        return false;
    memory->live_bytes += *total_bytes - before;
    return true;
}

void gh_live_memory_clear(gh_live_memory *memory)
{
    for (size_t i = 0; i < memory->bucket_count; i++) {
        for (live_block *block = memory->buckets[i], *next; block; block = next) {
            next = block->next;
            free(block);
        }
    }
    free((void *)memory->buckets);
    free(memory->device_bytes.items);
    gh_intern_clear(&memory->devices);
}
