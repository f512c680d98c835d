/* The spool file, through which a recorded process hands its events to gpuhost record. Both sides are of one
 * build and on one host, so structs are stored as they are.
 *
 * The process writes through shared mappings, and its threads' rings lie in the file too. So whatever it has
 * recorded can be read at once, and however it ends. It holds a flock until it exits or executes another
 * program. */
#pragma once
#include "base/ring.h"
#include "bindings/record.h"

#include <limits.h>

/* Beside the library and the spool files, whose names sort by age. */
#define GH_SPOOL_SETTINGS "settings"
#define GH_SPOOL_ENDING ".spool"

/* Whoever empties a spool commits this often. */
enum { GH_COMMIT_PERIOD_NS = 500 * 1000 * 1000 };

/* Everyone maps this file, and gpuhost record holds a flock on it. */
typedef struct gh_spool_settings {
    gh_record_options options;
    int32_t driver_version; /* 0 if unknown */
    int32_t recorder;       /* its process */
    atomic_uint switches;   /* for GH_WINDOW_SWITCHED: odd while the window is to be open */
    atomic_uint settled;    /* the last count of switches that has taken effect, in the run file too */
    char prefix[PATH_MAX];  /* the recorder's gh_library_prefix */
} gh_spool_settings;

typedef struct gh_spool_header {
    atomic_size_t end; /* of the last whole record; 0 until the file is locked */
    int32_t process;
    atomic_int error;                /* the errno that stopped the writing */
    atomic_bool owes_gpu_work;       /* CUPTI may hold records, which only a normal exit gets out */
    atomic_int_least64_t dropped;    /* events of threads that got no ring */
    atomic_int_least64_t step_count; /* that PyTorch has made, in or out of windows */
    atomic_bool has_torch, has_own_profiler;
} gh_spool_header;

typedef enum gh_spool_kind {
    GH_SPOOL_NAME,         /* the next name's text, with its NUL */
    GH_SPOOL_STACK,        /* the next stack's frames */
    GH_SPOOL_RING,         /* ring `id` is now the thread's; the first time, the ring itself follows */
    GH_SPOOL_EVENTS,       /* as in base/packing.h; all but a capture's ends were in the thread's ring */
    GH_SPOOL_ACTIVITY,     /* a gh_activity */
    GH_SPOOL_THREAD_NAME,  /* `id` is the name */
    GH_SPOOL_NO_GPU,       /* `id` is the reason that kernels are not recorded */
    GH_SPOOL_NO_OPERATORS, /* `id` is the reason that PyTorch's operators are not */
    GH_SPOOL_VISIBLE_GPUS, /* `id` is CUDA_VISIBLE_DEVICES, as the driver found it */
} gh_spool_kind;

/* Records follow the header, each with its payload, padded to 8 bytes. */
typedef struct gh_spool_record {
    gh_spool_kind kind;
    uint32_t payload_bytes;
    int32_t thread;
    uint32_t id;
} gh_spool_record;

static inline size_t gh_spool_record_bytes(size_t payload_bytes)
{
    return sizeof(gh_spool_record) + (payload_bytes + 7) / 8 * 8;
}
