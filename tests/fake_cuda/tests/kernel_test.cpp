// The PTX executor, reached through the driver.
#include "gpu.hpp"

#include <numeric>

TEST(kernel_runs_every_thread_of_a_3d_grid)
{
    Gpu gpu;
    constexpr int count = 2 * 3 * 4 * 5 * 3 * 3;
    std::vector<float> expected(count);
    CUdeviceptr out = gpu.upload(expected);
    void *arguments[] = {&out};
    OK(cuLaunchKernel(gpu.function("number_threads"), 2, 3, 4, 5, 3, 3, 0, gpu.stream, arguments, nullptr));
    std::iota(expected.begin(), expected.end(), 0.0f);
    CHECK(gpu.download(out, count) == expected);
}

TEST(kernel_sums_with_a_barrier_and_races_without)
{
    Gpu gpu("compute_80.ptx"); // A cubin's own copy of its PTX has no source lines.
    CUdeviceptr ones = gpu.upload(std::vector<float>(4096, 1)), total = gpu.upload({0});
    OK(gpu.launch("block_sum", {4, 1024}, ones, total, 1));
    CHECK(gpu.download(total, 1)[0] == 4096);
    OK(gpu.launch("block_sum", {4, 1024}, ones, total, 0));
    REFUSED(gpu.wait(), CUDA_ERROR_LAUNCH_FAILED, "kernels.cu:29: a race on shared memory");
}

TEST(kernel_shuffles_and_votes_as_documented)
{
    Gpu gpu;
    CUdeviceptr out = gpu.upload(std::vector<float>(160));
    OK(gpu.launch("warp_exchanges", {1, 32}, out));
    std::vector<float> got = gpu.download(out, 160);
    for (int lane = 0; lane < 32; lane++) {
        EQUAL(got[lane], lane % 8 >= 3 ? lane - 3 : lane);
        EQUAL(got[32 + lane], lane % 8 < 5 ? lane + 3 : lane);
        EQUAL(got[64 + lane], lane < 16 ? 2 : 18);
        EQUAL(got[96 + lane], 11);
        EQUAL(got[128 + lane], 5);
    }
}

TEST(kernel_rounds_with_the_toolkits_bf16)
{
    Gpu gpu;
    CUdeviceptr values = gpu.upload({257, 259});
    OK(gpu.launch("round_to_bf16", {1, 2}, values));
    CHECK(gpu.download(values, 2) == std::vector<float>({256, 260}));
}

TEST(kernel_bounds_dynamic_shared_memory)
{
    Gpu gpu;
    CUdeviceptr values = gpu.upload({1, 2, 3});
    OK(gpu.launch("reverse", {1, 3, 12}, values));
    CHECK(gpu.download(values, 3) == std::vector<float>({3, 2, 1}));
    OK(gpu.launch("reverse", {1, 3, 8}, values));
    REFUSED(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "dynamic shared memory");
}

TEST(kernel_reports_a_misaligned_load)
{
    Gpu gpu;
    CUdeviceptr values = gpu.upload(std::vector<float>(16));
    OK(gpu.launch("copy_vector", {1, 1}, values, values + 16));
    OK(gpu.wait());
    OK(gpu.launch("copy_vector", {1, 1}, values, values + 24));
    REFUSED(gpu.wait(), CUDA_ERROR_MISALIGNED_ADDRESS, "not aligned to 16");
}

TEST(kernel_reports_a_misaligned_store)
{
    Gpu gpu;
    CUdeviceptr values = gpu.upload(std::vector<float>(16));
    OK(gpu.launch("copy_vector", {1, 1}, values + 20, values));
    REFUSED(gpu.wait(), CUDA_ERROR_MISALIGNED_ADDRESS, "writes 16 bytes at byte 20");
}

TEST(kernel_reports_a_thread_that_skips_a_barrier)
{
    Gpu gpu;
    OK(gpu.launch("exit_before_barrier", {1, 64}));
    REFUSED(gpu.wait(), CUDA_ERROR_LAUNCH_FAILED, "63 of 64 threads wait here");
}

TEST(kernel_reports_threads_at_different_barriers)
{
    Gpu gpu("compute_80.ptx");
    OK(gpu.launch("two_barriers", {1, 64}, gpu.upload({0})));
    REFUSED(gpu.wait(), CUDA_ERROR_LAUNCH_FAILED, "waits here, and thread 0 of block 0 at");
}

TEST(kernel_reports_a_shuffle_with_absent_lanes)
{
    Gpu gpu;
    OK(gpu.launch("shuffle_without_lanes", {1, 32}, gpu.upload({0})));
    REFUSED(gpu.wait(), CUDA_ERROR_LAUNCH_FAILED, "a shuffle that some threads miss");
}

TEST(kernel_reports_a_failed_assertion)
{
    Gpu gpu;
    OK(gpu.launch("require_positive", {1, 1}, 0));
    REFUSED(gpu.wait(), CUDA_ERROR_ASSERT, "value > 0");
}
