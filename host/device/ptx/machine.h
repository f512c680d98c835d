/* The state of a launch: its grid, the host threads that work on it, and their blocks, warps and lanes. */
#pragma once
#include "base/status.h"
#include "device/ptx/opcodes.h"
#include "device/ptx/special.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>

enum { MAX_WARPS = GH_PTX_MAX_BLOCK_THREADS / LANES, BARRIERS = 16, RECENT_STORES = 4, RECENT_POLLS = 4 };

#define EACH_LANE(lane, mask)                                                                                \
    for (uint32_t lane##_rest = (mask), lane; lane##_rest && ((lane) = __builtin_ctz(lane##_rest), true);    \
         lane##_rest &= lane##_rest - 1)

/* For a function whose loops over the lanes gain from wider vectors. */
#ifdef __clang__ /* It cannot both clone and flatten. */
#define VECTORISED __attribute__((flatten))
#else
#define VECTORISED __attribute__((target_clones("avx2", "default"), flatten))
#endif

/* The lanes in which a value is undefined, and why (doubts.h). */
typedef struct ptx_doubt {
    uint32_t lanes, cause;
} ptx_doubt;

typedef struct ptx_cause {
    const ptx_instruction *instruction;
    char text[500];
} ptx_cause;

/* One call of a function, by some lanes of a warp. */
typedef struct ptx_frame {
    struct ptx_frame *caller, *next_free, *next_allocated;
    const ptx_function *function;
    const ptx_instruction *call;
    uint32_t lanes, depth;
    uint64_t local_start;
    char *registers, *locals; /* the second has the function's local bytes for each lane */
    ptx_doubt *doubts;        /* NULL, or one for each four bytes of the registers */
} ptx_frame;

typedef enum ptx_waiting {
    WAITS_FOR_NOTHING,
    WAITS_FOR_TURN,    /* it polls in vain, so the rest of the warp goes first */
    WAITS_FOR_MEMBERS, /* of a shuffle or the like */
    WAITS_FOR_WARP,    /* all 32 lanes must run its instruction together */
    WAITS_FOR_BARRIER,
} ptx_waiting;

/* Lanes of a warp that are at the same instruction. */
typedef struct ptx_path {
    const ptx_instruction *at;
    ptx_frame *frame;
    uint32_t lanes, rank;
    ptx_waiting waiting;
    uint32_t barrier;
} ptx_path;

/* What a warp knows to have happened: each warp's accesses before a time, and all that was fenced before a
 * number of fences (ordering.c). */
typedef struct ptx_knowledge {
    uint32_t times[MAX_WARPS];
    uint64_t fences;
} ptx_knowledge;

/* One lane's asynchronous copy that has not been waited for. */
typedef struct ptx_copy {
    uint32_t address, size_bytes, lane, group;
    uint32_t mbarrier, phase; /* that also tracks it; the address is 0 if none does */
} ptx_copy;

typedef struct ptx_block ptx_block;
typedef struct ptx_worker ptx_worker;

struct ptx_warp {
    /* The path that is running. */
    const ptx_instruction *next;
    char *banks[BANK_COUNT];
    uint32_t active;
    uint32_t limit; /* it stops at this rank, where another path is; 0 stops it at once */
    ptx_frame *frame;

    ptx_block *block;
    const gh_ptx_kernel *kernel;
    gh_ptx_counts *counts; /* by line, or NULL */
    uint32_t number, present, live;
    uint32_t turns_left; /* of loops, before the next warp runs */
    uint32_t carry, path_count;
    bool has_started, has_specials;
    bool has_collectives; /* a path waits for its members */
    uint64_t clock_ns;
    uint64_t poll,
        recent_polls[RECENT_POLLS]; /* hashes of what this turn of a loop, and earlier ones, polled */
    const ptx_instruction *last_poll;
    uint32_t stored_meanwhile; /* lanes that have stored something while others waited for them */
    uint32_t members[LANES];   /* each lane's mask for the collective that it is at */
    uint64_t offered[LANES];   /* and its value */
    ptx_path paths[LANES];

    ptx_knowledge known;
    bool knows_lanes;                  /* only some lanes have synchronised since the whole warp did */
    uint32_t lane_times[LANES][LANES]; /* then: what each lane knows of each other */
    uint32_t store_count;
    struct {
        uint64_t addresses[LANES];
        uint32_t lanes, time;
    } recent_stores[RECENT_STORES];

    uint32_t unwritten_bytes[LANES], unwritten_cause; /* that the access in progress reads */
    ptx_doubt offered_doubt, choice; /* the second: lanes that took a branch by an undefined value */
    uint32_t choice_end;

    GH_LIST(ptx_copy) copies;
    uint32_t commits[LANES];
    uint64_t specials[(SPECIAL_COUNT + 1) * SPECIAL_SLOT_BYTES / sizeof(uint64_t)];
};

typedef struct ptx_barrier {
    const ptx_instruction *first; /* at which the first of those waiting arrived */
    uint32_t first_thread, true_count, voters;
    uint32_t expected, arrived; /* threads; the first is 0 for the whole block */
    uint32_t counted_warps;
    uint32_t arrived_lanes[MAX_WARPS]; /* of the warps that are not counted yet */
    ptx_knowledge known;
} ptx_barrier;

typedef struct ptx_mbarrier {
    uint32_t address, phase;
    int64_t expected, pending, pending_bytes;
    bool has_new_copies; /* a phase has ended since a thread last saw one end */
    ptx_knowledge arriving, completed;
} ptx_mbarrier;

typedef struct ptx_page ptx_page;
enum { PAGE_BITS = 12, PAGE_BYTES = 1 << PAGE_BITS };

struct ptx_block {
    ptx_worker *worker;
    ptx_block *next_parked;
    uint64_t ordinal; /* among those that run */
    uint32_t index[3], warp_count, live_warps;
    uint32_t poller, polling_lane; /* the warp and the lane that last polled in vain */
    uint32_t now, start_time;
    bool is_stamped; /* an access has been stamped with `now` */
    bool has_turn, has_polled_global;
    uint64_t stack_bytes;
    uint64_t polls, idle_polls; /* the second: since it last showed progress */
    char *shared;               /* static, then dynamic; the reserved bytes lie before it */
    ptx_page *pages[SHARED_END / PAGE_BYTES];
    ptx_barrier barriers[BARRIERS];
    GH_LIST(ptx_mbarrier) mbarriers;
    GH_LIST(ptx_cause) causes; /* of its undefined values */
    uint16_t *shared_causes;   /* NULL, or for each address the cause of a value that was stored there */
    char suspicion[GH_MESSAGE_BYTES]; /* a fault that may yet turn out to be one side of a race */
    ptx_warp warps[];
};

/* Memory that one address has been found to lie in. */
typedef struct ptx_region {
    uint64_t start, size_bytes;
    const char *name;
    int32_t element_bytes;
    enum { REGION_TENSOR, REGION_VARIABLE } kind;
    ptx_space space;
    bool is_watched; /* the kernel may write to it, so races are possible */
} ptx_region;

typedef struct ptx_fence {
    uint64_t number;
    uint32_t time, warp, others_time; /* it covers its own warp until `time`, and the others until the last */
    bool is_for_block;
} ptx_fence;

typedef GH_LIST(ptx_fence) ptx_fences;
enum { OWNER_TABLES = 1 << 10 };

/* This and a worker keep what threads fight over in cache lines of its own. */
typedef struct ptx_grid { // NOLINT(clang-analyzer-optin.performance.Padding)
    const gh_ptx_kernel *kernel;
    const gh_ptx_launch *launch;
    uint64_t block_count, run_count; /* of the grid; of those that run */
    uint32_t thread_count, warp_count;
    char *parameters;
    uint64_t workspace[2]; /* of cooperative groups */
    ptx_worker *workers;
    int32_t worker_count;
    bool is_parallel; /* more than one worker is running */

    pthread_mutex_t lock; /* of all below that is not atomic */
    GH_LIST(gh_ptx_memory *) found;
    ptx_fences *fences; /* by block */
    ptx_block *first_parked, *last_parked;
    atomic_size_t parked_count;
    gh_status status;
    gh_ptx_fault fault;
    char message[GH_MESSAGE_BYTES];
    atomic_bool has_stopped;

    _Atomic(void *) page_tables;
    _Atomic(void *) owners[OWNER_TABLES]; /* the block of each span of time */
    _Atomic uint64_t fence_count;
    _Alignas(64) _Atomic uint64_t next_block;
    _Atomic uint64_t next_span;
} ptx_grid;

struct ptx_worker {                        // NOLINT(clang-analyzer-optin.performance.Padding)
    _Alignas(64) _Atomic uint64_t ordinal; /* no block before this one is its own and unfinished */
    _Alignas(64) ptx_grid *grid;
    pthread_t thread;
    ptx_block *block; /* the one that it runs, or will use again */
    gh_ptx_counts *counts;
    ptx_region *regions; /* where each of the kernel's addresses pointed last */
    ptx_frame **free_frames, *frames;
    uint64_t call_bytes;    /* of the frames that it has made for calls, in use or not */
    GH_LIST(void *) tables; /* of the shadow, which it allocated */
    GH_LIST(ptx_page *) pages;
    ptx_page *locked;
    uint64_t table_number; /* of the page table that it used last, from 1 */
    _Atomic(void *) *table;
    jmp_buf escape;
};

/* An operand's values. */

static inline char *lanes_of(const ptx_warp *warp, const ptx_operand *o)
{
    return warp->banks[o->bank] + o->offset;
}

static inline uint32_t predicate_of(const ptx_warp *warp, const ptx_operand *o)
{
    return *(const uint32_t *)lanes_of(warp, o) ^ (o->is_negated ? ALL_LANES : 0);
}

static inline void set_predicate(ptx_warp *warp, const ptx_operand *o, uint32_t mask, uint32_t values)
{
    uint32_t *slot = (uint32_t *)lanes_of(warp, o);
    *slot = (*slot & ~mask) | (values & mask);
}

/* The low bits of a value, with the sign extended if the type is one signed integer. */
static inline uint64_t extended(uint64_t value, ptx_type type)
{
    unsigned unused = 64 - bits_of(type);
    return is_signed(type) ? (uint64_t)((int64_t)(value << unused) >> unused) : value << unused >> unused;
}

/* Bits above those of its type mean nothing. */
static inline uint64_t raw_lane(const ptx_warp *warp, const ptx_operand *o, unsigned lane)
{
    const char *lanes = lanes_of(warp, o);
    return o->width == 8 ? ((const uint64_t *)lanes)[lane]
           : o->width    ? ((const uint32_t *)lanes)[lane]
                         : predicate_of(warp, o) >> lane & 1;
}

static inline uint64_t get_lane(const ptx_warp *warp, const ptx_operand *o, unsigned lane)
{
    return extended(raw_lane(warp, o, lane) + (uint64_t)o->displacement, o->type);
}

static inline void put_lane(ptx_warp *warp, const ptx_operand *o, unsigned lane, uint64_t value)
{
    if (o->width == 8)
        ((uint64_t *)lanes_of(warp, o))[lane] = value;
    else if (o->width)
        ((uint32_t *)lanes_of(warp, o))[lane] = (uint32_t)value;
    else
        set_predicate(warp, o, 1U << lane, (uint32_t)value << lane);
}

static inline ptx_grid *grid_of(const ptx_warp *warp)
{
    return warp->block->worker->grid;
}

static inline uint32_t thread_of(const ptx_warp *warp, unsigned lane)
{
    return warp->number * LANES + lane;
}

/* lanes.c. Gives the lanes of a register one value. */
void gh_ptx_broadcast(ptx_warp *warp, const ptx_operand *o, uint32_t mask, uint64_t value);

/* faults.c. These end the launch, and jump to the worker's escape. */
_Noreturn void gh_ptx_stop(ptx_worker *worker, gh_status status, gh_ptx_fault fault, const char *message);
/* The message will start with the instruction's line. */
_Noreturn void gh_ptx_fail(const ptx_warp *warp, const ptx_instruction *i, gh_ptx_fault fault,
                           const char *format, ...) __attribute__((format(printf, 4, 5)));
/* The same, but the block runs on to its next barrier, in case a race explains it. */
void gh_ptx_suspect(const ptx_warp *warp, const ptx_instruction *i, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void gh_ptx_confirm_suspicion(ptx_block *block);
/* Stops the launch if `memory` is NULL, and otherwise returns it. */
void *gh_ptx_require_memory(ptx_worker *worker, void *memory);
#define KEEP(worker, list, item)                                                                             \
    (GH_LIST_APPEND(list, item) ? (void)0 : (void)gh_ptx_require_memory(worker, NULL))

typedef struct ptx_text {
    char text[320];
} ptx_text;

/* Such as "scan.cu:12". */
ptx_text gh_ptx_line_text(const gh_ptx_kernel *kernel, const ptx_instruction *i);
/* Such as "thread (3, 1) of block 7". */
ptx_text gh_ptx_thread_text(const ptx_grid *grid, uint64_t ordinal, uint32_t thread);
ptx_text gh_ptx_lane_text(const ptx_warp *warp, unsigned lane);

/* grid.c */
void gh_ptx_block_index(const ptx_grid *grid, uint64_t ordinal, uint32_t index[3]);
/* Before what another block could see the order of: waits until all earlier blocks have ended or are parked.
 */
void gh_ptx_wait_for_turn(ptx_block *block);
/* For a worker that has looked so many times for what another must do first. */
void gh_ptx_let_others_run(int64_t tries);
/* Leaves by the worker's escape if the launch has failed elsewhere or is interrupted. */
void gh_ptx_check_stop(ptx_worker *worker);

/* block.c */
ptx_block *gh_ptx_block_create(ptx_worker *worker);
size_t gh_ptx_block_bytes(const ptx_grid *grid);
void gh_ptx_block_destroy(ptx_block *block);
void gh_ptx_block_start(ptx_block *block, uint64_t ordinal);
/* Returns false if it has not ended, and seems to wait for another block. */
bool gh_ptx_block_run(ptx_block *block);
_Noreturn void gh_ptx_fail_endless(const ptx_block *block);
enum { ENDLESS_POLLS = 1 << 23 };

/* paths.c. Runs a warp until it has ended, must wait, or has had its share. Returns false if it could not
 * run. */
bool gh_ptx_warp_run(ptx_warp *warp);
/* Takes lanes out of the running path. They go on at `at`, or if they wait for others, after it. */
ptx_path *gh_ptx_set_aside(ptx_warp *warp, uint32_t lanes, const ptx_instruction *at, ptx_waiting waiting);
/* Lets some lanes of a waiting path go on after its instruction. The paths may move. */
void gh_ptx_release(ptx_warp *warp, ptx_path *path, uint32_t lanes);
/* For an instruction that needs the whole warp. If it returns false, the lanes wait, and will run it again.
 */
bool gh_ptx_converge(ptx_warp *warp, const ptx_instruction *i, uint32_t mask);
/* Says that the warp has looked at something that another thread may change. */
void gh_ptx_note_poll(ptx_warp *warp, const ptx_instruction *i, uint64_t what);

/* calls.c */
ptx_frame *gh_ptx_frame_open(ptx_warp *warp, const ptx_function *function, const ptx_instruction *call,
                             uint32_t lanes);
/* Where a lane keeps a .param variable that a call passes. */
static inline char *passed_bytes(const ptx_frame *frame, const ptx_operand *variable, unsigned lane)
{
    return frame->locals + (size_t)lane * frame->function->local_bytes + variable->displacement;
}

/* collectives.c. Completes the shuffles and the like whose members have all arrived. */
void gh_ptx_complete_collectives(ptx_warp *warp);
_Noreturn void gh_ptx_fail_collective(const ptx_warp *warp, const ptx_path *path);
/* barriers.c */
_Noreturn void gh_ptx_fail_barrier(const ptx_warp *warp, const ptx_path *path);
/* For lanes that have ended, which the rest of their warp may have been waiting for. */
void gh_ptx_recount_barriers(ptx_warp *warp);

/* copies.c. Ties the lanes' unfinished copies to an mbarrier's phase, and completes those of its past phases.
 */
void gh_ptx_track_copies(ptx_warp *warp, uint32_t lanes, const ptx_mbarrier *mbarrier);
void gh_ptx_complete_tracked_copies(ptx_block *block, const ptx_mbarrier *mbarrier);
/* mbarriers.c */
ptx_mbarrier *gh_ptx_mbarrier_at(ptx_warp *warp, const ptx_instruction *i, const ptx_operand *address,
                                 unsigned lane);
/* Counts arrivals and bytes that have come, either of which may be negative. */
void gh_ptx_mbarrier_advance(ptx_warp *warp, const ptx_instruction *i, ptx_mbarrier *mbarrier,
                             int64_t arrivals, int64_t size_bytes);
