/* Pairs a trace's releases with its allocations, and follows the total. */
#include "base/status.h"
#include "store/import/stage.h"

#include <inttypes.h>
#include <stdio.h>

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

static gh_name name_of_device(const gh_staged_events *events, const gh_thread_id *thread,
                              const gh_host_event *event)
{
    char name[256];
    snprintf(name, sizeof name, "%.100s%s%.50s:%" PRId64, gh_name_text((gh_name)thread->merged),
             thread->merged ? " " : "", gh_name_text(events->gpu_kind), event->correlation);
    return gh_name_intern(event->is_gpu ? name : "cpu");
}

bool gh_live_memory_add(gh_live_memory *memory, gh_importer *in, const gh_host_event *event, gh_owner owner)
{
    const gh_thread_id *thread = (const void *)gh_intern_key(&in->events->threads, event->thread);
    uint32_t device =
        gh_intern(&memory->devices, (int64_t[]){thread->process, event->is_gpu ? event->correlation : -1},
                  2 * sizeof(int64_t));
    bool is_known =
        device &&
        (device <= memory->totals.count ||
         GH_LIST_APPEND(memory->totals,
                        ((struct gh_device_memory){.name = name_of_device(in->events, thread, event)})));
    int64_t bytes = event->memory.bytes, size_bytes = llabs(bytes), address = event->memory.address;
    live_block *block = is_known && bytes > 0 ? malloc(sizeof *block) : NULL;
    if (!is_known || !make_room(memory) || (bytes > 0 && !block)) {
        free(block);
        in->writer.out_of_memory = true;
        return false;
    }

    int64_t key = address == GH_NULL ? size_bytes : address, id = block ? 0 : release(memory, device, key);
    struct gh_device_memory *total = &memory->totals.items[device - 1];
    int64_t before = total->live_bytes;
    total->live_bytes =
        event->memory.total_bytes != GH_NULL ? event->memory.total_bytes : before + (block || id ? bytes : 0);
    /* A first event that is a release shows how much there was before it. */
    int64_t highest = gh_larger(total->live_bytes,
                                event->memory.total_bytes != GH_NULL ? total->live_bytes - bytes : before);
    total->peak_bytes = gh_larger(total->peak_bytes, highest);
    if (!id) {
        id = ++memory->last_id;
        gh_run_file_add_allocation(in->writer.file, &(gh_allocation_row){id, block ? owner.op_id : GH_NULL,
                                                                         block ? owner.range_id : GH_NULL,
                                                                         total->name, address, size_bytes,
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
    memory->highest_bytes = memory->live_bytes - before + highest;
    memory->live_bytes += total->live_bytes - before;
    return true;
}

gh_status gh_live_memory_write_peaks(const gh_live_memory *memory, sqlite3 *stage)
{
    for (size_t i = 0; i < memory->totals.count; i++)
        GH_TRY(gh_stage_format(stage, "INSERT INTO device_peaks VALUES (%Q, %lld)",
                               gh_name_text(memory->totals.items[i].name),
                               (long long)memory->totals.items[i].peak_bytes));
    return GH_OK;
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
    free(memory->totals.items);
    gh_intern_clear(&memory->devices);
}
