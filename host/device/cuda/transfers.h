/* Copies between host and GPU, through a ring of pinned slabs. */
#pragma once
#include "device/cuda/gpu.h"

gh_status gh_transfers_open(gh_gpu *gpu);
/* Also after a failed open. */
void gh_transfers_close(gh_gpu *gpu);

/* Waits only when the ring has come round to a slab that is still in use. */
gh_status gh_transfer_up(gh_gpu *gpu, CUstream stream, void *to, const void *from, size_t size_bytes);
/* Waits for the copy, and so for the stream's earlier work. */
gh_status gh_transfer_down(gh_gpu *gpu, CUstream stream, void *to, const void *from, size_t size_bytes);
