// NVIDIA's headers as the driver itself reads them: every generation of a function has its exported name, so
// the compiler checks each definition against its own prototype. This comes before any other CUDA header.
#pragma once
#define __CUDA_API_VERSION_INTERNAL // NOLINT(bugprone-reserved-identifier)
#include <cuda.h>
#undef __CUDA_API_VERSION_INTERNAL

#include <cudaProfiler.h>
#include <cupti_driver_cbid.h>
#include <generated_cuda_meta.h>
