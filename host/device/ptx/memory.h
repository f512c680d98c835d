/* The one way in which instructions reach memory, with its checks and its counts. */
#pragma once
#include "device/ptx/machine.h"

enum { MAX_ACCESS_BYTES = 32 };

typedef enum ptx_action {
    ACTION_READ,
    ACTION_WRITE,
    ACTION_ATOMIC, /* `data` gives the instruction's formula its operands, and gets the old values */
    ACTION_COPY,   /* a write that counts as done only once it has been waited for */
} ptx_action;

/* What one instruction does to memory, for each of its lanes. */
typedef struct ptx_access {
    _Alignas(32) uint64_t addresses[LANES + 1]; /* the last is 0, for comparing each with the next */
    const ptx_instruction *instruction;
    const ptx_operand *operand; /* that gave the addresses */
    char *data;                 /* size_bytes for each lane */
    const uint64_t *exchanged;  /* each lane's new value, for a compare-and-swap */
    ptx_space space;
    ptx_action action;
    uint32_t size_bytes;    /* a power of two */
    uint32_t element_bytes; /* of each value in it */
    bool is_strong;         /* volatile or atomic */
    bool is_free;           /* it is part of another instruction's work, and is not counted */
} ptx_access;

/* access.c. Starts an access of plain reads at the addresses of an operand. */
void gh_ptx_access_begin(const ptx_warp *warp, const ptx_instruction *i, const ptx_operand *operand,
                         ptx_space space, uint32_t size_bytes, ptx_access *access);
/* Checks it, counts it and moves the data. Afterwards no address is generic. */
void gh_ptx_access(ptx_warp *warp, ptx_access *access, uint32_t mask);
const char *gh_ptx_verb(const ptx_access *access);

/* regions.c. Where a lane's access lies. If it lies in nothing that its address may point into, that is a
 * fault. */
ptx_region gh_ptx_find_region(ptx_warp *warp, const ptx_access *access, ptx_space space, unsigned lane);
/* Such as "element 3 of argument 1 (f32 [8])". */
ptx_text gh_ptx_place_text(const ptx_region *region, uint64_t address);

/* counts.c */
void gh_ptx_count_sectors(gh_ptx_counts *counts, const ptx_access *access, uint32_t mask);
void gh_ptx_count_wavefronts(gh_ptx_counts *counts, const ptx_access *access, uint32_t mask);

/* watch.c. Checks lanes of one region against earlier accesses, and records them. It also does the writes and
 * atomics, at `base` plus the addresses, since whether those race depends on the values. */
void gh_ptx_watch(ptx_warp *warp, const ptx_access *access, uint32_t mask, const ptx_region *region,
                  uint64_t base);
/* Makes a copy an ordinary write: at this time, or with 0 at the time when it was started. */
void gh_ptx_finish_copy(ptx_warp *warp, const ptx_copy *copy, uint32_t time);

/* atomics.c. Does one lane's atomic on the host's memory. */
void gh_ptx_apply_atomic(const ptx_access *access, unsigned lane, char *memory);

/* loads.c. Between a list of registers and an access's data. */
void gh_ptx_pack(const ptx_warp *warp, const ptx_operand *values, const ptx_access *access, uint32_t mask);
void gh_ptx_unpack(ptx_warp *warp, const ptx_operand *values, const ptx_access *access, uint32_t mask);
/* After a volatile or atomic read whose result is used. */
void gh_ptx_note_strong_read(ptx_warp *warp, const ptx_access *access, uint32_t mask);

static inline char *host_pointer(uint64_t address)
{
    return (char *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static inline bool is_shared_address(uint64_t generic)
{
    return generic >> 32 == SHARED_WINDOW >> 32;
}

static inline bool is_local_address(uint64_t generic)
{
    return generic >> 32 == LOCAL_WINDOW >> 32;
}

/* These two spare the usual sizes a call. The first is for one value, of up to 8 bytes. */
static inline void copy_value(char *to, const char *from, uint32_t size_bytes)
{
    if (size_bytes == 4)
        memcpy(to, from, 4);
    else if (size_bytes == 2)
        memcpy(to, from, 2);
    else if (size_bytes == 8)
        memcpy(to, from, 8);
    else
        *to = *from;
}

static inline void copy_bytes(char *to, const char *from, uint32_t size_bytes)
{
    if (size_bytes <= 8)
        copy_value(to, from, size_bytes);
    else if (size_bytes == 16)
        memcpy(to, from, 16);
    else
        memcpy(to, from, size_bytes);
}
