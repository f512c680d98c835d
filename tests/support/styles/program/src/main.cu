// A whole program, whose kernel has calls of each kind, constant memory and a local array.
#include "shapes.cuh"

#include <algorithm>
#include <iostream>
#include <vector>

__constant__ float weights[3] = {1, 10, 100};
__device__ int launches;

__device__ int fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__device__ __noinline__ float area_of(const Shape &shape, float *history, int slot)
{
    return history[slot] = shape.area();
}

static __global__ void areas(float *y)
{
    int i = threadIdx.x;
    float history[8] = {};
    Square square(fibonacci(i));
    Strip strip(i);
    area_of(i % 2 ? (const Shape &)square : strip, history, i % 8);
    y[i] = history[i % 8] * weights[i % 3] + launches;
    __syncthreads();
    if (i == 0)
        launches++;
}

int main()
{
    float *y;
    cudaMalloc(&y, 10 * sizeof *y);
    areas<<<1, 10>>>(y);
    std::vector<float> results(10);
    cudaMemcpy(results.data(), y, 10 * sizeof *y, cudaMemcpyDeviceToHost);
    std::cout << title() << ": " << *std::max_element(results.begin(), results.end()) << "\n";
}
