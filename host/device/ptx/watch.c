/* Records accesses in the shadow. It lets the plainly harmless ones pass, and leaves the rest to races.c. */
#include "device/ptx/races.h"

#define INLINE static inline __attribute__((always_inline))

/* What the loops over lanes need, copied so that it can stay in registers. */
typedef struct view {
    const ptx_check *check;
    const ptx_warp *warp;
    const uint32_t *known;
    const ptx_page *page;
    ptx_stamp *writes, *atomics, *reads;
    uint32_t start_time, shift;
    bool is_shared;
} view;

INLINE bool is_ordered(const view *v, ptx_stamp earlier, ptx_stamp own)
{
    return is_plainly_ordered(v->warp, v->known, earlier, thread_in(own), v->is_shared);
}

INLINE void watch_read(const view *v, unsigned lane, uint32_t cell, ptx_stamp own)
{
    ptx_stamp write = v->writes ? v->writes[cell] : 0, *reads = &v->reads[2 * cell];
    if (__builtin_expect(
            !is_ordered(v, write, own) || (v->atomics && v->atomics[cell]) ||
                (v->is_shared && (kind_in(write) == STAMP_PENDING || time_in(write) < v->start_time)),
            0))
        gh_ptx_check_read(v->check, lane, v->page, cell, kind_in(own) == STAMP_STRONG);
    if (is_ordered(v, reads[0], own))
        reads[0] = own;
    else if (warp_in(reads[0]) != warp_in(own) || warp_in(reads[1]) == warp_in(own) ||
             is_ordered(v, reads[1], own))
        reads[1] = own;
}

/* `data` is NULL for an atomic. */
INLINE void watch_write(const view *v, unsigned lane, uint32_t cell, ptx_stamp own, const char *memory,
                        const char *data)
{
    bool is_strong = kind_in(own) == STAMP_STRONG;
    ptx_stamp write = v->writes ? v->writes[cell] : 0;
    bool is_clear =
        is_ordered(v, write, own) && (is_strong || !v->atomics || !v->atomics[cell]) &&
        !(v->is_shared && (kind_in(write) == STAMP_PENDING || (!data && time_in(write) < v->start_time))) &&
        (!v->reads || (is_ordered(v, v->reads[2 * cell], own) && is_ordered(v, v->reads[2 * cell + 1], own)));
    if (__builtin_expect(!is_clear, 0) &&
        gh_ptx_check_write(v->check, lane, v->page, cell,
                           data && memcmp(memory, data, 1U << v->shift) == 0) &&
        kind_in(own) == STAMP_PLAIN)
        own |= stamp_of(0, 0, STAMP_SEVERAL, 0);
    if (is_strong) {
        v->atomics[cell] = own; // NOLINT(clang-analyzer-core.NullDereference)
        return;
    }
    v->writes[cell] = own; // NOLINT(clang-analyzer-core.NullDereference)
    if (v->atomics)
        v->atomics[cell] = 0;
    if (v->reads)
        v->reads[2 * cell] = v->reads[2 * cell + 1] = 0;
}

INLINE view view_of(const ptx_check *c, uint64_t address, bool is_shared, bool is_read)
{
    ptx_block *block = c->warp->block;
    if (is_shared && !block->pages[address / PAGE_BYTES])
        block->pages[address / PAGE_BYTES] = gh_ptx_page_create(block->worker);
    ptx_page *page =
        is_shared ? block->pages[address / PAGE_BYTES] : gh_ptx_lock_page(block->worker, address);
    ptx_stamp **needed = is_read ? &page->reads : c->access->is_strong ? &page->atomics : &page->writes;
    if (!*needed || c->access->size_bytes < 1U << page->shift)
        gh_ptx_page_prepare(block->worker, page, c->access->size_bytes, needed);
    return (view){c,           c->warp,           c->warp->known.times, page,     page->writes, page->atomics,
                  page->reads, block->start_time, page->shift,          is_shared};
}

/* Goes on while the lanes stay in the first one's page, and returns the rest. */
INLINE uint32_t watch_page(const view *v, uint32_t mask, ptx_stamp first_lane, uint64_t base, bool is_read,
                           bool is_one_cell)
{
    const ptx_access *access = v->check->access;
    const uint32_t size_bytes = access->size_bytes, cells = is_one_cell ? 1 : size_bytes >> v->shift;
    const uint64_t page_start = access->addresses[__builtin_ctz(mask)] / PAGE_BYTES * PAGE_BYTES;
    const bool is_atomic = access->action == ACTION_ATOMIC;
    char *const all_data = access->data;
    for (; mask; mask &= mask - 1) {
        unsigned lane = __builtin_ctz(mask);
        uint64_t offset = access->addresses[lane] - page_start;
        if (offset >= PAGE_BYTES)
            break;
        char *memory = host_pointer(base + page_start + offset), *data = all_data + lane * size_bytes;
        for (uint32_t at = 0, cell = (uint32_t)offset >> v->shift; at < cells; at++, cell++)
            if (is_read)
                watch_read(v, lane, cell, first_lane + lane);
            else
                watch_write(v, lane, cell, first_lane + lane, memory + (at << v->shift),
                            is_atomic ? NULL : data + (at << v->shift));
        if (!is_read && is_atomic)
            gh_ptx_apply_atomic(access, lane, memory);
        else if (!is_read)
            copy_bytes(memory, data, size_bytes);
    }
    return mask;
}

INLINE void watch(const ptx_check *c, uint32_t mask, uint64_t base, bool is_shared, bool is_read)
{
    const ptx_access *access = c->access;
    const ptx_instruction *i = access->instruction;
    ptx_stamp_kind kind = access->is_strong || i->is_peek ? STAMP_STRONG
                          : access->action == ACTION_COPY ? STAMP_PENDING
                                                          : STAMP_PLAIN;
    ptx_stamp first_lane = stamp_of(c->warp->block->now, (uint32_t)(i - c->warp->kernel->code.items), kind,
                                    thread_of(c->warp, 0));
    while (mask) {
        const view v = view_of(c, access->addresses[__builtin_ctz(mask)], is_shared, is_read);
        mask = access->size_bytes == 1U << v.shift ? watch_page(&v, mask, first_lane, base, is_read, true)
                                                   : watch_page(&v, mask, first_lane, base, is_read, false);
    }
}

/* Of neighbouring lanes that read one address, the first and the last stand for all. */
static uint32_t without_repeats(const ptx_access *access, uint32_t mask)
{
    if (access->addresses[0] != access->addresses[1])
        return mask;
    uint32_t as_next = 0;
#pragma GCC unroll 1
    for (unsigned lane = 0; lane < LANES; lane++)
        as_next |= (uint32_t)(access->addresses[lane] == access->addresses[lane + 1]) << lane;
    as_next &= mask & mask >> 1;
    return mask & ~(as_next & as_next << 1);
}

VECTORISED void gh_ptx_watch(ptx_warp *warp, const ptx_access *access, uint32_t mask,
                             const ptx_region *region, uint64_t base)
{
    const ptx_check c = {warp, access, region};
    bool is_read = access->action == ACTION_READ, is_shared = region->space == SPACE_SHARED;
    warp->block->is_stamped = true;
    if (is_read && !warp->knows_lanes)
        mask = without_repeats(access, mask);
    if (is_shared && is_read)
        watch(&c, mask, base, true, true);
    else if (is_shared)
        watch(&c, mask, base, true, false);
    else if (is_read)
        watch(&c, mask, base, false, true);
    else
        watch(&c, mask, base, false, false);
    if (!is_shared)
        gh_ptx_unlock_page(warp->block->worker);
}

void gh_ptx_finish_copy(ptx_warp *warp, const ptx_copy *copy, uint32_t time)
{
    ptx_page *page = warp->block->pages[copy->address / PAGE_BYTES];
    for (uint32_t byte = 0; byte < copy->size_bytes; byte += 1U << page->shift) {
        ptx_stamp *write = &page->writes[(copy->address % PAGE_BYTES + byte) >> page->shift];
        if (kind_in(*write) == STAMP_PENDING)
            *write = stamp_of(time ? time : time_in(*write), instruction_in(*write), STAMP_PLAIN,
                              thread_of(warp, copy->lane));
    }
    warp->block->is_stamped = true;
}
