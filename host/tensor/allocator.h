/* The caching allocator. It takes segments from the back end, cuts blocks from them and joins free
 * neighbours again.
 *
 * It takes the first fit in order of the segments' age. A sequence of requests that is repeated from the
 * same live blocks therefore lands on the same addresses, and asks the system for nothing. */
#pragma once
#include "tensor/device.h"

/* For work on the device's current stream. Fails with GH_ERR_DEVICE_MEMORY only after trimming. */
gh_status gh_block_allocate(gh_device *device, int64_t size_bytes, gh_block **out);
/* Never calls the back end. */
void gh_block_free(gh_device *device, gh_block *block);

/* Waits for the device and returns every wholly free segment to the system. */
void gh_allocator_trim(gh_device *device);
