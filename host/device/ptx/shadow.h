/* The latest accesses to each piece of memory that a kernel may write. */
#pragma once
#include "device/ptx/machine.h"

typedef enum ptx_stamp_kind {
    STAMP_PLAIN,
    STAMP_STRONG,
    STAMP_SEVERAL, /* the last of several unordered writes of one value */
    STAMP_PENDING, /* an asynchronous copy */
} ptx_stamp_kind;

/* An access: from the top, its time, its instruction, its kind and its thread. 0 is none. */
typedef uint64_t ptx_stamp;

static inline ptx_stamp stamp_of(uint32_t time, uint32_t instruction, ptx_stamp_kind kind, uint32_t thread)
{
    return (uint64_t)time << 32 | instruction << 12 | kind << 10 | thread;
}

// clang-format off
static inline uint32_t time_in(ptx_stamp stamp) { return (uint32_t)(stamp >> 32); }
static inline uint32_t instruction_in(ptx_stamp stamp) { return (uint32_t)stamp >> 12; }
static inline ptx_stamp_kind kind_in(ptx_stamp stamp) { return stamp >> 10 & 3; }
static inline uint32_t thread_in(ptx_stamp stamp) { return stamp & 1023; }
static inline uint32_t warp_in(ptx_stamp stamp) { return thread_in(stamp) / LANES; }
// clang-format on

/* A page has a cell for each 2^shift bytes, as few as its narrowest access allows. */
struct ptx_page {
    atomic_bool is_locked;
    uint8_t shift;
    /* Each is NULL until it is needed. The second has strong writes, and the last two stamps for each cell.
     */
    ptx_stamp *writes, *atomics, *reads;
};

/* The page of a global address, which stays locked until another is asked for, or until gh_ptx_unlock_page.
 */
ptx_page *gh_ptx_lock_page(ptx_worker *worker, uint64_t address);
void gh_ptx_unlock_page(ptx_worker *worker);
ptx_page *gh_ptx_page_create(ptx_worker *worker);
/* Makes the cells no wider than an access, and allocates one of the page's arrays. */
void gh_ptx_page_prepare(ptx_worker *worker, ptx_page *page, uint32_t size_bytes, ptx_stamp **needed);
void gh_ptx_shadow_free(ptx_worker *worker);
