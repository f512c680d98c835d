/* Devices and their memory. A device and its tensors belong to one thread at a time. */
#pragma once
#include "bindings/base.h"

typedef struct gh_device gh_device;

typedef struct gh_device_info {
    char kind[16];          /* "cpu" */
    char model[128];        /* the processor's or the board's own name */
    char details[256];      /* the libraries and instruction set in use */
    int32_t index;          /* among the devices of this kind */
    int32_t threads;        /* host threads that compute; 0 where none do */
    int64_t capacity_bytes; /* the most that the allocator may reserve */
} gh_device_info;

typedef struct gh_memory_stats {
    int64_t allocated_bytes;    /* asked for by live tensors and by running kernels */
    int64_t peak_bytes;         /* the most allocated since the last reset */
    int64_t reserved_bytes;     /* taken from the system, in use or cached */
    int64_t allocations;        /* requests served */
    int64_t system_allocations; /* requests that had to go to the system */
} gh_memory_stats;

/* Opens a device; threads = 0 takes the default. On success the caller owns a reference to *out. */
gh_status gh_device_open(const char *kind, int32_t index, int32_t threads, gh_device **out);
/* Storage holds references too, so the device closes after its last tensor. Accepts NULL. */
void gh_device_release(gh_device *device);

/* Both stay valid, and up to date, while the device is open. */
const gh_device_info *gh_device_describe(const gh_device *device);
const gh_memory_stats *gh_device_memory(const gh_device *device);

void gh_device_reset_peak(gh_device *device);

/* Waits for all queued work, then reports the first bad index that a kernel met, if any. */
gh_status gh_device_synchronize(gh_device *device);

/* Tells the recorder what is allocated now. Call it just before gh_capture_start. */
void gh_device_record_live_memory(gh_device *device);
