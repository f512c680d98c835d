/* Devices and their memory. A device and its tensors belong to one thread at a time. */
#pragma once
#include "bindings/base.h"

typedef struct gh_device gh_device;

typedef struct gh_device_info {
    char kind[16];          /* "cpu" or "cuda" */
    char model[128];        /* the processor's or the board's own name */
    char details[256];      /* the libraries and instruction set in use */
    int32_t index;          /* among the devices of this kind */
    int32_t threads;        /* host threads that compute; 0 where none do */
    int64_t capacity_bytes; /* the most that the allocator may reserve */
    int64_t cache_bytes;    /* of the last level; 0 if unknown */

    /* Notes that change as the device is used. */
    bool ran_fused_attention, ran_matmul_attention;
    char attention_reason[512]; /* why attention first did not take the fused path that it could choose */
    bool attention_is_suspect;  /* that reason is a fault, not a known limit */
    char product_reason[256];   /* why a product first ran without tensor cores */
    char nondeterministic[512]; /* the first kernel launched or captured whose results do not repeat */
    char untimed_reason[512];   /* why traces lack this device's kernels */
    bool is_left_to_tool;       /* that reason is another profiler */
} gh_device_info;

enum { GH_ATTENTION_AUTO, GH_ATTENTION_FUSED, GH_ATTENTION_MATMUL };

/* How a GPU computes. All zero is the default. */
typedef struct gh_device_modes {
    int32_t attention;
    bool tf32; /* f32 products may round their inputs to 10 bits */
} gh_device_modes;

typedef struct gh_memory_stats {
    int64_t allocated_bytes;    /* asked for by live tensors and by running kernels */
    int64_t peak_bytes;         /* the most allocated since the last reset */
    int64_t highest_bytes;      /* the most ever allocated */
    int64_t reserved_bytes;     /* taken from the system, in use or cached */
    int64_t allocations;        /* requests served */
    int64_t system_allocations; /* requests that had to go to the system */
    bool would_run_out;         /* on a dry device: a real one would have refused a request */
} gh_memory_stats;

/* What was launched while a device kept a tally. Costs count as an operator's do, and -1 is unknown. */
typedef struct gh_tally {
    int64_t launches, product_flops, other_flops, bytes;
    int32_t product_dtype; /* of the last product */
} gh_tally;

/* Opens a device; threads = 0 takes the default. On success the caller owns a reference to *out. */
gh_status gh_device_open(const char *kind, int32_t index, int32_t threads, gh_device **out);
/* Opens a device of that kind and index which computes nothing, and whose tensors take no memory. It never
 * runs out. As a GPU, it says of itself what `like` says. */
gh_status gh_device_open_dry(const gh_device_info *like, int32_t threads, gh_device **out);
/* Storage holds references too, so the device closes after its last tensor. Accepts NULL. */
void gh_device_release(gh_device *device);

/* Both stay valid, and up to date, while the device is open. */
const gh_device_info *gh_device_describe(const gh_device *device);
const gh_memory_stats *gh_device_memory(const gh_device *device);

/* Adds every launch to *tally from now on; NULL stops that. */
void gh_device_keep_tally(gh_device *device, gh_tally *tally);

void gh_device_reset_peak(gh_device *device);
void gh_device_set_modes(gh_device *device, const gh_device_modes *modes);

/* Waits for all queued work, then reports the first bad index that a kernel met, if any. */
gh_status gh_device_synchronize(gh_device *device);

/* Call these on an idle device, just before gh_capture_start and just before gh_capture_stop. The first
 * tells the recorder what is allocated; the second hands it the device's last records. */
void gh_device_trace_begin(gh_device *device);
void gh_device_trace_end(gh_device *device);

/* The GPUs that this process may use, without opening one; 0 if the driver does not start. */
int32_t gh_gpu_count(void);
/* The board's name, until the next call; "" if there is no such GPU. */
const char *gh_gpu_model(int32_t index);
