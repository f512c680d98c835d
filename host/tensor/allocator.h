/* The caching allocator. It takes segments from the back end, cuts blocks from them and joins free
 * neighbours again.
 *
 * It takes the first fit in order of the segments' age. A sequence of requests that is repeated from the
 * same live blocks therefore lands on the same addresses, and asks the system for nothing. */
#pragma once
#include "tensor/device.h"

/* From the device's current pool. Fails with GH_ERR_DEVICE_MEMORY only after trimming. */
gh_status gh_block_allocate(gh_device *device, int64_t size_bytes, gh_block **out);
/* The same, for a block that counts as reserved but not as allocated, and is in no trace. */
gh_status gh_block_reserve(gh_device *device, int64_t size_bytes, gh_block **out);
/* Never calls the back end. */
void gh_block_free(gh_device *device, gh_block *block);

/* The block, in use or free, that an address lies in; or NULL. */
const gh_block *gh_block_around(const gh_device *device, uint64_t address);

/* These two accept NULL, the block of memory that is not ours. */
gh_pool *gh_block_pool(const gh_block *block);
/* Says that work on the current stream uses the block, which must then not be reused before that is done. */
void gh_block_note_use(const gh_device *device, gh_block *block);
/* Whether another stream than the current one may still have work queued on the block. */
bool gh_block_is_shared_by_streams(const gh_device *device, const gh_block *block);

/* For a graph that is gone. Never calls the back end. */
void gh_pool_abandon(gh_device *device, gh_pool *pool);

/* Counts, between these two, the memory that a graph's replay fills and empties again in its own pool. */
gh_block gh_allocator_begin_transient(gh_device *device, int64_t size_bytes);
void gh_allocator_end_transient(gh_device *device, const gh_block *transient);
/* Tells the recorder what is allocated now. */
void gh_allocator_record_live(gh_device *device);

/* Takes back the blocks that waited for other streams. The device must be idle. */
void gh_allocator_note_idle(gh_device *device);
/* Waits for the device and returns every wholly free segment to the system, except those of live graphs.
 * Does nothing during a capture. */
void gh_allocator_trim(gh_device *device);
