/* Adds up the times of a device's kernels, by a trace that goes to no file. */
#pragma once
#include "tensor/device.h"

typedef struct gh_kernel_sum {
    int64_t time_ns, kernels;
    int64_t awaited; /* GPU work that has no timed record */
} gh_kernel_sum;

/* The device must be idle at both ends. It fails if the device's kernels cannot be timed. */
gh_status gh_kernel_sum_begin(gh_device *device, gh_kernel_sum *sum);
gh_status gh_kernel_sum_end(gh_device *device);
