/* Runs a launch's blocks on the host's cores.
 *
 * Blocks start in order. One that does something whose order could show, such as adding floats atomically or
 * printing, first waits for those before it, so every launch repeats exactly. One that polls for a later
 * block is parked, and goes on when the others have run. */
#include "device/ptx/shadow.h"

#include <fenv.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

enum {
    LONE_NS = 300 * 1000,   /* a shorter launch would gain less from threads than they cost */
    MOST_PARKED = 132 * 32, /* as many blocks as an H100 can hold */
};
#define MOST_PARKED_BYTES (UINT64_C(4) << 30)

static uint64_t scaled(uint64_t count, uint64_t numerator, uint64_t denominator)
{
    return (uint64_t)(((unsigned __int128)count * numerator + denominator / 2) / denominator);
}

void gh_ptx_block_index(const ptx_grid *grid, uint64_t ordinal, uint32_t index[3])
{
    uint64_t number = ordinal;
    if (grid->run_count <
        grid->block_count) { /* One from each equal part, and not always from its first column. */
        uint64_t first = scaled(ordinal, grid->block_count, grid->run_count);
        uint64_t part = scaled(ordinal + 1, grid->block_count, grid->run_count) - first;
        number = first + (uint64_t)((unsigned __int128)(ordinal * UINT64_C(0x9e3779b97f4a7c15)) * part >> 64);
    }
    for (int axis = 0; axis < 3; axis++) {
        index[axis] = (uint32_t)(number % grid->launch->grid[axis]);
        number /= grid->launch->grid[axis];
    }
}

void gh_ptx_check_stop(ptx_worker *worker)
{
    const gh_ptx_launch *launch = worker->grid->launch;
    if (worker->grid->has_stopped || (launch->interrupt_signal && launch->interrupt_signal()))
        gh_ptx_stop(worker, GH_ERR_INTERRUPTED, GH_PTX_OTHER_FAULT, "interrupted");
}

/* On a busy machine the other worker may have no core, and yielding for ever would only keep this one. */
void gh_ptx_let_others_run(int64_t tries)
{
    enum { MOST_YIELDS = 200, SLEEP_NS = 50 * 1000 };
    if (tries < MOST_YIELDS)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL);
}

void gh_ptx_wait_for_turn(ptx_block *block)
{
    const ptx_grid *grid = block->worker->grid;
    for (int32_t other = 0; !block->has_turn && other < grid->worker_count; other++)
        for (int64_t tries = 0; grid->workers[other].ordinal < block->ordinal; tries++) {
            gh_ptx_check_stop(block->worker);
            gh_ptx_let_others_run(tries);
        }
    block->has_turn = true;
}

static void park(ptx_worker *worker)
{
    ptx_grid *grid = worker->grid;
    gh_ptx_wait_for_turn(worker->block);
    pthread_mutex_lock(&grid->lock);
    worker->block->next_parked = NULL;
    *(grid->first_parked ? &grid->last_parked->next_parked : &grid->first_parked) = worker->block;
    grid->last_parked = worker->block;
    grid->parked_count++;
    pthread_mutex_unlock(&grid->lock);
    worker->block = NULL;
}

static bool has_room_to_park(const ptx_grid *grid)
{
    return grid->parked_count < MOST_PARKED &&
           grid->parked_count * gh_ptx_block_bytes(grid) < MOST_PARKED_BYTES;
}

static bool has_new_blocks(const ptx_grid *grid)
{
    return grid->next_block < grid->run_count && has_room_to_park(grid);
}

static void run_new_blocks(ptx_worker *worker, int64_t until_ns)
{
    ptx_grid *grid = worker->grid;
    while (has_new_blocks(grid) && (until_ns == INT64_MAX || gh_clock_ns() < until_ns)) {
        worker->ordinal = grid->next_block; /* at most the one that it is about to take */
        uint64_t ordinal = atomic_fetch_add(&grid->next_block, 1);
        if (ordinal >= grid->run_count)
            break;
        worker->ordinal = ordinal;
        worker->block = worker->block ? worker->block : gh_ptx_block_create(worker);
        gh_ptx_block_start(worker->block, ordinal);
        if (!gh_ptx_block_run(worker->block))
            park(worker);
    }
}

/* Gives each its turns, until all have ended or there is room for new blocks. */
static void run_parked_blocks(ptx_worker *worker, int64_t until_ns)
{
    ptx_grid *grid = worker->grid;
    for (uint64_t idle_polls = 0; grid->first_parked && !has_new_blocks(grid);) {
        gh_ptx_block_destroy(worker->block);
        ptx_block *block = worker->block = grid->first_parked;
        grid->first_parked = block->next_parked;
        grid->parked_count--;
        block->worker = worker;
        block->polls = block->idle_polls = 0;
        bool has_ended = gh_ptx_block_run(block);
        idle_polls = !has_ended && block->idle_polls == block->polls ? idle_polls + block->polls : 0;
        if (idle_polls > ENDLESS_POLLS)
            gh_ptx_fail_endless(block);
        if (!has_ended)
            park(worker);
    }
}

static void attempt(ptx_worker *worker, void (*run)(ptx_worker *, int64_t), int64_t until_ns)
{
    if (!setjmp(worker->escape))
        run(worker, until_ns);
    worker->ordinal = UINT64_MAX;
}

static void *help(void *worker)
{
    attempt(worker, run_new_blocks, INT64_MAX);
    return NULL;
}

/* A thread that cannot be started only leaves more to the others. Helpers take no signals. */
static void run_on_all_cores(ptx_grid *grid)
{
    sigset_t all, before;
    sigfillset(&all);
    grid->is_parallel = grid->worker_count > 1;
    int32_t started = 1;
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (started < grid->worker_count &&
           pthread_create(&grid->workers[started].thread, NULL, help, &grid->workers[started]) == 0)
        started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    help(grid->workers);
    while (--started > 0)
        pthread_join(grid->workers[started].thread, NULL);
    grid->is_parallel = false;
}

static void run_blocks(ptx_grid *grid)
{
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    attempt(grid->workers, run_new_blocks,
            grid->run_count > 16 * (uint64_t)grid->worker_count ? gh_clock_ns() + LONE_NS : 0);
    while (!grid->has_stopped && (grid->first_parked || has_new_blocks(grid))) {
        if (has_new_blocks(grid))
            run_on_all_cores(grid);
        if (!grid->has_stopped)
            attempt(grid->workers, run_parked_blocks, INT64_MAX);
    }
    fesetenv(&callers);
}

static gh_status check_launch(const gh_ptx_kernel *kernel, const gh_ptx_launch *launch)
{
    const uint32_t *block = launch->block, *required = kernel->required_threads;
    double threads = (double)block[0] * block[1] * block[2];
    if (threads < 1 || threads > GH_PTX_MAX_BLOCK_THREADS)
        return gh_fail(GH_ERR_ARGUMENT, "a block has 1 to %d threads, got %.0f", GH_PTX_MAX_BLOCK_THREADS,
                       threads);
    if (launch->grid[0] - 1 >= INT32_MAX || launch->grid[1] - 1 >= UINT16_MAX ||
        launch->grid[2] - 1 >= UINT16_MAX)
        return gh_fail(GH_ERR_ARGUMENT, "no GPU takes a grid of %u x %u x %u", launch->grid[0],
                       launch->grid[1], launch->grid[2]);
    gh_ptx_line start = kernel->lines.items[0];
    if (kernel->max_threads && threads > (double)kernel->max_threads)
        return gh_fail(GH_ERR_ARGUMENT,
                       "%s:%d: its launch bound is %" PRIu64 " threads, and the block has %.0f", start.file,
                       start.number, kernel->max_threads, threads);
    if (required[0] && memcmp(required, block, sizeof launch->block) != 0)
        return gh_fail(
            GH_ERR_ARGUMENT,
            "%s:%d: it was compiled for blocks of %u x %u x %u threads, and the block has %u x %u x %u",
            start.file, start.number, required[0], required[1], required[2], block[0], block[1], block[2]);
    if (launch->shared_bytes > GH_PTX_MAX_SHARED_BYTES - kernel->static_shared_bytes)
        return gh_fail(
            GH_ERR_ARGUMENT,
            "a block has at most %d bytes of shared memory, got %u that are static and %u that are dynamic",
            GH_PTX_MAX_SHARED_BYTES, kernel->static_shared_bytes, launch->shared_bytes);
    if ((size_t)launch->argument_count != kernel->parameters.count)
        return gh_fail(GH_ERR_ARGUMENT, "its PTX has %zu parameters, not %d", kernel->parameters.count,
                       launch->argument_count);
    for (int32_t at = 0; at < launch->argument_count; at++)
        if (kernel->parameters.items[at].size_bytes >
            (const char *)launch->arguments_end - (const char *)launch->arguments[at])
            return gh_fail(GH_ERR_ARGUMENT,
                           "parameter %d has %u bytes in its PTX, which is more than was passed", at + 1,
                           kernel->parameters.items[at].size_bytes);
    return GH_OK;
}

static bool allocate(ptx_grid *grid)
{
    const gh_ptx_kernel *kernel = grid->kernel;
    size_t parameter_bytes = (kernel->parameter_bytes / 256 + 1) * 256,
           worker_bytes = grid->worker_count * sizeof(ptx_worker);
    grid->parameters = aligned_alloc(256, parameter_bytes);
    grid->workers = aligned_alloc(_Alignof(ptx_worker), worker_bytes);
    if (!grid->parameters || !grid->workers) {
        grid->worker_count = 0;
        return false;
    }
    memset(grid->parameters, 0, parameter_bytes);
    for (size_t at = 0; at < kernel->parameters.count; at++)
        memcpy(grid->parameters + kernel->parameters.items[at].offset, grid->launch->arguments[at],
               kernel->parameters.items[at].size_bytes);
    bool has_memory = true;
    for (ptx_worker *worker = grid->workers; worker < grid->workers + grid->worker_count; worker++) {
        *worker = (ptx_worker){
            .ordinal = UINT64_MAX,
            .grid = grid,
            .counts = grid->launch->counts ? calloc(kernel->lines.count, sizeof(gh_ptx_counts)) : NULL,
            .regions = calloc(kernel->address_count + 1, sizeof(ptx_region)),
            .free_frames = calloc(kernel->functions.count, sizeof(void *))};
        has_memory &= worker->regions && worker->free_frames && (worker->counts || !grid->launch->counts);
    }
    return has_memory;
}

static void release(ptx_grid *grid)
{
    for (ptx_block *block = grid->first_parked, *next; block; block = next) {
        next = block->next_parked;
        gh_ptx_block_destroy(block);
    }
    for (ptx_worker *worker = grid->workers; worker < grid->workers + grid->worker_count; worker++) {
        for (ptx_frame *frame = worker->frames, *next; frame; frame = next) {
            next = frame->next_allocated;
            free(frame->doubts);
            free(frame);
        }
        gh_ptx_block_destroy(worker->block);
        gh_ptx_shadow_free(worker);
        free(worker->counts);
        free(worker->regions);
        free(worker->free_frames);
    }
    for (size_t at = 0; at < grid->found.count; at++)
        free(grid->found.items[at]);
    for (size_t at = 0; grid->fences && at < grid->run_count; at++)
        free(grid->fences[at].items);
    for (size_t at = 0; at < OWNER_TABLES; at++)
        free(grid->owners[at]);
    free(grid->found.items);
    free(grid->fences);
    free(grid->workers);
    free(grid->parameters);
}

static void add_up_counts(const ptx_grid *grid)
{
    enum { FIELDS = sizeof(gh_ptx_counts) / sizeof(int64_t) };
    for (size_t line = 0; line < grid->kernel->lines.count; line++) {
        uint64_t sums[FIELDS] = {0}, own[FIELDS];
        for (int32_t worker = 0; worker < grid->worker_count; worker++) {
            memcpy(own, &grid->workers[worker].counts[line], sizeof own);
            for (int field = 0; field < FIELDS; field++)
                sums[field] += own[field];
        }
        for (int field = 0; field < FIELDS; field++)
            sums[field] = scaled(sums[field], grid->block_count, grid->run_count);
        memcpy(&grid->launch->counts[line], sums, sizeof sums);
    }
}

gh_status gh_ptx_run(const gh_ptx_kernel *kernel, const gh_ptx_launch *launch, gh_ptx_fault *fault)
{
    *fault = GH_PTX_OTHER_FAULT;
    GH_TRY(check_launch(kernel, launch));
    ptx_grid grid = {.kernel = kernel,
                     .launch = launch,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .block_count = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
                     .thread_count = launch->block[0] * launch->block[1] * launch->block[2]};
    grid.warp_count = (grid.thread_count + LANES - 1) / LANES;
    bool is_sampled = launch->sample_blocks > 0 && (uint64_t)launch->sample_blocks < grid.block_count;
    grid.run_count = is_sampled ? (uint64_t)launch->sample_blocks : grid.block_count;
    grid.worker_count = launch->threads < 1                          ? 1
                        : (uint64_t)launch->threads < grid.run_count ? launch->threads
                                                                     : (int32_t)grid.run_count;
    if (allocate(&grid)) {
        run_blocks(&grid);
        if (grid.status != GH_OK)
            gh_set_error("%s", grid.message);
        else if (launch->counts)
            add_up_counts(&grid);
    } else {
        grid.status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory to run the kernel");
    }
    release(&grid);
    *fault = grid.fault;
    return grid.status;
}
