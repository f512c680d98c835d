/* For functions in headers that kernels of both devices call. */
#pragma once

#ifdef __CUDACC__
#define GH_INLINE static __host__ __device__ inline
#else
#define GH_INLINE static inline
#endif
