/* The devices of a dry run. They hand out addresses with no memory behind them, and compute nothing. A launch
 * still takes the scratch memory that it would take on the real device, so that the peak is right. */
#pragma once
#include "device/backend.h"

/* For the kind "cpu" or "cuda"; else NULL. A GPU's model, details and capacity are the caller's to fill in.
 */
const gh_backend *gh_dry_backend(const char *kind);

/* The most scratch memory that the launch would hold at once on that GPU. */
int64_t gh_dry_gpu_scratch_bytes(const gh_device_info *gpu, const gh_launch *launch);
/* The same for convolution and pooling, of which that function knows nothing. */
int64_t gh_dry_gpu_image_scratch_bytes(const gh_launch *launch);
/* And for sorting, scattering and sampling. */
int64_t gh_dry_gpu_ordering_scratch_bytes(const gh_launch *launch);
