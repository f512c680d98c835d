// C = A B^T on tensor cores, with one warp for each tile of C. A is m x k and B is n x k.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

// It doubles the result, element by element, and stores it through shared memory.
template <class T, int M, int N>
__global__ void with_wmma(const T *a, const T *b, float *c, int n, int k)
{
    wmma::fragment<wmma::matrix_a, M, N, 16, T, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, M, N, 16, T, wmma::col_major> right;
    wmma::fragment<wmma::accumulator, M, N, 16, float> sum;
    wmma::fill_fragment(sum, 0.0f);
    for (int start = 0; start < k; start += 16) {
        wmma::load_matrix_sync(left, a + blockIdx.y * M * k + start, k);
        wmma::load_matrix_sync(right, b + blockIdx.x * N * k + start, k);
        wmma::mma_sync(sum, left, right, sum);
    }
    for (int i = 0; i < sum.num_elements; i++)
        sum.x[i] *= 2;
    __shared__ alignas(32) float tile[M * N];
    wmma::store_matrix_sync(tile, sum, N, wmma::mem_row_major);
    __syncwarp();
    for (int i = threadIdx.x; i < M * N; i += 32)
        c[(blockIdx.y * M + i / N) * n + blockIdx.x * N + i % N] = tile[i];
}

// Tiles of 16 x 8. The rows in shared memory are padded against bank conflicts.
__global__ void with_mma(const __half *a, const __half *b, float *c, int n, int k)
{
    __shared__ alignas(16) __half left[16][24], right[8][24];
    int lane = threadIdx.x;
    float sum[4] = {};
    for (int start = 0; start < k; start += 16) {
        int row = lane / 2, column = lane % 2 * 8;
        *(uint4 *)&left[row][column] = *(const uint4 *)&a[(blockIdx.y * 16 + row) * k + start + column];
        if (row < 8)
            *(uint4 *)&right[row][column] = *(const uint4 *)&b[(blockIdx.x * 8 + row) * k + start + column];
        __syncwarp();
        unsigned x[4], y[2];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                     : "r"((unsigned)__cvta_generic_to_shared(&left[lane % 16][lane / 16 * 8])));
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(y[0]), "=r"(y[1])
                     : "r"((unsigned)__cvta_generic_to_shared(&right[lane % 8][lane / 8 % 2 * 8])));
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
            "{%0, %1, %2, %3};"
            : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
            : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
        __syncwarp();
    }
    for (int i = 0; i < 4; i++)
        c[(blockIdx.y * 16 + lane / 4 + i / 2 * 8) * n + blockIdx.x * 8 + lane % 4 * 2 + i % 2] = 2 * sum[i];
}
