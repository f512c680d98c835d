/* From CUPTI's buffers to activities. Records grow from release to release, so only the fields that CUDA 12.4
 * has are read, and only CUPTI itself steps from one to the next. */
#include "base/intern.h"
#include "trace/cupti/parts.h"
#include "trace/recorder.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>

enum { BUFFER_BYTES = 2 << 20, MOST_SPARE_BUFFERS = 8, RESERVE_BUFFERS = 4, BATCH = 256, CALL_IDS = 1024 };

typedef struct buffer {
    struct buffer *next;
    size_t valid_bytes;
    _Alignas(8) uint8_t records[BUFFER_BYTES];
} buffer;

static struct {
    pthread_mutex_t lock; /* never held across a call into CUPTI */
    buffer *completed, *spare;
    int spare_count, reserve_taken;
    atomic_bool are_kept;
} buffers = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* For when host memory runs out, since CUPTI before 12.9 can crash if it gets no buffer. */
static buffer reserve[RESERVE_BUFFERS];

static buffer *take_buffer(void)
{
    pthread_mutex_lock(&buffers.lock);
    buffer *given = buffers.spare;
    if (given) {
        buffers.spare = given->next;
        buffers.spare_count--;
    } else if (!(given = malloc(sizeof *given)) && buffers.reserve_taken < RESERVE_BUFFERS) {
        given = &reserve[buffers.reserve_taken++];
    }
    pthread_mutex_unlock(&buffers.lock);
    return given;
}

void CUPTIAPI gh_cupti_buffer_requested(uint8_t **records, size_t *size_bytes, size_t *most_records)
{
    buffer *given = take_buffer();
    *records = given ? given->records : NULL;
    *size_bytes = given ? BUFFER_BYTES : 0;
    *most_records = 0;
} // NOLINT(clang-analyzer-unix.Malloc): CUPTI hands it back.

static void recycle(buffer *empty)
{
    pthread_mutex_lock(&buffers.lock);
    if (buffers.spare_count < MOST_SPARE_BUFFERS || (uintptr_t)empty - (uintptr_t)reserve < sizeof reserve) {
        empty->next = buffers.spare;
        buffers.spare = empty;
        buffers.spare_count++;
        empty = NULL;
    }
    pthread_mutex_unlock(&buffers.lock);
    free(empty);
}

/* CUPTI does not say how long a kernel's name lives once it has handed the record over. */
static void keep_kernel_names(uint8_t *records, size_t valid_bytes)
{
    CUpti_Activity *record = NULL;
    while (valid_bytes > 0 &&
           gh_cupti.cuptiActivityGetNextRecord(records, valid_bytes, &record) == CUPTI_SUCCESS) {
        CUpti_ActivityKernel9 *kernel = (void *)record;
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && kernel->name)
            kernel->name = gh_name_text(gh_name_intern(kernel->name));
    }
}

void CUPTIAPI gh_cupti_buffer_completed(CUcontext context, uint32_t stream, uint8_t *records,
                                        size_t size_bytes, size_t valid_bytes)
{
    if (!records)
        return;
    buffer *done = (buffer *)(records - offsetof(buffer, records));
    if (!atomic_load(&buffers.are_kept)) {
        recycle(done);
        return;
    }
    done->valid_bytes = valid_bytes;
    keep_kernel_names(records, valid_bytes);
    pthread_mutex_lock(&buffers.lock);
    done->next = buffers.completed;
    buffers.completed = done;
    pthread_mutex_unlock(&buffers.lock);
}

/* From the C++ library, which has no C header. The injection library does not bring that along. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
__attribute__((weak)) char *__cxa_demangle(const char *mangled, char *buffer, size_t *length, int *status);

static gh_name kernel_name(const char *mangled)
{
    static gh_intern_table seen;
    static GH_LIST(gh_name) names;
    mangled = mangled ? mangled : "(unnamed kernel)";
    uint32_t number = GH_LIST_GROW(names) ? gh_intern(&seen, mangled, strlen(mangled)) : 0;
    if (number > names.count) {
        /* A plain name such as "f" would be taken for a type's. */
        bool can_demangle = __cxa_demangle && strncmp(mangled, "_Z", 2) == 0;
        char *plain = can_demangle ? __cxa_demangle(mangled, NULL, NULL, &(int){0}) : NULL;
        names.items[names.count++] = gh_name_intern(plain ? plain : mangled);
        free(plain);
    }
    return number ? names.items[number - 1] : 0;
}

/* Without the version that ends a name such as "cudaLaunchKernel_v7000" or "cuMemAlloc_v2". */
static gh_name call_name(bool is_driver, CUpti_CallbackId id)
{
    static gh_name names[2][CALL_IDS];
    if (id < CALL_IDS && names[is_driver][id])
        return names[is_driver][id];
    const char *known = NULL;
    char text[128];
    gh_cupti.cuptiGetCallbackName(is_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API, id,
                                  &known);
    if (known)
        snprintf(text, sizeof text, "%s", known + strspn(known, "_"));
    else
        snprintf(text, sizeof text, "(%s call %u)", is_driver ? "driver" : "runtime", id);
    char *version = strrchr(text, '_');
    if (version && version[1] == 'v' && isdigit((unsigned char)version[2]))
        *version = '\0';
    gh_name name = gh_name_intern(text);
    if (id < CALL_IDS)
        names[is_driver][id] = name;
    return name;
}

static gh_name copy_name(uint8_t kind)
{
    static const char *const names[] = {[CUPTI_ACTIVITY_MEMCPY_KIND_HTOD] = "Memcpy HtoD",
                                        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOH] = "Memcpy DtoH",
                                        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOD] = "Memcpy DtoD",
                                        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOH] = "Memcpy HtoH",
                                        [CUPTI_ACTIVITY_MEMCPY_KIND_PTOP] = "Memcpy PtoP"};
    return gh_name_intern(kind < sizeof names / sizeof *names && names[kind] ? names[kind] : "Memcpy");
}

static gh_name overhead_name(uint32_t kind)
{
    static const char *const names[] = {
        "other",          "CUPTI buffer flush",    "CUPTI instrumentation", "CUPTI resources",
        "module loading", "lazy function loading", "command buffer full",   "CUPTI buffer request"};
    uint32_t index = kind >> 16;
    return gh_name_intern(kind == CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER
                              ? "driver compiler"
                              : names[index < sizeof names / sizeof *names ? index : 0]);
}

/* Kernel, copy and memset records have these under the same names. */
#define READ_GPU_FIELDS(record, out)                                                                         \
    do {                                                                                                     \
        (out)->correlation = (record)->correlationId;                                                        \
        (out)->device = (int32_t)(record)->deviceId;                                                         \
        (out)->stream = (int32_t)(record)->streamId;                                                         \
        (out)->graph_node = (int64_t)(record)->graphNodeId;                                                  \
        gh_cupti_describe_node(out);                                                                         \
        gh_cupti_clock_convert((record)->start, (record)->end, out);                                         \
    } while (0)

/* False for a record that we did not ask for. */
static bool read_record(const CUpti_Activity *record, gh_activity *out)
{
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: {
        const CUpti_ActivityKernel9 *kernel = (const void *)record;
        *out = (gh_activity){.kind = GH_ACTIVITY_KERNEL,
                             .name = kernel_name(kernel->name),
                             .amount = (int64_t)kernel->staticSharedMemory + kernel->dynamicSharedMemory,
                             .grid = {kernel->gridX, kernel->gridY, kernel->gridZ},
                             .block = {kernel->blockX, kernel->blockY, kernel->blockZ},
                             .registers = kernel->registersPerThread};
        READ_GPU_FIELDS(kernel, out);
        return true;
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY: {
        const CUpti_ActivityMemcpy5 *copy = (const void *)record;
        *out = (gh_activity){
            .kind = GH_ACTIVITY_TRANSFER, .name = copy_name(copy->copyKind), .amount = (int64_t)copy->bytes};
        out->is_pageable = copy->srcKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ||
                           copy->dstKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
        READ_GPU_FIELDS(copy, out);
        return true;
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY2: {
        const CUpti_ActivityMemcpyPtoP4 *copy = (const void *)record;
        *out = (gh_activity){
            .kind = GH_ACTIVITY_TRANSFER, .name = copy_name(copy->copyKind), .amount = (int64_t)copy->bytes};
        READ_GPU_FIELDS(copy, out);
        return true;
    }
    case CUPTI_ACTIVITY_KIND_MEMSET: {
        const CUpti_ActivityMemset4 *set = (const void *)record;
        *out = (gh_activity){
            .kind = GH_ACTIVITY_TRANSFER, .name = gh_name_intern("Memset"), .amount = (int64_t)set->bytes};
        READ_GPU_FIELDS(set, out);
        return true;
    }
    case CUPTI_ACTIVITY_KIND_DRIVER:
    case CUPTI_ACTIVITY_KIND_RUNTIME: {
        const CUpti_ActivityAPI *call = (const void *)record;
        bool is_driver = call->kind == CUPTI_ACTIVITY_KIND_DRIVER;
        if (gh_cupti_is_trivial(is_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API,
                                call->cbid))
            return false;
        *out = (gh_activity){.kind = GH_ACTIVITY_API_CALL,
                             .name = call_name(is_driver, call->cbid),
                             .correlation = call->correlationId,
                             .thread = (int32_t)call->threadId};
        gh_cupti_clock_convert(call->start, call->end, out);
        return true;
    }
    case CUPTI_ACTIVITY_KIND_OVERHEAD: {
        const CUpti_ActivityOverhead3 *overhead = (const void *)record;
        bool is_threads = overhead->objectKind == CUPTI_ACTIVITY_OBJECT_THREAD;
        *out = (gh_activity){.kind = GH_ACTIVITY_OVERHEAD,
                             .name = overhead_name(overhead->overheadKind),
                             .correlation = overhead->correlationId,
                             .thread = is_threads ? (int32_t)overhead->objectId.pt.threadId : 0};
        gh_cupti_clock_convert(overhead->start, overhead->end, out);
        return true;
    }
    default:
        return false;
    }
}

static void (*follow_kernel)(const gh_activity *kernel);

void gh_collector_follow_kernels(void (*follow)(const gh_activity *kernel))
{
    follow_kernel = follow;
}

static void read_buffer(buffer *full, bool is_cut_off)
{
    gh_activity batch[BATCH];
    size_t count = 0;
    CUpti_Activity *record = NULL;
    CUptiResult result = CUPTI_ERROR_MAX_LIMIT_REACHED;
    while (full->valid_bytes > 0 && (result = gh_cupti.cuptiActivityGetNextRecord(
                                         full->records, full->valid_bytes, &record)) == CUPTI_SUCCESS) {
        gh_activity *read = &batch[count];
        if (!read_record(record, read))
            continue;
        if (is_cut_off && !read->is_timed && read->kind <= GH_ACTIVITY_TRANSFER)
            read->kind = GH_ACTIVITY_UNFINISHED;
        count++;
        bool is_followed = follow_kernel && read->kind == GH_ACTIVITY_KERNEL;
        if (count == BATCH || is_followed) {
            gh_record_activities(batch, count);
            count = 0;
        }
        if (is_followed)
            follow_kernel(read);
    }
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) /* An unfinished record hides an unknown number behind it. */
        batch[count++] = (gh_activity){.kind = GH_ACTIVITY_DROPPED, .amount = 1};
    if (count > 0)
        gh_record_activities(batch, count);
}

void gh_cupti_keep_buffers(bool keeps)
{
    atomic_store(&buffers.are_kept, keeps);
}

void gh_cupti_read_buffers(bool is_cut_off)
{
    pthread_mutex_lock(&buffers.lock);
    buffer *oldest = NULL;
    while (buffers.completed) {
        buffer *newest = buffers.completed;
        buffers.completed = newest->next;
        newest->next = oldest;
        oldest = newest;
    }
    pthread_mutex_unlock(&buffers.lock);

    while (oldest) {
        buffer *full = oldest;
        oldest = full->next;
        if (atomic_load(&buffers.are_kept))
            read_buffer(full, is_cut_off);
        recycle(full);
    }
}
