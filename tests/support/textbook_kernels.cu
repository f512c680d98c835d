// Kernels as a textbook writes them, for the specs of gh.kernel.
#include <cuda_runtime.h>
#include <math.h>
#include <stdint.h>

namespace textbook {

template <class T, int SIDE>
__global__ void matmul(const T *__restrict__ a, const T *__restrict__ b, T *c, int m, int n, int k)
{
    __shared__ T left[SIDE][SIDE], right[SIDE][SIDE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * SIDE + y, column = blockIdx.x * SIDE + x;
    T sum = 0;
    for (int start = 0; start < k; start += SIDE) {
        left[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
        right[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < SIDE; i++)
            sum += left[y][i] * right[i][x];
        __syncthreads();
    }
    if (row < m && column < n)
        c[row * n + column] = sum;
}

} // namespace textbook

extern "C" __global__ void transpose(const float *in, float *out, int rows, int columns)
{
    __shared__ float tile[TILE][TILE + 1];
    int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
    for (int j = 0; j < TILE; j += blockDim.y)
        if (x < columns && y + j < rows)
            tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * columns + x];
    __syncthreads();
    x = blockIdx.y * TILE + threadIdx.x, y = blockIdx.x * TILE + threadIdx.y;
    for (int j = 0; j < TILE; j += blockDim.y)
        if (x < rows && y + j < columns)
            out[(y + j) * rows + x] = tile[threadIdx.x][threadIdx.y + j];
}

// One warp for each row, whose width counts groups of four.
__global__ void softmax(const float4 *x, float4 *y, size_t width)
{
    x += blockIdx.x * width, y += blockIdx.x * width;
    float top = -INFINITY, sum = 0;
    for (size_t i = threadIdx.x; i < width; i += warpSize)
        top = fmaxf(fmaxf(top, fmaxf(x[i].x, x[i].y)), fmaxf(x[i].z, x[i].w));
    for (int distance = 16; distance; distance /= 2)
        top = fmaxf(top, __shfl_xor_sync(0xffffffff, top, distance));
    for (size_t i = threadIdx.x; i < width; i += warpSize) {
        float4 e =
            make_float4(__expf(x[i].x - top), expf(x[i].y - top), expf(x[i].z - top), expf(x[i].w - top));
        sum += e.x + e.y + e.z + e.w;
        y[i] = e;
    }
    for (int distance = 16; distance; distance /= 2)
        sum += __shfl_down_sync(0xffffffff, sum, distance);
    sum = __shfl_sync(0xffffffff, sum, 0);
    for (size_t i = threadIdx.x; i < width; i += warpSize)
        y[i] = make_float4(y[i].x / sum, y[i].y / sum, y[i].z / sum, y[i].w / sum);
}

// The bin after the last counts the odd values, by votes.
__global__ void histogram(const int64_t *values, int count, uint32_t *bins, int bin_count)
{
    extern __shared__ uint32_t own[];
    for (int i = threadIdx.x; i <= bin_count; i += blockDim.x)
        own[i] = 0;
    __syncthreads();
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count)
        atomicAdd(&own[values[at]], 1);
    unsigned odd = __ballot_sync(0xffffffff, at < count && values[at] % 2);
    if (threadIdx.x % 32 == 0)
        atomicAdd(&own[bin_count], __popc(odd));
    __syncthreads();
    for (int i = threadIdx.x; i <= bin_count; i += blockDim.x)
        atomicAdd(&bins[i], own[i]);
}
