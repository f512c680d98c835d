/* NVIDIA GPUs as a device. Present only in builds that define GH_CUDA_TOOLKIT. */
#pragma once
#include "device/backend.h"

extern const gh_backend gh_cuda_backend;
